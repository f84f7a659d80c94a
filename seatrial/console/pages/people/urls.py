from django.contrib.auth.views import LogoutView
from django.urls import path

from seatrial.console.pages.people import (
    audit,
    authenticator,
    entry,
    groups,
    persons,
    signing_in,
    teams,
    tokens,
)

urlpatterns = [
    path("setup/", entry.setup, name="setup"),
    path("sign-in/", signing_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/code/", signing_in.second_step, name="sign-in-code"),
    path("sign-in/sso/", signing_in.sso_start, name="sso"),
    path("sign-in/sso/callback/", signing_in.sso_callback, name="sso-callback"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", entry.account, name="account"),
    path("account/authenticator/", authenticator.manage, name="authenticator"),
    path("people/groups/", groups.group_roles, name="group-roles"),
    path("people/groups/<int:pk>/remove/", groups.remove, name="group-role-remove"),
    path("people/", persons.person_list, name="people"),
    path("people/new/", persons.add_person, name="person-new"),
    path("people/<int:pk>/", persons.person, name="person"),
    path("people/<int:pk>/update/", persons.update_person, name="person-update"),
    path("people/<int:pk>/password/", persons.set_password, name="person-password"),
    path("people/<int:pk>/unlock/", persons.unlock, name="person-unlock"),
    path("people/<int:pk>/remove-totp/", persons.remove_totp, name="person-remove-totp"),
    path("people/<int:pk>/disconnect-sso/", persons.disconnect_sso, name="person-disconnect-sso"),
    path("grants/<int:pk>/revoke/", persons.revoke_role, name="grant-revoke"),
    path("clusters/new/", persons.add_cluster, name="cluster-new"),
    path("teams/", teams.team_list, name="teams"),
    path("teams/new/", teams.edit_team, name="team-new"),
    path("teams/<int:pk>/", teams.edit_team, name="team"),
    path("teams/<int:pk>/delete/", teams.delete_team, name="team-delete"),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke, name="token-revoke"),
    path("audit/", audit.audit_log, name="audit"),
]

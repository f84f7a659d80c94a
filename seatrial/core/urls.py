from django.urls import path

from seatrial.core.api.audit import Audit
from seatrial.core.api.people import Clusters, Grants, Teams, Users
from seatrial.core.api.sign_in import GroupRoles
from seatrial.core.api.tokens import Tokens
from seatrial.core.views import (
    account,
    audit,
    authenticator,
    group_roles,
    people,
    sign_in,
    teams,
    tokens,
)

urlpatterns = [
    path("setup/", account.setup, name="setup"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/code/", sign_in.second_step, name="sign-in-code"),
    path("sign-in/sso/", sign_in.sso_start, name="sso"),
    path("sign-in/sso/callback/", sign_in.sso_callback, name="sso-callback"),
    path("sign-out/", sign_in.SignOut.as_view(), name="sign-out"),
    path("account/", account.account, name="account"),
    path("account/time-zone/", account.time_zone, name="time-zone"),
    path("account/authenticator/", authenticator.manage, name="authenticator"),
    path("people/groups/", group_roles.group_roles, name="group-roles"),
    path("people/groups/<int:pk>/remove/", group_roles.remove, name="group-role-remove"),
    path("people/", people.person_list, name="people"),
    path("people/new/", people.add_person, name="person-new"),
    path("people/<int:pk>/", people.person, name="person"),
    path("people/<int:pk>/update/", people.update_person, name="person-update"),
    path("people/<int:pk>/password/", people.set_password, name="person-password"),
    path("people/<int:pk>/unlock/", people.unlock, name="person-unlock"),
    path("people/<int:pk>/remove-totp/", people.remove_totp, name="person-remove-totp"),
    path("people/<int:pk>/disconnect-sso/", people.disconnect_sso, name="person-disconnect-sso"),
    path("grants/<int:pk>/revoke/", people.revoke_role, name="grant-revoke"),
    path("clusters/new/", people.add_cluster, name="cluster-new"),
    path("teams/", teams.team_list, name="teams"),
    path("teams/new/", teams.edit_team, name="team-new"),
    path("teams/<int:pk>/", teams.edit_team, name="team"),
    path("teams/<int:pk>/delete/", teams.delete_team, name="team-delete"),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke, name="token-revoke"),
    path("tokens/<int:pk>/confirm/", tokens.confirm, name="token-confirm"),
    path("tokens/confirm/", tokens.confirm, name="tokens-confirm"),
    path("audit/", audit.audit_log, name="audit"),
]

# Under /api/v1/.
endpoints = {
    "users": Users,
    "grants": Grants,
    "group-roles": GroupRoles,
    "teams": Teams,
    "clusters": Clusters,
    "tokens": Tokens,
    "audit": Audit,
}

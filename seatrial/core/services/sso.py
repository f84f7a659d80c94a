"""Services for single sign-on: accounts for the provider's users, and roles from groups."""

import re
from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet

from seatrial.core import audit
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Conflict, Forbidden
from seatrial.core.models import Cluster, Grant, GroupRole, Identity, Role, Team, User
from seatrial.core.models.sso import next_lapse
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, people, tokens
from seatrial.core.text import required
from seatrial.core.validation import save_checked

_PROVIDER = Actor(None, Via.SSO, (Grant(role=Role.ADMIN),))


@dataclass(frozen=True)
class Claims:
    """What a verified ID token says."""

    issuer: str
    subject: str
    username: str
    email: str
    groups: list[str]


@transaction.atomic
def admit(claims: Claims) -> User:
    """Finds or creates the user for these claims, and updates their roles from their groups."""
    _lock_group_roles()
    known = Identity.objects.filter(issuer=claims.issuer, subject=claims.subject).first()
    identity = known or _create_user_and_identity(claims)
    if not identity.user.is_active:
        raise Forbidden(f"{identity.user} is deactivated. An administrator can undo that.")
    identity.groups = claims.groups
    identity.tokens_lapse_at, identity.warned_of_lapse = next_lapse(), False
    save_checked(identity)
    _sync(_PROVIDER, identity)
    return identity.user


def known_as(claims: Claims) -> User | None:
    found = User.objects.filter(identity__issuer=claims.issuer, identity__subject=claims.subject)
    return found.first()


@transaction.atomic
def connect(actor: Actor, claims: Claims) -> None:
    """Joins an identity to the account of a person who has just proved that they hold both."""
    assert actor.user is not None
    _lock_group_roles()
    if Identity.objects.filter(issuer=claims.issuer, subject=claims.subject).exists():
        raise Conflict("That identity is already connected to an account.")
    if Identity.objects.filter(user=actor.user).exists():
        raise Conflict("Your account is already connected to an identity.")
    identity = Identity(
        user=actor.user, issuer=claims.issuer, subject=claims.subject, groups=claims.groups
    )
    save_checked(identity)
    audit.record(actor, "sso.connect", actor.user, f"Connected {actor.user} to {identity}")
    _sync(_PROVIDER, identity)


@transaction.atomic
def disconnect(actor: Actor, user: User) -> None:
    actor.require(Permission.ADMINISTER, None)
    _lock_group_roles()
    if (identity := Identity.objects.filter(user=user).first()) is None:
        raise Conflict(f"{user} does not use single sign-on.")
    identity.groups = []
    _sync(actor, identity)
    audit.record(actor, "sso.disconnect", user, f"Disconnected {user} from {identity}")
    # With no identity, their tokens would last as a script's do.
    if identity.user.tokens_have_lapsed or not user.has_usable_password():
        tokens.revoke_all(actor, user)
    identity.delete()
    people.end_sessions(user)


def group_roles(actor: Actor) -> QuerySet[GroupRole]:
    actor.require(Permission.ADMINISTER, None)
    return GroupRole.objects.select_related("cluster", "team")


@transaction.atomic
def map_group(
    actor: Actor, group: str, role: str, *, cluster: Cluster | None = None, team: Team | None = None
) -> GroupRole:
    actor.require(Permission.ADMINISTER, None)
    people.check_role(role, team)
    _lock_group_roles()
    rule = GroupRole(
        group=required(group, "a group", field="group"), role=role, cluster=cluster, team=team
    )
    save_checked(rule)
    summary = f"Gave the group {rule.group} the role: {rule.grant()}"
    audit.record(actor, "sso.map", rule, summary)
    _sync_members(actor, rule.group)
    return rule


@transaction.atomic
def unmap_group(actor: Actor, rule: GroupRole) -> None:
    actor.require(Permission.ADMINISTER, None)
    _lock_group_roles()
    summary = f"Took from the group {rule.group} the role: {rule.grant()}"
    audit.record(actor, "sso.unmap", rule, summary)
    rule.delete()
    _sync_members(actor, rule.group)


def _lock_group_roles() -> None:
    # Else a sign-in could hand out a role by a rule that is just being removed.
    clusters.lock(clusters.default().pk)


def _create_user_and_identity(claims: Claims) -> Identity:
    if not GroupRole.objects.filter(group__in=claims.groups).exists():
        raise Forbidden("None of your groups has a role here. Ask an administrator for one.")
    username = re.sub(r"[^\w.@+-]", "-", User.normalize_username(claims.username))[:150]
    # Many providers let people choose their name and address, so neither proves anything.
    if User.objects.filter(username__iexact=username).exists():
        raise Conflict(
            f"There is already an account named {username}. If it is yours, sign in with its "
            "password and connect single sign-on on your account's page."
        )
    try:
        validate_email(email := claims.email)
    except ValidationError:
        email = ""
    user = people.create_user(_PROVIDER, username=username, password=None, email=email)
    return Identity(user=user, issuer=claims.issuer, subject=claims.subject)


def _sync_members(actor: Actor, group: str) -> None:
    for identity in Identity.objects.select_related("user"):
        if group in identity.groups:
            _sync(actor, identity)


def _sync(actor: Actor, identity: Identity) -> None:
    """Makes the user's SSO roles match their groups. Roles given by hand are left as they are."""
    user = identity.user
    rules = GroupRole.objects.filter(group__in=identity.groups).select_related("cluster", "team")
    due = {(rule.role, rule.cluster_id, rule.team_id): rule for rule in rules}
    for grant in Grant.objects.filter(user=user).select_for_update():
        if not due.pop((grant.role, grant.cluster_id, grant.team_id), None) and grant.from_sso:
            summary = f"Took from {user} the role: {grant}, which no group of theirs gives"
            audit.record(actor, "role.revoke", user, summary)
            grant.delete()
    for rule in due.values():
        grant = rule.grant()
        grant.user = user
        grant.save()
        summary = f"Gave {user} the role: {grant}, as a member of {rule.group}"
        audit.record(actor, "role.grant", user, summary)

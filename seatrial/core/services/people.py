"""Services for people, teams and roles."""

from collections.abc import Sequence

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, OuterRef, ProtectedError, QuerySet
from django.utils import timezone
from django_otp.plugins.otp_totp.models import TOTPDevice

from seatrial.core import audit, time_zones
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import Cluster, Grant, Identity, Role, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, tokens
from seatrial.core.validation import save_checked


def visible_to(actor: Actor) -> QuerySet[User]:
    """Everyone for an administrator, of any cluster. Others see only themselves."""
    if actor.can_somewhere(Permission.ADMINISTER):
        return User.objects.all()
    return User.objects.filter(username=actor.name)


def with_details(users: QuerySet[User]) -> QuerySet[User]:
    """With their roles, and how they sign in."""
    return users.prefetch_related("grants__cluster", "grants__team").annotate(
        has_totp=Exists(TOTPDevice.objects.filter(user=OuterRef("pk"))),
        has_sso=Exists(Identity.objects.filter(user=OuterRef("pk"))),
    )


def person(username: str) -> User:
    """The caller has authorised."""
    if (found := User.objects.filter(username__iexact=username).first()) is None:
        raise Invalid(f"There is nobody named “{username}”.")
    return found


def team(name: str) -> Team:
    """The caller has authorised."""
    if (found := Team.objects.filter(name__iexact=name).first()) is None:
        raise Invalid(f"There is no team “{name}”.")
    return found


def teams_visible_to(actor: Actor) -> QuerySet[Team]:
    if actor.can_somewhere(Permission.READ):
        return Team.objects.all()
    return Team.objects.filter(pk__in=[grant.team_id for grant in actor.ownerships])


def team_visible_to(actor: Actor, name: str) -> Team:
    """An owner gets the same refusal whether or not there is such a team."""
    if actor.can_somewhere(Permission.READ):
        return team(name)
    if (found := teams_visible_to(actor).filter(name__iexact=name).first()) is None:
        raise Forbidden(f"{actor.name} owns no team of that name.")
    return found


def has_administrator() -> bool:
    return _administrators().exists()


@transaction.atomic
def create_first_administrator(*, username: str, password: str) -> User:
    """They are an operator too, so that they can go straight on to discovery."""
    clusters.lock(clusters.default().pk)
    if has_administrator():
        raise Conflict("This console already has an administrator.")
    user = create_user(Actor.shell(), username=username, password=password)
    for role in (Role.ADMIN, Role.OPERATOR):
        grant_role(Actor.shell(), user, role)
    return user


@transaction.atomic
def create_user(actor: Actor, *, username: str, password: str | None, email: str = "") -> User:
    """With no password the account can use tokens, but cannot sign in."""
    actor.require(Permission.ADMINISTER, None)
    if User.objects.filter(username__iexact=username).exists():
        raise Invalid(f"There is already a person named {username}.", field="username")
    user = User(username=username, email=email)
    _set_password(user, password)
    save_checked(user)
    audit.record(actor, "user.create", user, f"Added {user}")
    return user


@transaction.atomic
def create_with_roles(
    actor: Actor,
    *,
    username: str,
    password: str | None,
    email: str,
    roles: Sequence[str],
    cluster: str,
    team: str,
) -> User:
    """`cluster` and `team` are names, or empty. A team that is new is made."""
    user = create_user(actor, username=username, password=password, email=email)
    if (Role.TEAM_OWNER in roles) != bool(team):
        raise Invalid("A team owner needs a team, and no other role takes one.", field="team")
    scope = clusters.choose(actor, cluster, Permission.ADMINISTER) if cluster else None
    owned = Team.objects.filter(name__iexact=team).first()
    if team and owned is None:
        owned = save_team(actor, name=team)
    for role in roles:
        grant_role(
            actor, user, role, cluster=scope, team=owned if role == Role.TEAM_OWNER else None
        )
    return user


@transaction.atomic
def update_user(
    actor: Actor, user: User, *, email: str | None = None, is_active: bool | None = None
) -> User:
    actor.require(Permission.ADMINISTER, None)
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    if email is not None and email != user.email:
        user.email = email
        audit.record(actor, "user.update", user, f"Changed the email address of {user}")
    if is_active is not None and is_active != user.is_active:
        if not is_active:
            _require_another_administrator(without=user)
            end_sessions(user)
            tokens.revoke_all(actor, user)
            user.last_deactivated_at = timezone.now()
        user.is_active = is_active
        verb = "Reactivated" if is_active else "Deactivated"
        audit.record(actor, "user.update", user, f"{verb} {user}")
    save_checked(user)
    return user


@transaction.atomic
def set_password(actor: Actor, user: User, password: str, *, current: str = "") -> None:
    if actor.via is Via.TOKEN:
        # Else a token could be traded for a sign-in, which can approve.
        raise Forbidden("Setting a password needs a signed-in person, not a token.")
    if actor.user != user:
        actor.require(Permission.ADMINISTER, None)
    elif not user.check_password(current):
        raise Invalid("The current password is wrong.", field="current")
    _set_password(user, password)
    user.save(update_fields=["password"])
    audit.record(actor, "user.password", user, f"Set the password of {user}")


@transaction.atomic
def choose_time_zone(actor: Actor, name: str) -> None:
    """The actor's own. With no name, it is that of their browser."""
    user = actor.user
    assert user is not None
    if name and not time_zones.named(name):
        raise Invalid(f"“{name}” is not a time zone like Europe/Oslo.", field="time_zone")
    user.time_zone = name
    user.save(update_fields=["time_zone"])
    summary = f"Set the time zone of {user} to {name or 'that of their browser'}"
    audit.record(actor, "user.time_zone", user, summary)


def note_browser_time_zone(user: User, name: str) -> None:
    """The caller has authenticated them."""
    if time_zones.named(name):
        User.objects.filter(pk=user.pk).update(browser_time_zone=name)


def end_sessions(user: User) -> None:
    """Signs them out everywhere. The caller has authorised."""
    User.objects.filter(pk=user.pk).update(session_generation=F("session_generation") + 1)
    user.refresh_from_db(fields=["session_generation"])


def check_role(role: str, team: Team | None) -> None:
    if role not in Role.values:
        raise Invalid(
            f"There is no role “{role}”. Choose from {', '.join(Role.values)}.", field="role"
        )
    if (role == Role.TEAM_OWNER) != (team is not None):
        raise Invalid("A team owner needs a team, and no other role takes one.", field="team")


@transaction.atomic
def grant_role(
    actor: Actor, user: User, role: str, *, cluster: Cluster | None = None, team: Team | None = None
) -> Grant:
    cluster_id = cluster.pk if cluster else None
    actor.require(Permission.ADMINISTER, cluster_id)
    check_role(role, team)
    grant, created = Grant.objects.get_or_create(user=user, role=role, cluster=cluster, team=team)
    # Given by hand, a role no longer depends on the group that gave it.
    if created or Grant.objects.filter(pk=grant.pk, from_sso=True).update(from_sso=False):
        grant.from_sso = False
        audit.record(actor, "role.grant", user, f"Gave {user} the role: {grant}", grant=grant.pk)
    return grant


@transaction.atomic
def revoke_role(actor: Actor, grant: Grant) -> None:
    actor.require(Permission.ADMINISTER, grant.cluster_id)
    if grant.from_sso:
        raise Conflict(
            f"A group gives {grant.user} this role, and would give it again. Take them out of the "
            "group, take the role from the group, or deactivate them."
        )
    if grant.role == Role.ADMIN and grant.cluster_id is None:
        _require_another_administrator(without=grant.user)
    audit.record(actor, "role.revoke", grant.user, f"Took from {grant.user} the role: {grant}")
    grant.delete()


@transaction.atomic
def save_team(
    actor: Actor,
    team: Team | None = None,
    *,
    name: str,
    description: str = "",
    cuda: str | None = None,
) -> Team:
    actor.require(Permission.ADMINISTER, None)
    action, verb = ("team.update", "Updated") if team else ("team.create", "Added")
    team = team or Team()
    team.name, team.description = name.strip(), description
    team.cuda = team.cuda if cuda is None else cuda.strip()
    # Plans and commands name a team in any case.
    if twin := Team.objects.filter(name__iexact=team.name).exclude(pk=team.pk).first():
        raise Invalid(f"There is already a team named {twin}.", field="name")
    save_checked(team)
    audit.record(actor, action, team, f"{verb} the team {team}")
    return team


@transaction.atomic
def delete_team(actor: Actor, team: Team) -> None:
    actor.require(Permission.ADMINISTER, None)
    audit.record(actor, "team.delete", team, f"Deleted the team {team}")
    try:
        team.delete()
    except ProtectedError:
        raise Conflict(f"{team} has had allocations, which stay on record.") from None


def _administrators() -> QuerySet[Grant]:
    """Excludes administrators by SSO group, since the provider can remove them at any time."""
    return Grant.objects.filter(role=Role.ADMIN, cluster=None, from_sso=False, user__is_active=True)


def _require_another_administrator(*, without: User) -> None:
    # Locked, so that two administrators cannot remove each other at once.
    if [grant.user_id for grant in _administrators().select_for_update()] == [without.pk]:
        raise Conflict(f"{without} is the last administrator whose role was given by hand.")


def _set_password(user: User, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(*error.messages, field="password") from None
    user.set_password(password)

"""Finds an account's sponsors: those who lately made it, set its password or gave it a role.

A sponsor may control the account, so approvals must not take the two for independent people. The
audit log says who they are, and cannot be altered.
"""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from django.db.models import F, QuerySet

from seatrial.core import prepared, time_zones
from seatrial.core.actors import Actor, Via
from seatrial.core.models import AuditEntry, Grant, GroupRole, Token, User

PERIOD = timedelta(days=30)

_SIGN_IN_ACTS = {"user.create": "made the account", "user.password": "set the password of"}
_ROLE_ACTS = ("role.grant", "sso.map")


class Sponsorships:
    """What some people did to accounts in the period before a moment, and to roles since then."""

    def __init__(self, people: Iterable[User], at: datetime) -> None:
        # By name: the people, and each account to which one of them may be able to sign in.
        behind = {person.username: person.username for person in people}
        self._sign_ins: dict[str, str] = {}
        self._roles: list[tuple[str, AuditEntry]] = []
        entries = _acts_since(at - PERIOD)
        prefixes = {entry.data["token"] for entry in entries if "token" in entry.data}
        issuers = _issuers(prefixes) if prefixes else {}
        for entry in entries:
            issuer = issuers.get(entry.data.get("token"), "")
            if not (sponsor := behind.get(entry.actor) or behind.get(issuer)):
                continue
            who = sponsor if sponsor == entry.actor else f"{sponsor}, by way of {entry.actor},"
            if entry.action in _ROLE_ACTS:
                self._roles.append((who, entry))
            elif entry.at <= at and entry.subject not in behind:
                behind[entry.subject] = sponsor
                act = f"{_SIGN_IN_ACTS[entry.action]} {entry.subject}"
                self._sign_ins[entry.subject] = f"{who} {act} on {_day(entry)}"

    def without(self, actor: Actor) -> Actor:
        """The actor, with only the roles that none of those people helped them to get."""
        own = tuple(grant for grant in actor.grants if not self.of(actor, grant))
        return Actor(actor.user, actor.via, own)

    def of(self, actor: Actor, grant: Grant) -> str:
        """What one of those people did towards the actor's having this role, or nothing."""
        if act := self.of_sign_in(actor.name):
            return act
        for who, entry in self._roles:
            if _gave(entry, grant):
                return f"{who} gave {actor.name} the role {grant} on {_day(entry)}"
        return ""

    def of_sign_in(self, username: str) -> str:
        """What one of those people did that may let them sign in under this name, or nothing."""
        return self._sign_ins.get(username, "")


def in_common(reviewer: User, authors: Collection[User], at: datetime) -> str:
    """How the reviewer, or whoever set up the reviewer's account, lately set up an author's.

    One person may then be behind both. But so it also looks when a new colleague writes a plan.
    """
    for_others = _by_people(_SIGN_IN_ACTS, at - PERIOD).exclude(actor=F("subject"))
    others = User.objects.filter(username__in=for_others.values("actor")).exclude(pk=reviewer.pk)
    for person in (reviewer, *others):
        recent = Sponsorships([person], at)
        of_author = next(filter(None, (recent.of_sign_in(each.username) for each in authors)), "")
        if of_author and person == reviewer:
            return of_author
        if of_author and (of_reviewer := recent.of_sign_in(reviewer.username)):
            return f"{of_author}, and {of_reviewer}"
    return ""


def _issuers(prefixes: Iterable[str]) -> dict[str, str]:
    used = Token.objects.filter(prefix__in=prefixes)
    return dict(used.values_list("prefix", "issued_by__username"))


@prepared.rows
def _acts_since(start: datetime) -> QuerySet[AuditEntry]:
    return _by_people([*_SIGN_IN_ACTS, *_ROLE_ACTS], start).order_by("pk")


def _by_people(actions: Iterable[str], start: datetime) -> QuerySet[AuditEntry]:
    by_people = AuditEntry.objects.filter(via__in=[Via.WEB, Via.TOKEN])
    return by_people.filter(action__in=actions, at__gt=start)


def _gave(entry: AuditEntry, grant: Grant) -> bool:
    if entry.action == "sso.map":
        rule = GroupRole.objects.filter(
            pk=entry.subject_id, role=grant.role, cluster=grant.cluster_id, team=grant.team_id
        )
        return grant.from_sso and rule.filter(group__in=grant.user.identity.groups).exists()
    if entry.subject_id != str(grant.user_id):
        return False
    # The entries of 0.1.0 name the role only in words.
    return entry.data.get("grant") == grant.pk or entry.summary.endswith(f"the role: {grant}")


def _day(entry: AuditEntry) -> str:
    return str(time_zones.site_date(entry.at))

"""`Actor`: who is acting, by which route (web, token, shell...), and with what permissions."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from django.db.models import Q, QuerySet

from seatrial.core import prepared
from seatrial.core.errors import Forbidden
from seatrial.core.models import Grant, Role, Token, User
from seatrial.core.permissions import ROLE_PERMISSIONS, Permission

_NOTHING = Q(pk__in=[])
_EVERYTHING = ~_NOTHING


class Via(StrEnum):
    WEB = "web"
    TOKEN = "token"
    SSO = "sso"
    SHELL = "shell"
    SYSTEM = "system"


_NAMES_WITHOUT_USER = {
    Via.SHELL: "(command line)",
    Via.SSO: "(single sign-on)",
    Via.WEB: "(not signed in)",
}


@prepared.rows
def _grants_of(user_id: int) -> QuerySet[Grant]:
    return Grant.objects.filter(user=user_id)


@dataclass(frozen=True)
class Actor:
    user: User | None
    via: Via
    grants: tuple[Grant, ...]
    token: Token | None = None

    @classmethod
    def of(cls, user: User, via: Via = Via.WEB, token: Token | None = None) -> Self:
        return cls(user, via, tuple(_grants_of(user.pk)) if user.is_active else (), token)

    @classmethod
    def shell(cls) -> Self:
        """The command line. It has the database anyway, but cannot approve as a second person."""
        return cls(None, Via.SHELL, (Grant(role=Role.ADMIN), Grant(role=Role.OPERATOR)))

    @classmethod
    def system(cls) -> Self:
        return cls(None, Via.SYSTEM, (Grant(role=Role.OPERATOR),))

    @property
    def name(self) -> str:
        if self.user:
            return self.user.username
        return _NAMES_WITHOUT_USER.get(self.via, "(Seatrial)")

    @property
    def people(self) -> list[User]:
        """Everyone who may be behind this actor: a token's issuer has seen it too."""
        issuer = self.token.issued_by if self.token else None
        return [person for person in (self.user, issuer) if person]

    def can(self, permission: Permission, cluster_id: int | None) -> bool:
        """With no cluster, asks for the permission on every cluster."""
        return any(
            grant.cluster_id in (None, cluster_id) for grant in self._grants_with(permission)
        )

    def can_somewhere(self, permission: Permission) -> bool:
        return bool(self._grants_with(permission))

    def require(self, permission: Permission, cluster_id: int | None) -> None:
        if not self.can(permission, cluster_id):
            where = " here" if self.can_somewhere(permission) else ""
            raise Forbidden(f"{self.name} may not {permission}{where}.")

    def require_somewhere(self, permission: Permission) -> None:
        if not self.can_somewhere(permission):
            raise Forbidden(f"{self.name} may not {permission}.")

    def clusters_where(self, permission: Permission, field: str = "cluster") -> Q:
        """A filter for rows whose `field` is a cluster in which the actor has the permission."""
        clusters = {grant.cluster_id for grant in self._grants_with(permission)}
        return _EVERYTHING if None in clusters else Q(**{f"{field}__in": clusters})

    def owned_teams(self) -> Q:
        """A filter for rows whose `team` and `cluster` the actor owns."""
        owned = _NOTHING
        for grant in self.ownerships:
            here = Q(cluster=grant.cluster_id) if grant.cluster_id else Q()
            owned |= Q(team=grant.team_id) & here
        return owned

    def teams_in(self, cluster_id: int) -> list[int]:
        grants = (grant for grant in self.ownerships if grant.cluster_id in (None, cluster_id))
        return sorted({grant.team_id for grant in grants if grant.team_id})

    @property
    def ownerships(self) -> list[Grant]:
        return [grant for grant in self.grants if grant.role == Role.TEAM_OWNER]

    def _grants_with(self, permission: Permission) -> list[Grant]:
        return [grant for grant in self.grants if permission in ROLE_PERMISSIONS[grant.role]]

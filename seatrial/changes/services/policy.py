"""Approval policy: who must agree to a change of each risk."""

from collections.abc import Iterable, Iterator

from django.db import transaction
from django.db.models import Q

from seatrial.changes.formats.plan import Frozen
from seatrial.changes.formats.procedure import RISKS
from seatrial.changes.models import Policy
from seatrial.changes.recurrence import Span
from seatrial.core import audit
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster, Grant, GroupRole, Role, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.text import count, some
from seatrial.core.validation import save_checked
from seatrial.inventory.models import Asset
from seatrial.inventory.services.allocations import teams_by_node


def of(cluster: Cluster) -> dict[str, Policy]:
    """The cluster's policy for each risk. By default one approver is enough."""
    stored = {each.risk: each for each in Policy.objects.filter(cluster=cluster)}
    return {risk: stored.get(risk) or Policy(cluster=cluster, risk=risk) for risk in RISKS}


@transaction.atomic
def configure(
    actor: Actor, cluster: Cluster, risk: str, *, approvers: int, owners_must_agree: bool
) -> Policy:
    """Sets the policy of one risk, for the changes that are submitted from now on."""
    actor.require(Permission.ADMINISTER, cluster.pk)
    if (policy := of(cluster).get(risk)) is None:
        raise Invalid(f"There is no risk “{risk}”. Choose from {', '.join(RISKS)}.")
    if (policy.approvers, policy.owners_must_agree) != (approvers, owners_must_agree):
        policy.approvers, policy.owners_must_agree = approvers, owners_must_agree
        save_checked(policy)
        audit.record(actor, "policy.update", cluster, f"Set: {policy}", cluster_id=cluster.pk)
    return policy


def needs(
    cluster: Cluster, frozen: Frozen, nodes: list[Asset], spans: list[Span]
) -> tuple[int, list[Team]]:
    """How many approvers a plan needs, and the teams of which an owner must agree."""
    if frozen.plan.emergency:
        return 1, []
    policy = of(cluster)[frozen.risk]
    if not (policy.owners_must_agree and spans):
        return policy.approvers, []
    affected = teams_by_node(nodes, spans[0].start, spans[-1].end).values()
    return policy.approvers, sorted({team for teams in affected for team in teams}, key=str)


def reviewers(cluster_id: int, teams: Iterable[Team], authors: Iterable[User]) -> list[Actor]:
    """The approvers and these teams' owners who can sign in, and had no hand in the plan."""
    asked = Q(role=Role.APPROVER) | Q(team__in=teams)
    grants = Grant.objects.filter(asked, Q(cluster=None) | Q(cluster=cluster_id))
    users = User.objects.filter(pk__in=grants.values("user"), is_active=True)
    users = users.exclude(pk__in=[author.pk for author in authors]).select_related("identity")
    return [
        Actor(user, Via.WEB, tuple(user.grants.all()))
        for user in users.prefetch_related("grants")
        if user.has_usable_password() or hasattr(user, "identity")
    ]


def why_unmeetable(
    cluster: Cluster, frozen: Frozen, nodes: list[Asset], spans: list[Span], authors: Iterable[User]
) -> Iterator[str]:
    """One whom an author sponsored counts: if nobody else can, they approve as an exception."""
    needed, teams = needs(cluster, frozen, nodes, spans)
    people = reviewers(cluster.pk, teams, authors)
    approvers = [each.name for each in people if each.can(Permission.APPROVE, cluster.pk)]
    if len(approvers) < needed:
        what = "An emergency" if frozen.plan.emergency else f"A {frozen.risk}-risk change"
        who = f"only {some(approvers)}" if approvers else "nobody"
        yield (
            f"{what} needs {count(needed, 'approver')}, and {who} could approve this one. An "
            "approver must be able to sign in, and have had no hand in the plan. Ask an "
            f"administrator to give the role to {needed - len(approvers):,} more."
        ) + _note_on_groups(cluster, Role.APPROVER)
    for team in teams:
        if not any(team.pk in each.teams_in(cluster.pk) for each in people):
            yield (
                f"An owner of {team} must agree to a {frozen.risk}-risk change, and it has none "
                "who can sign in and had no hand in the plan. Ask an administrator to give it one."
            ) + _note_on_groups(cluster, Role.TEAM_OWNER, team)


def _note_on_groups(cluster: Cluster, role: Role, team: Team | None = None) -> str:
    """The identity provider names a group's members only as they sign in."""
    rules = GroupRole.objects.filter(Q(cluster=None) | Q(cluster=cluster), role=role, team=team)
    groups = sorted({rule.group for rule in rules})
    return f" A member of {' or '.join(groups)} counts once they have signed in." if groups else ""

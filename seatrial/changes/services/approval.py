"""Services for approval, which needs a signed-in non-author and applies to one exact revision."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from seatrial.changes import states
from seatrial.changes.change_transitions import ChangeSignal
from seatrial.changes.models import Approval, Change, Comment, Revision
from seatrial.changes.services import comments, planning, policy
from seatrial.core import account_creators, prepared
from seatrial.core.account_creators import Sponsorships
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Conflict, Forbidden
from seatrial.core.models import Grant, Role, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.text import count, printable, required, some


@dataclass(frozen=True)
class Missing:
    approvers: int
    teams: list[Team]

    def __bool__(self) -> bool:
        return bool(self.approvers or self.teams)

    def __str__(self) -> str:
        approvers = [count(self.approvers, "more approver")] if self.approvers else []
        return ", ".join([*approvers, *(f"an owner of {team}" for team in self.teams)])


@dataclass(frozen=True)
class ConflictOfInterest:
    """A conflict of interest: an author of the plan lately sponsored the reviewer."""

    act: str
    # Those who can approve in their place. With none, they may approve as an exception.
    others: list[User]

    def __str__(self) -> str:
        why = (
            f"Your approval does not count, since {self.act}, less than "
            f"{account_creators.PERIOD.days} days ago, and had a hand in this plan."
        )
        if self.others:
            return f"{why} Ask {some([str(each) for each in self.others])}."
        return f"{why} Nobody else can give it, so you may approve as an exception, with a reason."


@dataclass(frozen=True)
class Standing:
    """Where one reviewer stands on a revision that waits for approval."""

    answer: Approval | None  # their latest
    needed: bool  # whether their approval would bring it nearer
    teams: list[Team]  # theirs, of those that have yet to agree

    @property
    def settled(self) -> bool:
        return bool(self.answer and not self.needed)


def standing(actor: Actor, change: Change) -> Standing:
    givers = _approvers_so_far(change)
    still, owned = _missing(change, givers), actor.teams_in(change.cluster_id)
    return Standing(
        answer=own_approval(actor, change),
        needed=_missing(change, [*givers, actor]) != still,
        teams=[team for team in still.teams if team.pk in owned],
    )


def own_approval(actor: Actor, change: Change) -> Approval | None:
    given = Approval.objects.filter(revision=change.revision_id or 0, approved=True)
    return given.filter(user=actor.user).last()


def missing(change: Change) -> Missing:
    """Who has yet to agree. An approval lapses when its giver loses the role that it rests on."""
    return _missing(change, _approvers_so_far(change))


def warnings(change: Change) -> list[str]:
    """Says so if reviewers have left since it was submitted, and too few remain."""
    if not change.needs_approval:
        return []
    if not (short := _missing(change, [*_approvers_so_far(change), *_reviewers(change)])):
        return []
    return [
        f"It needs approvals that nobody who is left can give: {short}. "
        "Ask an administrator to give the role to someone who had no hand in the plan."
    ]


def conflict_of_interest(actor: Actor, change: Change) -> ConflictOfInterest | None:
    """The actor's conflict of interest. None if their approval counts, or would add nothing."""
    recent = Sponsorships(change.contributors.all(), timezone.now())
    acts = [act for grant in _reviewing_grants(actor, change) if (act := recent.of(actor, grant))]
    if not acts:
        return None
    givers = _approvers_so_far(change)

    def helps(candidate: Actor, beside: list[Actor]) -> bool:
        return _missing(change, [*beside, candidate]) != _missing(change, beside)

    if helps(recent.without(actor), givers) or not helps(actor, givers):
        return None
    others = [each for each in map(recent.without, _reviewers(change)) if helps(each, givers)]
    if helps(actor, givers + others):
        return ConflictOfInterest(acts[0], [])
    return ConflictOfInterest(acts[0], [each.user for each in others if each.user])


def is_approved(change: Change) -> bool:
    return not missing(change)


def is_asked(actor: Actor, change: Change) -> bool:
    """Whether this actor has a role whose answer counts."""
    if actor.can(Permission.APPROVE, change.cluster_id):
        return True
    owned = actor.teams_in(change.cluster_id)
    return bool(change.revision and change.revision.teams_needed.filter(pk__in=owned).exists())


def why_cannot_review(actor: Actor, change: Change) -> str | None:
    if not is_asked(actor, change):
        return f"{actor.name} may not {Permission.APPROVE}."
    if actor.via is not Via.WEB or actor.user is None:
        return "Approval needs a signed-in person, not a token or a command."
    if change.contributors.filter(pk=actor.user.pk).exists():
        return "You wrote, edited or submitted this plan, so someone else must review it."
    return None


def require_reviewer(actor: Actor, change: Change) -> None:
    if why := why_cannot_review(actor, change):
        raise Forbidden(why)


@transaction.atomic
def approve(
    actor: Actor,
    change: Change,
    *,
    revision: int,
    comment: str = "",
    exception: bool = False,
    last_comment: int | None = None,
) -> None:
    """The change is approved once everyone whom its policy names has said so.

    Given the ID of the `last_comment` that the actor was shown, it refuses if another has come.
    """
    approval = _answer(
        actor,
        change,
        revision,
        approved=True,
        comment=printable(comment).strip(),
        exception=exception,
    )
    if last_comment is not None:
        _require_comments_read(actor, change, last_comment)
    summary = f"Approved {approval.revision}{approval.remarks}" + (
        f": {approval.comment}" if approval.comment else ""
    )
    if still := missing(change):
        earlier = approval.revision.approvals.exclude(pk=approval.pk)
        repeated = earlier.filter(user=approval.user, as_approver=approval.as_approver).exists()
        if repeated and still == _missing(change, _approvers_so_far(change, but=approval)):
            raise Conflict("You have already approved this revision. It waits for someone else.")
        states.record(actor, change, "approve", f"{summary.rstrip('.')}. It still needs {still}")
        return
    change.needs_approval = False
    note = change.note if change.ending else ""
    states.move(actor, change, ChangeSignal.APPROVE, summary, note=note)


@transaction.atomic
def reject(actor: Actor, change: Change, *, revision: int, comment: str) -> None:
    approval = _answer(actor, change, revision, approved=False, comment=comment)
    summary = f"Rejected {approval.revision}: {approval.comment}"
    note = f"Rejected by {actor.name}: {approval.comment}"
    if change.started_at:
        change.ending = change.ending or Change.Ending.CANCEL
        states.move(actor, change, ChangeSignal.REJECT, summary, note=note)
    else:
        planning.return_to_draft(actor, change, ChangeSignal.REJECT, summary, note)


@transaction.atomic
def review_emergency(actor: Actor, change: Change, reason: str) -> None:
    """Close the flag on an ended change that was an emergency or overrode a freeze."""
    states.take(actor, Permission.APPROVE, change, Change.ENDED, "reviewed yet")
    require_reviewer(actor, change)
    if not change.needs_review:
        raise Conflict(f"{change.reference} is not flagged for review.")
    if change.freeze_overrides.filter(user=actor.user).exists():
        raise Forbidden("You overrode the freeze, so someone else must review that.")
    found = required(reason, "what you found") + _reviewer_conflict(actor, change)
    if shared := _shared_sponsor(actor, change):
        found += f" ({shared})"
    change.needs_review = False
    change.save(update_fields=["needs_review"])
    what = "override" if change.freeze_overrides.exists() else "emergency"
    states.record(actor, change, "review", f"Reviewed the {what}: {found}")


def _answer(
    actor: Actor,
    change: Change,
    revision: int,
    *,
    approved: bool,
    comment: str,
    exception: bool = False,
) -> Approval:
    states.lock(change)
    require_reviewer(actor, change)
    if not change.needs_approval:
        raise Conflict(f"{change.reference} is not waiting for approval.")
    if change.submitted.number != revision:
        raise Conflict(f"The plan has changed since you read it. Review {change.submitted}.")
    assert actor.user is not None
    if tie := conflict_of_interest(actor, change) if approved else None:
        if tie.others or not exception:
            raise Conflict(str(tie))
        comment = required(comment, "a reason for the exception, as your comment", field="comment")
    if not approved:
        comment = required(comment, "a reason for rejecting it", field="comment")
    answer = Approval.objects.create(
        revision=change.submitted,
        user=actor.user,
        approved=approved,
        exception=tie.act if tie else "",
        shared_sponsor=_shared_sponsor(actor, change) if approved else "",
        as_approver=actor.can(Permission.APPROVE, change.cluster_id),
        comment=comment,
    )
    if answer.comment:
        change.comments.create(
            user=actor.user,
            revision=answer.revision,
            text=answer.comment,
            answer=Comment.Answer.APPROVED if approved else Comment.Answer.REJECTED,
            at=answer.at,
        )
    return answer


def _require_comments_read(actor: Actor, change: Change, last_read: int) -> None:
    newer = comments.comments(actor, change).filter(pk__gt=last_read).exclude(user=actor.user)
    if unread := list(newer):
        who = some(sorted({str(each.user) for each in unread}))
        raise Conflict(
            f"It is not approved yet: {who} commented as you were answering. Read the comments, "
            f"and answer again. The latest is: “{Truncator(unread[-1].text).chars(300)}”"
        )


def _shared_sponsor(actor: Actor, change: Change) -> str:
    assert actor.user is not None
    return account_creators.in_common(actor.user, list(change.contributors.all()), timezone.now())


def _reviewer_conflict(actor: Actor, change: Change) -> str:
    """The audit text for a reviewer's conflict of interest. Refuses if another could review it."""
    recent = Sponsorships(change.contributors.all(), timezone.now())

    def is_free(reviewer: Actor) -> bool:
        return recent.without(reviewer).can(Permission.APPROVE, change.cluster_id)

    if is_free(actor):
        return ""
    act = next(
        filter(None, (recent.of(actor, grant) for grant in _reviewing_grants(actor, change)))
    )
    overriders = set(change.freeze_overrides.values_list("user__username", flat=True))
    others = [each.name for each in _reviewers(change) if is_free(each)]
    if others := [name for name in others if name not in overriders]:
        raise Conflict(f"Someone else must review it, since {act}. Ask {some(others)}.")
    return f" (as an exception, since {act})"


def _approvers_so_far(change: Change, but: Approval | None = None) -> list[Actor]:
    """Those who have approved, each with only the roles by which that counts."""
    authors, givers = _authors(change.pk), []
    for approval in _approvals(change.submitted.pk):
        if approval == but or approval.user in authors:
            continue
        giver = Actor.of(approval.user)
        if not approval.as_approver:
            giver = Actor(giver.user, giver.via, tuple(giver.ownerships))
        if not approval.exception:
            giver = Sponsorships(authors, approval.at).without(giver)
        givers.append(giver)
    return givers


@prepared.rows
def _authors(change_id: int) -> QuerySet[User]:
    return User.objects.filter(pk__in=Change.objects.filter(pk=change_id).values("contributors"))


@prepared.rows
def _approvals(revision_id: int) -> QuerySet[Approval]:
    return Approval.objects.filter(revision=revision_id, approved=True).select_related("user")


@prepared.rows
def _teams_needed(revision_id: int) -> QuerySet[Team]:
    needed = Revision.objects.filter(pk=revision_id).values("teams_needed")
    return Team.objects.filter(pk__in=needed)


def _missing(change: Change, givers: list[Actor]) -> Missing:
    revision, cluster_id = change.submitted, change.cluster_id
    approvers = {giver.name for giver in givers if giver.can(Permission.APPROVE, cluster_id)}
    teams = {team for giver in givers for team in giver.teams_in(cluster_id)}
    return Missing(
        max(revision.approvers_needed - len(approvers), 0),
        [team for team in _teams_needed(revision.pk) if team.pk not in teams],
    )


def _reviewing_grants(actor: Actor, change: Change) -> list[Grant]:
    """The roles by which the actor may answer."""
    here = (grant for grant in actor.grants if grant.cluster_id in (None, change.cluster_id))
    return [grant for grant in here if grant.role in (Role.APPROVER, Role.TEAM_OWNER)]


def _reviewers(change: Change) -> list[Actor]:
    """Everyone who may review the change, and can sign in to do so."""
    teams = change.submitted.teams_needed.all()
    return policy.reviewers(change.cluster_id, teams, change.contributors.all())

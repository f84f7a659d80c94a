"""One change: its plan for review, and its rollout as it happens."""

from typing import Any

from django.db.models.functions import Length
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from seatrial.changes.models import Approval, Change, Participant, Target
from seatrial.changes.selectors import (
    cause_search,
    change_overview,
    drain_status,
    outcomes,
    part_progress,
)
from seatrial.changes.services import approval, comments, freezes, rollout_controls
from seatrial.changes.stream_access import state_streams
from seatrial.changes.unit_transitions import AT_REST, CHANGED, UNANSWERED, Phase, Result
from seatrial.changes.views import review
from seatrial.changes.views.live_charts import watch
from seatrial.changes.views.progress import Progress
from seatrial.core import excerpts
from seatrial.core.actors import Actor
from seatrial.core.models import AuditEntry
from seatrial.core.permissions import Permission
from seatrial.core.views.base import Request, page, stream_cursors

HISTORY_SHOWN = 50


def visible_change(request: Request, pk: int) -> Change:
    visible = Change.objects.visible_to(request.actor)
    return get_object_or_404(visible.select_related("cluster", "author", "revision__window"), pk=pk)


def cursors_of(actor: Actor, change: Change) -> str:
    """For `data-follow`. Read the change again afterwards."""
    rehearsed = change.state in Change.EDITABLE and change_overview.sees_all(actor, change)
    last = change.rehearsals.last() if rehearsed else None
    return stream_cursors(*state_streams(actor, change), *([last.stream] if last else []))


@page
def change_detail(request: Request, pk: int) -> HttpResponse:
    actor = request.actor
    follow = cursors_of(actor, visible_change(request, pk))
    change = visible_change(request, pk)
    sees_all, targets = (
        change_overview.sees_all(actor, change),
        change_overview.targets(actor, change),
    )
    context: dict[str, Any] = {
        "change": change,
        "follow": follow,
        "outcome": outcomes.of(actor, change),
        "sees_all": sees_all,
        "operates": actor.can(Permission.OPERATE, change.cluster_id),
    }
    if sees_all:
        answers = Approval.objects.filter(revision=change.revision_id or 0).select_related("user")
        context["tied_approvals"] = answers.exclude(exception="", shared_sponsor="")
        context["approval_warnings"] = approval.warnings(change)
        context["draining"] = drain_status.of(actor, change)
        context["cause"] = cause_search.about(change)
        context["can_find_cause"] = cause_search.failed_unit(
            change
        ) and not cause_search.open_search(change)
        context["history"] = _history(request, change)
    if change.started_at or change.state == Change.State.APPROVED:
        context |= _rollout(request, change, targets)
    context |= _plan(request, change, targets)
    return render(request, "changes/change.html", context)


def _history(request: Request, change: Change) -> excerpts.Excerpt[AuditEntry]:
    """Copies to show, without what reviewers wrote, since that is among the comments."""
    entries = AuditEntry.objects.filter(subject_kind="change", subject_id=change.pk)
    shown = excerpts.paged(
        request, "history", entries.exclude(action="change.comment"), HISTORY_SHOWN
    )
    said = change.comments.exclude(answer="").order_by(Length("text").desc())
    for name, text in said.values_list("user__username", "text"):
        for entry in shown:
            if entry.actor == name and entry.action in ("change.approve", "change.reject"):
                entry.summary = entry.summary.replace(f": {text.rstrip('.')}", "", 1)
    return shown


def _plan(request: Request, change: Change, targets: list[Target]) -> dict[str, Any]:
    actor = request.actor
    remarks = list(comments.comments(actor, change))
    found = review.of_change(actor, change, targets)
    reviews = change.needs_approval and approval.is_asked(actor, change)
    return {
        "review": found,
        "reviews": reviews,
        "rehearsal": found.rehearsal,
        "standing": approval.standing(actor, change) if reviews else None,
        "own_approval": approval.own_approval(actor, change),
        "missing": approval.missing(change) if change.needs_approval else None,
        "freezes": freezes.in_the_way(change) if change.started_at else [],
        "revision_count": change.revisions.count(),
        "comments": remarks,
        "last_comment": max((each.pk for each in remarks), default=0),
        "may_comment": comments.may_comment(actor, change),
        "cannot_review": approval.why_cannot_review(actor, change) if reviews else None,
        "tie": approval.conflict_of_interest(actor, change) if reviews else None,
    }


def _rollout(request: Request, change: Change, targets: list[Target]) -> dict[str, Any]:
    tally = change_overview.tally(targets)
    asked = request.GET.get("node")
    focus = next((each for each in targets if each.asset.name == asked), None)
    focus = focus or min(targets, key=_focus_order, default=None)
    steered = focus is not None and change.state in Change.LIVE
    sees_all = change_overview.sees_all(request.actor, change)
    under_way = part_progress.under_way(change) if sees_all else {}
    return {
        "waves": {
            wave: [(target, under_way.get(target.pk)) for target in members]
            for wave, members in change_overview.by_wave(targets).items()
        },
        "controls": Participant.objects.visible_to(request.actor)
        .filter(run__wave__change=change)
        .select_related("asset", "run"),
        "progress": Progress(tally),
        "exceptions": [each for each in targets if each.unit.note or each.unit.phase in UNANSWERED],
        "can_roll_back": change.state in rollout_controls.UNDER_WAY
        or any(result in tally for result in (*CHANGED, Result.KEPT)),
        "focus": focus,
        "focus_parts": part_progress.of(change, [focus])[focus.pk] if focus and sees_all else [],
        "pinned": focus is not None and focus.asset.name == asked,
        "decisions": rollout_controls.DECISIONS.get(focus.unit.phase, {})
        if focus and steered
        else {},
        "watch": watch(request.actor, getattr(focus, "participant", None)),
    }


def _focus_order(target: Target) -> tuple[bool, ...]:
    """A sort key that puts first the node that most needs attention."""
    unit = target.unit
    return (
        unit.phase not in UNANSWERED,
        unit.result not in (Result.QUARANTINED, Result.ROLLED_BACK),
        unit.phase in AT_REST,
        unit.phase == Phase.PENDING,
    )

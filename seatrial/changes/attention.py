"""The changes, and nodes in them, that wait for a person."""

from datetime import datetime
from typing import Any

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Cast, Coalesce
from django.urls import reverse
from django.utils.http import urlencode

from seatrial.changes.engine.rollout import BLOCKED
from seatrial.changes.models import Change, FreezeOverride, Target, Unit, Wave
from seatrial.changes.unit_transitions import UNANSWERED, Phase
from seatrial.core.actors import Actor
from seatrial.core.attention import Item, Kind, Severity
from seatrial.core.models import AuditEntry
from seatrial.core.permissions import Permission

State = Change.State


class Decisions(Kind[Unit]):
    """Units with an inconclusive verdict or no baseline. They are out of service meanwhile."""

    name, label, severity = "decision", "Inconclusive", Severity.CRITICAL

    def rows(self, actor: Actor) -> QuerySet[Unit]:
        live = _operated(actor).filter(state__in=Change.LIVE)
        units = Unit.objects.filter(change__in=live, phase__in=UNANSWERED)
        node = Target.objects.filter(unit=OuterRef("pk")).values("asset__name")[:1]
        named = units.annotate(node=Subquery(node)).select_related("change__cluster")
        return named.order_by("deadline", "pk")

    def item(self, row: Any) -> Item:
        change = row.change
        trouble = "has no baseline" if row.phase == Phase.BLOCKED else "is inconclusive"
        return Item(
            sentence=f"{row} {trouble} in {_named(change)}, and stays out of service.",
            detail=row.note,
            cluster=change.cluster.name,
            since=row.since,
            deadline=row.deadline,
            next_step="Decide",
            url=f"{reverse('change', args=[change.pk])}?{urlencode({'node': row.node})}",
            simulated=change.simulated,
        )


class PausedChanges(Kind[Change]):
    name, label, severity = "paused", "Paused", Severity.WARNING

    def rows(self, actor: Actor) -> QuerySet[Change]:
        # One whose approval has lapsed waits for an approver first, unless it is being wound down.
        resumable = Q(needs_approval=False) | ~Q(ending="")
        stopped = _entries("pause", "carry", "approve", "lapse").values("at")[:1]
        undecided = Wave.objects.filter(change=OuterRef("pk"), state=Wave.State.UNDECIDED)
        return (
            _operated(actor)
            .filter(resumable, state=State.PAUSED)
            .annotate(since=Coalesce(Subquery(stopped), "created_at"), undecided=Exists(undecided))
            .order_by("since", "pk")
        )

    def item(self, row: Any) -> Item:
        if row.undecided:
            return _item(row, "is paused on an inconclusive wave", row.note, row.since, "Decide")
        return _item(row, "is paused", row.note, row.since, "Resume or stop")


class BlockedChanges(Kind[Change]):
    """Approved, and in their window, with a fault that a person must mend before they start."""

    name, label, severity = "blocked", "Blocked", Severity.WARNING

    def rows(self, actor: Actor) -> QuerySet[Change]:
        blocked = _operated(actor).filter(state=State.APPROVED, waiting_for=BLOCKED)
        why = Subquery(_entries("blocked").values("summary")[:1])
        return blocked.annotate(why=why).order_by("waiting_since", "pk")

    def item(self, row: Any) -> Item:
        predicate = "is approved, but cannot start"
        return _item(row, predicate, row.why or "", row.waiting_since, "See the blockers")


class Approvals(Kind[Change]):
    name, label, severity = "approval", "Approval", Severity.NOTICE

    def rows(self, actor: Actor) -> list[Change]:
        awaiting = Change.objects.visible_to(actor).awaiting(actor)
        found = awaiting.select_related("cluster", "author", "revision__window")
        found = found.defer("revision__content", "revision__layout")
        # Someone who is asked, and may not approve, is asked as a team's owner.
        as_approver = Change.objects.filter(actor.clusters_where(Permission.APPROVE))
        found = found.annotate(as_approver=Exists(as_approver.filter(pk=OuterRef("pk"))))
        return sorted(
            found.order_by("revision__submitted_at", "pk"), key=lambda each: not each.plan.emergency
        )

    def item(self, row: Any) -> Item:
        predicate = (
            "waits for your approval" if row.as_approver else "needs your agreement, as an owner"
        )
        predicate += ", as an emergency" if row.plan.emergency else ""
        detail = f"By {row.author}. Window: {row.submitted.window}."
        return _item(row, predicate, detail, row.submitted.submitted_at, "Review")


class Reviews(Kind[Change]):
    """Emergencies, and rollbacks through a freeze, once they have ended."""

    name, label, severity = "review", "Review", Severity.NOTICE

    def rows(self, actor: Actor) -> QuerySet[Change]:
        approved_here = actor.clusters_where(Permission.APPROVE)
        flagged = Change.objects.filter(approved_here, needs_review=True, state__in=Change.ENDED)
        overridden = FreezeOverride.objects.filter(user__in=actor.people).values("change")
        others = flagged.exclude(contributors__in=actor.people).exclude(pk__in=overridden)
        return others.select_related("cluster").order_by("ended_at", "pk")

    def item(self, row: Change) -> Item:
        assert row.ended_at
        what = "ran as an emergency" if row.plan.emergency else "overrode a freeze to roll back"
        predicate = f"{what}, and waits for your review"
        return _item(row, predicate, row.plan.emergency, row.ended_at, "Review")


def _operated(actor: Actor) -> QuerySet[Change]:
    return Change.objects.filter(actor.clusters_where(Permission.OPERATE)).select_related("cluster")


def _entries(*actions: str) -> QuerySet[AuditEntry]:
    """The outer change's audit entries of these actions, newest first."""
    return AuditEntry.objects.filter(
        subject_kind="change",
        subject_id=Cast(OuterRef("pk"), CharField()),
        action__in=[f"change.{action}" for action in actions],
    )


def _named(change: Change) -> str:
    return f"{change.reference} “{change.title}”"


def _item(change: Change, predicate: str, detail: str, since: datetime, next_step: str) -> Item:
    return Item(
        sentence=f"{_named(change)} {predicate}.",
        detail=detail,
        cluster=change.cluster.name,
        since=since,
        next_step=next_step,
        url=reverse("change", args=[change.pk]),
        simulated=change.simulated,
    )

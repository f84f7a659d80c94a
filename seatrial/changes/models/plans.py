"""A change, its submitted revisions, approvals and comments, and the approval policy."""

from datetime import datetime
from functools import cached_property
from typing import Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Case, Exists, Expression, F, OuterRef, Q, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from seatrial.changes.formats.plan import Frozen, Plan
from seatrial.changes.models.windows import Window
from seatrial.changes.recurrence import Span
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Team, User
from seatrial.core.permissions import Permission
from seatrial.core.text import count
from seatrial.inventory.models import Allocation
from seatrial.inventory.models.scoping import allocations_during, while_own_or_unallocated


def last_end(path: str = "") -> Expression:
    """`Change.last_ended_at`, in a query that has only changes which have ended."""
    return Coalesce(f"{path}rollback_ended_at", f"{path}ended_at")


def periods(actor: Actor, path: str = "") -> dict[str, Expression]:
    """Aliases for when a change, at `path`, `begins` and `ends`: its windows, until it has ended.

    The windows are JSON, so those of the open changes near the owner's teams are read here.
    """
    owned, now = Allocation.objects.owned_by(actor), timezone.now()
    near = Q(targets__asset__in=owned.values("asset"))
    near |= Q(targets__asset__pool__in=owned.values("pool"))
    unended = Change.objects.filter(pk__in=Change.objects.filter(near)).exclude(
        state__in=Change.ENDED
    )
    begins, ends = [], []
    for pk, started, times in unended.values_list("pk", "started_at", "revision__times"):
        if times:
            this = Q(**{f"{path}pk": pk})
            begins.append(When(this, then=Value(datetime.fromisoformat(times[0][0]))))
            last = datetime.fromisoformat(times[-1][1])
            # A unit that has started finishes, even after its window has closed.
            ends.append(When(this, then=Value(max(last, now) if started else last)))
    return {
        "begins": Case(*begins, default=Coalesce(f"{path}started_at", f"{path}created_at")),
        "ends": Case(*ends, default=Coalesce(last_end(path), Value(now))),
    }


class ChangeQuerySet(models.QuerySet["Change"]):
    def visible_to(self, actor: Actor) -> Self:
        visible = actor.clusters_where(Permission.READ)
        if actor.ownerships:
            visible |= Q(pk__in=Change.objects.touching_teams_of(actor).values("pk"))
        return self.filter(visible)

    def touching_teams_of(self, actor: Actor) -> Self:
        """Changes that affect the actor's teams. The result may hold duplicates."""
        owned = Allocation.objects.owned_by(actor)
        on_node = Q(node__in=owned.values("asset"))
        on_node &= while_own_or_unallocated(actor, "begins", "ends", asset="node")
        quotas = allocations_during("begins", "ends").owned_by(actor)
        in_pool = Exists(quotas.filter(pool=OuterRef("pool")))
        places = self.alias(node=F("targets__asset"), pool=F("targets__asset__pool"))
        return places.alias(**periods(actor)).filter(on_node | Q(in_pool))

    def live(self) -> Self:
        return self.filter(state__in=Change.LIVE)

    def awaiting(self, actor: Actor) -> Self:
        """Those that this actor could approve."""
        asked = actor.clusters_where(Permission.APPROVE)
        for grant in actor.ownerships:
            here = Q(cluster=grant.cluster_id) if grant.cluster_id else Q()
            asked |= Q(revision__in=Revision.objects.filter(teams_needed=grant.team_id)) & here
        answered = Approval.objects.filter(user=actor.user).values("revision")
        approvable = self.filter(asked, needs_approval=True).exclude(revision__in=answered)
        return approvable.exclude(contributors__in=actor.people)


class Change(models.Model):
    """A plan, from its draft to the end of its rollout. Only `states.move` sets its state."""

    class State(models.TextChoices):
        DRAFT = "draft"
        IN_REVIEW = "in_review", "In review"
        APPROVED = "approved"
        RUNNING = "running"
        PAUSED = "paused"
        COMPLETED = "completed"
        ROLLED_BACK = "rolled_back", "Rolled back"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Ending(models.TextChoices):
        """Why a running change starts no more units."""

        HALT = "halt", "Stopping after a failure"
        REVERT = "revert", "Rolling back every node"
        CANCEL = "cancel", "Cancelling"

    EDITABLE = (State.DRAFT, State.IN_REVIEW, State.APPROVED)
    LIVE = (State.APPROVED, State.RUNNING, State.PAUSED)
    ENDED = (State.COMPLETED, State.ROLLED_BACK, State.FAILED, State.CANCELLED)
    task = "seatrial.advance_change"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="changes")
    title = models.CharField(max_length=200)
    draft = models.JSONField(help_text="The plan as last written. Workers never read it.")
    revision = models.ForeignKey("Revision", models.PROTECT, null=True, related_name="+")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    contributors = models.ManyToManyField(User, related_name="+", help_text="They cannot approve.")
    simulated = models.BooleanField(default=False)
    cause_of = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="cause_searches",
        help_text="The failed change whose cause it was drafted to find.",
    )

    state = models.CharField(max_length=12, choices=State, default=State.DRAFT, db_index=True)
    needs_approval = models.BooleanField(default=False)
    needs_review = models.BooleanField(default=False, help_text="An emergency, not yet reviewed.")
    ending = models.CharField(max_length=10, choices=Ending, blank=True)
    note = models.TextField(blank=True, help_text="Why it is in this state.")
    waiting_for = models.TextField(blank=True, help_text="Why the next unit has not started.")
    waiting_since = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, help_text="A later rollback does not move it.")
    ended_as = models.CharField(
        max_length=12, choices=State, blank=True, help_text="Its state at `ended_at`."
    )
    rollback_ordered_at = models.DateTimeField(
        null=True, help_text="When a rollback was last ordered after it had ended."
    )
    rollback_ended_at = models.DateTimeField(null=True, help_text="When that rollback ended.")

    objects = ChangeQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.reference} {self.title}"

    @property
    def reference(self) -> str:
        return f"CHG-{self.pk}"

    @property
    def stream(self) -> str:
        return f"change.{self.pk}"

    @property
    def has_ended(self) -> bool:
        """Not while a later rollback runs, although it then has an `ended_at`."""
        return self.state in self.ENDED

    @property
    def last_ended_at(self) -> datetime | None:
        return (self.rollback_ended_at or self.ended_at) if self.has_ended else None

    @property
    def plan(self) -> Plan:
        return Plan.from_data(self.draft)

    @property
    def finds_cause(self) -> bool:
        return (self.revision.frozen.plan if self.revision else self.plan).find_cause

    @property
    def submitted(self) -> "Revision":
        assert self.revision is not None, "a draft has no revision"
        return self.revision


def has_procedures_of(frozen: Frozen, path: str) -> Q:
    """A filter for the revisions, at `path`, that have the same procedures in the same order."""
    names, content = [part.procedure.name for part in frozen.parts], f"{path}__content"
    if len(names) == 1:
        return Q(**{f"{content}__procedure__name": names[0]})
    each = {f"{content}__parts__{index}__procedure__name": n for index, n in enumerate(names)}
    return Q(**each, **{f"{content}__parts__{len(names)}__isnull": True})


class Revision(models.Model):
    """What was submitted. Append-only, as are approvals."""

    change = models.ForeignKey(Change, models.PROTECT, related_name="revisions")
    number = models.PositiveIntegerField()
    content = models.JSONField()
    layout = models.JSONField(help_text="Node names, by unit, by wave.")
    window = models.ForeignKey(Window, models.PROTECT, related_name="revisions")
    times = models.JSONField(default=list, help_text="The start and end of each of its windows.")
    approvers_needed = models.PositiveSmallIntegerField(default=1)
    teams_needed = models.ManyToManyField(Team, related_name="+", help_text="An owner must agree.")
    submitted_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    submitted_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("change", "number", name="revision_once")]

    def __str__(self) -> str:
        return f"revision {self.number}"

    @cached_property
    def frozen(self) -> Frozen:
        return Frozen.from_stored(self.content)

    @property
    def spans(self) -> list[Span]:
        return [Span(*map(datetime.fromisoformat, pair)) for pair in self.times]

    @property
    def periods(self) -> list[str]:
        return [span.in_words(self.window.timezone) for span in self.spans]


class Approval(models.Model):
    """One person's answer to one revision."""

    revision = models.ForeignKey(Revision, models.PROTECT, related_name="approvals")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    approved = models.BooleanField()
    as_approver = models.BooleanField(default=True, help_text="Else only as a team's owner.")
    comment = models.TextField(blank=True)
    exception = models.TextField(
        blank=True, help_text="If it counts only as an exception: what an author did for its giver."
    )
    shared_sponsor = models.TextField(
        blank=True,
        help_text="How its giver, or whoever set up their account, had lately set up an author's.",
    )
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        answer = "approved" if self.approved else "rejected"
        return f"{self.user} {answer} {self.revision}{self.remarks}"

    @property
    def remarks(self) -> str:
        """Any tie between its giver and the plan's authors, in words that follow the answer."""
        how = f" as an exception, since {self.exception}" if self.exception else ""
        return how + (f" ({self.shared_sponsor})" if self.shared_sponsor else "")


class Policy(models.Model):
    """Who must agree to a cluster's changes of one risk."""

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    risk = models.CharField(max_length=10)
    approvers = models.PositiveSmallIntegerField(
        default=1, validators=[MinValueValidator(1), MaxValueValidator(9)]
    )
    owners_must_agree = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint("cluster", "risk", name="policy_once")]
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        owners = " and an owner of each affected team" if self.owners_must_agree else ""
        return f"{self.risk} risk needs {count(self.approvers, 'approver')}{owners}"


class Comment(models.Model):
    class Answer(models.TextChoices):
        APPROVED = "approved"
        REJECTED = "rejected"

    change = models.ForeignKey(Change, models.PROTECT, related_name="comments")
    revision = models.ForeignKey(Revision, models.PROTECT, null=True, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    text = models.TextField()
    answer = models.CharField(
        max_length=8, choices=Answer, blank=True, help_text="The review that it came with, if any."
    )
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["at", "id"]

    def __str__(self) -> str:
        return self.text

"""The waves, units, targets and attempts into which a submitted change is divided."""

from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.changes.models.plans import Change, periods
from seatrial.changes.unit_transitions import Phase, Result, Signal
from seatrial.core import prepared
from seatrial.core.actors import Actor
from seatrial.core.models import Leased
from seatrial.inventory.models import Asset
from seatrial.inventory.models.scoping import (
    OnAssetQuerySet,
    on_visible_asset,
    while_own_or_unallocated,
)


class Wave(models.Model):
    """Units that are judged together. Only `states.move_waves` sets its state."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        SOAKING = "soaking"
        PASSED = "passed"
        FAILED = "failed"
        UNDECIDED = "undecided", "Needs a decision"
        WAIVED = "waived"
        STOPPED = "stopped"
        EMPTY = "empty", "Nothing verified"

    OPEN = (State.PENDING, State.RUNNING, State.UNDECIDED, State.SOAKING)

    change = models.ForeignKey(Change, models.CASCADE, related_name="waves")
    number = models.PositiveIntegerField(help_text="0 is the canary.")
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    started_at = models.DateTimeField(null=True)
    # Time limits on waiting for holds, partners and controls run from here, so that a closed window
    # does not count against them.
    admitting_since = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("change", "number", name="wave_once")]

    def __str__(self) -> str:
        return f"Wave {self.number}" if self.number else "Canary"


class Unit(models.Model):
    """Nodes that go through each phase together. `engine.units` moves it between phases."""

    change = models.ForeignKey(Change, models.CASCADE, related_name="units")
    wave = models.ForeignKey(Wave, models.CASCADE, related_name="units")
    name = models.CharField(max_length=253)
    phase = models.CharField(max_length=20, choices=Phase, default=Phase.PENDING)
    result = models.CharField(max_length=12, choices=Result, blank=True)
    note = models.TextField(blank=True, help_text="What went other than planned.")
    # Counts moves, so that a worker can tell this pass through a phase from an earlier one.
    turn = models.PositiveIntegerField(default=0)
    since = models.DateTimeField(default=timezone.now)
    deadline = models.DateTimeField(null=True)
    reverted = models.BooleanField(default=False, help_text="Taken again after it had finished.")
    rollback_ordered = models.BooleanField(
        default=False, help_text="By a person, so that its rollback waits for freezes."
    )

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["change", "phase"])]

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> Phase | Result:
        return Result(self.result) if self.phase == Phase.DONE else Phase(self.phase)


class PartTrial(models.Model):
    """One part's turn on a unit, in a change that applies its parts one at a time."""

    class Outcome(models.TextChoices):
        PASS = "pass"
        FAIL = "fail"
        INCONCLUSIVE = "inconclusive"
        NOT_INSTALLED = "not_installed", "Not installed"

    unit = models.ForeignKey(Unit, models.CASCADE, related_name="part_trials")
    part = models.PositiveSmallIntegerField(help_text="Its index in the plan.")
    name = models.TextField()
    outcome = models.CharField(max_length=13, choices=Outcome, blank=True)
    note = models.TextField(blank=True)

    class Meta:
        ordering = ["part"]
        constraints = [models.UniqueConstraint("unit", "part", name="part_trial_once")]

    def __str__(self) -> str:
        return f"part {self.part + 1}, {self.name}"


class TargetQuerySet(OnAssetQuerySet["Target"]):
    def for_owner(self, actor: Actor) -> Q:
        dated = Target.objects.filter(on_visible_asset(actor)).alias(**periods(actor, "change__"))
        return Q(
            pk__in=dated.filter(while_own_or_unallocated(actor, "begins", "ends")).values("pk")
        )


class Target(Leased):
    """One node of a change. A worker runs its unit's phase on it, and saves the result's signal."""

    task = "seatrial.work_on_target"

    change = models.ForeignKey(Change, models.CASCADE, related_name="targets")
    unit = models.ForeignKey(Unit, models.CASCADE, related_name="targets")
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="targets")
    signal = models.CharField(max_length=12, choices=Signal, blank=True)
    note = models.TextField(blank=True)
    platform = models.JSONField(default=list, help_text="Its traits, by which steps are chosen.")
    before = models.JSONField(default=dict, help_text="Its own versions, to roll back to.")
    after = models.JSONField(default=dict, help_text="Its versions when last confirmed.")
    touched_at = models.DateTimeField(null=True, help_text="When its first step was sent.")
    occupants = models.JSONField(default=list, help_text="The jobs and pods that it waits for.")
    straggler = models.BooleanField(default=False, help_text="Its last drain found it not empty.")
    deferred_to = models.ForeignKey(Change, models.PROTECT, null=True, related_name="+")

    objects = TargetQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint("change", "asset", name="target_once")]

    def __str__(self) -> str:
        return self.asset.name

    @property
    def log_stream(self) -> str:
        return f"target-log.{self.pk}"

    @cached_property
    def is_alone(self) -> bool:
        """Whether it is its unit's only node."""
        return not _another_member(self.unit_id, self.pk)


@prepared.first
def _another_member(unit_id: int, target_id: int) -> models.QuerySet[Target, int]:
    return Target.objects.filter(unit=unit_id).exclude(pk=target_id).values_list("pk", flat=True)


class Attempt(models.Model):
    """One pass over a list of steps. Repeating a lost step begins another."""

    class Purpose(models.TextChoices):
        READ = "read"
        CHECK = "check"
        APPLY = "apply"
        ROLLBACK = "rollback"
        RESTORE = "restore"

    target = models.ForeignKey(Target, models.PROTECT, related_name="attempts")
    turn = models.PositiveIntegerField()
    purpose = models.CharField(max_length=10, choices=Purpose)
    number = models.PositiveSmallIntegerField(default=1)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint("target", "turn", "purpose", "number", name="attempt_once")
        ]

    def __str__(self) -> str:
        return f"{self.purpose}, attempt {self.number}"

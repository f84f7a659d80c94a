from collections.abc import Iterable
from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.changes.detectable_drop import detection_in_words, smallest_detectable
from seatrial.changes.formats.reference_figures import References
from seatrial.changes.formats.suite import Suite
from seatrial.changes.models.plans import Change
from seatrial.changes.models.rollout import PartTrial, Target, Wave
from seatrial.core import prepared
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Leased
from seatrial.core.permissions import Permission
from seatrial.inventory.models import Asset
from seatrial.inventory.models.scoping import OnAssetQuerySet, while_own_or_unallocated

# Its metric, device and value, and whether it was throttled.
SampleRow = tuple[str, str, float, bool]


class Outcome(models.TextChoices):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @classmethod
    def worst(cls, outcomes: Iterable[str]) -> str:
        """Empty if there is none."""
        given = set(outcomes)
        return next((str(o) for o in (cls.FAIL, cls.INCONCLUSIVE, cls.PASS) if o in given), "")


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, actor: Actor) -> Self:
        visible = actor.clusters_where(Permission.READ)
        if actor.ownerships:
            visible |= Q(pk__in=Participant.objects.visible_to(actor).values("run"))
        return self.filter(visible)


class Run(models.Model):
    """A suite on some nodes. A change has one for each unit, and one for each wave's controls."""

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    change = models.ForeignKey(Change, models.PROTECT, null=True, related_name="runs")
    wave = models.ForeignKey(Wave, models.PROTECT, null=True, related_name="control_runs")
    suite_name = models.CharField(max_length=63)
    suite_content = models.JSONField()
    reference_figures = models.JSONField(default=list, help_text="Those for its nodes' GPUs.")
    requested_by = models.CharField(max_length=150)
    simulated = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)
    cancelled_at = models.DateTimeField(null=True)
    gives_way = models.BooleanField(
        default=False, help_text="It waits for no node, and if cancelled stops with no verdict."
    )

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"RUN-{self.pk}"

    @cached_property
    def suite(self) -> Suite:
        return Suite.from_stored(self.suite_content)

    @cached_property
    def references(self) -> References:
        return References.from_data({"version": 1, "figures": self.reference_figures})

    @property
    def stream(self) -> str:
        return f"run.{self.pk}"

    def is_cancelled_by_now(self) -> bool:
        """Asks the database, since a worker's copy is as old as its turn."""
        return Run.objects.filter(pk=self.pk).exclude(cancelled_at=None).exists()


class ParticipantQuerySet(OnAssetQuerySet["Participant"]):
    def for_owner(self, actor: Actor) -> Q:
        of_own_target = Q(target__in=Target.objects.visible_to(actor).values("pk"))
        return while_own_or_unallocated(actor, "run__created_at") | of_own_target


class Participant(Leased):
    """A node in a run. In a change the work runs under its target's lease, and not its own."""

    class Part(models.TextChoices):
        SUBJECT = "subject"
        PARTNER = "partner"
        CONTROL = "control"

    class State(models.TextChoices):
        WAITING = "waiting"
        MEASURING = "measuring"
        DONE = "done"

    task = "seatrial.work_on_participant"

    run = models.ForeignKey(Run, models.PROTECT, related_name="participants")
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="participations")
    target = models.OneToOneField(Target, models.PROTECT, null=True, related_name="participant")
    part = models.CharField(max_length=10, choices=Part, default=Part.SUBJECT)
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    accepting = models.BooleanField(default=False, help_text="A pass ends its acceptance hold.")
    # Of the change or the run itself; that of a rollback is among `verdicts`.
    outcome = models.CharField(max_length=12, choices=Outcome, blank=True)
    summary = models.TextField(blank=True)

    objects = ParticipantQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        # A node that has been measured may come back as another's partner.
        constraints = [models.UniqueConstraint("run", "asset", "part", name="participant_once")]

    def __str__(self) -> str:
        return f"{self.run} on {self.asset}"

    @property
    def stream(self) -> str:
        return f"samples.{self.pk}"

    @property
    def samples_removed(self) -> bool:
        return self.measurements.exclude(samples_removed_at=None).exists()

    @property
    def log_stream(self) -> str:
        return f"target-log.{self.target_id}" if self.target_id else f"run-log.{self.pk}"


class Measurement(models.Model):
    """One pass over a suite's checks."""

    class Stage(models.TextChoices):
        BEFORE = "before"
        AFTER = "after"
        ROLLBACK = "rollback", "After rollback"
        ALONE = "alone", "This run"
        # With only some of a stack in place. Nothing else is ever compared with these.
        PART = "part", "After a part"

    # The stages in which the node has the change, or some of it.
    CHANGED = (Stage.AFTER, Stage.PART)

    participant = models.ForeignKey(Participant, models.PROTECT, related_name="measurements")
    stage = models.CharField(max_length=10, choices=Stage)
    turn = models.PositiveIntegerField(help_text="The unit's, when this began.")
    round = models.PositiveSmallIntegerField()
    part_trial = models.ForeignKey(PartTrial, models.PROTECT, null=True, related_name="+")
    gpus = models.JSONField(help_text="Labels, by UUID, of the GPUs that must give results.")
    gpu_count = models.PositiveSmallIntegerField(help_text="Counts those with no known UUID too.")
    key = models.CharField(max_length=64, help_text="Equal between comparable measurements.")
    nics = models.JSONField(default=dict, help_text="Names, by GUID, of its RDMA adapters.")
    platform = models.JSONField(default=list, help_text="The traits that chose its checks.")
    faults = models.JSONField(default=list)
    passes = models.JSONField(default=list, help_text="The gates that it passed.")
    skipped = models.JSONField(default=dict, help_text="Why each optional check did not run.")
    health = models.JSONField(null=True, help_text="What the health gates read.")
    # These three are filled in when it ends.
    peer_key = models.CharField(
        max_length=64, blank=True, db_index=True, help_text="As `key`, between nodes."
    )
    levels = models.JSONField(default=dict, help_text="Medians, by metric and device.")
    circumstances = models.JSONField(default=dict, help_text="Versions and settings, by name.")
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    samples_removed_at = models.DateTimeField(null=True, help_text="By retention.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint("participant", "stage", "round", name="measurement_once")
        ]

    def __str__(self) -> str:
        return f"{self.stage}, round {self.round}"

    @property
    def heading(self) -> str:
        return f"After {self.part_trial}" if self.part_trial else self.get_stage_display()

    @cached_property
    def last_before(self) -> "Measurement | None":
        """Its node's last one from before the change."""
        if found := _last_before(self.participant_id):
            found.participant = self.participant
        return found

    def sample_rows(self) -> list[SampleRow]:
        """Read once if it has ended, since it then gets no more."""
        return self._final_sample_rows if self.ended_at else _sample_rows(self.pk)

    @cached_property
    def _final_sample_rows(self) -> list[SampleRow]:
        return _sample_rows(self.pk)


@prepared.first
def _last_before(participant_id: int) -> models.QuerySet[Measurement]:
    own = Measurement.objects.filter(participant=participant_id)
    return own.filter(stage=Measurement.Stage.BEFORE).reverse()


@prepared.rows
def _sample_rows(measurement_id: int) -> "SampleRows":
    return Sample.rows(Sample.objects.filter(measurement=measurement_id))


class Sample(models.Model):
    measurement = models.ForeignKey(Measurement, models.CASCADE, related_name="samples")
    metric = models.CharField(max_length=60)
    device = models.CharField(max_length=160)
    value = models.FloatField()
    throttled = models.BooleanField(default=False)
    conditions = models.JSONField(
        default=dict,
        help_text="The lowest clocks, highest temperature and power, and why it slowed.",
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.metric} {self.value}"

    @staticmethod
    def rows(samples: models.QuerySet["Sample"]) -> "SampleRows":
        return samples.values_list("metric", "device", "value", "throttled")


SampleRows = models.QuerySet[Sample, SampleRow]


class Ruling(models.Model):
    """The fields that the verdicts of nodes and of waves share."""

    outcome = models.CharField(max_length=12, choices=Outcome)
    summary = models.TextField()
    findings = models.JSONField()
    judge_version = models.PositiveSmallIntegerField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True
        ordering = ["id"]

    def __str__(self) -> str:
        return self.summary

    @property
    def detectable_pct(self) -> float | None:
        """None where no speed was compared, and before version 3 of the judge."""
        figures = ((each["detect_pct"], each.get("detectable_pct")) for each in self.findings)
        return smallest_detectable(figures)

    @property
    def detection(self) -> str:
        return detection_in_words(self.detectable_pct, of_wave=isinstance(self, WaveVerdict))


class VerdictQuerySet(models.QuerySet["Verdict"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(measurement__participant__in=Participant.objects.visible_to(actor))


class Verdict(Ruling):
    measurement = models.OneToOneField(Measurement, models.PROTECT, related_name="verdict")
    compared_with = models.ForeignKey(Measurement, models.PROTECT, null=True, related_name="+")
    final = models.BooleanField(default=True, help_text="If not, another round follows.")

    objects = VerdictQuerySet.as_manager()

    @property
    def notes(self) -> list[str]:
        """Remarks from the findings that did not count against the node."""
        return [note for finding in self.findings for note in finding["notes"]]


class WaveVerdict(Ruling):
    """The verdict on a wave's nodes together. It counts them, so team owners may not see it."""

    wave = models.OneToOneField(Wave, models.PROTECT, related_name="verdict")


class Baseline(models.Model):
    """A node's long-term baseline: its first complete results, until a person pins others."""

    asset = models.ForeignKey(Asset, models.PROTECT, related_name="baselines")
    key = models.CharField(max_length=64)
    measurement = models.ForeignKey(Measurement, models.PROTECT, related_name="+")
    carried = models.JSONField(
        default=dict, help_text="By UUID, the older measurement of each GPU that came with one."
    )
    pinned_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("asset", "key", name="baseline_once")]

    def __str__(self) -> str:
        return f"baseline of {self.asset}"

"""Repairs, what was tried in each, the evidence, and each cluster's policy."""

import re
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from seatrial.changes.models import Run, Step
from seatrial.core.actors import Actor
from seatrial.core.models import Cluster, Leased
from seatrial.inventory.models import Asset, Device, Fault
from seatrial.inventory.models.scoping import OnAssetQuerySet, own_now, while_own_or_unallocated


class Rung(models.TextChoices):
    """What may be done about a node, mildest first. Each ends with the node being verified."""

    VERIFY = "verify", "Verify only"
    RESET = "reset", "Reset the GPU"
    REBOOT = "reboot"
    POWER_CYCLE = "power_cycle", "Power cycle"
    VENDOR = "vendor", "Send to the vendor"

    @property
    def height(self) -> int:
        return list(Rung).index(self)

    @property
    def above(self) -> "Rung":
        return list(Rung)[min(self.height + 1, Rung.VENDOR.height)]


class RepairQuerySet(OnAssetQuerySet["Repair"]):
    def for_owner(self, actor: Actor) -> Q:
        return while_own_or_unallocated(actor, "opened_at") | (Q(ended_at=None) & own_now(actor))

    def open(self) -> Self:
        return self.filter(ended_at=None)

    def needing_a_person(self) -> Self:
        return self.filter(state__in=Repair.NEEDS_A_PERSON)


class Repair(Leased):
    """One node's way back into service. Only `states.move` sets its state.

    It is open for as long as the node is held for a fault or quarantined.
    """

    class State(models.TextChoices):
        DRAINING = "draining"
        COLLECTING = "collecting", "Collecting evidence"
        WAITING = "waiting", "Needs a decision"
        REPAIRING = "repairing"
        VERIFYING = "verifying"
        AWAITING_PART = "awaiting_part", "Awaiting a part"
        BACK_IN_SERVICE = "back_in_service", "Back in service"
        CLOSED = "closed", "Closed without proof"

    class Origin(models.TextChoices):
        FAULT = "fault", "A fault"
        RUN = "run", "A failed run"
        CHANGE = "change", "A change"
        RESTORE = "restore", "A restore"
        PERSON = "person", "A person"

    WORKING = (State.DRAINING, State.COLLECTING, State.REPAIRING, State.VERIFYING)
    NEEDS_A_PERSON = (State.WAITING, State.AWAITING_PART)
    ENDED = (State.BACK_IN_SERVICE, State.CLOSED)
    task = "seatrial.work_on_repair"

    asset = models.ForeignKey(Asset, models.PROTECT, related_name="repairs")
    origin = models.CharField(max_length=10, choices=Origin)
    origin_id = models.PositiveBigIntegerField(null=True, help_text="Of the fault, run or change.")
    cause = models.CharField(max_length=60, help_text="To group repairs by, such as “Xid 79”.")
    summary = models.TextField(help_text="Why the node is out of service.")
    faults = models.ManyToManyField(Fault, related_name="repairs")
    device = models.ForeignKey(Device, models.PROTECT, null=True, related_name="repairs")
    slot = models.CharField(max_length=140, blank=True, help_text="Where its first fault was.")
    follows = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="+",
        help_text="The repair that did not last, if this is the same trouble again.",
    )

    state = models.CharField(max_length=16, choices=State, default=State.DRAINING, db_index=True)
    state_since = models.DateTimeField(default=timezone.now)
    note = models.TextField(blank=True, help_text="Why it is in this state. It quotes no node.")
    next_rung = models.CharField(max_length=12, choices=Rung)
    allowed_by = models.CharField(max_length=150, blank=True, help_text="Who allowed that rung.")
    unseen = models.BooleanField(
        default=False, help_text="The node cannot show that it is empty, and a person was told so."
    )
    mig_layout = models.CharField(max_length=500, blank=True, help_text="To put back afterwards.")
    peer_memory = models.CharField(max_length=60, blank=True, help_text="Modules to load again.")
    notified = models.CharField(max_length=40, blank=True, help_text="What notices last said.")

    ticket = models.CharField(max_length=100, blank=True, help_text="The vendor's number for it.")
    vendor_note = models.TextField(blank=True)

    opened_by = models.CharField(max_length=150)
    opened_at = models.DateTimeField(default=timezone.now, db_index=True)
    drained_at = models.DateTimeField(null=True, help_text="When it was first found with no job.")
    ended_at = models.DateTimeField(null=True)

    objects = RepairQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["asset"], condition=Q(ended_at=None), name="one_repair_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return f"{self.reference} {self.asset}"

    @property
    def reference(self) -> str:
        return f"RPR-{self.pk}"

    @staticmethod
    def number_in(reference: str) -> int | None:
        """12, for "RPR-12" or "12"."""
        found = re.fullmatch(r"(?:RPR-)?([0-9]{1,18})", reference.strip(), re.IGNORECASE)
        return int(found[1]) if found else None

    @property
    def stream(self) -> str:
        return f"repair.{self.pk}"

    @property
    def log_stream(self) -> str:
        return f"repair-log.{self.pk}"


class Attempt(models.Model):
    """One rung, and the verification after it. For the vendor's rung, only the verification."""

    class Outcome(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"
        INCONCLUSIVE = "inconclusive"
        PASSED_OVER = "passed_over", "Passed over"
        STOPPED = "stopped"

    repair = models.ForeignKey(Repair, models.PROTECT, related_name="attempts")
    rung = models.CharField(max_length=12, choices=Rung)
    allowed_by = models.CharField(max_length=150, blank=True, help_text="If not the policy.")
    unseen = models.BooleanField(
        default=False, help_text="It may go ahead on a node that cannot show that it is empty."
    )
    plan = models.JSONField(default=dict, help_text="Its steps, as they were when it began.")
    steps = models.ManyToManyField(Step, related_name="+")
    runs = models.ManyToManyField(Run, related_name="+")
    outcome = models.CharField(max_length=12, choices=Outcome, blank=True)
    detail = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    acted_at = models.DateTimeField(null=True, help_text="When its steps had ended.")
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["repair"], condition=Q(ended_at=None), name="one_attempt_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return self.get_rung_display()


class BugReport(models.Model):
    """One run of `nvidia-bug-report.sh`, with the kernel's log of the same moment."""

    repair = models.ForeignKey(Repair, models.PROTECT, related_name="bug_reports")
    step = models.OneToOneField(Step, models.PROTECT, related_name="+")
    kernel_log = models.TextField(blank=True)
    size = models.PositiveBigIntegerField(default=0, help_text="Bytes. 0 if none was collected.")
    gap = models.TextField(blank=True, help_text="Why it is missing or cut short.")
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"nvidia-bug-report-{self.started_at:%Y%m%dT%H%M%SZ}.log.gz"

    def content(self) -> bytes:
        """The gzip file, as the node wrote it."""
        return b"".join(self.pieces.values_list("data", flat=True))


class BugReportPiece(models.Model):
    """In the database, so that any worker can write it and backups have it."""

    report = models.ForeignKey(BugReport, models.CASCADE, related_name="pieces")
    data = models.BinaryField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"A piece of {self.report}"


class Replacement(models.Model):
    """A GPU that was taken out in a repair, and the one that took its slot."""

    repair = models.ForeignKey(Repair, models.PROTECT, related_name="replacements")
    slot = models.CharField(max_length=60)
    old = models.ForeignKey(Device, models.PROTECT, related_name="replacements")
    new = models.ForeignKey(Device, models.PROTECT, related_name="+")
    at = models.DateTimeField()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint("repair", "old", name="replacement_once")]

    def __str__(self) -> str:
        return f"{self.new.serial or self.new.uid} for {self.old.serial or self.old.uid}"


class RepairPolicy(models.Model):
    """How far a cluster's repairs go without a person, and how they reach a node's BMC."""

    class Limit(models.TextChoices):
        COLLECT = "collect", "Hold, drain and collect evidence"
        RESET = "reset", "Also reset the GPU"
        REBOOT = "reboot", "Also reset or reboot"
        POWER_CYCLE = "power_cycle", "Also reset, reboot or cycle the power"

    class PowerControl(models.TextChoices):
        NONE = "none", "Neither"
        REDFISH = "redfish"
        IPMI = "ipmi", "IPMI"

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    alone_up_to = models.CharField(max_length=12, choices=Limit, default=Limit.COLLECT)
    power_control = models.CharField(max_length=8, choices=PowerControl, default=PowerControl.NONE)
    bmc_address = models.CharField(
        "BMC address",
        max_length=300,
        blank=True,
        help_text="For IPMI, such as {name}-bmc or 10.20.0.{number}. Redfish uses its source's.",
    )
    credential = models.CharField(
        max_length=100, blank=True, help_text="One in seatrial.toml that may control the power."
    )

    class Meta:
        verbose_name_plural = "repair policies"

    def __str__(self) -> str:
        return f"Repairs in {self.cluster}"

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        """Saved or not."""
        return cls.objects.filter(cluster=cluster).first() or cls(cluster=cluster)

    def allows(self, rung: Rung) -> bool:
        """Going to the vendor does nothing to the node, so it needs no leave."""
        highest = Rung.VERIFY if self.alone_up_to == self.Limit.COLLECT else Rung(self.alone_up_to)
        return rung == Rung.VENDOR or rung.height <= highest.height


class IdleChecker(Leased):
    """The worker's row for one cluster's idle checks, so that its queue is asked for only once."""

    task = "seatrial.work_on_idle_checker"

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="idle_checker")

    def __str__(self) -> str:
        return f"Idle checks in {self.cluster}"

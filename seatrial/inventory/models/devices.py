"""Devices, the slots they have been in, their versions, and each pool's standard versions."""

from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from seatrial.inventory.formats import gpu_health
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models.assets import Asset, Pool
from seatrial.inventory.models.scoping import OnAssetQuerySet

_FITTED_GPU = Q(kind="gpu") & ~Q(state="removed")


class DeviceQuerySet(OnAssetQuerySet["Device"]):
    def gpus(self) -> Self:
        return self.filter(kind=Device.Kind.GPU)

    def fitted(self) -> Self:
        """Those that a node should have: a missing device is a fault, not a smaller node."""
        return self.exclude(state=Device.State.REMOVED)

    def last_fitted(self) -> Self:
        """Those that are fitted, and those that were when their node was retired."""
        left = Placement.objects.filter(device=OuterRef("pk"), until=OuterRef("asset__retired_at"))
        return self.filter(~Q(state=Device.State.REMOVED) | Exists(left))


class Device(models.Model):
    """A GPU, NIC or MIG instance, followed by its identity from slot to slot."""

    class Kind(models.TextChoices):
        GPU = "gpu", "GPU"
        NIC = "nic", "NIC"
        MIG = "mig", "MIG instance"

    class State(models.TextChoices):
        PRESENT = "present"
        MISSING = "missing"
        REMOVED = "removed"

    kind = models.CharField(max_length=5, choices=Kind)
    uid = models.CharField(max_length=160, help_text="UUID, GUID or MAC address.")
    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    state = models.CharField(max_length=10, choices=State, default=State.PRESENT)

    # Where it is, or was last. `placements` has the history.
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="devices")
    slot = models.CharField(max_length=60, help_text="PCI address.")
    label = models.CharField(max_length=130, help_text="What the host calls it today.")
    index = models.PositiveIntegerField(null=True)

    model = models.CharField(max_length=120, blank=True)
    serial = models.CharField(max_length=120, blank=True, db_index=True)
    # A copy of its `Version`, so that a list of 100,000 GPUs is filtered by one index.
    vbios = models.CharField(max_length=120, blank=True)
    memory_mib = models.PositiveIntegerField(null=True)
    mig_enabled = models.BooleanField(null=True)
    ecc_enabled = models.BooleanField(null=True)
    ecc_uncorrected = models.PositiveIntegerField(null=True)
    remap_pending = models.BooleanField(null=True)
    remap_failed = models.BooleanField(null=True)
    sram_threshold_exceeded = models.BooleanField(null=True)
    recovery_action = models.PositiveIntegerField(
        null=True, help_text="NVML's code for what the GPU needs: 0 nothing, 1 a reset, 2 a reboot."
    )
    vgpu = models.BooleanField(null=True)
    power_limit_w = models.FloatField(null=True)
    # A list, not rows: an HGX node has 144, and none leaves the node.
    nvlinks = models.JSONField(null=True)
    nvlinks_expected = models.PositiveSmallIntegerField(null=True, help_text="How many are owed.")
    fabric_state = models.CharField(max_length=120, blank=True)
    fabric_health = models.JSONField(null=True, help_text="What is wrong, in words.")
    fabric_cluster = models.CharField(max_length=120, blank=True)
    fabric_clique = models.PositiveBigIntegerField(null=True)

    objects = DeviceQuerySet.as_manager()

    class Meta:
        ordering = ["asset_id", "kind", "slot", "id"]
        indexes = [
            models.Index(
                fields=["asset", "slot", "id"], condition=_FITTED_GPU, name="gpus_in_order"
            ),
            models.Index(
                fields=["vbios", "asset", "slot"], condition=_FITTED_GPU, name="gpus_by_vbios"
            ),
        ]
        constraints = [models.UniqueConstraint("uid", "kind", name="device_once")]

    def __str__(self) -> str:
        return self.label

    @property
    def active_nvlinks(self) -> int:
        return sum(link["active"] for link in self.nvlinks or [])

    @property
    def lacks_nvlinks(self) -> bool:
        return self.active_nvlinks < (self.nvlinks_expected or 0)

    @property
    def recovery_needed(self) -> str:
        return gpu_health.recovery_needed(self.recovery_action) if self.recovery_action else ""

    @property
    def fabric_troubles(self) -> list[str]:
        return gpu_health.fabric_troubles(self.fabric_state, self.fabric_health)


class Placement(models.Model):
    device = models.ForeignKey(Device, models.PROTECT, related_name="placements")
    asset = models.ForeignKey(Asset, models.PROTECT, related_name="placements")
    slot = models.CharField(max_length=60)
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-since", "-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["device"], condition=Q(until=None), name="device_in_one_slot"
            )
        ]

    def __str__(self) -> str:
        return f"{self.asset} {self.slot}"


class VersionQuerySet(OnAssetQuerySet["Version"]):
    def fitted(self) -> Self:
        """Those of the hardware in use: not of a removed device, nor of a retired node."""
        return self.filter(asset__retired_at=None).exclude(device__state=Device.State.REMOVED)

    def last_fitted(self) -> Self:
        fitted = Device.objects.last_fitted().filter(pk=OuterRef("device"))
        return self.filter(Q(device=None) | Exists(fitted))


class Version(models.Model):
    """One component of an asset or device. Its desired value is its pool's `Standard`."""

    asset = models.ForeignKey(Asset, models.PROTECT, related_name="versions")
    device = models.ForeignKey(Device, models.PROTECT, null=True, related_name="versions")
    component = models.CharField(max_length=60)
    installed = models.CharField(max_length=120, blank=True)
    installed_at = models.DateTimeField(null=True)
    running = models.CharField(max_length=120, blank=True)
    running_at = models.DateTimeField(null=True)
    first_read_at = models.DateTimeField(default=timezone.now)

    objects = VersionQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["component", "running"])]
        constraints = [
            models.UniqueConstraint(
                "asset", Coalesce("device", 0), "component", name="component_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.label} {self.running}"

    @property
    def label(self) -> str:
        return COMPONENTS.get(self.component, self.component)

    @property
    def installed_seen_at(self) -> datetime | None:
        return self.asset.last_confirmed(self.installed_at)

    @property
    def running_seen_at(self) -> datetime | None:
        return self.asset.last_confirmed(self.running_at)


class Standard(models.Model):
    """The version that a pool's nodes should run."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="standards")
    component = models.CharField(max_length=60)
    desired = models.CharField(max_length=120)
    set_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["component"]
        constraints = [models.UniqueConstraint("pool", "component", name="standard_once")]

    def __str__(self) -> str:
        return f"{self.component} {self.desired}"

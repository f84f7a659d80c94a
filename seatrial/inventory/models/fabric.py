"""Switches, ports, the links between them, and the cabling that is expected."""

from datetime import datetime
from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Exists, OuterRef, Q

from seatrial.core.actors import Actor
from seatrial.core.models import Cluster
from seatrial.core.permissions import Permission
from seatrial.inventory.models.assets import Asset, Transport
from seatrial.inventory.models.devices import Device
from seatrial.inventory.models.scoping import OnAssetQuerySet, on_visible_asset


def port_in_words(port: str) -> str:
    return f"port {port}" if port.isdecimal() else port


class Medium(models.TextChoices):
    INFINIBAND = "infiniband", "InfiniBand"
    ETHERNET = "ethernet"
    NVLINK = "nvlink", "NVLink"


class LinkRole(models.TextChoices):
    COMPUTE = "compute"
    STORAGE = "storage"
    MANAGEMENT = "management"


class SwitchQuerySet(OnAssetQuerySet["Switch"]):
    pass


class Switch(models.Model):
    """The extra fields of an asset whose kind is "switch"."""

    asset = models.OneToOneField(Asset, models.PROTECT, primary_key=True, related_name="switch")
    uid = models.CharField(max_length=120, db_index=True, help_text="GUID or LLDP chassis ID.")
    medium = models.CharField(max_length=10, choices=Medium)
    description = models.CharField(max_length=300, blank=True)
    port_count = models.PositiveIntegerField(null=True)

    # Worked out from the cabling.
    network = models.PositiveBigIntegerField(default=0, help_text="Shared by joined switches.")
    tier = models.PositiveSmallIntegerField(default=1, help_text="1 is a leaf, 2 a spine.")
    rail = models.CharField(max_length=130, blank=True, help_text="The adapter that it serves.")
    role = models.CharField(max_length=10, choices=LinkRole, blank=True)

    objects = SwitchQuerySet.as_manager()

    class Meta:
        ordering = ["asset__name"]

    def __str__(self) -> str:
        return self.asset.name

    @property
    def is_stale(self) -> bool:
        """An Ethernet switch is never read itself, so it is as fresh as its nodes."""
        return self.medium == Medium.INFINIBAND and self.asset.is_stale

    @property
    def tier_name(self) -> str:
        return {1: "Leaf", 2: "Spine", 3: "Core"}.get(self.tier, f"Tier {self.tier}")


class PortQuerySet(models.QuerySet["Port"]):
    def nameable_to(self, actor: Actor) -> Self:
        """The link ends that a team owner may see named: switches' ports and their own nodes'."""
        return self.filter(Q(asset__kind=Asset.Kind.SWITCH) | on_visible_asset(actor))


class Port(models.Model):
    """One end of a link: on a switch, on an adapter, or all the NVLinks of a GPU together."""

    # None for an adapter that the fabric shows, but that is in no known node.
    asset = models.ForeignKey(Asset, models.PROTECT, null=True, related_name="ports")
    device = models.ForeignKey(Device, models.PROTECT, null=True, related_name="ports")
    number = models.PositiveIntegerField()
    name = models.CharField(max_length=140, blank=True, help_text="Such as mlx5_0, 17 or swp3.")
    guid = models.CharField(max_length=120, blank=True, db_index=True)

    # What an adapter calls itself on the fabric: "gpu001 HCA-1".
    host = models.CharField(max_length=253, blank=True)
    alias = models.CharField(max_length=140, blank=True)

    # As its own host sees it.
    link_layer = models.CharField(max_length=120, blank=True)
    state = models.CharField(max_length=120, blank=True)
    physical_state = models.CharField(max_length=120, blank=True)
    rate_gbit_s = models.FloatField(null=True)
    counters = models.JSONField(null=True)
    reported_at = models.DateTimeField(null=True)

    objects = PortQuerySet.as_manager()

    class Meta:
        ordering = ["device_id", "number"]
        constraints = [models.UniqueConstraint("device", "number", name="port_once")]

    def __str__(self) -> str:
        return f"{self.device or self.owner_name} port {self.number}"

    @cached_property
    def on_switch(self) -> bool:
        return self.asset is not None and self.asset.kind == Asset.Kind.SWITCH

    @property
    def owner_name(self) -> str:
        return self.asset.name if self.asset else self.host or self.guid

    @property
    def label(self) -> str:
        return port_in_words(self.name)

    @property
    def seen_at(self) -> datetime | None:
        """When its own host last reported it. An unchanged report counts, but rewrites no row."""
        if self.asset and self.reported_at and self.reported_at == self.asset.report_changed_at:
            return self.asset.observed_at
        return self.reported_at


class LinkQuerySet(models.QuerySet["Link"]):
    def current(self) -> Self:
        return self.exclude(state=Link.State.REMOVED)

    def at(self, asset: Asset) -> Self:
        # Fetched first: with two subqueries joined by OR, PostgreSQL reads every link.
        ports = Port.objects.filter(asset=asset).order_by().values_list("pk", flat=True)
        return self.ending_at(list(ports))

    def ending_at(self, ports: list[int]) -> Self:
        return self.filter(Q(a__in=ports) | Q(b__in=ports))

    def visible_to(self, actor: Actor) -> Self:
        visible = actor.clusters_where(Permission.READ)
        if actor.ownerships:
            own = Port.objects.filter(on_visible_asset(actor)).values("pk")
            visible |= Q(a__in=own) | Q(b__in=own)
        return self.filter(visible)


class Link(models.Model):
    """A connection that has been seen up. `a` is the node's end, if it has one."""

    class State(models.TextChoices):
        UP = "up"
        DOWN = "down"
        UNKNOWN = "unknown"  # its switch is no longer seen in the fabric
        REMOVED = "removed"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    a = models.ForeignKey(Port, models.PROTECT, related_name="+")
    # None while only the node has reported the link, and for NVLinks.
    b = models.ForeignKey(Port, models.PROTECT, null=True, related_name="+")
    medium = models.CharField(max_length=10, choices=Medium)

    state = models.CharField(max_length=10, choices=State, default=State.UP)
    changed_at = models.DateTimeField()
    rate_gbit_s = models.FloatField(null=True)
    width = models.PositiveIntegerField(null=True, help_text="Lanes, or NVLinks that are up.")
    best_gbit_s = models.FloatField(null=True)
    best_width = models.PositiveIntegerField(null=True)
    # Its latest conditions, as [since, description] pairs. Removal has an empty description.
    history = models.JSONField(default=list)
    # For each kind of trouble, the [time, amount] pairs of about a day.
    troubles = models.JSONField(default=dict)
    flapping_until = models.DateTimeField(null=True)
    errors_until = models.DateTimeField(null=True)

    chosen_role = models.CharField(max_length=10, choices=LinkRole, blank=True)

    # Worked out by `seatrial.inventory.fabric.link_roles`, from the plan and the link's peers.
    reviewed = models.BooleanField(default=False)
    role = models.CharField(max_length=10, choices=LinkRole, blank=True)
    expected_gbit_s = models.FloatField(null=True)
    expected_width = models.PositiveIntegerField(null=True)
    rail_remark = models.TextField(blank=True)
    plan_remark = models.TextField(blank=True)

    objects = LinkQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["cluster"], condition=Q(reviewed=False), name="unreviewed_links")
        ]

    def __str__(self) -> str:
        return " to ".join(f"{end.owner_name} {end.label}" for end in self.ends)

    @property
    def ends(self) -> list[Port]:
        return [self.a, self.b] if self.b else [self.a]

    @property
    def simulated(self) -> bool:
        return any(end.asset and end.asset.simulated for end in self.ends)


class PlannedLinkQuerySet(models.QuerySet["PlannedLink"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(actor.clusters_where(Permission.READ))

    def with_simulated(self) -> Self:
        """Whether either end names something simulated."""
        simulated = Asset.objects.filter(cluster=OuterRef("cluster"), transport=Transport.SIMULATED)
        a_end, b_end = (
            Exists(simulated.filter(name=OuterRef(end))) for end in ("a_name", "b_name")
        )
        return self.annotate(simulated=a_end | b_end)


class PlannedLink(models.Model):
    """A cable that should be there. Its ends are names, since neither need be known yet."""

    class Status(models.TextChoices):
        AS_PLANNED = "as_planned", "As planned"
        MISCABLED = "miscabled"
        MISSING = "missing"
        UNCONFIRMED = "unconfirmed"

    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    a_name = models.CharField(max_length=253)
    a_port = models.CharField(max_length=140)
    b_name = models.CharField(max_length=253)
    b_port = models.CharField(max_length=140)
    role = models.CharField(max_length=10, choices=LinkRole, blank=True)
    rate_gbit_s = models.FloatField(null=True, blank=True)

    status = models.CharField(max_length=12, choices=Status, default=Status.UNCONFIRMED)
    remark = models.TextField(blank=True)

    objects = PlannedLinkQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.a_name} {self.a_port} to {self.b_name} {self.b_port}"


class NodeLayout(models.Model):
    """Where a node's GPUs and adapters sit: a list of `seatrial.inventory.fabric.layout.Seat`."""

    asset = models.OneToOneField(Asset, models.PROTECT, primary_key=True, related_name="layout")
    seats = models.JSONField()
    changed_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Layout of {self.asset}"

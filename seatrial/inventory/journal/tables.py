"""The tables that imports write, and which of their fields the journal keeps."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import models

from seatrial.core.models import Cluster, Team
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import (
    Alias,
    Allocation,
    Asset,
    Device,
    Event,
    Fault,
    Hold,
    Link,
    NodeLayout,
    NvLinkDomain,
    Placement,
    PlannedLink,
    Pool,
    Port,
    Rack,
    SchedulerState,
    Standard,
    Switch,
    Version,
)

Values = dict[str, Any]
Rows = models.QuerySet[Any]


@dataclass(frozen=True)
class Table:
    name: str
    model: type[models.Model]
    noun: str  # for a person. Empty for rows that only go along with others.
    fields: tuple[str, ...] = ()
    # Fields that only a new sight of the row changes. That sight vouches for all its fields.
    witnesses: tuple[str, ...] = ()
    # These fields are only an aspect of a row which another table adds.
    aspect: bool = False
    # The rows of these models go with the row. Any other that points at it keeps it.
    parts: tuple[type[models.Model], ...] = ()
    related: tuple[str, ...] = ()  # what naming a row needs

    @property
    def rows(self) -> Rows:
        return self.model._base_manager.all()

    @cached_property
    def defaults(self) -> Values:
        return {name: plain(self.field(name).get_default()) for name in self.fields}

    def field(self, name: str) -> models.Field[Any, Any]:
        field = self.model._meta.get_field(name)
        assert isinstance(field, models.Field)
        return field

    def read(self, rows: Rows) -> dict[int, Values]:
        found = rows.order_by().values_list("pk", *self.fields)
        return {pk: dict(zip(self.fields, map(plain, row), strict=True)) for pk, *row in found}

    def write(self, pk: int, values: Values) -> None:
        typed = {name: self.field(name).to_python(value) for name, value in values.items()}
        self.rows.filter(pk=pk).update(**typed)

    def in_use(self, pks: Collection[int]) -> dict[int, str]:
        """Those that something else points at, each with what that is."""
        found: dict[int, str] = {}
        for relation in self.model._meta.get_fields(include_hidden=True):
            if not isinstance(relation, models.ManyToOneRel):
                continue
            user: Any = relation.related_model
            owner = user._meta.auto_created or user
            # A job, silence or incident that names a node can do without it.
            is_mention = self.model is Asset and relation.on_delete is models.CASCADE
            if owner not in self.parts and not is_mention:
                name = relation.field.attname
                pointing = user._base_manager.filter(**{f"{name}__in": pks}).order_by()
                used = pointing.values_list(name, flat=True).distinct()
                users = "nodes" if owner is Asset else str(owner._meta.verbose_name_plural)
                found = dict.fromkeys(used, users) | found
        return found


class _Standards(Table):
    """A pool's standard, with a field for each component."""

    @cached_property
    def defaults(self) -> Values:
        return dict.fromkeys(COMPONENTS, "")

    def read(self, rows: Rows) -> dict[int, Values]:
        found = {pk: dict(self.defaults) for pk in rows.values_list("pk", flat=True)}
        for standard in Standard.objects.filter(pool__in=found):
            found[standard.pool_id][standard.component] = standard.desired
        return found

    def write(self, pk: int, values: Values) -> None:
        Standard.objects.filter(pool=pk, component__in=values).delete()
        Standard.objects.bulk_create(
            Standard(pool_id=pk, component=component, desired=desired)
            for component, desired in values.items()
            if desired
        )


class _CablingPlan(Table):
    """A cluster's whole plan as one field, since a sheet replaces it whole."""

    COLUMNS = ("a_name", "a_port", "b_name", "b_port", "role", "rate_gbit_s")

    @cached_property
    def defaults(self) -> Values:
        return {"cables": []}

    def read(self, rows: Rows) -> dict[int, Values]:
        cables = defaultdict(list)
        planned = PlannedLink.objects.filter(cluster__in=rows)
        for pk, *cable in planned.values_list("cluster", *self.COLUMNS):
            cables[pk].append(cable)
        return {pk: {"cables": cables[pk]} for pk in rows.values_list("pk", flat=True)}

    def write(self, pk: int, values: Values) -> None:
        PlannedLink.objects.filter(cluster=pk).delete()
        PlannedLink.objects.bulk_create(
            PlannedLink(cluster_id=pk, **dict(zip(self.COLUMNS, cable, strict=True)))
            for cable in values["cables"]
        )


def plain(value: object) -> object:
    """As JSON holds it, to the microsecond."""
    return value.isoformat() if isinstance(value, datetime) else value


def all_fields(model: type[models.Model], *, but: str = "") -> tuple[str, ...]:
    own = (field for field in model._meta.concrete_fields if not field.primary_key)
    return tuple(field.attname for field in own if field.name not in but.split())


ASSETS = Table(
    "asset",
    Asset,
    "node",
    (
        *("name", "observed_at", "report_changed_at", "unreachable", "impairment", "problems"),
        *("architecture", "hostname", "time_zone", "gpu_model", "gpu_count", "nvlink_fabric"),
        *("emptied_slots", "system_uuid", "system_serial"),
    ),
    witnesses=("observed_at",),
    parts=(Alias, Event, Hold, Placement, NodeLayout, Switch),
)
MEMBERSHIPS = Table(
    "membership", Asset, "node", ("rack_id", "pool_id", "nvlink_domain_id"), aspect=True
)
DEVICES = Table(
    "device",
    Device,
    "device",
    all_fields(Device, but="kind uid parent"),
    parts=(Event, Fault, Placement, Port, Version),
    related=("asset",),
)
PLACEMENTS = Table("placement", Placement, "", ("until",))
VERSIONS = Table(
    "version",
    Version,
    "version",
    ("installed", "installed_at", "running", "running_at"),
    witnesses=("installed_at", "running_at"),
    related=("asset", "device"),
)
FAULTS = Table(
    "fault",
    Fault,
    "fault",
    all_fields(Fault, but="asset kind xid sxid recorded_at hold_decision"),
    witnesses=("at", "last_at", "boot_id"),
    related=("asset", "device"),
)
STATES = Table(
    "state",
    SchedulerState,
    "scheduler state",
    all_fields(SchedulerState, but="asset scheduler uncordon_risks"),
    witnesses=("observed_at",),
    related=("asset",),
)
LAYOUTS = Table(
    "layout", NodeLayout, "layout", ("seats", "changed_at"), ("changed_at",), related=("asset",)
)
SWITCHES = Table(
    "switch", Switch, "switch", ("uid", "description", "port_count"), related=("asset",)
)
PORTS = Table("port", Port, "", all_fields(Port, but="counters"), witnesses=("reported_at",))
LINKS = Table(
    "link",
    Link,
    "link",
    (
        *("b_id", "state", "changed_at", "rate_gbit_s", "width", "best_gbit_s", "best_width"),
        *("history", "troubles", "flapping_until", "errors_until"),
    ),
    related=("a__asset", "b__asset"),
)
ALIASES = Table("alias", Alias, "")
EVENTS = Table("event", Event, "")
HOLDS = Table("hold", Hold, "hold")
RACKS = Table("rack", Rack, "rack")
DOMAINS = Table("domain", NvLinkDomain, "NVLink domain")
POOLS = Table("pool", Pool, "pool", ("max_out",), witnesses=("max_out",))
STANDARDS = _Standards("standard", Pool, "standard", tuple(COMPONENTS), aspect=True)
TEAMS = Table("team", Team, "team", ("description",), witnesses=("description",))
ALLOCATIONS = Table(
    "allocation",
    Allocation,
    "allocation",
    ("ends_at",),
    related=("team", "asset", "device", "pool"),
)
CABLING = _CablingPlan("cabling", Cluster, "cabling plan", ("cables",), aspect=True)

# Those of higher layers, such as jobs. They need no rules of their own in `undoing`.
OTHERS: list[Table] = []

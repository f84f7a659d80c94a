from typing import Any

import django_filters as filters
from django.db.models import Q, QuerySet

from seatrial.console.filters.base import MomentFilter, Searchable
from seatrial.core.errors import Invalid
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.models import Allocation, Device, Event, Hold, Version
from seatrial.inventory.models.assets import Status

Rows = QuerySet[Any]


def _running(component: str, version: str) -> Rows:
    return Version.objects.fitted().filter(component=component, running=version)


class NodeFilter(Searchable):
    """For a queryset `with_status()`, on a request that has an `actor`."""

    search_fields = ["name", "gpu_model", "rack__name", "pool__name"]

    node = filters.CharFilter("name")
    status = filters.ChoiceFilter(choices=Status.choices, label="Status")
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    pool = filters.CharFilter("pool__name", label="Pool")
    rack = filters.CharFilter("rack__name", label="Rack")
    team = filters.CharFilter(method="of_team", label="Team")
    gpu_model = filters.CharFilter(label="GPU")

    @classmethod
    def get_filters(cls) -> dict[str, Any]:
        """One more for the running version of each component."""
        versions = {
            name: filters.CharFilter(name, method="running", label=label)
            for name, label in COMPONENTS.items()
        }
        return {**super().get_filters(), **versions}

    def search(self, rows: Rows, name: str, text: str) -> Rows:
        if "[" not in text and "," not in text:
            return super().search(rows, name, text)
        try:
            return rows.filter(name__in=hostlist.expand(text))
        except Invalid:
            return rows.none()

    def matching(self, word: str) -> Q:
        devices = Device.objects.fitted().filter(Q(serial=word) | Q(uid=word))
        return super().matching(word) | Q(pk__in=devices.values("asset"))

    def of_team(self, rows: Rows, name: str, team: str) -> Rows:
        # Scoped, or an owner could probe for who else has GPUs on a shared node.
        known = Allocation.objects.visible_to(self.request.actor).current()
        return rows.filter(pk__in=known.filter(team__name=team).values("asset"))

    def running(self, rows: Rows, component: str, version: str) -> Rows:
        return rows.filter(pk__in=_running(component, version).values("asset"))


class _DeviceFilter(Searchable):
    node = filters.CharFilter("asset__name", label="Node")
    state = filters.ChoiceFilter(choices=Device.State.choices, label="State")

    def filter_queryset(self, rows: Rows) -> Any:
        """A removed device keeps its last node, so it is listed only for those who look for it."""
        sought = any(self.form.cleaned_data.get(name) for name in ("state", "q", "serial", "uuid"))
        return super().filter_queryset(rows if sought else rows.exclude(state=Device.State.REMOVED))


class GpuFilter(_DeviceFilter):
    search_fields = ["uid", "serial", "model", "slot", "asset__name"]

    cluster = filters.CharFilter("asset__cluster__name", label="Cluster")
    pool = filters.CharFilter("asset__pool__name", label="Pool")
    model = filters.CharFilter(label="Model")
    serial = filters.CharFilter()
    uuid = filters.CharFilter("uid")
    mig_enabled = filters.BooleanFilter(label="MIG")
    vbios = filters.CharFilter(label="VBIOS")


class NicFilter(_DeviceFilter):
    search_fields = ["uid", "model", "label", "asset__name"]


class HoldFilter(Searchable):
    search_fields = ["asset__name", "reason"]

    node = filters.CharFilter("asset__name", label="Node")
    kind = filters.ChoiceFilter(choices=Hold.Kind.choices, label="Kind")
    active = filters.BooleanFilter("released_at", lookup_expr="isnull", label="Active")


class AllocationFilter(Searchable):
    search_fields = ["asset__name", "team__name", "pool__name"]

    node = filters.CharFilter("asset__name", label="Node")
    team = filters.CharFilter("team__name", label="Team")
    ended = filters.BooleanFilter(method="has_ended", label="Ended")

    def has_ended(self, rows: Rows, name: str, ended: bool) -> Rows:
        unended = Q(pk__in=Allocation.objects.unended().values("pk"))
        return rows.filter(~unended if ended else unended)


class EventFilter(Searchable):
    search_fields = ["asset__name", "summary"]

    node = filters.CharFilter("asset__name", label="Node")
    kind = filters.ChoiceFilter(choices=Event.Kind.choices, label="Kind")
    since = MomentFilter("at", lookup_expr="gte", label="Since")
    until = MomentFilter("at", lookup_expr="lt", label="Until")

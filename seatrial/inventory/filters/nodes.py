"""Filters for nodes, GPUs, NICs, holds, allocations and events."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import django_filters as filters
from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower
from django.db.models.lookups import In
from django.http import QueryDict

from seatrial.core.errors import Invalid
from seatrial.core.filters.base import MomentFilter, Searchable
from seatrial.inventory import version_filters
from seatrial.inventory.formats import hostlist, versions
from seatrial.inventory.formats.snapshot import COMPONENTS
from seatrial.inventory.formats.versions import VersionRange
from seatrial.inventory.models import Alias, Allocation, Asset, Device, Event, Hold
from seatrial.inventory.models.assets import Status
from seatrial.inventory.selectors.fleet_totals import FleetTotals

Rows = QuerySet[Any]
_COMPARISON = re.compile(r"\b(\w+) ?([<>=]{1,3} ?\w\S*)")
_SIGN_IN_NAME = re.compile(r"(\w+?)(?: ?[<>!\[]|__)")


def _version_filter(component: str, label: str) -> filters.CharFilter:
    def validate(text: str) -> None:
        try:
            VersionRange.parse(text, component)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None

    return filters.CharFilter(
        component, method="running", label=label, help_text=versions.SYNTAX, validators=[validate]
    )


class _VersionsForm(forms.Form):
    data: QueryDict
    versioned: list[str]

    def clean(self) -> None:
        """Refuses what would be ignored, such as `?driver<=580`, and so list rows that differ."""
        for key in self.data:
            found = _SIGN_IN_NAME.match(key)
            if found and (name := found[1].lower()) in self.versioned:
                self.add_error(name, f"Put the comparison after an equals sign: {name}=<=580.")
            elif key in self.versioned and len(self.data.getlist(key)) > 1:
                self.add_error(key, f"Give it once, with a comma between bounds: {key}=>=570,<580.")


class _Versioned(Searchable):
    """Adds a filter for each of `components`, which a search can name too: `driver<580`."""

    components: ClassVar[Mapping[str, str]] = {}  # by the filter's name

    @classmethod
    def get_filters(cls) -> dict[str, Any]:
        own = {name: _version_filter(of, COMPONENTS[of]) for name, of in cls.components.items()}
        return {**super().get_filters(), **own}

    def get_form_class(self) -> type[forms.Form]:
        """Fields are slow to make, so only the filters that a key may mean get one."""
        keys = " ".join(self.data).lower()
        fields = {name: each.field for name, each in self.filters.items() if name in keys}
        return type("Form", (_VersionsForm,), {**fields, "versioned": list(self.components)})

    def runs(self, wanted: VersionRange) -> Q:
        raise NotImplementedError

    def running(self, rows: Rows, component: str, text: str) -> Rows:
        return rows.filter(self.runs(VersionRange.parse(text, component)))

    def search(self, rows: Rows, name: str, text: str) -> Rows:
        for found in list(_COMPARISON.finditer(text)):
            if component := self.components.get(found[1].lower()):
                with suppress(Invalid):
                    # `driver=580` means the branch, as it does in a URL.
                    rows = self.running(rows, component, found[2].removeprefix("="))
                    text = text.replace(found[0], "", 1)
        return self.search_words(rows, text.strip())

    def search_words(self, rows: Rows, text: str) -> Rows:
        return super().search(rows, "q", text)


class NodeFilter(_Versioned):
    """For a queryset `with_status()`, on a request that has an `actor`."""

    search_fields = ["name", "gpu_model", "rack__name", "pool__name"]
    components = {name: name for name in COMPONENTS}

    node = filters.CharFilter(method="named", help_text="Its name, or one that it had.")
    retired = filters.BooleanFilter(
        "retired_at",
        lookup_expr="isnull",
        exclude=True,
        label="Retired",
        help_text="They are left out by default. `retired=` lists both kinds.",
    )
    status = filters.ChoiceFilter(choices=Status.choices, label="Status")
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    pool = filters.CharFilter("pool__name", label="Pool")
    rack = filters.CharFilter("rack__name", label="Rack")
    team = filters.CharFilter(method="of_team", label="Team")
    gpu_model = filters.CharFilter(label="GPU")

    @staticmethod
    def asks_for_retired(query: Mapping[str, Any]) -> bool:
        return query.get("status") == Status.RETIRED or query.get("retired") == "true"

    def filter_queryset(self, rows: Rows) -> Any:
        has_them = "retired" in self.data or self.asks_for_retired(self.data)
        return super().filter_queryset(rows if has_them else rows.filter(retired_at=None))

    def named(self, rows: Rows, _: str, name: str) -> Rows:
        """In each cluster: as it is written, else in another case, else as an earlier name."""
        alike = Asset.all_objects.filter(name__iexact=name)
        exact = alike.filter(cluster=OuterRef("cluster"), name=name)
        taken = alike.filter(cluster=OuterRef("asset__cluster"))
        aliases = Alias.objects.filter(~Exists(taken), name__iexact=name)
        own = Q(name=name) | Q(name__iexact=name) & ~Exists(exact)
        return rows.filter(own | Q(pk__in=aliases.values("asset")))

    def search_words(self, rows: Rows, text: str) -> Rows:
        if "[" not in text and "," not in text:
            return super().search_words(rows, text)
        listed = Q(In(Lower("name"), [name.lower() for name in hostlist.expand_if_list(text)]))
        return rows.filter(listed | Q(pk__in=Alias.objects.filter(listed).values("asset")))

    def matching(self, word: str) -> Q:
        devices = Device.objects.fitted().filter(Q(serial=word) | Q(uid=word))
        aliases = Alias.objects.filter(name__icontains=word)
        by_other = Q(pk__in=devices.values("asset")) | Q(pk__in=aliases.values("asset"))
        return super().matching(word) | by_other

    def of_team(self, rows: Rows, name: str, team: str) -> Rows:
        # Scoped, or an owner could probe for who else has GPUs on a shared node.
        known = Allocation.objects.visible_to(self.request.actor).current()
        return rows.filter(pk__in=known.filter(team__name=team).values("asset"))

    def runs(self, wanted: VersionRange) -> Q:
        return Q(pk__in=version_filters.running(wanted).values("asset"))


class _DeviceFilter(_Versioned):
    node = filters.CharFilter("asset__name", label="Node")
    state = filters.ChoiceFilter(choices=Device.State.choices, label="State")

    @property
    def includes_removed(self) -> bool:
        """A removed device keeps its last node, so it is listed only for those who look for it."""
        return any(self.form.cleaned_data.get(name) for name in ("state", "q", "serial", "uuid"))

    def filter_queryset(self, rows: Rows) -> Any:
        listed = rows if self.includes_removed else rows.exclude(state=Device.State.REMOVED)
        return super().filter_queryset(listed)


class GpuFilter(_DeviceFilter):
    search_fields = ["uid", "serial", "model", "slot", "asset__name"]
    components = {"vbios": "vbios", "driver": "driver"}

    cluster = filters.CharFilter("asset__cluster__name", label="Cluster")
    pool = filters.CharFilter("asset__pool__name", label="Pool")
    model = filters.CharFilter(label="Model")
    serial = filters.CharFilter()
    uuid = filters.CharFilter("uid")
    mig_enabled = filters.BooleanFilter(label="MIG")

    def runs(self, wanted: VersionRange) -> Q:
        if wanted.component == "driver":
            return Q(asset__in=version_filters.running(wanted).values("asset"))
        # The fleet's totals save a scan of every GPU, but leave out removed ones.
        known = FleetTotals.for_request(self.request).running("vbios")
        if self.includes_removed:
            removed = Device.objects.gpus().filter(state=Device.State.REMOVED).order_by()
            known += removed.values_list("vbios", flat=True).distinct()
        return Q(vbios__in=[each for each in known if each in wanted])


class NicFilter(_DeviceFilter):
    search_fields = ["uid", "model", "label", "asset__name"]
    components = {"firmware": "nic_firmware"}

    def runs(self, wanted: VersionRange) -> Q:
        return Q(pk__in=version_filters.running(wanted).values("device"))


class HoldFilter(Searchable):
    search_fields = ["asset__name", "reason"]

    node = filters.CharFilter("asset__name", label="Node")
    cluster = filters.CharFilter("asset__cluster__name", label="Cluster")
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

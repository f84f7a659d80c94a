"""The versions and settings that a node was measured with, and how they differ from others'."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from seatrial.core import prepared
from seatrial.inventory.formats import settings
from seatrial.inventory.models import Asset, Device, Port, Setting, Version

Circumstances = Mapping[str, str]

UNKNOWN = "unknown"


class Difference(NamedTuple):
    name: str
    here: str
    there: str


def circumstances(node: Asset) -> dict[str, str]:
    """As the inventory has them now. Where a node's devices differ, all their values are given."""
    values = defaultdict(set)
    for version in _versions(node.pk):
        values[version.label].add(version.running)
    for name, subject, setting in _settings(node.pk):
        values[settings.label(name, "" if name in settings.OF_DEVICES else subject)].add(setting)
    for gpu in _gpus(node.pk):
        for name, value in {
            "GPU model": gpu.model or None,
            "GPU power limit": gpu.power_limit_w and f"{gpu.power_limit_w:g} W",
            "ECC": _on_or_off(gpu.ecc_enabled),
            "MIG": _on_or_off(gpu.mig_enabled),
            "Active NVLinks a GPU": gpu.active_nvlinks if gpu.nvlinks else None,
        }.items():
            if value is not None:
                values[name].add(str(value))
    for state, gbit_s in _ports(node.pk):
        values["Network ports"].add(state.lower() + (f" at {gbit_s:g} Gbit/s" if gbit_s else ""))
    return {name: ", ".join(sorted(found)) for name, found in values.items()}


def has_mig(circumstances: Circumstances) -> bool:
    return "on" in circumstances.get("MIG", "").split(", ")


@prepared.rows
def _versions(node_id: int) -> QuerySet[Version]:
    running = Version.objects.fitted().filter(asset=node_id).exclude(running="")
    return running.order_by()


@prepared.rows
def _settings(node_id: int) -> QuerySet[Setting, tuple[str, str, str]]:
    # The power limit is among each GPU's own fields, which imported reports fill in too.
    own = Setting.objects.filter(asset=node_id).exclude(name__in=[*settings.OF_JOBS, "power_limit"])
    return own.order_by().values_list("name", "subject", "value")


@prepared.rows
def _gpus(node_id: int) -> QuerySet[Device]:
    gpus = Device.objects.gpus().fitted().filter(asset=node_id).order_by()
    return gpus.only("model", "power_limit_w", "ecc_enabled", "mig_enabled", "nvlinks")


@prepared.rows
def _ports(node_id: int) -> QuerySet[Port, tuple[str, float | None]]:
    own = Port.objects.filter(asset=node_id).exclude(device__state=Device.State.REMOVED)
    return own.exclude(state="").order_by().values_list("state", "rate_gbit_s")


def between(here: Circumstances, there: Circumstances) -> list[Difference]:
    return [
        Difference(name, here.get(name, UNKNOWN), there.get(name, UNKNOWN))
        for name in sorted({*here, *there}, key=str.lower)
        if here.get(name) != there.get(name)
    ]


def from_most(here: Circumstances, peers: Sequence[Circumstances]) -> list[Difference]:
    """The differences from the values that more than half of the peers share."""
    votes = Counter(pair for peer in peers for pair in peer.items())
    usual = {name: value for (name, value), number in votes.items() if 2 * number > len(peers)}
    return between({name: here[name] for name in usual if name in here}, usual)


def _on_or_off(setting: bool | None) -> str | None:
    return None if setting is None else "on" if setting else "off"

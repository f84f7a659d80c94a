"""Which node a name or a report is about: by its hardware first, and then by its name.

Whatever makes or finds a node goes through `NodeFinder`, so that one machine is one node.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from django.db.models import Expression, Q, QuerySet, Value
from django.db.models.functions import Concat, Lower, StrIndex, Substr
from django.db.models.lookups import In

from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.inventory.formats.host_names import same_host, short_name
from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.inventory.models import Alias, Asset, Device, Transport

# Blanked out before a file was shared, or all zeros or ones from a GPU that cannot give its own.
_PLACEHOLDER = re.compile(r"(GPU-)?([0xX*-]+|[fF-]+)($|-\d+-\d+$)")
# With more names than this, it is quicker to read every asset than to pick.
_MANY = 1000
# The rank of a match by what a node calls itself, which is the weakest.
_BY_HOSTNAME = 4


class Ambiguous(Invalid):
    """A name fits several nodes, and no hardware decides between them."""


@dataclass(frozen=True)
class Hardware:
    """What tells machines apart. Not a host name or a machine ID, since images clone those."""

    gpus: frozenset[str] = frozenset()
    nics: frozenset[str] = frozenset()
    replaced: frozenset[str] = frozenset()  # the GPUs that a node had before these

    @classmethod
    def of(cls, gpus: Iterable[str | None], nics: Iterable[str] = ()) -> Self:
        real = (uuid for uuid in gpus if uuid and not _PLACEHOLDER.match(uuid))
        return cls(frozenset(real), frozenset(nics))

    @classmethod
    def in_snapshot(cls, snapshot: Snapshot) -> Self:
        return cls.of((gpu.uuid for gpu in snapshot.gpus), (nic.uid for nic in snapshot.nics or []))

    @classmethod
    def of_nodes(cls, nodes: Collection[Asset]) -> dict[Asset, Self]:
        """A retired node's is what it had when it was retired."""
        devices = Device.objects.filter(asset__in=nodes).order_by()
        fitted, ever = defaultdict(list), defaultdict(set)
        for node, kind, uid in devices.last_fitted().values_list("asset", "kind", "uid"):
            fitted[node, kind].append(uid)
        for node, uid in devices.gpus().values_list("asset", "uid"):
            ever[node].add(uid)
        found = {node: cls.of(fitted[node.pk, "gpu"], fitted[node.pk, "nic"]) for node in nodes}
        return {
            node: replace(own, replaced=frozenset(ever[node.pk] - own.gpus))
            for node, own in found.items()
        }

    def has_other_gpus_than(self, other: "Hardware") -> bool:
        shared = (self.gpus | self.replaced) & (other.gpus | other.replaced)
        return bool(self.gpus and other.gpus) and not shared

    def has_other_nics_than(self, other: "Hardware") -> bool:
        return bool(self.nics and other.nics) and self.nics.isdisjoint(other.nics)

    def differs_from(self, other: "Hardware") -> bool:
        return self.has_other_gpus_than(other) or self.has_other_nics_than(other)

    def is_same_as(self, other: "Hardware") -> bool:
        """Whatever the names. Cards and whole GPU boards do move, so this asks for a lot.

        Most GPUs must be shared, and so must an adapter if both sides know theirs.
        """
        if self.has_other_nics_than(other):
            return False
        gpus, nics = self.gpus & other.gpus, self.nics & other.nics
        return 2 * len(gpus) > max(len(self.gpus), len(other.gpus)) and len(gpus) + len(nics) > 1


UNKNOWN = Hardware()


def first_label_of(field: str) -> Expression:
    """The part before the first dot, in lower case."""
    return Lower(Substr(field, 1, StrIndex(Concat(field, Value(".")), Value(".")) - 1))


def with_short_name(field: str, names: Collection[str]) -> Q:
    """Finds at least the rows that have one of these short names.

    One file's name is looked up at a time, and for one name LIKE is several times as quick.
    """
    if len(names) != 1:
        return Q(In(first_label_of(field), {name.partition(".")[0] for name in names}))
    [name] = names
    return Q(**{f"{field}__iexact": name}) | Q(**{f"{field}__istartswith": f"{name}."})


def learn_name(node: Asset, name: str) -> None:
    """Keep the full name under which a node's hardware has reported, if it differs from its own.

    Not an unrelated name: that may turn out to be another machine's, to which the GPUs have gone.
    """
    if "." in name and name.lower() != node.name.lower() and _is_alike(name, node):
        Alias.objects.get_or_create(asset=node, name=name)


class NodeFinder:
    """Finds a cluster's assets, retired ones too, in a fixed number of queries.

    `names` are those that will be asked for. Without them any may be, and every asset is read.
    `hardware` is what has reported under each. With `by_hostname`, a name that no node has may be
    what just one of them calls itself. `named` are the assets of exactly these names, if the caller
    has read them already.
    """

    def __init__(
        self,
        cluster: Cluster,
        names: Iterable[str] | None = None,
        hardware: Mapping[str, Hardware] | None = None,
        *,
        by_hostname: bool = True,
        named: Iterable[Asset] | None = None,
    ) -> None:
        self._reports = dict.fromkeys(names or (), UNKNOWN) | dict(hardware or {})
        self._fields = ["name", "address", "hostname"] if by_hostname else ["name", "address"]
        self._assets = Asset.all_objects.filter(cluster=cluster).order_by()
        self._cluster, self._reads_all = cluster, names is None or len(self._reports) > _MANY
        if names is None:
            self._assets = self._assets.select_related("rack", "pool", "nvlink_domain")
        if named is None:
            asked = Q() if self._reads_all else Q(name__in=_storable(self._reports))
            named = self._assets.filter(asked)
        self._exact = {each.name: each for each in named}

    def find(self, name: str) -> Asset | None:
        """None for a machine that is new."""
        exact, hardware = self._exact.get(name), self._reports.get(name, UNKNOWN)
        if self._is_settled(name):
            return exact
        holders = self._holders(hardware)
        for holder in holders:
            if self._is_twin(name, holder, exact):
                return holder
        if found := exact or self._by_name(name, hardware):
            return found
        return next((it for it in holders if hardware.is_same_as(self._hardware_of[it])), None)

    def match(self, *, once: bool = True) -> tuple[dict[str, Asset], list[str]]:
        """Each name's asset, and the names that fit several. One in neither is a new machine's.

        A list of nodes has each machine `once`. A history of jobs may have it under several names.
        """
        claims, doubtful = defaultdict(list), []
        for name in self._reports:
            try:
                if asset := self.find(name):
                    claims[asset].append(name)
            except Ambiguous:
                doubtful.append(name)
        found: dict[str, Asset] = {}
        for asset, names in claims.items():
            if names[1:]:
                # gpu1.east and gpu1.west are two nodes, and neither of them is surely gpu1.
                sure = [name for name in names if self._is_known_as(asset, name)]
                names = sorted(sure, key=asset.name.__ne__)[: 1 if once else None]
            found |= dict.fromkeys(names, asset)
        return {name: found[name] for name in self._reports if name in found}, doubtful

    def add(self, asset: Asset) -> None:
        """Tell it of a node that has just been made."""
        self._exact[asset.name] = asset
        self._by_short_name[short_name(asset.name)].append((asset, "name", asset.name))

    def _is_settled(self, name: str) -> bool:
        """Whether the node of exactly this name needs no second look, as nearly all do not."""
        if (node := self._exact.get(name)) is None:
            return False
        # One that can be reached gets its GPUs back from any twin the next time it is read.
        lacks_gpus = node.observed_at is None or bool(node.emptied_slots)
        may_be_a_twin = lacks_gpus and node.transport == Transport.NONE
        return not (may_be_a_twin and self._reports.get(name, UNKNOWN).gpus)

    def _is_twin(self, name: str, holder: Asset, exact: Asset | None) -> bool:
        """Whether a node that has some of the reported GPUs is this machine. If not, they moved."""
        hardware = self._reports[name]
        if exact and (holder.retired_at or hardware.has_other_gpus_than(self._hardware_of[exact])):
            return False
        # gpu7.east and gpu7.west may be one machine, but a single card does not show that.
        return same_host(name, holder.name) or (
            _is_alike(name, holder) and hardware.is_same_as(self._hardware_of[holder])
        )

    def _is_another_machine(self, node: Asset, hardware: Hardware, *, had_the_name: bool) -> bool:
        if not hardware.gpus:
            return False
        own = self._hardware_of[node]
        has_new_board = had_the_name and not hardware.nics.isdisjoint(own.nics)
        return hardware.has_other_gpus_than(own) and not has_new_board

    def _is_known_as(self, asset: Asset, name: str) -> bool:
        rows = self._by_short_name[short_name(name)]
        return name == asset.name or (asset, "alias", name) in rows

    def _by_name(self, name: str, hardware: Hardware) -> Asset | None:
        ranked: dict[int, dict[Asset, None]] = defaultdict(dict)
        for asset, field, known in self._by_short_name[short_name(name)]:
            if not same_host(name, known):
                continue
            is_equal, is_own = known.lower() == name.lower(), field == "name"
            # It has answered to this very name, so other GPUs are replacements.
            is_certain = is_equal and (is_own or ("." in name and _is_alike(name, asset)))
            had_it = is_equal and field != "hostname"
            if is_certain or not self._is_another_machine(asset, hardware, had_the_name=had_it):
                # The whole name before a part of it, and its own name before any other.
                rank = _BY_HOSTNAME if field == "hostname" else 2 * (not is_equal) + (not is_own)
                ranked[rank][asset] = None
        if not ranked:
            return None
        best, *others = ranked[rank := min(ranked)]
        if others and rank == _BY_HOSTNAME:
            return None  # a host name from an image, such as localhost
        if others:
            names = sorted(each.name for each in (best, *others))
            raise Ambiguous(f"{name} could be {' or '.join(names[:5])}.", field="hosts")
        return best

    def _holders(self, hardware: Hardware) -> list[Asset]:
        """The nodes that have any of these GPUs, the one with most first."""
        counts = Counter(self._by_gpu[uuid] for uuid in hardware.gpus if uuid in self._by_gpu)
        return [node for node, _ in counts.most_common()]

    @cached_property
    def _unsettled(self) -> list[str]:
        return [name for name in self._reports if not self._is_settled(name)]

    @cached_property
    def _by_short_name(self) -> dict[str, list[tuple[Asset, str, str]]]:
        """Every name that begins like one that is asked for, with its asset and its field."""
        labels = _storable({short_name(name) for name in self._unsettled})
        rows, aliases = self._assets, Alias.objects.filter(asset__cluster=self._cluster)
        if not self._reads_all:
            aliases = aliases.filter(with_short_name("name", labels))
            alike = [with_short_name(field, labels) for field in self._fields]
            rows = rows.filter(Q(*alike, pk__in=aliases.values("asset"), _connector=Q.OR))
        other_names = defaultdict(list)
        for pk, name in aliases.values_list("asset", "name"):
            other_names[pk].append(("alias", name))
        found = defaultdict(list)
        for asset in rows:
            own = [(field, getattr(asset, field)) for field in self._fields]
            for field, name in own + other_names[asset.pk]:
                if name:
                    found[short_name(name)].append((asset, field, name))
        return found

    @cached_property
    def _by_gpu(self) -> dict[str, Asset]:
        uuids = [uuid for name in self._unsettled for uuid in self._reports[name].gpus]
        known = Device.objects.gpus().last_fitted().filter(uid__in=uuids).order_by()
        owners = dict(known.values_list("uid", "asset"))
        nodes = self._assets.in_bulk(set(owners.values()))
        return {uid: nodes[node] for uid, node in owners.items() if node in nodes}

    @cached_property
    def _hardware_of(self) -> dict[Asset, Hardware]:
        asked = [name for name in self._unsettled if self._reports[name].gpus]
        alike = {row[0] for name in asked for row in self._by_short_name[short_name(name)]}
        return defaultdict(Hardware, Hardware.of_nodes(alike | set(self._by_gpu.values())))


def find(cluster: Cluster, name: str, hardware: Hardware = UNKNOWN) -> Asset | None:
    return NodeFinder(cluster, [name], {name: hardware}).find(name)


def of_host(cluster_id: int, host_identity: str) -> QuerySet[Asset]:
    """The nodes as which a running host was read. One that another cluster retired may move."""
    rows = Asset.all_objects.filter(host_identity=host_identity).exclude(host_identity="")
    return rows.filter(Q(cluster=cluster_id) | Q(retired_at=None))


def _storable(names: Iterable[str]) -> list[str]:
    """Other systems' names may hold anything, and PostgreSQL refuses even to look for a NUL."""
    return [name for name in names if name.isprintable()]


def _is_alike(name: str, node: Asset) -> bool:
    return short_name(name) == short_name(node.name)

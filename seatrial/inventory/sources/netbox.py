"""NetBox as a source: node names, racks, and tenants as teams that are allocated their nodes."""

import re
from collections import Counter, defaultdict

from pydantic import Field

from seatrial.core import credentials
from seatrial.core.actors import Actor
from seatrial.core.credentials import Credential
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster, Team
from seatrial.core.permissions import Permission
from seatrial.core.services import clusters, people
from seatrial.core.text import count, some
from seatrial.inventory.connectors import netbox
from seatrial.inventory.connectors.netbox import Device
from seatrial.inventory.imports import name_matching
from seatrial.inventory.imports.base import Effect
from seatrial.inventory.models import Allocation, Asset, Rack, Source
from seatrial.inventory.services import allocations, nodes
from seatrial.inventory.sources.base import Poll, PollResult, Settings, site_actor

_NOT_RACKED = ("planned", "inventory")


class NetBoxSettings(Settings):
    interval_minutes = 60
    about = "Node names, racks and tenants. Nothing is written to NetBox."

    url: str = Field(title="URL", max_length=300, description="Such as https://netbox.example.com.")
    credential: str = Field(description="One whose secret is an API token. Read-only is enough.")
    role: str = Field(
        min_length=1,
        max_length=300,
        title="Device roles",
        description="The slugs of the roles that are this cluster’s nodes, with commas between.",
    )
    site: str = Field(
        default="", max_length=300, title="Sites", description="Slugs. Empty for all."
    )
    tag: str = Field(default="", max_length=300, title="Tags", description="Slugs. Empty for any.")
    tenants: bool = Field(
        default=False,
        title="Allocate each node to its tenant",
        description="A tenant is the team of the same name, which is added if it is new.",
    )

    @property
    def target(self) -> str:
        return self.url

    def check(self, actor: Actor, cluster: Cluster) -> None:
        if self.tenants:
            actor.require(Permission.ADMINISTER, None)  # teams belong to no one cluster
        if not self._filters["role"]:
            raise Invalid(
                "Name a device role, or switches and power strips would become nodes.", field="role"
            )
        self._credential(cluster)

    def poll(self, poll: Poll) -> PollResult:
        credential = self._credential(poll.cluster)
        url, token, tls = (
            self.url.rstrip("/").removesuffix("/api"),
            credential.secret(),
            credential.tls(),
        )
        devices = poll.read_renewing_lease(
            lambda: netbox.read_devices(url, token, tls, self._filters)
        )
        with poll.lease.commit():
            clusters.lock(poll.cluster.pk)
            found = PollResult("")
            matched = _enrol(poll.cluster, devices, found)
            _rack(poll.cluster, matched)
            racks = {device.rack.id for device in matched.values() if device.rack}
            found.summary = f"{count(len(matched), 'node')} in {count(len(racks), 'rack')}"
            if self.tenants:
                _allocate(poll.lease.row, matched, found)
        return found

    @property
    def _filters(self) -> dict[str, list[str]]:
        return {key: re.findall(r"[^\s,]+", getattr(self, key)) for key in ("role", "site", "tag")}

    def _credential(self, cluster: Cluster) -> Credential:
        credential = credentials.named(self.credential, cluster.name)
        credential.require_destination(self.url)
        return credential


def _enrol(cluster: Cluster, devices: list[Device], found: PollResult) -> dict[Asset, Device]:
    # NetBox keeps a name unique only within a site and a tenant.
    uses = Counter(device.name for device in devices if device.name)
    if twice := [name for name, times in uses.items() if times > 1]:
        found.problems.append(f"Several devices share a name, and were left out: {some(twice)}.")
    if nameless := sum(not device.name for device in devices):
        found.notes.append(f"Left out {count(nameless, 'device')} with no name.")
    named = {each.name: each for each in devices if each.name and uses[each.name] == 1}
    racked = {name for name, device in named.items() if device.status.value not in _NOT_RACKED}
    effect = Effect(notes=found.notes)
    known = name_matching.match_or_add_nodes(cluster, named, may_add=racked, effect=effect)
    return {node: named[name] for name, node in known.items()}


def _rack(cluster: Cluster, matched: dict[Asset, Device]) -> None:
    racks = {device.rack.id: device.rack.name[:63] for device in matched.values() if device.rack}
    uses = Counter(racks.values())
    present = dict(Rack.objects.filter(cluster=cluster).values_list("pk", "name"))
    moves = defaultdict(list)
    for node, device in matched.items():
        if device.rack:
            name = racks[device.rack.id]
            name = name if uses[name] == 1 else f"{name[:50]} #{device.rack.id}"
            if present.get(node.rack_id or 0) != name:
                moves[name].append(node.name)
    for name, members in moves.items():
        nodes.organise(site_actor(), cluster, ",".join(members), rack=name)


def _allocate(source: Source, matched: dict[Asset, Device], found: PollResult) -> None:
    """Allocate nodes to their tenants, ending only the allocations that this source made.

    Any other allocation that conflicts is kept, and reported.
    """
    actor, teams = site_actor(), {team.name.lower(): team for team in Team.objects.all()}
    wanted: dict[int, Team] = {}
    for node, device in matched.items():
        if device.tenant and (name := device.tenant.name):
            if name.lower() not in teams:
                teams[name.lower()] = people.save_team(actor, name=name, description="From NetBox")
            wanted[node.pk] = teams[name.lower()]
    settled = set()
    unended = Allocation.objects.unended().filter(asset__cluster=source.cluster)
    for each in unended.select_related("team", "asset", "device"):
        team = wanted.get(each.asset_id or 0)
        if each.source_id == source.pk and each.team != team:
            allocations.end(actor, each)
            continue
        settled.add(each.asset_id)
        if team and each.team != team:
            found.problems.append(f"{each.team} has {each.what} here, but NetBox says {team}.")
    grants = defaultdict(list)
    for node in matched:
        if node.pk in wanted and node.pk not in settled:
            grants[wanted[node.pk]].append(node.name)
    for team, names in grants.items():
        granted = allocations.grant(actor, source.cluster, team, hosts=",".join(names))
        Allocation.objects.filter(pk__in=[each.pk for each in granted]).update(source=source)
    found.summary += f", {count(len(set(wanted.values())), 'tenant')}"

"""The registry of source kinds, each with its settings class."""

from seatrial.core.errors import Invalid
from seatrial.inventory.models import Source
from seatrial.inventory.sources.base import Settings
from seatrial.inventory.sources.bmcs import RedfishSettings
from seatrial.inventory.sources.bulletins import BulletinSettings
from seatrial.inventory.sources.infiniband import InfiniBandSettings
from seatrial.inventory.sources.known_nodes import KnownNodesSettings
from seatrial.inventory.sources.netbox import NetBoxSettings
from seatrial.inventory.sources.schedulers import KubernetesSettings, SlurmSettings

KINDS: dict[str, type[Settings]] = {
    Source.Kind.NODES: KnownNodesSettings,
    Source.Kind.SLURM: SlurmSettings,
    Source.Kind.KUBERNETES: KubernetesSettings,
    Source.Kind.REDFISH: RedfishSettings,
    Source.Kind.INFINIBAND: InfiniBandSettings,
    Source.Kind.NETBOX: NetBoxSettings,
    Source.Kind.BULLETINS: BulletinSettings,
}
# A cluster has one of each of these: what a poll does not list is taken to be gone.
SINGLE = {Source.Kind.NODES, Source.Kind.SLURM, Source.Kind.KUBERNETES}


def kind_named(kind: str) -> type[Settings]:
    if kind not in KINDS:
        raise Invalid(f"There is no kind of source “{kind[:40]}”. Choose from {', '.join(KINDS)}.")
    return KINDS[kind]


def settings_of(source: Source) -> Settings:
    return KINDS[source.kind].from_data(source.settings)

"""Slurm and Kubernetes as sources."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from django.conf import settings
from pydantic import Field

from seatrial.core import credentials, site_config
from seatrial.core.actors import Actor
from seatrial.core.credentials import Credential
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.inventory.connectors.kubernetes import Kubernetes
from seatrial.inventory.connectors.slurm import Slurm
from seatrial.inventory.formats.k8s_nodes import KubernetesNodes
from seatrial.inventory.imports import schedulers
from seatrial.inventory.imports.base import Effect, Incoming
from seatrial.inventory.models import Scheduler
from seatrial.inventory.scheduling import gpu_operator
from seatrial.inventory.sources.base import HostSettings, Poll, PollResult, Read, Settings

# A pod holds its GPUs from when it is given a node, even while its image is pulled, until it ends.
_HOLDS_ITS_GPUS = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


class SlurmSettings(HostSettings):
    interval_minutes = 2
    about = "Each node’s state, drain reason and GPUs, from scontrol."

    host: str = Field(
        default="",
        description="A login node, reached over SSH. Leave it empty if the console’s own machine "
        "has Slurm’s commands.",
    )
    drain: bool = Field(
        default=False,
        title="Drain held nodes",
        description="Lets Seatrial drain, resume and reserve, and act on jobs where a plan or a "
        "person says so. Nodes that are held now are drained at once.",
    )

    def connect(self, cluster: Cluster) -> Slurm:
        return Slurm(
            self.host, site_config.load(settings.DATA_DIR, cluster.name), settings.DATA_DIR
        )

    def poll(self, poll: Poll) -> PollResult:
        listed = self.connect(poll.cluster).nodes()
        return _take(poll, Scheduler.SLURM, schedulers.store_slurm, listed)


class KubernetesSettings(Settings):
    interval_minutes = 2
    about = "Each node’s readiness, cordon and GPUs, and the labels of GPU feature discovery."

    credential: str = Field(description="One that names a kubeconfig.")
    selector: str = Field(
        default="",
        max_length=500,
        title="Label selector",
        description="Such as nvidia.com/gpu.present=true. Leave it empty for every node.",
    )
    drain: bool = Field(
        default=False,
        title="Cordon held nodes",
        description="Lets Seatrial cordon and uncordon, and remove pods where a plan or a person "
        "says so. Nodes that are held now are cordoned at once.",
    )

    @property
    def target(self) -> str:
        return f"{self.credential}, {self.selector}" if self.selector else self.credential

    def check(self, actor: Actor, cluster: Cluster) -> None:
        self._credential(cluster)

    def connect(self, cluster: Cluster) -> AbstractContextManager[Kubernetes]:
        credential = self._credential(cluster)
        path = credentials.on_disk(credential.kubeconfig or "")
        return Kubernetes.connect(path, credential.context)

    def poll(self, poll: Poll) -> PollResult:
        problems, risks = [], {}
        with self.connect(poll.cluster) as api:
            listed = api.nodes(self.selector, on_page=poll.lease.renew)
            if self.drain:  # only then does its account need the right to list pods
                pods = api.gpu_pods(poll.lease.renew, _HOLDS_ITS_GPUS)
                used, problems = pods.used_by_node(), pods.problems
                nodes = [node.with_use(used[node.name]) for node in listed.nodes]
                listed = KubernetesNodes(nodes=nodes)
                risks = gpu_operator.read(api, poll.lease.renew)
        with poll.lease.commit():
            found = _take(poll, Scheduler.KUBERNETES, schedulers.store_kubernetes, listed)
            gpu_operator.store(poll.cluster, risks)
        found.problems += problems
        return found

    def _credential(self, cluster: Cluster) -> Credential:
        credential = credentials.named(self.credential, cluster.name)
        if not credential.kubeconfig:
            raise Invalid(
                f"The credential {self.credential} names no kubeconfig.", field="credential"
            )
        return credential


def _take(
    poll: Poll, scheduler: Scheduler, store: Callable[[Incoming[Read]], Effect], listed: Read
) -> PollResult:
    with poll.lease.commit():
        effect = poll.store(store, listed)
        # A file may list any few nodes, but a poll lists them all.
        schedulers.forget(poll.cluster, scheduler, not_seen_since=poll.at)
    return PollResult(listed.summary(), effect.notes)

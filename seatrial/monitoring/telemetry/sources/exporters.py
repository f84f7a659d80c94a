"""Telemetry straight from each node's dcgm-exporter."""

import ssl
from datetime import datetime

from django.db.models import QuerySet
from pydantic import Field

from seatrial.core import credentials
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.inventory.connectors.https import Server
from seatrial.inventory.formats.dcgm_health import GpuHealth
from seatrial.inventory.ingest import health
from seatrial.inventory.models import Asset, Transport
from seatrial.inventory.sources.base import Poll, PollResult
from seatrial.monitoring.telemetry import dcgm, store
from seatrial.monitoring.telemetry.sources.base import TelemetrySettings, coverage, sample_each
from seatrial.monitoring.telemetry.store import Sample

_PARALLEL, _SECONDS = 32, 10


class ExporterSettings(TelemetrySettings):
    about = "Each GPU’s load and health, from every node’s dcgm-exporter. Nothing of the host."

    address: str = Field(
        default="http://{name}:9400",
        max_length=300,
        description="{name} is the node’s name. /metrics is added.",
    )
    credential: str = Field(default="", description="Only if the exporters ask for one.")

    @property
    def target(self) -> str:
        return self.address

    def check(self, actor: Actor, cluster: Cluster) -> None:
        if "{name}" not in self.address:
            raise Invalid("Put {name} in the address, where the node’s name goes.", field="address")
        for name in _nodes(cluster).values_list("name", flat=True)[:1] or ["node"]:
            credentials.optional(self.credential, cluster.name).require_destination(self._url(name))

    def poll(self, poll: Poll) -> PollResult:
        nodes = _nodes(poll.cluster)
        credential = credentials.optional(self.credential, poll.cluster.name)
        authorization, tls = credential.authorization(), credential.tls()

        def read(node: Asset) -> dcgm.Scraped:
            credential.require_destination(self._url(node.reached_as))
            return _scrape(self._url(node.reached_as), authorization, tls)

        fitted = store.gpus_of(nodes)
        problems, said = [], dict[int, dict[str, GpuHealth]]()

        def to_samples(node: Asset, at: datetime, answer: dcgm.Scraped) -> list[Sample]:
            gpus, said[node.pk] = answer
            own = fitted.get(node.pk, {})
            if readings := {own[uuid]: each for uuid, each in gpus.items() if uuid in own}:
                return [Sample(node.pk, at, store.frame_of(readings, {}))]
            problems.append(f"{node}: its exporter reports none of the GPUs that it has.")
            return []

        samples, failures = sample_each(poll, list(nodes), read, to_samples, _PARALLEL)
        found = coverage(samples, fitted)
        found.problems = sorted(failures) + sorted(problems)
        health.take_live(
            nodes, lambda gpu: said.get(gpu.asset_id, {}).get(gpu.uid), poll.at, poll.lease.commit
        )
        return found

    def _url(self, name: str) -> str:
        url = self.address if "://" in self.address else f"http://{self.address}"
        return url.rstrip("/").removesuffix("/metrics").replace("{name}", name)


def _nodes(cluster: Cluster) -> QuerySet[Asset]:
    return cluster.assets.nodes().exclude(transport=Transport.SIMULATED).filter(gpu_count__gt=0)


def _scrape(url: str, authorization: str, tls: ssl.SSLContext) -> dcgm.Scraped:
    with Server.at(url, authorization, tls, _SECONDS) as server:
        text = server.fetch("/metrics", accept="text/plain").decode(errors="replace")
    return dcgm.read(text)

"""Telemetry from the site's Prometheus: dcgm-exporter's series, and the hosts' if it has them."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field

from seatrial.core import credentials
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster
from seatrial.core.text import count
from seatrial.inventory import reports_again
from seatrial.inventory.connectors.https import Server
from seatrial.inventory.connectors.protocol import HostError
from seatrial.inventory.formats import dcgm_health
from seatrial.inventory.formats.dcgm_health import GpuHealth
from seatrial.inventory.formats.host_names import short_name
from seatrial.inventory.identity import NodeFinder
from seatrial.inventory.ingest import health
from seatrial.inventory.models import Asset, Device, Transport
from seatrial.inventory.sources.base import Poll, PollResult
from seatrial.monitoring.telemetry import dcgm, store
from seatrial.monitoring.telemetry.sources.base import TelemetrySettings, keep
from seatrial.monitoring.telemetry.store import Readings, Sample

_SECONDS = 300
_MATCHER = r'\s*[A-Za-z_]\w*\s*(?:=~?|![=~])\s*"(?:[^"\\\n]|\\.)*"\s*'


def _rates(*series: str) -> str:
    return "sum by (NODE) (" + " + ".join(f"rate({each}[3m])" for each in series) + ") / 1e9"


# From node_exporter and ipmi_exporter. A metric with two queries is their sum.
_OF_HOSTS = [
    ("cpu", '100 - 100 * avg by (NODE) (rate(node_cpu_seconds_total{mode="idle",ONLY}[3m]))'),
    ("iowait", '100 * avg by (NODE) (rate(node_cpu_seconds_total{mode="iowait",ONLY}[3m]))'),
    (
        "network",
        _rates(
            'node_network_receive_bytes_total{device=~"(en|eth)[^.]*",ONLY}',
            'node_network_transmit_bytes_total{device=~"(en|eth)[^.]*",ONLY}',
        ),
    ),
    (
        "network",
        _rates(
            "node_infiniband_port_data_received_bytes_total{ONLY}",
            "node_infiniband_port_data_transmitted_bytes_total{ONLY}",
        ),
    ),
    ("node_power", "max by (NODE) (ipmi_dcmi_power_consumption_watts{ONLY})"),
    ("inlet", 'max by (NODE) (ipmi_temperature_celsius{name=~"(?i).*(inlet|ambient).*",ONLY})'),
]


class PrometheusSettings(TelemetrySettings):
    about = "Each GPU’s and host’s load, from a Prometheus that scrapes dcgm-exporter."

    url: str = Field(title="URL", max_length=300, description="Such as http://prometheus:9090.")
    credential: str = Field(default="", description="Only if it asks for a token or a password.")
    selector: str = Field(
        default="",
        max_length=300,
        description='If it also watches other clusters: such as cluster="a",job=~"gpu.*".',
    )
    node_label: str = Field(
        default="instance",
        pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,62}$",
        title="Node label",
        description="The label that names the node in node_exporter’s and ipmi_exporter’s series.",
    )

    @property
    def target(self) -> str:
        return self.url

    def check(self, actor: Actor, cluster: Cluster) -> None:
        if self._matchers and not re.fullmatch(f"{_MATCHER}(,{_MATCHER})*", self._matchers):
            raise Invalid(
                'Write the selector as label matchers, such as cluster="a",job=~"gpu.*".',
                field="selector",
            )
        credentials.optional(self.credential, cluster.name).require_destination(self.url)

    def poll(self, poll: Poll) -> PollResult:
        credential = credentials.optional(self.credential, poll.cluster.name)
        credential.require_destination(self.url)
        login = credential.authorization(), credential.tls()

        def read() -> tuple[dict[str, Readings], dict[str, Readings], dict[str, GpuHealth]]:
            with Server.at(self.url.rstrip("/"), *login, _SECONDS) as server:
                gpus: dict[str, Readings] = dict(dcgm.readings(self._of_gpus(server)))
                return gpus, self._of_hosts(server), dcgm_health.health_in(self._health(server))

        gpus, hosts, said = poll.read_renewing_lease(read)
        if not gpus:
            raise HostError("Prometheus has no recent series of dcgm-exporter that fits.")
        nodes = poll.cluster.assets.nodes().exclude(transport=Transport.SIMULATED)
        fitted, samples, with_host = store.gpus_of(nodes), [], 0
        named, _ = NodeFinder(poll.cluster, hosts).match()
        by_node = {node.pk: hosts[name] for name, node in named.items()}
        # Prometheus may know a node in another of its domains.
        rest = {short_name(name): host for name, host in hosts.items() if name not in named}
        for pk, name in nodes.values_list("pk", "name"):
            own = {gpu: gpus.pop(uuid) for uuid, gpu in fitted.get(pk, {}).items() if uuid in gpus}
            host = by_node.get(pk) or rest.get(short_name(name), {})
            with_host += bool(host)
            if own or host:
                samples.append(Sample(pk, poll.at, store.frame_of(own, host)))
        found = keep(poll, samples, fitted)
        health.take_live(nodes, lambda gpu: said.get(gpu.uid), poll.at, poll.lease.commit)
        if fitted and not any(sample.frame.devices for sample in samples):
            found.problems.append("None of the GPUs that it has series of is in this cluster.")
        _note_retired(poll, gpus)
        if gpus:
            found.notes.append(
                f"Left out {count(len(gpus), 'GPU')} that no node here is known to have."
            )
        if without := len(samples) - with_host:
            found.notes.append(
                f"No host metrics for {count(without, 'node')}: no series of node_exporter names "
                f"them in its label “{self.node_label}”."
            )
        return found

    @property
    def _matchers(self) -> str:
        return self.selector.strip().removeprefix("{").removesuffix("}").strip(", ")

    def _of_gpus(self, server: Server) -> Iterator[dcgm.Value]:
        # Aggregated, since the exporter's other labels would make the answers five times as long.
        for field in dcgm.FIELDS:
            query = f"max by (UUID, GPU_I_ID) ({field}{{{self._matchers}}})"
            for labels, value in _ask(server, query):
                yield str(labels.get("UUID")), str(labels.get("GPU_I_ID", "")), field, value

    def _health(self, server: Server) -> Iterator[dcgm_health.Sample]:
        for field in dcgm_health.FIELDS:
            query = f"max by ({', '.join(dcgm_health.LABELS)}) ({field}{{{self._matchers}}})"
            for labels, value in _ask(server, query):
                yield field, {name: str(label) for name, label in labels.items()}, value

    def _of_hosts(self, server: Server) -> dict[str, Readings]:
        def ask(query: str) -> Iterator[tuple[dict[str, Any], float]]:
            return _ask(server, query.replace("NODE", label).replace("ONLY", self._matchers))

        label = self.node_label
        # Targets are often scraped by address, and then only this series tells their names.
        names = {
            str(labels.get(label)): str(labels.get("nodename"))
            for labels, _ in ask("max by (NODE, nodename) (node_uname_info{ONLY})")
        }
        by_address = {target.rpartition(":")[0] or target: name for target, name in names.items()}
        hosts: dict[str, dict[str, float]] = defaultdict(dict)
        for key, query in _OF_HOSTS:
            for labels, value in ask(query):
                target = str(labels.get(label, ""))
                address = target.rpartition(":")[0] or target
                host = hosts[(names.get(target) or by_address.get(address) or address).lower()]
                host[key] = value + (host.get(key, 0) if key == "network" else 0)
        for host in hosts.values():
            if "cpu" in host:
                host["cpu"] = max(host["cpu"] - host.get("iowait", 0), 0)
        return dict(hosts)


def _note_retired(poll: Poll, uuids: Container[str]) -> None:
    retired = Asset.all_objects.filter(cluster=poll.cluster).exclude(retired_at=None)
    had = Device.objects.gpus().last_fitted().filter(asset__in=retired).values_list("asset", "uid")
    for node in retired.filter(pk__in={pk for pk, uuid in had if uuid in uuids}):
        reports_again.note(node, "Prometheus has samples of its GPUs", poll.at)


def _ask(server: Server, query: str) -> Iterator[tuple[dict[str, Any], float]]:
    data = server.get("/api/v1/query", {"query": query}).get("data")
    if not (isinstance(data, dict) and isinstance(data.get("result"), list)):
        raise server.error("does not answer as Prometheus does")
    for series in data["result"]:
        with suppress(LookupError, TypeError, ValueError):
            yield dict(series["metric"]), float(series["value"][1])

"""Which node each part of a file is about."""

from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from seatrial.core.errors import Conflict, Invalid
from seatrial.core.models import Cluster
from seatrial.core.text import some
from seatrial.inventory import identity
from seatrial.inventory.formats import hostlist
from seatrial.inventory.formats.base import Output, Results
from seatrial.inventory.formats.bug_report import BugReport
from seatrial.inventory.formats.dcgm_exporter import Scrape
from seatrial.inventory.formats.file_reader import Part, Reading
from seatrial.inventory.formats.gpus import GpuReport
from seatrial.inventory.formats.host_names import same_host
from seatrial.inventory.formats.kernel_log import KernelLog
from seatrial.inventory.imports import log_node_checks
from seatrial.inventory.imports.gpus import MASKED_UUID
from seatrial.inventory.imports.stores import STORES
from seatrial.inventory.models import Asset, Device
from seatrial.inventory.services.nodes import require_real

_EXTENSIONS = {".xml", ".csv", ".json", ".txt", ".log", ".out", ".prom"}


def name_parts(
    cluster: Cluster, reading: Reading, file_name: str, *, node: str, name_by: str
) -> list[Part]:
    """The parts, each with its node's name, or with None if it is about no one node."""
    parts = [each for part in reading.parts for each in _by_exporter_host(part)]
    if not parts[0].output.of_one_node and not isinstance(parts[0].output, Results):
        return [Part(None, part.output) for part in parts]
    path = PurePosixPath(file_name.replace("\\", "/"))
    stem = path.stem if path.suffix.lower() in _EXTENSIONS else path.name
    if len(parts) > 1 and node:
        names = some([part.node or "?" for part in parts], 3)
        raise Invalid(
            f"The file covers {len(parts):,} nodes ({names}), so it cannot all be {node}."
        )
    given = {"file": stem, "folder": path.parent.name}.get(name_by)
    needed, named = reading.kind.name in STORES, []
    for part in parts:
        if isinstance(log := part.output, KernelLog):
            if log.named_hosts and not node:
                named += [Part(_node_by_content(cluster, x), x) for x in log.by_host() or [log]]
                continue
            by_path = (given, stem, path.parent.name) if len(parts) == 1 else (None,)
            named.append(Part(_node_of_log(cluster, part, log, node, *by_path), log))
            continue
        name, hardware = node or part.node, _hardware(part.output)
        if not name and len(parts) == 1:
            name = given if part.output.of_one_node else None
            guesses = (_known_name(cluster, each, hardware) for each in (stem, path.parent.name))
            name = name or next(filter(None, guesses), None)
        if name and not part.node and isinstance(part.output, BugReport) and part.output.host:
            own = _known_name(cluster, name, hardware) or name
            log_node_checks.check_hosts(cluster, own, [part.output.host], _uuids(part.output))
        name = name or _node_by_content(cluster, part.output, may_be_new=needed)
        if needed and not name:
            raise Invalid(
                "The file does not say which node it is from. Name the node (--node), or say "
                "that files are named after their nodes (--name-by file)."
            )
        named.append(replace(part, node=name or None))
    return named


def node_for(cluster: Cluster, part: Part, earlier: Container[str]) -> tuple[Asset | None, bool]:
    """The node that a named part is about, and whether it has just been made.

    `earlier` has the nodes of the file's earlier parts.
    """
    if not (name := part.node):
        return None, False
    hardware = _hardware(part.output)
    if (node := identity.find(cluster, hostlist.check_name(name), hardware)) is None:
        return Asset.objects.create(cluster=cluster, name=name), True
    require_real(node)
    if hardware.gpus:
        if node.name in earlier and not same_host(name, node.name):
            raise Conflict(f"By the same file, a GPU of {name} is in {node}. Check the names.")
        identity.learn_name(node, name)
    return node, False


def _node_of_log(
    cluster: Cluster, part: Part, log: KernelLog, node: str, given: str | None, *guesses: str
) -> str | None:
    """The node that a log belongs to, or None. A log is kept even if its node is unknown."""
    if (
        not node
        and (part.node or not given)
        and log.host
        and (name := _known_name(cluster, log.host))
    ):
        return name
    if not node and part.node:
        return _known_name(cluster, part.node) or part.node
    name = (told := node or given) and (_known_name(cluster, told) or told)
    if name := name or next(filter(None, (_known_name(cluster, each) for each in guesses)), None):
        hosts = log.named_hosts or ([log.host] if log.host else [])
        log_node_checks.check_hosts(cluster, name, hosts, _uuids(log))
        log_node_checks.check_gpus(cluster, name, _uuids(log))
    return name or _node_by_content(cluster, log)


def _by_exporter_host(part: Part) -> list[Part]:
    """A scrape from Prometheus, or several joined, covers many hosts."""
    scrape = part.output
    if not isinstance(scrape, Scrape) or part.node or scrape.host:
        return [part]
    hosts = {gpu.uuid: gpu.host for gpu in scrape.gpus}
    if not any(hosts.values()):
        return [part]
    gpus, samples = defaultdict(list), defaultdict(list)
    for gpu in scrape.gpus:
        gpus[gpu.host].append(gpu)
    for sample in scrape.measurements:
        if sample.uuid:
            samples[hosts[sample.uuid]].append(sample)
    return [
        Part(None, Scrape(host=host, gpus=gpus[host], measurements=samples[host])) for host in gpus
    ]


def _known_name(
    cluster: Cluster, name: str, hardware: identity.Hardware = identity.UNKNOWN
) -> str | None:
    """The inventory's name for a node."""
    with suppress(identity.Ambiguous):
        if name and (node := identity.find(cluster, name, hardware)) and node.kind == "node":
            return node.name
    return None


def _node_by_content(cluster: Cluster, output: Output, *, may_be_new: bool = False) -> str | None:
    """Finds the node by the output's host name, or else by its GPUs' UUIDs.

    An unknown host name is the last resort, because in a container it is the container's name.
    """
    if output.host and _known_name(cluster, output.host, _hardware(output)):
        return output.host
    uuids = _uuids(output)
    known = Device.objects.gpus().last_fitted().filter(asset__cluster=cluster, uid__in=uuids)
    # Require a majority, so that one moved GPU does not attribute the file to its new node.
    for name, held in Counter(known.values_list("asset__name", flat=True)).most_common(1):
        if 2 * held > len(uuids):
            return name
    return output.host if may_be_new else None


def _hardware(output: Output) -> identity.Hardware:
    """Only from a report of the node as a whole: a log or a benchmark names just some GPUs."""
    return identity.Hardware.of(_uuids(output) if isinstance(output, GpuReport | Scrape) else ())


def _uuids(output: Output) -> set[str]:
    listed = (getattr(gpu, "uuid", None) for gpu in getattr(output, "gpus", [])[:128])
    return {uuid for uuid in listed if uuid and not MASKED_UUID.fullmatch(uuid)}

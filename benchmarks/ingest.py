"""Loading new nodes through the API, and taking in reports that have not changed."""

from collections.abc import Iterator

from benchmarks import feeding, fleet, production
from benchmarks.netbox import installation, writing
from benchmarks.progress import note
from benchmarks.results import Result

# NetBox would take hours over the whole fleet. Its rate does not depend on how many it has.
NETBOX_WARM_UP, NETBOX_LOADS, NETBOX_BATCH, NETBOX_BATCHES = 1, 16, 96, 4


def run() -> Iterator[Result]:
    nodes = fleet.nodes(fleet.SIZE)
    with production.stack() as seatrial:
        note(f"Seatrial takes in {len(nodes):,} new nodes")
        loads = len(nodes) / feeding.load(seatrial, nodes)
        note("Seatrial takes in the same reports again")
        repeats = len(nodes) / feeding.send_reports(seatrial, nodes, "unchanged")
    with installation.stack() as netbox:
        note(f"NetBox is read and compared, {NETBOX_BATCH} nodes at a time")
        batches = [fleet.nodes(NETBOX_BATCH, n * NETBOX_BATCH) for n in range(NETBOX_BATCHES)]
        reads = NETBOX_BATCH / min(writing.compare(netbox, batch) for batch in batches)
        note(f"NetBox takes in {NETBOX_LOADS} new nodes, for about a minute")
        writing.load(netbox, fleet.nodes(NETBOX_WARM_UP, fleet.SIZE))
        new = fleet.nodes(NETBOX_LOADS, fleet.SIZE + NETBOX_WARM_UP)
        creates = len(new) / writing.load(netbox, new)
        writing.compare(netbox, new)
    yield _result("load", loads, creates, at_least=100)
    yield _result("unchanged_report", repeats, reads, at_least=20)


def _result(name: str, seatrial: float, netbox: float, *, at_least: float) -> Result:
    detail = f"Seatrial {seatrial:,.1f} nodes/s, NetBox {netbox:.2f}"
    return Result(name, seatrial / netbox, detail, at_least=at_least)

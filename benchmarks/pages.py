"""Pages and API lists beside NetBox's, and then the memory of each whole stack."""

from collections.abc import Iterator

from benchmarks import feeding, fleet, production, reads
from benchmarks.netbox import installation
from benchmarks.progress import note
from benchmarks.results import Result
from benchmarks.stacks import Stack

_TARGETS = {"node_page": 2, "node_page_with_tabs": 10}


def run() -> Iterator[Result]:
    database = feeding.filled(fleet.SIZE)
    note("Starting both stacks")
    with installation.stack() as netbox, production.stack(database) as seatrial:
        ours, theirs = reads.of_seatrial(seatrial, fleet.SIZE), reads.of_netbox(netbox)
        for name, read in theirs.items():
            # Seatrial's one page shows what NetBox spreads over three, so it is compared twice.
            same = ours[name.removesuffix("_with_tabs")]
            own, other = reads.median_ms((same, fleet.SIZE), (read, fleet.SIZE))
            detail = f"Seatrial {own:.1f} ms, NetBox {other:,.0f}"
            yield Result(name, other / own, detail, at_least=_TARGETS.get(name, 5))
        own, other = (sum(each.memory_mib().values()) for each in (seatrial, netbox))
        yield Result("memory", other / own, f"{_memory(seatrial)}; {_memory(netbox)}", at_least=3)


def _memory(stack: Stack) -> str:
    parts = stack.memory_mib()
    each = ", ".join(f"{name} {mib:,.0f}" for name, mib in parts.items())
    return f"{stack.name} {sum(parts.values()):,.0f} MiB ({each})"

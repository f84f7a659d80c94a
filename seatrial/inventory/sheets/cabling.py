"""The cabling sheet: the expected cables. Importing it replaces the whole plan."""

import re
from collections.abc import Iterator

from seatrial.core.models import Cluster
from seatrial.inventory.fabric import port_names
from seatrial.inventory.journal import recording as journal
from seatrial.inventory.journal import tables
from seatrial.inventory.services import cabling_plan
from seatrial.inventory.services.cabling_plan import Cable
from seatrial.inventory.sheets import cell_parsers
from seatrial.inventory.sheets.base import CLEAR, Column, Row, Sheet, SheetImport

_ENDS = ("a_name", "a_port", "b_name", "b_port")


def _export(cluster: Cluster) -> Iterator[tuple[str, ...]]:
    for cable in cabling_plan.cables(cluster):
        yield (*cable[:5], f"{cable.rate_gbit_s:.15g}" if cable.rate_gbit_s else "")


def _store(work: SheetImport) -> None:
    rows, cables = [], []
    for row in work.rows:
        with work.at(row, "a_name"):
            a_name, b_name = (row.name(f"{side}_name", needed=True) for side in "ab")
            a_port, b_port = (_port(row, f"{side}_port") for side in "ab")
            role = row.name("role").lower().removeprefix(CLEAR)
            rate = row.read("rate_gbit_s", cell_parsers.rate)
            cables.append(Cable(a_name, a_port, b_name, b_port, role, rate))
            rows.append(row)
    for fault in cabling_plan.faults(cables):
        work.problem(rows[fault.position], fault.field, fault.message)
    if work.problems or not cables:
        return
    journal.watch(tables.CABLING, Cluster.objects.filter(pk=work.cluster.pk))
    journal.saw(tables.CABLING, work.cluster.pk)
    before, after = _described(cabling_plan.cables(work.cluster)), _described(cables)
    work.changes += [f"- {words}" for key, words in before.items() if key not in after]
    work.changes += [f"+ {words}" for key, words in after.items() if key not in before]
    if work.changes:
        with work.at(rows[0], "a_name"):
            cabling_plan.replace(work.actor, work.cluster, cables)


def _port(row: Row, key: str) -> str:
    """Reads a port's name. A spreadsheet may have turned port 7 into 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", row.name(key, needed=True))


def _described(cables: list[Cable]) -> dict[object, str]:
    """Describes each cable, under a key that is the same whichever end comes first."""
    found: dict[object, str] = {}
    for cable in cables:
        ends = frozenset({port_names.end(*cable[:2]), port_names.end(*cable[2:4])})
        rate = f"{cable.rate_gbit_s:g} Gbit/s" if cable.rate_gbit_s else ""
        words = ("{} {} to {} {}".format(*cable), cable.role, rate)
        found[ends, *cable[4:]] = ", ".join(filter(None, words))
    return found


def _end(side: str, words: str, device_also: str, port_also: str) -> tuple[Column, Column]:
    each = [side, f"side {side}", *words.split()]
    devices = [
        heading
        for word in each
        for kind in ("device", "name", "node", "host", "switch")
        for heading in (word, f"{word} {kind}", f"{kind} {word}")
    ]
    ports = [
        heading
        for word in each
        for kind in ("port", "interface", "termination")
        for heading in (f"{word} {kind}", f"{kind} {word}")
    ]
    return (
        Column(f"{side}_name", f"{side.upper()} device", ", ".join([*devices, device_also])),
        Column(f"{side}_port", f"{side.upper()} port", ", ".join([*ports, port_also])),
    )


SHEET = Sheet(
    "cabling",
    "The cables that should be there. The sheet replaces the whole plan.",
    (
        *_end("a", "from source src local", "node, host", "port, node port, host port, hca, nic"),
        *_end("b", "to destination dest dst remote peer", "switch", "switch port"),
        Column("role", "Role", "network, fabric"),
        Column("rate_gbit_s", "Rate (Gbit/s)", "speed, gbps"),
    ),
    (set(_ENDS),),
    _export,
    _store,
)

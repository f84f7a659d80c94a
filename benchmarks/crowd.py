"""Pages a second while twenty people ask at once, beside NetBox."""

import random
import statistics
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from benchmarks import feeding, fleet, production, reads
from benchmarks.fleet import Node
from benchmarks.netbox import installation
from benchmarks.progress import note
from benchmarks.results import Result

PEOPLE = 20
# For a node, NetBox is asked only for its overview, which is the quickest of its three tabs.
PAGES = ("node_list", "gpu_list", "node_page", "serial_search")
_VISITS, _TURNS = 2, 3


def run() -> Iterator[Result]:
    database = feeding.filled(fleet.SIZE)
    note("Starting both stacks")
    with installation.stack() as netbox, production.stack(database) as seatrial:
        both = reads.of_seatrial(seatrial, fleet.SIZE), reads.of_netbox(netbox)
        # They take turns, so that a busy moment slows both alike. The first turn warms them up.
        turns = [[pages_a_second(each, turn) for each in both] for turn in range(1 + _TURNS)]
    own, other = map(statistics.median, zip(*turns[1:], strict=True))
    detail = f"Seatrial {own:.1f} pages/s, NetBox {other:.1f}"
    yield Result("people_at_once", own / other, detail, at_least=5)


def pages_a_second(product: Mapping[str, reads.Read], turn: int) -> float:
    """Each person opens every page in an order of their own, and does not pause to read."""

    def browse(person: int) -> None:
        dice = random.Random(turn * PEOPLE + person)
        for _ in range(_VISITS):
            for name in dice.sample(PAGES, len(PAGES)):
                for request in product[name](Node(dice.randrange(fleet.SIZE))):
                    request.seconds()

    began = time.perf_counter()
    with ThreadPoolExecutor(PEOPLE) as people:
        list(people.map(browse, range(PEOPLE)))
    return PEOPLE * _VISITS * len(PAGES) / (time.perf_counter() - began)

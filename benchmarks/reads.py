"""The reads that are timed: where each product shows a thing, and what the answer must hold."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from benchmarks import fleet
from benchmarks.fleet import Node
from benchmarks.netbox import writing
from benchmarks.progress import Failed
from benchmarks.stacks import Stack, checked

ROWS = 50
_CLIENTS_TO_WARM_UP, _WARM_UPS, _ROUNDS = 8, 3, 21
# The facts of Seatrial's list that NetBox has too. It answers sooner if it is told to stop there.
_GPU_FIELDS = "id,device,module_type,status,serial,custom_fields"


@dataclass(frozen=True)
class Request:
    client: httpx.Client
    path: str
    expected: Sequence[str]

    def seconds(self) -> float:
        """Until the last byte, after any redirect."""
        began = time.perf_counter()
        response = self.client.get(self.path)
        seconds = time.perf_counter() - began
        missing = [each for each in self.expected if each not in response.text]
        if response.status_code != 200 or missing:
            raise Failed(f"{response.url} answered {response.status_code}, lacking {missing[:3]}.")
        return seconds


# The requests that one read takes, given a node that is picked at random.
Read = Callable[[Node], list[Request]]


def of_seatrial(stack: Stack, size: int) -> dict[str, Read]:
    pks: dict[str, int] = {}
    for offset in range(0, size, 1000):
        page = checked(stack.api.get(f"nodes/?limit=1000&offset={offset}"))
        pks |= {row["name"]: row["id"] for row in page["results"]}

    def page_at(path: str, *expected: str) -> list[Request]:
        return [Request(stack.pages, path, expected)]

    def gpus(limit: int) -> Read:
        expected = [f'"count":{size * fleet.GPUS}', *_ends_of_gpus(limit)]
        return lambda _: [Request(stack.api, f"gpus/?limit={limit}", expected)]

    return {
        "node_list": lambda _: page_at("/nodes/", *_first_names(), f"of {size:,}"),
        "gpu_list": lambda node: page_at(f"/gpus/?vbios={node.vbios}", *_first_with_vbios(node)),
        "node_page": lambda node: page_at(f"/nodes/{pks[node.name]}/", *_parts_of(node)),
        "serial_search": lambda node: page_at(f"/search/?q={node.serial(3)}", *_found(node)),
        "api_50": gpus(50),
        "api_1000": gpus(1000),
        "dashboard": lambda _: page_at("/", f"of {size:,}", f"{size * fleet.GPUS:,}", *fleet.VBIOS),
    }


def of_netbox(stack: Stack) -> dict[str, Read]:
    pks, role = writing.ids(stack, "devices"), writing.ids(stack, "device-roles")["node"]

    def page_at(path: str, *expected: str) -> list[Request]:
        return [Request(stack.pages, path, expected)]

    def gpus(limit: int) -> Read:
        path = f"dcim/modules/?limit={limit}&fields={_GPU_FIELDS}&ordering=id"
        expected = [f'"count":{fleet.SIZE * fleet.GPUS}', *_ends_of_gpus(limit)]
        return lambda _: [Request(stack.api, path, expected)]

    def overview(node: Node) -> list[Request]:
        return page_at(f"/dcim/devices/{pks[node.name]}/", node.name, node.rack, node.driver)

    def with_tabs(node: Node) -> list[Request]:
        return [
            *overview(node),
            *page_at(f"/dcim/devices/{pks[node.name]}/module-bays/", "GPU 7", fleet.MODEL),
            *page_at(f"/dcim/devices/{pks[node.name]}/interfaces/", node.leaf(0), node.leaf(7)),
        ]

    return {
        "node_list": lambda _: page_at(f"/dcim/devices/?role_id={role}", *_first_names()),
        "gpu_list": lambda node: page_at(
            f"/dcim/modules/?cf_vbios={node.vbios}&sort=id", *_first_with_vbios(node)
        ),
        "node_page": overview,
        "node_page_with_tabs": with_tabs,
        "serial_search": lambda node: page_at(f"/search/?q={node.serial(3)}", *_found(node)),
        "api_50": gpus(50),
        "api_1000": gpus(1000),
    }


def median_ms(*contestants: tuple[Read, int]) -> list[float]:
    """Each read on a fleet of its size. They take turns, so that a busy moment slows all alike."""
    dice = random.Random(0)

    def once(read: Read, size: int) -> float:
        return sum(request.seconds() for request in read(Node(dice.randrange(size))))

    for each in contestants:
        # From many clients at once, so as to reach all of a server's processes.
        with ThreadPoolExecutor(_CLIENTS_TO_WARM_UP) as clients:
            list(clients.map(lambda same: once(*same), [each] * 2 * _CLIENTS_TO_WARM_UP))
    rounds = [[once(*each) for each in contestants] for _ in range(_WARM_UPS + _ROUNDS)]
    return [1000 * statistics.median(each) for each in zip(*rounds[_WARM_UPS:], strict=True)]


def _first_names() -> list[str]:
    return [node.name for node in fleet.nodes(ROWS)]


def _first_with_vbios(like: Node) -> list[str]:
    alike = [node for node in fleet.nodes(ROWS) if node.vbios == like.vbios]
    return [node.serial(index) for node in alike for index in range(fleet.GPUS)][:ROWS]


def _ends_of_gpus(limit: int) -> list[str]:
    last, index = divmod(limit - 1, fleet.GPUS)
    return [Node(0).uuid(0), Node(last).uuid(index), Node(last).serial(index), Node(last).vbios]


def _parts_of(node: Node) -> list[str]:
    rails = range(fleet.GPUS)
    return [node.name, node.rack, node.driver, *map(node.serial, rails), *map(node.leaf, rails)]


def _found(node: Node) -> list[str]:
    """Both products repeat what was asked for, so it is the GPU's own name that shows a hit."""
    return [node.serial(3), "GPU 3"]

"""The made-up fleet that both products are given. NetBox's interpreter reads this file too."""

import uuid
from dataclasses import dataclass

SIZE = 2048
GPUS = 8  # and as many InfiniBand adapters, each cabled to the leaf of its rail
RACK_SIZE = 8
NODES_PER_LEAF = 32
MODEL = "NVIDIA H100 80GB HBM3"
DRIVERS = ("570.172.08", "580.95.05")
VBIOS = ("96.00.74.00.01", "96.00.89.00.01", "96.00.99.00.01", "96.00.BC.00.01")


@dataclass(frozen=True)
class Node:
    number: int  # from 0

    @property
    def name(self) -> str:
        return f"gpu{self.number + 1:05}"

    @property
    def rack(self) -> str:
        return f"r{self.number // RACK_SIZE + 1:04}"

    @property
    def height_in_rack(self) -> int:
        return self.number % RACK_SIZE * 5 + 1

    @property
    def driver(self) -> str:
        return DRIVERS[self.number % len(DRIVERS)]

    @property
    def vbios(self) -> str:
        return VBIOS[self.number % len(VBIOS)]

    @property
    def leaf_port(self) -> int:
        return self.number % NODES_PER_LEAF + 1

    def serial(self, gpu: int) -> str:
        return f"1654{self.number * GPUS + gpu:09}"

    def uuid(self, gpu: int) -> str:
        return f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, self.serial(gpu))}"

    def guid(self, rail: int) -> str:
        return f"0xa088c203{self.number * GPUS + rail:08x}"

    def leaf_number(self, rail: int) -> int:
        return self.number // NODES_PER_LEAF * GPUS + rail

    def leaf(self, rail: int) -> str:
        return f"leaf{self.leaf_number(rail) + 1:04}"


def nodes(count: int, first: int = 0) -> list[Node]:
    return [Node(number) for number in range(first, first + count)]

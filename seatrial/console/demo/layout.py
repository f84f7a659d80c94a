"""The racks, pools and teams of the simulated nodes. The demo's changes work at any size."""

import math
from dataclasses import dataclass
from functools import cached_property

RACK_SIZE = 8

OLDEST, CURRENT, GOOD, SLOW = "570.158.01", "570.172.08", "580.95.05", "595.45.04"
KERNEL, TOOLKIT = "6.8.0-79-generic", "1.17.8"
OLD_OFED, OFED = "24.10-1.1.4", "25.07-0.9.7"
SLOW_COST = 0.06
# This driver's slowdown is too small to fail a node, but it fails a wave.
SUBTLE, SUBTLE_COST = "590.44.01", 0.01
# The made-up bulletin's last fix on the current branch.
PATCHED = "570.195.03"
# The stack change has these, and the good driver.
NEW_FIRMWARE, SLOW_KERNEL = "28.45.1020", "6.8.0-90-generic"

TEAMS = {
    "Pretraining": "Long runs on whole racks.",
    "Inference": "Serves models to the products.",
    "Research": "Short experiments, a few nodes at a time.",
}
OWNED_TEAM = "Pretraining"


@dataclass(frozen=True)
class Layout:
    size: int

    @cached_property
    def names(self) -> list[str]:
        digits = max(3, len(str(self.size)))
        return [f"gpu{number:0{digits}}" for number in range(1, self.size + 1)]

    @cached_property
    def racks(self) -> dict[str, list[str]]:
        digits = max(2, len(str(math.ceil(self.size / RACK_SIZE))))
        return {
            f"r{start // RACK_SIZE + 1:0{digits}}": self.names[start : start + RACK_SIZE]
            for start in range(0, self.size, RACK_SIZE)
        }

    @cached_property
    def h100(self) -> list[str]:
        if self.size < 2 * RACK_SIZE:
            return self.names[: max(1, self.size // 2)]
        return self.names[: self.size // RACK_SIZE * 5 // 8 * RACK_SIZE]

    @cached_property
    def h200(self) -> list[str]:
        return self.names[len(self.h100) :]

    @property
    def in_repair(self) -> str | None:
        """A node that no change targets, if one can be spared."""
        return self.h200[-1] if len(self.h200) > 1 else None

    @property
    def slow_targets(self) -> list[str]:
        return [name for name in self.h200 if name != self.in_repair] or self.h100

    @property
    def stack_targets(self) -> list[str]:
        return self.slow_targets[-4:]

    @property
    def laggards(self) -> list[str]:
        """The nodes that the demo's earlier, completed change brought up to date."""
        return self.h100[:2]

    @property
    def behind(self) -> list[str]:
        """These missed the last driver and the last OFED."""
        return self.h100[-3:]

    @property
    def allocations(self) -> dict[str, list[str]]:
        """The owned team has the first nodes of both pools, so both drivers' changes touch it."""
        shares: dict[str, list[str]] = {team: [] for team in TEAMS}
        for pool, ends in ((self.h100, (0.4, 0.6, 0.8)), (self.h200, (0.33, 0.66, 0.83))):
            start = 0
            for team, share in zip(TEAMS, ends, strict=True):
                end = math.ceil(len(pool) * share)
                shares[team] += pool[start:end]
                start = end
        return shares

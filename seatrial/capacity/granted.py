"""What a grant gave, and how that differs from what was asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from seatrial.capacity.models import CapacityRequest
from seatrial.core.text import count
from seatrial.core.time_zones import site_time
from seatrial.inventory.formats import hostlist
from seatrial.inventory.models import Allocation, Device

Kind = CapacityRequest.Kind

# A form's times have no seconds, and "now" moves on while it is filled in.
_ROUNDING = timedelta(minutes=1)
RELATED = ("allocations__asset", "allocations__device", "allocations__pool")


@dataclass(frozen=True)
class Given:
    asked: CapacityRequest
    allocations: Sequence[Allocation]  # whole nodes, or one device, or one quota

    @classmethod
    def of(cls, asked: CapacityRequest) -> "Given | None":
        """For a list, prefetch `RELATED`."""
        is_granted = asked.state == CapacityRequest.State.GRANTED
        return cls(asked, made) if is_granted and (made := list(asked.allocations.all())) else None

    @property
    def first(self) -> Allocation:
        return self.allocations[0]

    @property
    def gpus(self) -> int:
        return sum(
            1 if each.device else each.asset.gpu_count if each.asset else each.gpu_quota or 0
            for each in self.allocations
        )

    @property
    def kind(self) -> str:
        if self.first.device and self.first.device.kind == Device.Kind.MIG:
            return Kind.MIG
        return Kind.SHARED if self.first.shared or self.first.pool else Kind.DEDICATED

    @property
    def what(self) -> str:
        if self.first.pool:
            return f"a quota of {count(self.gpus, 'GPU')} in {self.first.pool}"
        hosts = hostlist.fold(each.asset.name for each in self.allocations if each.asset)
        return f"{count(self.gpus, Kind(self.kind).noun)} on {hosts}"

    @property
    def is_short(self) -> bool:
        return self.gpus < self.asked.gpus or self._starts_later or self._ends_sooner

    @property
    def differences(self) -> list[str]:
        return list(self._differences())

    def _differences(self) -> Iterator[str]:
        asked, first = self.asked, self.first
        if (self.gpus, self.kind) != (asked.gpus, asked.kind):
            yield f"The team asked for {asked.what}, and gets {self.what}."
        if models := sorted(self._other_models()):
            yield f"The team asked for {asked.gpu_model}, and gets {' and '.join(models)}."
        if self._starts_later:
            yield f"It starts on {site_time(first.starts_at)}, later than was asked."
        if self._ends_sooner and first.ends_at:
            yield f"It ends on {site_time(first.ends_at)}, sooner than was asked."

    def _other_models(self) -> set[str]:
        if self.asked.kind == Kind.MIG:  # whose "model" is a size
            return set()
        models = {each.asset.gpu_model for each in self.allocations if each.asset} - {""}
        words = self.asked.gpu_model.lower().split()
        return {model for model in models if not all(word in model.lower() for word in words)}

    @property
    def _starts_later(self) -> bool:
        wished = max(filter(None, [self.asked.starts_at, self.asked.closed_at]))
        return self.first.starts_at > wished + _ROUNDING

    @property
    def _ends_sooner(self) -> bool:
        end, wished = self.first.ends_at, self.asked.ends_at
        return end is not None and (wished is None or end < wished - _ROUNDING)

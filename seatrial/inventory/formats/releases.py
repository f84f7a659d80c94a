"""What is known of NVIDIA's drivers, GPUs and CUDA releases."""

import re
from datetime import date
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from seatrial.core.documents import Document

Month = Annotated[str, Field(pattern=r"^20\d\d-(0[1-9]|1[0-2])$")]
Number = Annotated[str, Field(pattern=r"^\d+(\.\d+)*$")]
Modules = Literal["open", "proprietary"] | None  # the only kind that will do, if only one will


class Branch(Document):
    kind: str = ""
    end_of_life: Month | None = None  # its last month of support
    modules: Modules = None

    def has_ended(self, today: date) -> bool:
        return self.end_of_life is not None and self.end_of_life < f"{today:%Y-%m}"


class GpuRules(Document):
    min_driver: Number | None = None
    verified: bool = True  # whether `min_driver` is from the maker's own documents
    last_branch: int | None = None
    modules: Modules = None
    min_kernel: Number | None = None
    # The CUDA releases that can build for it, whatever the driver.
    first_cuda: Number | None = None
    last_cuda: Number | None = None

    def why_unsupported(self, model: str, driver: str) -> str:
        """Empty unless it is certain. A slightly older driver of the same branch may well work."""
        branch = _branch_number(driver)
        if self.last_branch and branch > self.last_branch:
            return f"R{self.last_branch} is the last branch that supports {model}"
        if self.min_driver and self.verified and branch < _branch_number(self.min_driver):
            return f"{model} needs driver {self.min_driver} or newer"
        return ""


class Architecture(GpuRules):
    models: list[str] = []


class Releases(Document):
    """Every field is a mapping, so that a site can replace one entry and keep the rest."""

    branches: dict[int, Branch] = {}
    gpus: dict[str, GpuRules] = {}  # by a word of the model's name
    architectures: dict[str, Architecture] = {}  # for the models that `gpus` does not name
    cuda: dict[Number, Number] = {}  # the driver that each release came with
    cuda_floors: dict[Number, Number] = {}  # the oldest driver for each major release

    def branch_of(self, driver: str) -> Branch | None:
        return self.branches.get(_branch_number(driver))

    def has_ended(self, driver: str, today: date) -> bool:
        """A branch that is not listed has ended if a newer one has."""
        if branch := self.branch_of(driver):
            return branch.has_ended(today)
        ended = (number for number, each in self.branches.items() if each.has_ended(today))
        return 0 < _branch_number(driver) < max(ended, default=0)

    def rules_for(self, model: str) -> GpuRules | None:
        by_name: dict[str, GpuRules] = {
            name: rules for rules in self.architectures.values() for name in rules.models
        }
        by_name |= self.gpus
        words = _words(model)
        named = [name for name in by_name if _words(name) in words]
        return by_name[max(named, key=len)] if named else None


def _branch_number(driver: str) -> int:
    number = driver.partition(".")[0]
    return int(number) if number.isdecimal() and len(number) < 10 else 0


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    """Normalises a model's name for matching. Kubernetes labels have dashes in place of spaces."""
    return " ".join(["", *re.findall(r"[^\W_]+", name.lower()), ""])

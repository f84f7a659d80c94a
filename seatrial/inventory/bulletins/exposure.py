"""What bulletins say of one version of the driver. Versions compare only within a branch."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from django.db.models import TextChoices

from seatrial.core.text import count, some
from seatrial.inventory.formats.csaf import Bulletin, Flaw, driver_key


class ExposureState(TextChoices):
    """The worst first."""

    EXPOSED = "exposed"
    UNKNOWN = "unknown"
    FIXED = "fixed"


@dataclass(frozen=True)
class Exposure:
    """One bulletin against one driver. All the nodes that run the driver share it."""

    bulletin: Bulletin
    driver: str  # empty if it is not known

    @cached_property
    def branch(self) -> int | None:
        return next(iter(driver_key(self.driver)), None)

    @cached_property
    def on_branch(self) -> list[Flaw]:
        return [flaw for flaw in self.bulletin.flaws if flaw.branch == self.branch]

    @cached_property
    def open_flaws(self) -> list[Flaw]:
        return [
            flaw
            for flaw in self.on_branch
            if not flaw.under_investigation
            and (not flaw.fixed_in or driver_key(self.driver) < driver_key(flaw.fixed_in))
        ]

    @cached_property
    def why_unknown(self) -> str:
        if self.open_flaws:
            return ""
        if self.branch is None:
            return "The running driver is not known."
        if not self.on_branch:
            return f"The bulletin does not list R{self.branch}."
        undecided = [flaw.cve for flaw in self.on_branch if flaw.under_investigation]
        return f"NVIDIA is still investigating {some(undecided)}." if undecided else ""

    @cached_property
    def state(self) -> ExposureState:
        if self.open_flaws:
            return ExposureState.EXPOSED
        return ExposureState.UNKNOWN if self.why_unknown else ExposureState.FIXED

    @cached_property
    def cves(self) -> list[str]:
        """Those listed for the branch. Any might apply to a branch that is not listed."""
        return cves_of(self.on_branch or self.bulletin.flaws)

    @cached_property
    def open_cves(self) -> list[str]:
        return cves_of(self.open_flaws)

    @cached_property
    def score(self) -> float | None:
        return worst_score(self.open_flaws or self.on_branch or self.bulletin.flaws)

    @cached_property
    def fixed_in(self) -> str | None:
        """The first version on the branch that has all of the bulletin's fixes, if one has."""
        return first_fix(self.on_branch) if all(x.fixed_in for x in self.on_branch) else None

    def is_free_of(self, cve: str) -> bool:
        """Whether the driver is known not to have one of this bulletin's CVEs."""
        undecided = any(x.cve == cve and x.under_investigation for x in self.on_branch)
        return bool(self.on_branch) and not undecided and cve not in self.open_cves


def cves_of(flaws: Iterable[Flaw]) -> list[str]:
    return sorted({flaw.cve for flaw in flaws})


def worst_score(flaws: Iterable[Flaw]) -> float | None:
    return max((flaw.score for flaw in flaws if flaw.score is not None), default=None)


def first_fix(flaws: Iterable[Flaw]) -> str | None:
    """The lowest version that closes each of one branch's flaws that has a fix."""
    return max((flaw.fixed_in for flaw in flaws if flaw.fixed_in), key=driver_key, default=None)


def worst_state(exposures: Iterable[Exposure]) -> ExposureState:
    """With no bulletin to go by, nothing is known."""
    states = {each.state for each in exposures}
    return next((state for state in ExposureState if state in states), ExposureState.UNKNOWN)


def open_flaws(exposures: Iterable[Exposure]) -> list[Flaw]:
    return [flaw for each in exposures for flaw in each.open_flaws]


def describe_flaws(flaws: list[Flaw]) -> str:
    """As in "3 CVEs, scored up to 8.8"."""
    score = worst_score(flaws)
    return count(len(cves_of(flaws)), "CVE") + ("" if score is None else f", scored up to {score}")


def name_bulletins(exposures: Iterable[Exposure]) -> str:
    """As in "bulletins 5821, 5747", the newest first."""
    bulletins = sorted((x.bulletin for x in exposures), key=lambda x: x.first_released)
    names = [f"{x.bulletin_id}{' (made up)' * x.simulated}" for x in reversed(bulletins)]
    names = list(dict.fromkeys(names))
    return f"bulletin{'s' * (len(names) != 1)} {some(names)}"

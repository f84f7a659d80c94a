"""What a diagnosis is given, and what it says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from seatrial.health.diagnosis.causes import CAUSES, Cause


class Fit(StrEnum):
    FITS = "fits"
    MAY_FIT = "may_fit"
    UNKNOWN = "not_enough_data"
    NO = "does_not_fit"


@dataclass(frozen=True)
class Queue:
    """The job's partition, as it is now."""

    waiting_jobs: int
    gpus_wanted: int
    gpus_running: int


@dataclass(frozen=True)
class JobFacts:
    """There is no name here, so that no rule can go by one."""

    waiting: bool = False
    stale: bool = False  # its scheduler has stopped speaking of it
    failed: bool = False
    killed_for_memory: bool = False
    reason: str = ""
    meaning: str = ""
    waited_s: float | None = None
    gpus: int | None = None
    queue: Queue | None = None


@dataclass(frozen=True)
class Facts:
    """All that is known beside the telemetry."""

    job: JobFacts | None = None
    shared: bool = False  # several jobs ran on these nodes
    usual_limits: Mapping[str, float] = field(default_factory=dict)  # watts, by GPU model
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Finding:
    cause: Cause
    fit: Fit
    evidence: Sequence[str] = ()
    against: Sequence[str] = ()
    where: str = ""  # the GPUs that it concerns

    @property
    def title(self) -> str:
        return CAUSES[self.cause].title

    @property
    def next_test(self) -> str:
        return CAUSES[self.cause].next_test if self.is_candidate else ""

    @property
    def runbook(self) -> str:
        return CAUSES[self.cause].runbook

    @property
    def is_candidate(self) -> bool:
        return self.fit in (Fit.FITS, Fit.MAY_FIT)

    @property
    def is_trouble(self) -> bool:
        return self.is_candidate and bool(self.runbook)


@dataclass(frozen=True)
class Diagnosis:
    findings: Sequence[Finding]  # one for each cause, the best first
    caveats: Sequence[str]
    enough_data: bool
    idle: bool = False

    @property
    def leading(self) -> Finding | None:
        return next((each for each in self.findings if each.is_candidate), None)

    @property
    def troubles(self) -> list[Finding]:
        return [each for each in self.findings if each.is_trouble]

    @property
    def summary(self) -> str:
        if best := self.leading:
            doubt = "" if best.fit == Fit.FITS else ", perhaps"
            return f"{best.title}{doubt}.{'' if self.troubles else ' No trouble was found.'}"
        if not self.enough_data:
            return "Not enough data."
        return "The GPUs were idle." if self.idle else "No trouble was found."

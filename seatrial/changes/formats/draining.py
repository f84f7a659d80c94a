"""The part of a plan that says what may be done to the work on a node."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from seatrial.core.documents import Document

# As sbatch has them: for the job's steps, or with B: for its batch shell.
JobSignal = Literal["USR1", "USR2", "URG", "B:USR1", "B:USR2", "B:URG"]


def _joined(names: object) -> object:
    return ",".join(map(str, names)) if isinstance(names, list) else names


class Draining(Document):
    jobs: Literal["wait", "signal", "requeue"] = "wait"
    signal: JobSignal = "USR1"
    # Slurm QOS and partitions whose jobs count as marked.
    interruptible: Annotated[
        str, BeforeValidator(_joined, json_schema_input_type=str | list[str])
    ] = Field(default="", max_length=500)
    pods: Literal["wait", "evict"] = "wait"
    reserve: Literal["none", "next", "all"] = "none"

    @property
    def marks(self) -> list[str]:
        return self.interruptible.replace(",", " ").split()

    @property
    def jobs_in_words(self) -> str:
        if self.jobs == "signal":
            batch, _, name = self.signal.rpartition(":")
            return f"Send SIG{name} once to each job’s {'batch shell' if batch else 'steps'}"
        if self.jobs == "requeue":
            within = f", or in {', '.join(self.marks)}" if self.marks else ""
            return f"Requeue jobs that are marked interruptible{within}"
        return "Wait for jobs"

    @property
    def pods_in_words(self) -> str:
        return "Evict pods, within their budgets" if self.pods == "evict" else "Wait for pods"

    @property
    def reserve_in_words(self) -> str:
        return {"none": "", "next": "The current wave and the next", "all": "Every node not done"}[
            self.reserve
        ]

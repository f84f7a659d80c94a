"""The host protocol, which the `ssh`, `kubernetes`, `local` and `simulated` transports share."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, BaseModel, Field

from seatrial.core.text import printable
from seatrial.inventory.formats.snapshot import Reported, Sentence, Snapshot, Usage, Word
from seatrial.inventory.formats.telemetry import Telemetry


class HostError(Exception):
    """No usable answer. The request may or may not have been carried out."""


class HostTimeout(HostError):
    """The host did not answer in time. Unlike a refusal, each try is slow, so callers back off."""


class Group(BaseModel):
    """Makes a check's devices ranks `first_rank` and up of a group, which may span nodes."""

    ranks: int
    first_rank: int = 0
    device: str = "gpus"  # the name under which this node's samples and problems come
    # Where rank 0 listens. With none, the group is this node alone.
    address: str | None = None
    port: int | None = None
    interface: str | None = None  # for gloo, and for NCCL's own rendezvous
    timeout_s: int = 600  # how long a rank waits for the others
    # Across nodes, the first chooses the address and port, and each its own interface.
    across: bool = False
    network: str | None = None  # an interface, address or network, if the site names one
    rails: list[str] = []  # RDMA adapters to keep to


class Program(BaseModel):
    """Another program, whose output the host sends back whole. `{port}` is a free port."""

    arguments: list[str]
    device: str = ""  # if it measures one of the check's devices, and not all
    server: list[str] = []  # started first, and ended afterwards
    quiet: bool = False  # its output is for a parser, and not for the log
    in_its_folder: bool = False


class Image(BaseModel):
    runtime: str
    name: str
    python: str = "python3"
    mounts: list[str] = []
    options: list[str] = []
    gpus: bool = True


class Check(BaseModel):
    """One check, on one host."""

    name: str
    # GPU UUIDs; or "cpu" for a PyTorch check on a node without GPUs; or "host".
    devices: list[str]
    repeats: int
    seconds: float  # the length of one sample
    size: int | None = None
    precision: str | None = None
    group: Group | None = None
    environment: dict[str, str] = {}
    image: Image | None = None
    programs: list[Program] = []
    endpoint: dict[str, Any] | None = None


class Prerequisites(BaseModel):
    """What a check needs on a host. The host looks for it, and measures nothing."""

    # `python` is the site's benchmark Python, with or without PyTorch.
    needs: Literal["", "python", "torch", "cuda"] = ""
    gpus: bool = False
    backend: str = ""  # of torch.distributed
    program: str = ""
    file: str = ""
    free_mib: int = 0
    environment: dict[str, str] = {}
    image: Image | None = None


RunsOn = Literal["node", "head_node"]

# In a script, it ends the shared shell functions that come before the step's own lines.
STEP_BEGINS = "\n# The step itself\n"


def script_of(included: Iterable[str], own: str) -> str:
    functions = "\n".join(included)
    return f"{functions}{STEP_BEGINS}{own}" if functions else own


class Command(BaseModel):
    """What a step does. A reboot runs its script too, and is over when the boot ID changes."""

    kind: Literal["script", "reboot", "check", "prerequisites"]
    # Which piece of which work this is, for whoever reads the host's journal.
    label: str
    timeout_s: int
    script: str = ""
    environment: dict[str, str] = {}
    check: Check | None = None
    prerequisites: Prerequisites | None = None
    runs_on: RunsOn = "node"
    state: str | None = None  # the `archive` of the last `StateCopy`


class Start(BaseModel):
    id: str
    generation: int
    boot_id: str
    epoch: str
    command: Command


class Started(Reported):
    # `started` is also the answer for an ID that was claimed before. The others are refusals:
    # another step runs, the generation is old, or the boot ID or journal epoch differs.
    result: Literal["started", "busy", "stale", "moved"]
    detail: Sentence = ""


class StepStatus(StrEnum):
    ABSENT = "absent"
    RUNNING = "running"
    EXITED = "exited"
    LOST = "lost"


class StateCopy(Reported):
    """What a procedure keeps on the host for its rollback."""

    archive: str = Field(max_length=4 * 2**20, pattern=r"^[A-Za-z0-9+/=]+$")
    whole: bool  # whether no file was left out


class Journal(Reported):
    status: StepStatus
    boot_id: Annotated[Word, Field(min_length=1)]
    epoch: Annotated[Word, Field(min_length=1)]
    # Whole lines from the offset that was asked for, and the offset after them.
    text: Annotated[str, Field(max_length=1024 * 1024), AfterValidator(printable)] = ""
    offset: int = Field(default=0, ge=0, lt=2**62)
    more: bool = False  # whether there is more to read right now
    exit_code: int | None = Field(default=None, ge=-255, le=255)  # negative: ended by that signal
    timed_out: bool = False
    state: StateCopy | None = None  # with the last text of a step that has ended


class Claim(Reported):
    id: Word
    label: Sentence
    status: StepStatus


class Claims(Reported):
    epoch: Annotated[Word, Field(min_length=1)]
    steps: list[Claim]  # oldest first
    more: bool = False  # whether older ones were left out


class Pruned(Reported):
    keys: list[Sentence] = Field(max_length=5000)


class KernelMessages(Reported):
    # The end of this boot's log, in dmesg's form. None if it cannot be read.
    text: Annotated[str, Field(max_length=2**20), AfterValidator(printable)] | None = None


class Host(Protocol):
    """Each call raises `HostError` or returns, well within a worker's lease."""

    def snapshot(self) -> Snapshot: ...

    def usage(self) -> Usage: ...

    def telemetry(self, past_s: int = 0) -> Telemetry:
        """The current reading, and those of the last `past_s` seconds if the host keeps any."""

    def kernel_log(self) -> KernelMessages: ...

    def start(self, request: Start) -> Started:
        """Claim the ID durably, then run the step detached. The same ID again does nothing."""

    def follow(self, step_id: str, offset: int, generation: int, wait_s: float = 0) -> Journal:
        """Read a step's journal. From now on the host refuses starts from older generations.

        If the step is running and has printed nothing new, the answer waits for up to `wait_s`.
        """

    def stop(self, step_id: str, generation: int) -> Journal:
        """End a check now, and say whether it has ended. Any other kind of step runs on.

        It fences as `follow` does, so a step that is absent can no longer start.
        """

    def claims(self, since: int, generation: int) -> Claims:
        """The steps that were started from generation `since` on. It fences as `follow` does."""

    def prune(self, keys: list[str], generation: int) -> Pruned:
        """Remove what these changes kept for a rollback, unless a `start` would be refused."""

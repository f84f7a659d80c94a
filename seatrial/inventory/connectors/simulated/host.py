"""Implements the host protocol over a state file, so a simulated host survives console restarts."""

import fcntl
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.connectors.protocol import (
    Claim,
    Claims,
    HostError,
    HostTimeout,
    Journal,
    KernelMessages,
    Pruned,
    Start,
    Started,
    StepStatus,
)
from seatrial.inventory.connectors.simulated import programs, sensors
from seatrial.inventory.connectors.simulated.machine import Machine
from seatrial.inventory.connectors.simulated.workloads import Scene
from seatrial.inventory.formats.snapshot import Snapshot, Usage
from seatrial.inventory.formats.telemetry import Telemetry

_HANG_STEP_S = 0.5
# How the label of a power cycle begins. A BMC is not told whose work it is.
BY_BMC = "BMC/power_cycle"


class Execution(BaseModel):
    id: str
    label: str
    kind: str
    cuts_power: bool = False
    generation: int = 0
    status: StepStatus = StepStatus.RUNNING
    started_at: float
    ends_at: float
    exit_code: int
    lines: list[tuple[float, str]]
    # What the host was running when the step began.
    versions: dict[str, str] = {}


class State(BaseModel):
    machine: Machine
    scene: Scene = Scene()
    generation: int = 0
    journal: list[Execution] = []
    # Every label that ever ran here. Unlike the journal, it survives a reimage.
    history: list[str] = []
    # While this is set, a call hangs for that many seconds and then times out.
    hang_s: float | None = None

    def step(self, step_id: str) -> Execution | None:
        return next((step for step in self.journal if step.id == step_id), None)

    @property
    def running(self) -> Execution | None:
        return next((step for step in self.journal if step.status == StepStatus.RUNNING), None)

    def lose_power(self) -> None:
        if step := self.running:
            step.status = StepStatus.LOST
            step.lines = [line for line in step.lines if line[0] <= time.time()]
        self.machine.reboot()


class SimulatedHost:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "state.json"
        # The file's text after the last call, and the state that it stands for.
        self._parsed: tuple[str, State] | None = None

    def create(self, machine: Machine) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write(State(machine=machine).model_dump_json())

    @contextmanager
    def state(self, *, changing: bool = True, keep: bool = False) -> Iterator[State]:
        """Locks and yields the host's current state, then saves any changes to it.

        Pass `changing=False` if at most the generation changes, to avoid serialising the state,
        and `keep` if it is not touched afterwards, so that the next call need not parse it.
        """
        if not self._file.exists():
            raise HostError(f"There is no simulated host named {self.folder.name}.")
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            text, kept, self._parsed = self._file.read_text(), self._parsed, None
            state = kept[1] if kept and kept[0] == text else State.model_validate_json(text)
            if (step := state.running) and step.ends_at <= time.time():
                step.status = StepStatus.EXITED  # the next reader would work this out too
                if step.kind == "reboot":
                    state.machine.reboot("power-cycle" if step.cuts_power else "reboot")
                    changing = True
            generation = state.generation
            yield state
            changing |= state.generation != generation
            if changing and (after := state.model_dump_json()) != text:
                self._write(text := after)
            self._parsed = (text, state) if keep else None

    def snapshot(self) -> Snapshot:
        with self._reach(changing=False) as state:
            return state.machine.snapshot()

    def usage(self) -> Usage:
        return self.snapshot().usage()

    def telemetry(self, past_s: int = 0) -> Telemetry:
        with self._reach() as state:
            machine = state.machine
            answer = sensors.read(machine, state.scene, time.time(), past_s)
            log = {"boot_id": machine.boot_id, "xids": machine.logged_xids()}
            return answer.model_copy(update=log)

    def kernel_log(self) -> KernelMessages:
        with self._reach() as state:
            lines = [f"[{time.ctime(at)}] {line}" for at, line in state.machine.xids]
            return KernelMessages(text="\n".join(["# A simulated host", *lines, ""]))

    def start(self, request: Start) -> Started:
        with self._reach() as state:
            machine, command = state.machine, request.command
            if state.step(request.id):
                return Started(result="started")
            if request.generation < state.generation:
                return Started(result="stale", detail="A newer worker has taken over.")
            if (request.boot_id, request.epoch) != (machine.boot_id, machine.epoch):
                return Started(result="moved", detail="The host rebooted or lost its journal.")
            if state.running:
                return Started(result="busy", detail=f"{state.running.label} is still running.")
            output, now = programs.run(machine, command), time.time()
            state.generation = request.generation
            state.history.append(command.label)
            state.journal.append(
                Execution(
                    id=request.id,
                    label=command.label,
                    kind=command.kind,
                    generation=request.generation,
                    started_at=now,
                    ends_at=now + output.seconds * machine.pace,
                    exit_code=output.exit_code,
                    lines=[(now + second * machine.pace, line) for second, line in output.lines],
                    versions=machine.model_dump(include={"driver", "kernel", "nic_firmware"}),
                )
            )
            return Started(result="started")

    def follow(self, step_id: str, offset: int, generation: int, wait_s: float = 0) -> Journal:
        with self._reach(changing=False) as state:
            state.generation = max(state.generation, generation)
            step, now = state.step(step_id), time.time()
            lines = [line for at, line in step.lines if at <= now] if step else []
            journal = Journal(
                status=step.status if step else StepStatus.ABSENT,
                boot_id=state.machine.boot_id,
                epoch=state.machine.epoch,
                text="".join(f"{line}\n" for line in lines[offset:]),
                offset=max(offset, len(lines)),
                exit_code=step.exit_code if step and step.status == StepStatus.EXITED else None,
            )
        if not (wait_s and step and step.status == StepStatus.RUNNING) or journal.text:
            return journal
        news_at = next((at for at, _ in step.lines if at > now), step.ends_at)
        time.sleep(max(0, min(wait_s, news_at - time.time())))
        return self.follow(step_id, offset, generation)

    def stop(self, step_id: str, generation: int) -> Journal:
        with self._reach() as state:
            if (step := state.running) and (step.id, step.kind) == (step_id, "check"):
                step.status, step.exit_code = StepStatus.EXITED, -signal.SIGTERM
                step.lines = [line for line in step.lines if line[0] <= time.time()]
        return self.follow(step_id, 0, generation)

    def claims(self, since: int, generation: int) -> Claims:
        with self._reach() as state:
            state.generation = max(state.generation, generation)
            steps = [
                Claim(id=step.id, label=step.label, status=step.status)
                for step in state.journal
                if step.generation >= since
            ]
            return Claims(epoch=state.machine.epoch, steps=steps)

    def prune(self, keys: list[str], generation: int) -> Pruned:
        return Pruned(keys=keys)  # its steps keep no files

    def cycle_power(self) -> None:
        """Its BMC's doing, so the host need not answer. That ends whatever hung it."""
        with self.state() as state:
            if step := state.running:
                step.status = StepStatus.LOST
            key, now = uuid.uuid4().hex, time.time()
            state.machine.reachable, state.hang_s = True, None
            state.history.append(label := f"{BY_BMC}-{key}")
            state.journal.append(
                Execution(
                    id=key,
                    label=label,
                    kind="reboot",
                    cuts_power=True,
                    started_at=now,
                    ends_at=now + programs.REBOOT_S * state.machine.pace,
                    exit_code=0,
                    lines=[],
                )
            )

    @contextmanager
    def _reach(self, *, changing: bool = True) -> Iterator[State]:
        with self.state(changing=changing, keep=True) as state:
            rebooting = state.running is not None and state.running.kind == "reboot"
            if rebooting or not state.machine.reachable:
                raise HostError("Connection refused (simulated).")
            if state.hang_s is None:
                yield state
                return
        self._hang()
        with self._reach(changing=changing) as state:
            yield state

    def _hang(self) -> None:
        """Simulates a hang. If the host recovers in time, the request then runs late."""
        with waiting_for_host():
            read_at = None
            for step in count():
                if read_at != (written_at := self._file.stat().st_mtime_ns):
                    read_at, state = written_at, State.model_validate_json(self._file.read_text())
                if state.hang_s is None:
                    return
                if step * _HANG_STEP_S >= state.hang_s:
                    name = self.folder.name
                    raise HostTimeout(f"{name} did not answer in {state.hang_s:g} s (simulated).")
                time.sleep(_HANG_STEP_S)

    def _write(self, text: str) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self._file)

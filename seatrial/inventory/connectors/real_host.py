"""Real hosts: the host protocol, answered by the probe over SSH, by a pod or on this machine."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from seatrial.core.documents import describe
from seatrial.core.site_config import Access
from seatrial.core.text import printable
from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.connectors import node_pod, probe_zipapp, ssh
from seatrial.inventory.connectors.probe_sessions import Sessions
from seatrial.inventory.connectors.protocol import (
    Claims,
    Host,
    HostError,
    HostTimeout,
    Journal,
    KernelMessages,
    Pruned,
    Start,
    Started,
)
from seatrial.inventory.connectors.subprocess_io import ProcessResult, exchange
from seatrial.inventory.formats.snapshot import Reported, Sentence, Snapshot, Usage
from seatrial.inventory.formats.telemetry import Telemetry

# Both must fit in one lease: a worker may follow a step and take a snapshot before renewing it.
SNAPSHOT_S, STEP_S = 60, 30
# Longer than the probe waits for NVML, and short enough for a poll to end within its minute.
TELEMETRY_S = 45
# More calls soon follow these. A poll of the fleet must not leave a session open to every node.
_OPEN_A_SESSION = ("usage", "start", "follow")
# Steps on this machine get none of the console's credentials.
_LOCAL_VARIABLES = ("HOME", "LANG", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "SEATRIAL_ROOT", "USER")

Answer = TypeVar("Answer", bound=Reported)


class _Reply(Reported, Generic[Answer]):
    answer: Answer | None = None
    error: Sentence = ""
    absent: bool = False  # the host has no intact copy of this version of the probe


@dataclass(frozen=True)
class ProbedHost:
    name: str
    python: Sequence[str]  # a command that runs the Python program on its stdin
    probe_dir: str | None
    benchmark_python: str | None
    run: Callable[..., ProcessResult] = exchange  # or one like it that runs the command elsewhere
    explain: Callable[[ProcessResult], str | None] = lambda outcome: None
    # For a head node: the node whose journal to use.
    on_behalf_of: str | None = None
    sessions: Sessions | None = None

    def snapshot(self) -> Snapshot:
        return self._call_probe(_Reply[Snapshot], "snapshot", SNAPSHOT_S)

    def usage(self) -> Usage:
        return self._call_probe(_Reply[Usage], "usage", SNAPSHOT_S)

    def telemetry(self, past_s: int = 0) -> Telemetry:
        return self._call_probe(_Reply[Telemetry], "telemetry", TELEMETRY_S)

    def kernel_log(self) -> KernelMessages:
        return self._call_probe(_Reply[KernelMessages], "kernel_log", STEP_S)

    def start(self, request: Start) -> Started:
        arguments = {"request": request.model_dump(), "benchmark_python": self.benchmark_python}
        return self._call_probe(_Reply[Started], "start", STEP_S, **arguments)

    def follow(self, step_id: str, offset: int, generation: int, wait_s: float = 0) -> Journal:
        arguments = {"step_id": step_id, "offset": offset, "generation": generation}
        with waiting_for_host(wait_s):
            return self._call_probe(_Reply[Journal], "follow", STEP_S, wait_s=wait_s, **arguments)

    def stop(self, step_id: str, generation: int) -> Journal:
        arguments = {"step_id": step_id, "generation": generation}
        return self._call_probe(_Reply[Journal], "stop", STEP_S, **arguments)

    def claims(self, since: int, generation: int) -> Claims:
        return self._call_probe(
            _Reply[Claims], "claims", STEP_S, since=since, generation=generation
        )

    def prune(self, keys: list[str], generation: int) -> Pruned:
        return self._call_probe(_Reply[Pruned], "prune", STEP_S, keys=keys, generation=generation)

    def _call_probe(
        self, shape: type[_Reply[Answer]], verb: str, limit_s: int, /, **arguments: object
    ) -> Answer:
        request: dict[str, object] = {
            "verb": verb,
            "arguments": arguments,
            "probe_dir": self.probe_dir,
            "on_behalf_of": self.on_behalf_of,
        }
        deadline = time.monotonic() + limit_s
        try:
            earlier = self.sessions and self.sessions.ask_idle(request, deadline)
            if earlier and probe_zipapp.reply_in(earlier.stdout):
                return self._answer_in(self._parse_reply(shape, earlier))
            # That session may have ended, as at a reboot. Every request is safe to send again.
            answer = self._answer_in(self._log_in(shape, request, deadline))
        except TimeoutError:
            raise HostTimeout(f"{self.name} did not answer in {limit_s} s.") from None
        # But a refusal tells the caller that the step never ran, and now only `follow` can know.
        if earlier and isinstance(answer, Started) and answer.result != "started":
            raise HostError(f"{self.name} may have started it before the connection broke.")
        return answer

    def _answer_in(self, reply: _Reply[Answer]) -> Answer:
        if reply.answer is None:
            raise HostError(f"The probe failed on {self.name}: {reply.error or 'no answer'}.")
        return reply.answer

    def _log_in(
        self, shape: type[_Reply[Answer]], request: dict[str, object], deadline: float
    ) -> _Reply[Answer]:
        for with_archive in (False, True):
            outcome = self._send(request, deadline, with_archive=with_archive)
            if not (reply := self._parse_reply(shape, outcome)).absent:
                return reply
        raise HostError(f"The probe does not arrive intact on {self.name}. Check its disk.")

    def _send(
        self, request: dict[str, object], deadline: float, *, with_archive: bool
    ) -> ProcessResult:
        sessions = self.sessions if request["verb"] in _OPEN_A_SESSION else None
        if sessions and not with_archive and (outcome := sessions.ask_new(request, deadline)):
            return outcome
        program = probe_zipapp.program(request, with_archive=with_archive)
        return self.run(self.python, program, seconds=deadline - time.monotonic())

    def _parse_reply(self, shape: type[_Reply[Answer]], outcome: ProcessResult) -> _Reply[Answer]:
        if not (line := probe_zipapp.reply_in(outcome.stdout)):
            said = " ".join(printable(outcome.stderr.strip() or outcome.stdout).split())[-300:]
            raise (HostTimeout if ssh.timed_out(outcome) else HostError)(
                self.explain(outcome)
                or f"No reply from the probe on {self.name} (exit status {outcome.status}). {said}"
            )
        try:
            return shape.model_validate_json(line)
        except ValidationError as error:
            cause = printable(describe(error)[0])[:200]
            raise HostError(f"{self.name} sent a reply that cannot be read: {cause}") from None


def ssh_host(name: str, access: Access, data_dir: Path, on_behalf_of: str | None = None) -> Host:
    return ProbedHost(
        name=name,
        python=ssh.command(name, access, data_dir),
        probe_dir=access.probe_dir,
        benchmark_python=access.benchmark_python,
        explain=partial(ssh.explain, name, access),
        on_behalf_of=on_behalf_of,
        sessions=Sessions(
            ssh.command(name, access, data_dir, probe_zipapp.FIRST_LINE), access.probe_dir
        ),
    )


def kubernetes_host(name: str, pod: node_pod.NodePod, access: Access) -> Host:
    return ProbedHost(
        name=name,
        python=node_pod.PYTHON,
        probe_dir=access.probe_dir,
        benchmark_python=access.benchmark_python,
        run=pod.exchange,
    )


def local_host(access: Access, data_dir: Path) -> Host:
    environment = {name: os.environ[name] for name in _LOCAL_VARIABLES if name in os.environ}
    probe_dir = str(data_dir.absolute() / "probe")
    return ProbedHost(
        name="this machine",
        python=[sys.executable, *probe_zipapp.WHOLE_INPUT],
        probe_dir=probe_dir,
        benchmark_python=access.benchmark_python,
        run=partial(exchange, environment=environment),
        sessions=Sessions([sys.executable, *probe_zipapp.FIRST_LINE], probe_dir, environment),
    )

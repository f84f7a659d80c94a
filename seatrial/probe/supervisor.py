"""Runs one claimed step to its end, detached from whoever asked. Its stdout is the journal."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.probe import children, system
from seatrial.probe.journal import Step

GRACE_S = 10
_MODULES = {"check": "checks.coordinator", "prerequisites": "checks.prerequisites"}


def main(folder: str, alive: str) -> None:
    children.name_process("seatrial-step")
    step = Step(Path(folder))
    command = json.loads(step.request.read_bytes())["command"]
    os.umask(0o022)
    try:
        # It shares the lock: a step that outlives its supervisor is still running, not lost.
        child = _start(step, command, pass_fds=[int(alive)])
    except (OSError, ValueError) as error:
        print(f"The step could not be started: {error}", flush=True)
        step.record_exit(126)
        return
    deadline, timed_out = time.monotonic() + command["timeout_s"], False
    while not _ends_soon(child):
        timed_out = time.monotonic() > deadline
        # Only a check is safe to cut short.
        if timed_out or (command["kind"] == "check" and step.stop.exists()):
            _end_session(child.pid)
            break
    exit_code = child.wait()
    with suppress(OSError):  # output that could not be kept must not cost the exit status too
        os.fsync(1)
    step.record_exit(exit_code, timed_out=timed_out)


def _ends_soon(child: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(0.2)
    return child.returncode is not None


def _start(step: Step, command: dict[str, Any], pass_fds: list[int]) -> subprocess.Popen[bytes]:
    added = command["environment"]
    if module := _MODULES.get(command["kind"]):
        return children.start(module, str(step.request), environment=added, pass_fds=pass_fds)
    script = step.folder / "script"
    script.write_text(command["script"], encoding="utf-8")
    shell, variables = ["/bin/sh", "-eu", str(script)], {**os.environ, **added}
    return subprocess.Popen(shell, env=variables, pass_fds=pass_fds, start_new_session=True)


def _end_session(session: int) -> None:
    """Returns once nothing is left. A process that is stuck in the kernel keeps the host busy."""
    _signal(session, signal.SIGTERM)
    patience = time.monotonic() + GRACE_S
    while _groups(session):
        late = time.monotonic() > patience
        if late:
            _signal(session, signal.SIGKILL)
        time.sleep(1 if late else 0.05)


def _signal(session: int, number: int) -> None:
    for group in {session, *_groups(session)}:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _groups(session: int) -> set[int]:
    """The session's live process groups. Programs such as `timeout` make one of their own."""
    groups = set()
    for process in Path("/proc").glob("[0-9]*"):
        if status := system.read(process / "stat"):
            state, _, group, its_session = status.rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                groups.add(int(group))
    return groups

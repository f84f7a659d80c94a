"""The `start` request: durably claims a step's ID, then hands the step to a supervisor."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from seatrial.probe import children, journal, system
from seatrial.probe.journal import Journal, Step

KEEP_OUTPUT_S = 30 * 86_400
KEEP_OUTPUT_BYTES = 256 * 1024 * 1024


def start(state: Path, request: dict[str, Any], benchmark_python: str | None) -> dict[str, str]:
    with journal.locked(state) as host_journal:
        step = host_journal.step(request["id"])
        if step.folder.exists():
            return {"result": "started"}
        if refusal := _refusal(host_journal, request):
            return refusal
        _prune(host_journal)
        if kept := request["command"].pop("state", None):
            from seatrial.probe import rollback_state  # seldom needed, and slow to load

            rollback_state.restore(request["command"], kept)
        host_journal.fence(request["generation"])
        journal.write_durably(host_journal.folder / "latest", request["id"])
        _claim(step, {**request, "benchmark_python": benchmark_python})
        _detach(step, state / "work")
    return {"result": "started"}


def _refusal(host_journal: Journal, request: dict[str, Any]) -> dict[str, str] | None:
    if request["generation"] < host_journal.generation:
        return {"result": "stale", "detail": "A newer worker has taken over."}
    if request["boot_id"] != system.boot_id(system.default_root()):
        return {"result": "moved", "detail": "The host has rebooted."}
    if request["epoch"] != host_journal.epoch:
        return {"result": "moved", "detail": "The host has lost its journal."}
    if other := host_journal.running():
        label = json.loads(other.request.read_bytes())["command"]["label"]
        return {"result": "busy", "detail": f"{label} is still running."}
    return None


def _claim(step: Step, request: dict[str, Any]) -> None:
    """The folder appears whole or not at all, and is on disk before anything runs."""
    draft = Step(step.folder.with_name("draft"))
    shutil.rmtree(draft.folder, ignore_errors=True)
    draft.folder.mkdir(mode=0o700)
    draft.alive.touch()
    draft.output.touch()
    journal.write_durably(draft.request, json.dumps(request))
    draft.folder.rename(step.folder)
    journal.sync(step.folder.parent)


def _detach(step: Step, work: Path) -> None:
    with step.alive.open("ab") as alive, step.output.open("ab") as output:
        # Taken here and inherited, so there is no moment at which a started step looks lost.
        fcntl.flock(alive, fcntl.LOCK_EX)
        try:
            work.mkdir(mode=0o700, exist_ok=True)
            children.start(
                "supervisor",
                str(step.folder),
                str(alive.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=work,
                pass_fds=[alive.fileno()],
            )
        except OSError as error:
            output.write(f"The step could not be started: {error}\n".encode())
            output.flush()
            step.record_exit(126)


def _prune(host_journal: Journal) -> None:
    """Deletes old output and scripts. A claim stays for ever, since it prevents a second run."""
    outputs = [(path.stat(), path) for path in host_journal.folder.glob("step-*/output")]
    outputs.sort(key=lambda each: each[0].st_mtime, reverse=True)
    total = 0
    # The newest is spared whatever its size: someone may be about to read it.
    for found, path in outputs[1:]:
        total += found.st_size
        if total > KEEP_OUTPUT_BYTES or found.st_mtime < time.time() - KEEP_OUTPUT_S:
            _reduce_to_claim(Step(path.parent))


def _reduce_to_claim(step: Step) -> None:
    request, claimed = json.loads(step.request.read_bytes()), step.request.stat()
    request["command"] = {"label": request["command"]["label"], "environment": {}}
    journal.write_durably(step.request, json.dumps(request))
    os.utime(step.request, ns=(claimed.st_atime_ns, claimed.st_mtime_ns))  # `claims` sorts by it
    (step.folder / "script").unlink(missing_ok=True)
    step.output.unlink()

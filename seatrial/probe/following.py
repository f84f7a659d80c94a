"""The `follow` and `stop` requests: each returns a step's status and its new output."""

from __future__ import annotations

import codecs
import json
import os
import time
from pathlib import Path
from typing import Any

from seatrial.probe import journal, system

MAX_BYTES = 256 * 1024
LOOK_EVERY_S = 0.03
_PAST_THE_END = 2**61


def follow(
    state: Path, step_id: str, offset: int, generation: int, wait_s: float = 0
) -> dict[str, Any]:
    deadline = time.monotonic() + wait_s
    while True:
        seen = _poll(state, step_id, offset, generation)
        if seen["status"] != "running" or seen["text"] or time.monotonic() >= deadline:
            return seen
        time.sleep(LOOK_EVERY_S)


def stop(state: Path, step_id: str, generation: int) -> dict[str, Any]:
    """Leaves word for the step's supervisor, and gives it a moment."""
    with journal.locked(state) as host_journal:
        host_journal.fence(generation)
        if (step := host_journal.step(step_id)).folder.exists():
            step.stop.touch()
    return follow(state, step_id, _PAST_THE_END, generation, wait_s=1)


def _poll(state: Path, step_id: str, offset: int, generation: int) -> dict[str, Any]:
    with journal.locked(state) as host_journal:
        host_journal.fence(generation)
        step, epoch = host_journal.step(step_id), host_journal.epoch
        # Before the output, so that a step which is said to have ended has nothing left to print.
        progress = step.progress()
    chunk, more = _read(step.output, offset)
    if more or progress["status"] == "running":
        chunk = chunk[: _whole_lines(chunk)]
    return {
        **progress,
        "boot_id": system.boot_id(system.default_root()),
        "epoch": epoch,
        "text": _as_on_a_terminal(chunk),
        "offset": offset + len(chunk),
        "more": more,
        "state": _state(step) if progress["status"] in ("exited", "lost") and not more else None,
    }


def _state(step: journal.Step) -> dict[str, Any] | None:
    from seatrial.probe import rollback_state  # not for every poll: it is slow to load

    return rollback_state.copy(json.loads(step.request.read_bytes())["command"])


def _read(path: Path, offset: int) -> tuple[bytes, bool]:
    try:
        with path.open("rb") as output:
            output.seek(min(offset, os.fstat(output.fileno()).st_size))
            chunk = output.read(MAX_BYTES + 1) if output.tell() == offset else b""
    except FileNotFoundError:
        return b"", False
    return chunk[:MAX_BYTES], len(chunk) > MAX_BYTES


def _whole_lines(chunk: bytes) -> int:
    # A carriage return at the very end may be the first half of a line ending.
    length = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 1, -1)) + 1
    if length or len(chunk) < MAX_BYTES:
        return length
    # One line fills the reply, so it is broken, between two characters.
    return codecs.utf_8_decode(chunk, "replace", False)[1]


def _as_on_a_terminal(chunk: bytes) -> str:
    """Of a progress bar that redraws its line, only the last state is kept."""
    lines = chunk.decode("utf-8", "replace").split("\n")
    if not lines[-1]:
        lines.pop()
    return "".join(line.rstrip("\r").rpartition("\r")[2] + "\n" for line in lines)

"""The `session` request: answers one request after another, so that Python starts only once.

It may end between any two, and the console then opens another.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Callable, NoReturn

from seatrial.probe import children, system

IDLE_S = 30
# Loaded once, for the forks too. Only a fork ever opens the driver.
_MODULES = (
    "following",
    "starting",
    "supervisor",
    "rollback_state",
    "snapshot",
    "nvml.queries",
    "checks.coordinator",
)
# What the loader and a login read. Later steps and checks must see what a step has done to these.
_READ_AT_LOGIN = ("ld.so.cache", "environment", "security/limits.conf", "security/limits.d/*")


def serve(answer: Callable[[str], None]) -> NoReturn:
    began_with, variables = _surroundings(), dict(os.environ)
    for module in _MODULES:
        import_module(f"seatrial.probe.{module}")
    gc.freeze()  # or each fork's collector would copy every page
    gc.enable()
    # The first is answered whatever has changed, since the console asks a new session only once.
    message = _next_message()
    while message:
        answer(message)
        if threading.active_count() > 1:
            break  # a thread is stuck in some read, and would make forks unsafe
        if os.environ != variables:
            os.environ.clear()
            os.environ.update(variables)
        message = _next_message()
        if _surroundings() != began_with:
            break
    os._exit(0)


def _next_message() -> str:
    """The alarm ends a session whose console has gone without closing it."""
    signal.alarm(IDLE_S)
    line = sys.stdin.readline()
    signal.alarm(0)
    return line if line.endswith("\n") else ""


def _surroundings() -> list[object]:
    """It differs once a new login would get another probe, libraries, variables or limits."""
    etc = system.default_root() / "etc"
    files = [Path(children.LOCATION), *(each for name in _READ_AT_LOGIN for each in etc.glob(name))]
    found: list[object] = [(system.read(Path("/proc/self/maps")) or "").count(" (deleted)")]
    for file in files:
        with suppress(OSError):
            found.append((file, file.stat().st_ctime_ns))
    return found

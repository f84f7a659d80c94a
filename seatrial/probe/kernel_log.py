"""The Xid lines in the kernel's log."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.probe import system

_MAX_XIDS = 200


def uptime(root: Path) -> float | None:
    printed = system.read(root / "proc/uptime")
    return float(printed.split()[0]) if printed else None


def xids(root: Path) -> list[dict[str, Any]] | None:
    """The latest in the kernel's log, or None if it cannot be read."""
    chunks: list[bytes] = []
    booted_s = uptime(root)
    try:
        log = os.open(root / "dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        while not chunks or chunks[-1]:
            with suppress(BrokenPipeError):  # a record was overwritten while it was being read
                chunks.append(os.read(log, 16_384))
    except BlockingIOError:
        pass
    except OSError:
        return None
    finally:
        os.close(log)
    found = []
    for line in b"".join(chunks).decode(errors="replace").splitlines():
        header, _, message = line.partition(";")
        if "Xid (" in message and not line.startswith(" "):
            _, number, microseconds = header.split(",")[:3]
            stamp = int(microseconds) / 1e6
            age = max((booted_s or 0) - stamp, 0)
            found.append(
                {"number": int(number), "age_s": age, "uptime_s": stamp, "message": message[:300]}
            )
    return found[-_MAX_XIDS:]

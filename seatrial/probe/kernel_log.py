"""The kernel's log, and the Xid lines in it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.probe import system

_MAX_XIDS, _MAX_TEXT = 200, 512 * 1024


def uptime(root: Path) -> float | None:
    printed = system.read(root / "proc/uptime")
    return float(printed.split()[0]) if printed else None


def xids(root: Path) -> list[dict[str, Any]] | None:
    """The latest in the kernel's log, or None if it cannot be read."""
    booted_s, records = uptime(root) or 0, _records(root, "Xid (")
    if records is None:
        return None
    return [
        {"number": n, "age_s": max(booted_s - at, 0), "uptime_s": at, "message": message[:300]}
        for n, at, message in records[-_MAX_XIDS:]
    ]


def text(root: Path) -> str | None:
    """The end of it, as dmesg prints it."""
    records = _records(root)
    if records is None:
        return None
    whole = "".join(f"[{at:12.6f}] {message}\n" for _, at, message in records)
    return whole if len(whole) <= _MAX_TEXT else whole[-_MAX_TEXT:].partition("\n")[2]


def _records(root: Path, containing: str = "") -> list[tuple[int, float, str]] | None:
    """Each one's number, seconds since boot and message."""
    chunks: list[bytes] = []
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
        if message and containing in message and not line.startswith(" "):
            _, number, microseconds = header.split(",")[:3]
            found.append((int(number), int(microseconds) / 1e6, message))
    return found

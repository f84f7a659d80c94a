"""Packs the probe as a zipapp, builds the program that sends it a request, and finds its reply."""

import base64
import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from importlib.util import find_spec
from pathlib import Path

from seatrial.probe.launcher import REPLY_PREFIX

OLD_PYTHON = "SEATRIAL-OLD-PYTHON"
# Python's arguments. Given `-`, it would run nothing until its stdin had ended.
WHOLE_INPUT = ("-I", "-S", "-")
FIRST_LINE = ("-I", "-S", "-c", "exec(input())  # Seatrial probe")

_MAIN = b"""\
import json
from seatrial.probe.snapshot import take
print(json.dumps(take(), indent=2))
"""


@cache
def archive() -> bytes:
    """A zipapp whose bytes depend on its sources alone. Run by hand, it prints a snapshot."""
    pynvml = find_spec("pynvml")
    assert pynvml
    assert pynvml.origin
    members = {
        "__main__.py": _MAIN,
        "pynvml.py": Path(pynvml.origin).read_bytes(),
        "seatrial/__init__.py": b"",
        **dict(_sources(files("seatrial.probe"), "seatrial/probe")),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, content in sorted(members.items()):
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def program(request: dict[str, object], *, with_archive: bool) -> bytes:
    """The program to pipe to Python's stdin, so that no shell sees the request.

    It is one line. If it arrives truncated, it does nothing.
    """
    request = request | {"sha256": _digest()}
    if with_archive:
        request["archive"] = base64.b64encode(archive()).decode()
    too_old = f"sys.exit('{OLD_PYTHON} ' + sys.version.split()[0])"
    # Collecting garbage, on the way and at exit, would only slow so short a life.
    return (
        f"import gc, sys; sys.version_info < (3, 8) and {too_old}; gc.disable(); "
        f"exec({_launcher()!a}); launch({json.dumps(request)!a}); gc.freeze()\n"
    ).encode()


def reply_in(printed: str) -> str:
    """The probe's reply among whatever else a login prints, or "" unless it is whole."""
    _, found, rest = printed.rpartition(f"\n{REPLY_PREFIX}")
    line, whole, _ = rest.partition("\n")
    return line if found and whole else ""


@cache
def _digest() -> str:
    return hashlib.sha256(archive()).hexdigest()


@cache
def _launcher() -> str:
    return (files("seatrial.probe") / "launcher.py").read_text(encoding="utf-8")


def _sources(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _sources(entry, f"{prefix}/{entry.name}")
        elif entry.name.endswith((".py", ".ptx")):
            yield f"{prefix}/{entry.name}", entry.read_bytes()

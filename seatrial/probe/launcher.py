"""Finds the probe on a host by its hash, and hands it one request.

This file's text is sent with every request, so it stands alone: it imports nothing from the probe.
"""

from __future__ import annotations

import binascii
import fcntl
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

# Login banners and shell start-up files write to the same stream as the reply.
REPLY_PREFIX = "SEATRIAL-REPLY "
_PROBES_KEPT = 5


def state_dir(configured: str | None) -> Path:
    """A private folder named for this host, since homes are often shared between hosts."""
    user = os.geteuid()
    default = "/var/lib/seatrial" if user == 0 else "~/.local/state/seatrial"
    base = Path(configured or default).expanduser().absolute()
    folder = base / os.uname().nodename.replace("/", "_")
    base.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = base.stat()
    open_to_all = found.st_mode & 0o002 and not found.st_mode & 0o1000
    if found.st_uid not in (0, user) or open_to_all:
        raise PermissionError(f"{base} can be changed by another user")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != user or folder.is_symlink():
        raise PermissionError(f"{folder} is a link, or belongs to another user")
    if found.st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def launch(message: str) -> None:
    try:
        reply = _serve(json.loads(message))
    except OSError as error:
        reply = {"error": f"{error}. Check that folder and its disk, or set probe_dir"}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(f"\n{REPLY_PREFIX}{json.dumps(reply)}", flush=True)


def _serve(request: dict[str, Any]) -> dict[str, Any]:
    state = state_dir(request["probe_dir"])
    # A session's later requests name no probe, since it has one.
    if "sha256" in request and not _load(state, request["sha256"], request.get("archive")):
        return {"absent": True}
    if request["verb"] == "session":
        from seatrial.probe import session

        session.serve(launch)
    from seatrial.probe.verbs import answer

    if node := request.get("on_behalf_of"):
        # A head node has a journal for each node, so that one's work never fences off another's.
        state = state / f"for-{node.replace('/', '_')}"
        state.mkdir(mode=0o700, exist_ok=True)
    return {"answer": answer(state, request["verb"], request["arguments"])}


def _load(state: Path, sha256: str, sent: str | None) -> bool:
    archive = state / f"probe-{sha256[:16]}.pyz"
    if sent:
        _install(archive, binascii.a2b_base64(sent))
    content = archive.read_bytes() if archive.exists() else b""
    if intact := hashlib.sha256(content).hexdigest() == sha256:
        sys.path.insert(0, str(_with_bytecode(archive, content)))
    return intact


def _install(archive: Path, content: bytes) -> None:
    others = sorted(archive.parent.glob("probe-*.pyz"), key=os.path.getmtime, reverse=True)
    for old in others[_PROBES_KEPT - 1 :]:
        for path in [*old.parent.glob(f"{old.stem}.*.zip"), old]:
            path.unlink(missing_ok=True)
    _write_whole(archive, content)


def _with_bytecode(archive: Path, content: bytes) -> Path:
    """A copy with this Python's bytecode, since Python caches none for an archive.

    Its checksum comes first, where a zip file may have anything.
    """
    copy = archive.with_suffix(f".{sys.implementation.cache_tag}.zip")
    if _is_intact(copy):
        return copy
    try:
        # One at a time, so that none replaces a copy from which another is importing.
        with archive.with_name("compiling").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_intact(copy):
                compiled = _compile(copy, content)
                _write_whole(copy, _checksum(compiled) + compiled)
    except OSError:  # a step that has filled the disk must still be followed
        return archive
    return copy


def _is_intact(copy: Path) -> bool:
    kept = copy.read_bytes() if copy.exists() else b""
    return kept[:4] == _checksum(kept[4:])


def _checksum(content: bytes) -> bytes:
    return binascii.crc32(content).to_bytes(4, "big")


def _compile(copy: Path, content: bytes) -> bytes:
    """The sources stay, for a site's own Python of another version."""
    import io
    import marshal
    import zipfile
    from importlib.util import MAGIC_NUMBER

    header = MAGIC_NUMBER + b"\1".ljust(12, b"\0")  # PEP 552: do not compare it with its source
    buffer = io.BytesIO(content)
    with zipfile.ZipFile(buffer, "a") as bundle:
        for name in bundle.namelist():
            if name.endswith(".py"):
                code = compile(bundle.read(name), copy / name, "exec", dont_inherit=True)
                bundle.writestr(zipfile.ZipInfo(f"{name}c"), header + marshal.dumps(code))
    return buffer.getvalue()


def _write_whole(path: Path, content: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

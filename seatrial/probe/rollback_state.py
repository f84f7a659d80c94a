"""The folder in which a change keeps what its rollback needs: `$STATE` in lib/common.sh.

The console keeps a copy, since a root in RAM loses the folder at a reboot. The copy is a compressed
tar file that the console never opens, and that goes back only to the host that made it.
"""

from __future__ import annotations

import base64
import io
import os
import re
import shutil
import zlib
from pathlib import Path
from typing import Any

from seatrial.probe import journal, system

# Lists of packages fit many times over. Firmware images do not.
MAX_BYTES = 2 * 1024 * 1024


def copy(command: dict[str, Any]) -> dict[str, Any] | None:
    """None if there is no folder. If it is too large, its largest files are left out."""
    folder = _folder_of(command)
    if folder is None or not os.access(folder, os.R_OK):
        return None
    import tarfile  # slow to load, and many steps keep nothing

    buffer, whole = io.BytesIO(), True
    paths = sorted(folder.rglob("*"), key=lambda path: path.lstat().st_size)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in paths:
            readable = path.is_symlink() or os.access(path, os.R_OK)
            if not readable or buffer.tell() + path.lstat().st_size > MAX_BYTES:
                whole = False
                continue
            archive.add(path, str(path.relative_to(folder)), recursive=False)
    return {"archive": base64.b64encode(zlib.compress(buffer.getvalue())).decode(), "whole": whole}


def restore(command: dict[str, Any], kept: str) -> None:
    """Unpacks the console's copy if the folder is gone. One that is there may be newer."""
    folder = _folder_of(command)
    if folder is None or folder.exists():
        return
    import tarfile

    draft = _aside(folder)
    draft.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(zlib.decompress(base64.b64decode(kept)))) as archive:
        # From Python 3.14, the default would drop owners and modes.
        archive.extraction_filter = lambda member, path: member
        archive.extractall(draft)
    for path in [*draft.rglob("*"), draft]:
        if path.is_file() or path.is_dir():
            journal.sync(path)
    draft.rename(folder)
    journal.sync(folder.parent)


def prune(state: Path, keys: list[str], generation: int) -> dict[str, Any]:
    """The `prune` request. A worker that has been replaced removes nothing."""
    with journal.locked(state) as host_journal:
        if generation < host_journal.generation or host_journal.running():
            return {"keys": []}
        for folder in map(_folder, keys):
            if folder.exists():
                # Moved first, since half a folder would not be restored.
                shutil.rmtree(folder.rename(_aside(folder)))
    return {"keys": keys}


def _folder_of(command: dict[str, Any]) -> Path | None:
    key = command["environment"].get("SEATRIAL_KEY")
    return _folder(key) if key else None


def _folder(key: str) -> Path:
    if not re.fullmatch(r"(CHG|RPR)-[^/]+", key):
        raise ValueError(f"{key[:70]!r} is not the key of a change or a repair")
    return system.default_root() / "var/lib/seatrial" / key


def _aside(folder: Path) -> Path:
    """A free name beside the folder."""
    aside = folder.with_name(f"{folder.name}~")
    shutil.rmtree(aside, ignore_errors=True)
    return aside

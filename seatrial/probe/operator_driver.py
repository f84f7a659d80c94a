"""Finds a driver that the GPU Operator keeps outside the host's library path.

That driver's root is a container's whole file system, with a libc and a shell of its own. So only
a folder of links to NVIDIA's files goes on the paths.
"""

from __future__ import annotations

import atexit
import os
import re
from pathlib import Path

from seatrial.probe import system

_DEFAULT_ROOT = "/run/nvidia/driver"
# The operator's validator writes this, but only some time after the driver has loaded.
_READY = "run/nvidia/validations/driver-ready"
_NVML = "libnvidia-ml.so.1"
_LIBRARY_FOLDERS = (f"usr/lib/{os.uname().machine}-linux-gnu", "usr/lib64", "lib64")
_LIBRARIES = re.compile(r"lib(cuda|cudadebugger|nvcuvid|nvoptix|nvidia-(?!container).+)\.so.*")
_PROGRAMS = ("nvidia-smi", "nvidia-debugdump", "nvidia-imex-ctl")
# Names the folder of links to the probe's child processes.
_VARIABLE = "SEATRIAL_DRIVER_LINKS"


def expose(state: Path | None, root: Path) -> None:
    """Lets child processes find the driver, if there is one. With no `state`, it leaves no file."""
    if not (files := _files(root)):
        return
    if state is None:
        # Seldom needed, and slow to load.
        import shutil
        import tempfile

        state = Path(tempfile.mkdtemp(prefix="seatrial-"))
        atexit.register(shutil.rmtree, state, ignore_errors=True)
    os.environ[_VARIABLE] = str(_link(files, state / "driver"))
    add_to_paths()


def links() -> Path | None:
    """The folder of links that this process has been given."""
    return Path(os.environ[_VARIABLE]) if os.environ.get(_VARIABLE) else None


def add_to_paths() -> None:
    """Call it again after a check's own environment has been set, which may replace either path."""
    if folder := links():
        os.environ["PATH"] = f"{folder}:{os.environ.get('PATH', os.defpath)}"
        # Last, so that a site's CUDA compatibility libraries win. It still beats ld.so.cache.
        libraries = (os.environ.get("LD_LIBRARY_PATH"), str(folder))
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))


def devices(root: Path) -> dict[str, Path]:
    """By the name that a container needs. The driver's pod makes them under its root, not /dev."""
    found = {}
    for top in (root, _driver_root(root)):
        for path in (*top.glob("dev/nvidia*"), *top.glob("dev/nvidia*/*")):
            if not path.is_dir():
                found[f"/{path.relative_to(top)}"] = path
    return found


def main(folder: str, *program: str) -> None:
    """Starts a program in a container, with the driver added to the image's own paths."""
    os.environ[_VARIABLE] = folder
    add_to_paths()
    os.execvp(program[0], program)


def _driver_root(root: Path) -> Path:
    named = system.fields(root / _READY, "=").get("NVIDIA_DRIVER_ROOT")
    return root / (named or _DEFAULT_ROOT).lstrip("/")


def _files(root: Path) -> list[Path]:
    top = _driver_root(root)
    if top == root:  # the operator uses the host's own driver
        return []
    for folder in _LIBRARY_FOLDERS:
        listed = system.entries(top / folder) or []
        if top / folder / _NVML in listed:
            programs = [top / each / name for each in ("bin", "usr/bin") for name in _PROGRAMS]
            libraries = [path for path in listed if _LIBRARIES.fullmatch(path.name)]
            return libraries + [path for path in programs if os.access(path, os.X_OK)]
    return []


def _link(files: list[Path], folder: Path) -> Path:
    """Each link is replaced whole, since a step or another request may be using the folder."""
    folder.mkdir(mode=0o700, exist_ok=True)
    wanted, draft = {path.name: path for path in files}, folder.with_suffix(f".{os.getpid()}")
    for name, path in wanted.items():
        link = folder / name
        if not (link.is_symlink() and os.readlink(link) == str(path)):
            draft.unlink(missing_ok=True)
            draft.symlink_to(path)
            draft.replace(link)
    for link in folder.iterdir():
        if link.name not in wanted:
            link.unlink(missing_ok=True)
    return folder

"""Reading sysfs and procfs, where any file may be absent or refuse to be read."""

from __future__ import annotations

import os
import re
from pathlib import Path


def default_root() -> Path:
    return Path(os.environ.get("SEATRIAL_ROOT") or "/")


def read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip() or None
    except OSError:
        return None


def entries(folder: Path) -> list[Path] | None:
    """In natural order, so that mlx5_2 comes before mlx5_10."""
    try:
        return sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name))
    except OSError:
        return None


def fields(path: Path, separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in (read(path) or "").splitlines())
    return {name.strip(): value.strip() for name, found, value in pairs if found}


def boot_id(root: Path) -> str | None:
    return read(root / "proc/sys/kernel/random/boot_id")


def operating_system(root: Path) -> str | None:
    release = fields(root / "etc/os-release", "=") or fields(root / "usr/lib/os-release", "=")
    return release.get("PRETTY_NAME", "").strip("\"'") or None


def time_zone(root: Path) -> str | None:
    """The name of the zone in which the host's logs are written, such as Europe/Oslo."""
    clock = root / "etc/localtime"
    if clock.is_symlink():
        for target in (os.readlink(clock), os.path.realpath(clock)):
            if named := re.search(r"zoneinfo[\w.-]*/(?:posix/|right/)?(.+)", target):
                return named[1]
    # With no such file the C library uses UTC. A copied one has its name kept beside it, or lost.
    return read(root / "etc/timezone") if clock.exists() else "UTC"


def output_of(program: str, *arguments: str) -> str | None:
    """What a program prints, whatever its exit status. None if it is absent or hangs."""
    import subprocess  # not for every request: `follow` is polled, and it is slow to load

    wider = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=5,
            env=wider,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.decode(errors="replace")

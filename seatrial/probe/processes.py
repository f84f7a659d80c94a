"""Who is using the GPUs. An empty list lets a disruptive step run, so it is never a guess.

NVML lists the processes that run something on a GPU. A job can also hold a GPU's device files and
run nothing yet, so root looks for those too. The daemons and agents of an idle node are left out:
only a few steps need them gone, and those steps stop them or wait for them (lib/mig.sh).
"""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path
from typing import Any

from seatrial.probe import driver
from seatrial.probe.nvml import reader
from seatrial.probe.nvml.survey import Survey
from seatrial.probe.system import entries, read

# They hold the devices open on an idle node, wherever they are started from.
_DAEMONS = {
    "compute-domain-kubelet-plugin",
    "dcgm-exporter",
    "gpu-feature-discovery",
    "gpu-kubelet-plugin",
    "nv-fabricmanager",
    "nv-hostengine",
    "nvidia-device-plugin",
    "nvidia-gridd",
    "nvidia-imex",
    "nvidia-persistenced",
    "nvidia-powerd",
    "nvidia-smi",
    "slurmd",
}
# NVML lists a login screen as a graphics process, although nobody is at it.
_DISPLAY_SERVERS = {"Xorg", "Xwayland", "gnome-shell"}
_DISPLAY_USERS = re.compile(r"root|(Debian-)?gdm.*|lightdm|sddm")
# By control group. A pod that was given a GPU is known from Kubernetes, whatever it has open.
_SERVICE_OR_POD = re.compile(r":/system\.slice/(.*/)?[^/]+\.service$|kubepods", re.MULTILINE)
_STARTED_FOR_A_USER = re.compile(r"/job_\d|/(slurm\w*|pbs\w*|lsfd|condor|sshd?|crond?|atd)[.@/]")
_MAX_LISTED = 1024


def using_gpus(root: Path, survey: Survey) -> list[dict[str, Any]] | None:
    if survey.failure in ("no_nvml", "driver_not_loaded") and driver.is_loaded(root) is False:
        return []
    proc = root / "proc"
    running = {pid for pid in survey.pids if not _is_login_screen(proc / str(pid))}
    holders: dict[int, str] = {}
    complete = survey.pids_complete
    if os.geteuid() == 0:
        holders, saw_all = _holders(proc)
        complete = complete or saw_all
    idle = {
        pid: device
        for pid, device in holders.items()
        if pid not in survey.pids | survey.reader.pids
        and not _is_infrastructure(proc / str(pid))
        and (proc / str(pid) / "fd").exists()  # last: one that has just ended looks like no daemon
    }
    if not (running or idle or complete):
        return None
    # Those that run something come first, since a message names only the first few.
    pids = [*sorted(running), *sorted(idle)][:_MAX_LISTED]
    return [_describe(proc, pid, idle.get(pid)) for pid in pids]


def _holders(proc: Path) -> tuple[dict[int, str], bool]:
    """A device file that each process has open, and whether every process could be looked at."""
    processes = [each for each in entries(proc) or [] if each.name.isdigit()]
    holders, complete = {}, bool(processes)
    for process in processes:
        try:
            targets = map(_target, (process / "fd").iterdir())
            if devices := [each for each in targets if each.startswith("/dev/nvidia")]:
                holders[int(process.name)] = min(devices, key=len)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            complete = False
    return holders, complete


def _is_infrastructure(process: Path) -> bool:
    if _program(process) in _DAEMONS or _is_login_screen(process):
        return True
    if read(process / "comm") == reader.PROCESS_NAME:  # another snapshot, or telemetry
        return True
    groups = read(process / "cgroup") or ""
    if not _SERVICE_OR_POD.search(groups) or _STARTED_FOR_A_USER.search(groups):
        return False
    return not _may_use_cuda(process)


def _may_use_cuda(process: Path) -> bool:
    """A CUDA context maps the unified memory device. An agent that only asks NVML does not."""
    try:
        with (process / "maps").open("rb") as maps:
            return any(b"/dev/nvidia-uvm" in line for line in maps)
    except OSError:
        return True


def _is_login_screen(process: Path) -> bool:
    return _program(process) in _DISPLAY_SERVERS and bool(
        _DISPLAY_USERS.fullmatch(_user(process) or "")
    )


def _program(process: Path) -> str:
    try:
        # An upgrade deletes the file of a daemon that is still running.
        return Path(_target(process / "exe")).name.replace(" (deleted)", "")
    except OSError:  # another user's, whose name anyone may read
        return read(process / "comm") or ""


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError:
        return ""


def _user(process: Path) -> str | None:
    try:
        return pwd.getpwuid(process.stat().st_uid).pw_name
    except (OSError, KeyError):
        return None


def _describe(proc: Path, pid: int, holds: str | None) -> dict[str, Any]:
    process = proc / str(pid)
    return {"pid": pid, "name": read(process / "comm"), "user": _user(process), "holds": holds}

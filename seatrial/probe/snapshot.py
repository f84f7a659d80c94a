"""The `snapshot` request: describes this host in one document. `None` means "could not read"."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from seatrial.probe import driver, journal, kernel_log, operator_driver, processes, system
from seatrial.probe.nics import read_nics
from seatrial.probe.nvml.reader import CALL_TIMEOUT_S
from seatrial.probe.nvml.survey import HEALTH_FIELDS, Survey
from seatrial.probe.settings import read_settings
from seatrial.probe.software import read_software
from seatrial.probe.wiring import read_wiring


def take(
    state: Path | None = None, *, root: Path | None = None, call_timeout_s: float = CALL_TIMEOUT_S
) -> dict[str, Any]:
    """Without a state folder it writes nothing, and has no journal epoch to give."""
    root, uname = root or system.default_root(), os.uname()
    kernel = system.read(root / "proc/sys/kernel/osrelease") or uname.release
    on_bus = driver.gpus_on_bus(root)
    operator_driver.expose(state, root)
    survey = Survey(call_timeout_s).run(*HEALTH_FIELDS)
    # Not after a hang: procfs would wait on the same driver.
    library_at_fault = survey.failure in ("library_mismatch", "no_nvml")
    gpus = driver.gpus_in_procfs(root) if library_at_fault else survey.gpus
    has_none = not gpus and not survey.count and on_bus == []
    loaded, nics = driver.loaded_version(root) or survey.driver_version, read_nics(root)
    return {
        "format": 1,
        "hostname": uname.nodename,
        "time_zone": system.time_zone(root),
        "boot_id": system.boot_id(root),
        "system_uuid": system.read(root / "sys/class/dmi/id/product_uuid"),
        "system_serial": system.read(root / "sys/class/dmi/id/product_serial"),
        "epoch": _epoch(state) if state else None,
        "os": system.operating_system(root),
        "architecture": uname.machine,
        "kernel": kernel,
        "driver_version": loaded,
        "driver_installed": driver.installed_version(root, kernel),
        "cuda_version": survey.cuda_version,
        "gpus": [_flattened(**gpu) for gpu in gpus],
        "gpus_complete": survey.gpus_complete or (has_none and survey.failure == "no_nvml"),
        "pci_gpus": on_bus,
        "mig_devices": survey.mig_devices if survey.migs_complete else None,
        "nics": nics,
        **read_wiring(root, on_bus, nics),
        "software": read_software(root, kernel, loaded, nics),
        "settings": read_settings(root, gpus, on_bus, survey.pids_by_gpu),
        "gpu_processes": processes.using_gpus(root, survey),
        # Also when no GPU answers, which is when they matter most.
        "xids": kernel_log.xids(root) if gpus or on_bus or loaded else None,
        "problems": _problems(survey, has_none)[:256],
    }


def usage(state: Path, *, root: Path | None = None) -> dict[str, Any]:
    """The `usage` request: the part of a snapshot that decides whether a step may start."""
    root = root or system.default_root()
    operator_driver.expose(state, root)
    survey = Survey().run_for_usage()
    return {
        "boot_id": system.boot_id(root),
        "epoch": _epoch(state),
        "gpu_processes": processes.using_gpus(root, survey),
        "problems": survey.problems[:256],
    }


def _flattened(
    remapped_rows: dict[str, Any] | None = None, fabric: dict[str, Any] | None = None, **gpu: Any
) -> dict[str, Any]:
    rows = remapped_rows or {}
    return {
        **gpu,
        "remap_pending": rows.get("pending"),
        "remap_failed": rows.get("failed"),
        **{f"fabric_{name}": value for name, value in (fabric or {}).items()},
    }


def _epoch(state: Path) -> str:
    with journal.locked(state) as host_journal:
        return host_journal.epoch


def _problems(survey: Survey, has_none: bool) -> list[dict[str, str]]:
    def no_gpu(detail: str) -> list[dict[str, str]]:
        return [{"kind": "no_gpu", "subject": "", "detail": detail}]

    if has_none and survey.failure == "no_nvml":
        return no_gpu("No NVIDIA GPU is on the PCI bus, and NVML is not installed.")
    if has_none:
        return survey.problems + no_gpu("No NVIDIA GPU is on the PCI bus.")
    if survey.count == 0:
        return survey.problems + no_gpu("The NVIDIA driver shows no GPU.")
    return survey.problems

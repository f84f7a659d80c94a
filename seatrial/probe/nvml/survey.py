"""Reads a host's GPUs through NVML, and records which queries failed."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from seatrial.probe.nvml.reader import CALL_TIMEOUT_S, NvmlError, Reader

GPU_FIELDS = {
    "uuid": "UUID",
    "pci_bus_id": "PCI address",
    "name": "model",
    "serial": "serial number",
    "vbios": "VBIOS version",
    "memory_total_mib": "memory size",
    "mig_enabled": "MIG mode",
    "ecc_enabled": "ECC mode",
    "ecc_uncorrected": "ECC error count",
    "vgpu": "virtualisation mode",
    "power_limit_w": "power limit",
    "default_power_limit_w": "default power limit",
    "persistence_mode": "persistence mode",
    "temperature_c": "temperature",
    "memory_temperature_c": "memory temperature",
    "nvlinks": "NVLinks",
}
HEALTH_FIELDS = {
    "fabric": "fabric state",
    "remapped_rows": "remapped rows",
    "recovery_action": "recovery action",
    "sram_threshold_exceeded": "SRAM error status",
}
_TOPICS = {
    **GPU_FIELDS,
    **HEALTH_FIELDS,
    "init": "list of GPUs",
    "count": "list of GPUs",
    "driver_version": "driver version",
    "cuda_version": "CUDA version",
    "mig_pending": "pending MIG mode",
    "mig_devices": "MIG instances",
    "processes": "running processes",
}
_SENTENCES = {
    "no_nvml": "NVML (libnvidia-ml.so.1) is not installed, so the GPUs cannot be read in full.",
    "driver_not_loaded": "The NVIDIA driver is not loaded.",
    "library_mismatch": (
        "The NVML library and the loaded driver are of different versions. "
        "This is usual between installing a driver and rebooting."
    ),
    "missing_function": "This driver's NVML lacks the call for the {topic}.",
    "gpu_lost": "{subject} is lost: it has fallen off the bus or needs a reset.",
    "reset_required": "{subject} will not answer until it is reset.",
    "hung": "NVML hung on the {topic}{of}: {error}.",
    "crashed": "NVML crashed on the {topic}{of}: {error}.",
    "no_permission": "This user may not read the {topic}{of}. Connect as root, or set sudo.",
    "error": "NVML could not read the {topic}{of}: {error}.",
}
_FATAL_FOR_GPU = {"gpu_lost", "hung"}
_SMALLEST_BOARD = 4  # GPUs
_RESET = 1  # NVML's recovery action


class Survey:
    def __init__(self, call_timeout_s: float = CALL_TIMEOUT_S) -> None:
        self.failure: str | None = None  # why NVML could not be started
        self.count: int | None = None
        self.driver_version: str | None = None
        self.cuda_version: str | None = None
        self.gpus: list[dict[str, Any]] = []
        self.mig_devices: list[dict[str, Any]] = []
        self.pids: set[int] = set()
        self.pids_by_gpu: dict[str, list[int]] = {}
        self.problems: list[dict[str, str]] = []
        self.unread: set[str] = set()  # queries that failed, other than as unsupported
        self.gpus_complete = self.migs_complete = self.pids_complete = False
        self.reader = Reader(call_timeout_s)
        # The kind of error that ended the questions about a GPU.
        self._abandoned: dict[int | None, str] = {}
        self._await_reset: set[int | None] = set()

    def run(self, *more_fields: str) -> Survey:
        with closing(self.reader):
            if not self._open():
                return self
            self.gpus_complete = self.migs_complete = self.count is not None
            self.driver_version = self._ask("driver_version")
            self.cuda_version = self._ask("cuda_version")
            for index in range(self.count or 0):
                self._read_gpu(index, [*GPU_FIELDS, *more_fields])
        if "hung" in self._abandoned.values():
            self.gpus_complete = False
        self._note_linkless()
        return self

    def run_for_usage(self) -> Survey:
        """Asks only what runs on each GPU, and whether a MIG mode is pending."""
        with closing(self.reader):
            self._open()
            for index in range(self.count or 0):
                enabled = self._ask("mig_enabled", index)
                if enabled is not None:
                    self._mig_pending({"index": index, "mig_enabled": enabled})
                self._read_pids(index)
        return self

    def _open(self) -> bool:
        try:
            self.reader.open()
        except NvmlError as error:
            self.failure = error.kind
            self._note(error, "init", None)
            return False
        self.count = self._ask("count")
        self.pids_complete = self.count is not None
        return True

    def _read_pids(self, index: int) -> list[int]:
        pids: list[int] | None = self._ask("processes", index)
        self.pids.update(pids or [])
        self.pids_complete &= pids is not None
        return pids or []

    def _note_linkless(self) -> None:
        """Records "no NVLink is up" where NVML reports the links as unsupported.

        NVML may say that when all links are down. It also says it in a virtual machine that has
        only a GPU or two of a board, so that case is left as unknown.
        """
        whole = len(self.gpus) >= _SMALLEST_BOARD or any(gpu["nvlinks"] for gpu in self.gpus)
        if whole and "nvlinks" not in self.unread:
            for gpu in self.gpus:
                gpu["nvlinks"] = gpu["nvlinks"] or []

    def _read_gpu(self, index: int, fields: list[str]) -> None:
        noted = len(self.problems)
        gpu = {"index": index, **{name: self._ask(name, index) for name in fields}}
        gpu["mig_pending"] = None if gpu["mig_enabled"] is None else self._mig_pending(gpu)
        instances = self._ask("mig_devices", index) if gpu["mig_enabled"] else []
        pids = self._read_pids(index)
        if index in self._await_reset:
            gpu["recovery_action"] = gpu.get("recovery_action") or _RESET
        if pids and gpu["pci_bus_id"]:
            self.pids_by_gpu[gpu["pci_bus_id"]] = pids
        if self._abandoned.get(index) == "gpu_lost":
            return
        self.gpus_complete &= gpu["uuid"] is not None
        mode_unread = gpu["mig_enabled"] is None and len(self.problems) > noted
        self.migs_complete &= instances is not None and not mode_unread
        self.mig_devices += [{"gpu_index": index, **each} for each in instances or []]
        if any(gpu[name] is not None for name in GPU_FIELDS):
            self.gpus.append(gpu)
        elif len(self.problems) > noted:
            # It answers nothing, for one reason, which is worth saying once.
            del self.problems[noted + 1 :]

    def _mig_pending(self, gpu: dict[str, Any]) -> bool | None:
        pending: bool | None = self._ask("mig_pending", gpu["index"])
        if pending:
            subject, enabled = f"GPU {gpu['index']}", gpu["mig_enabled"]
            detail = (
                f"{subject} will turn MIG {'off' if enabled else 'on'} at its next reset or reboot."
                f" To cancel that, run nvidia-smi -i {gpu['index']} -mig {int(enabled)}."
            )
            self.problems.append({"kind": "mig_pending", "subject": subject, "detail": detail})
        return pending

    def _ask(self, question: str, index: int | None = None) -> Any:
        if index is not None and index in self._abandoned:
            self.unread.add(question)
            return None
        try:
            return self.reader.ask(question, index)
        except NvmlError as error:
            if error.kind in _FATAL_FOR_GPU:
                self._abandoned[index] = error.kind
            if error.kind == "reset_required":
                self._await_reset.add(index)
            if error.kind not in ("not_supported", "missing_function"):
                self.unread.add(question)
            if error.kind != "not_supported":
                self._note(error, question, index)
            return None

    def _note(self, error: NvmlError, question: str, index: int | None) -> None:
        subject = "" if index is None or error.kind == "missing_function" else f"GPU {index}"
        detail = _SENTENCES.get(error.kind, _SENTENCES["error"]).format(
            topic=_TOPICS[question],
            subject=subject or "A GPU",
            of=f" of {subject}" if subject else "",
            error=error,
        )
        kind = "error" if error.kind in ("crashed", "not_supported") else error.kind
        problem = {"kind": kind, "subject": subject, "detail": detail}
        if problem not in self.problems:
            self.problems.append(problem)

"""The child process: reads a question a line from stdin, and answers it through pynvml."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, Callable

import pynvml as nv

from seatrial.probe import children
from seatrial.probe.nvml import health, reader, vitals

_MIB = 1024 * 1024
_KINDS = {
    nv.NVML_ERROR_NOT_SUPPORTED: "not_supported",
    nv.NVML_ERROR_VGPU_ECC_NOT_SUPPORTED: "not_supported",
    nv.NVML_ERROR_LIBRARY_NOT_FOUND: "no_nvml",
    nv.NVML_ERROR_DRIVER_NOT_LOADED: "driver_not_loaded",
    nv.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "library_mismatch",
    nv.NVML_ERROR_FUNCTION_NOT_FOUND: "missing_function",
    nv.NVML_ERROR_GPU_IS_LOST: "gpu_lost",
    nv.NVML_ERROR_NO_PERMISSION: "no_permission",
    nv.NVML_ERROR_RESET_REQUIRED: "reset_required",
}
_PEERS = {
    nv.NVML_NVLINK_DEVICE_TYPE_GPU: "gpu",
    nv.NVML_NVLINK_DEVICE_TYPE_IBMNPU: "cpu",
    nv.NVML_NVLINK_DEVICE_TYPE_SWITCH: "switch",
}
_ABSENT = (nv.NVML_ERROR_NOT_SUPPORTED, nv.NVML_ERROR_INVALID_ARGUMENT, nv.NVML_ERROR_NOT_FOUND)


def main() -> None:
    children.name_process(reader.PROCESS_NAME)
    # The library may print, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        print(json.dumps(_answer(*json.loads(line))), file=answers, flush=True)


def _answer(question: str, index: int | None) -> dict[str, Any]:
    try:
        if index is None:
            return {"value": _OF_SYSTEM[question]()}
        return {"value": _OF_GPU[question](_handle(index))}
    except nv.NVMLError as error:
        return {"kind": _KINDS.get(error.value, "error"), "detail": str(error)}
    except Exception as error:
        return {"kind": "error", "detail": f"{type(error).__name__}: {error}"}


def _handle(index: int) -> Any:
    try:
        return nv.nvmlDeviceGetHandleByIndex(index)
    except nv.NVMLError_Unknown:  # what many drivers say of a GPU that has fallen off the bus
        raise nv.NVMLError(nv.NVML_ERROR_GPU_IS_LOST) from None


def _unless_absent(call: Callable[..., Any], *arguments: Any, also: int | None = None) -> Any:
    try:
        return call(*arguments)
    except nv.NVMLError as error:
        if error.value in (*_ABSENT, also):
            return None
        raise


def _cuda_version() -> str:
    number = nv.nvmlSystemGetCudaDriverVersion()
    return f"{number // 1000}.{number % 1000 // 10}"


def _address(pci: Any) -> str | None:
    """As sysfs writes it. A peer that is not on this host's bus has all bits set."""
    domain, _, rest = os.fsdecode(pci.busId).lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}" if rest and not rest.startswith("ff:ff") else None


def _memory_mib(device: Any) -> int:
    return int(nv.nvmlDeviceGetMemoryInfo(device).total // _MIB)


def _uncorrected(gpu: Any) -> int:
    kind = nv.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    return min(int(nv.nvmlDeviceGetTotalEccErrors(gpu, kind, nv.NVML_VOLATILE_ECC)), 2**31 - 1)


def _memory_temperature(gpu: Any) -> int | None:
    field = nv.nvmlDeviceGetFieldValues(gpu, [nv.NVML_FI_DEV_MEMORY_TEMP])[0]
    return (field.value.uiVal or None) if field.nvmlReturn == nv.NVML_SUCCESS else None


def _nvlinks(gpu: Any) -> list[dict[str, Any]] | None:
    links = []
    too_old = nv.NVML_ERROR_FUNCTION_NOT_FOUND
    for number in range(nv.NVML_NVLINK_MAX_LINKS):
        state = _unless_absent(nv.nvmlDeviceGetNvLinkState, gpu, number)
        if state is None:
            continue
        peer_kind = peer = None
        if active := health.carries_traffic(gpu, number, active=bool(state)):
            kind = _unless_absent(nv.nvmlDeviceGetNvLinkRemoteDeviceType, gpu, number, also=too_old)
            pci = _unless_absent(nv.nvmlDeviceGetNvLinkRemotePciInfo, gpu, number, also=too_old)
            peer_kind, peer = _PEERS.get(kind), _address(pci) if pci else None
        links.append({"link": number, "active": active, "peer_kind": peer_kind, "peer": peer})
    return links or None


def _mig_devices(gpu: Any) -> list[dict[str, Any]]:
    slots = range(nv.nvmlDeviceGetMaxMigDeviceCount(gpu))
    found = (_unless_absent(nv.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot) for slot in slots)
    return [
        {
            "gpu_instance_id": nv.nvmlDeviceGetGpuInstanceId(device),
            "compute_instance_id": nv.nvmlDeviceGetComputeInstanceId(device),
            "uuid": nv.nvmlDeviceGetUUID(device),
            "memory_total_mib": _memory_mib(device),
        }
        for device in found
        if device is not None
    ]


def _remapped_rows(gpu: Any) -> dict[str, Any]:
    _, uncorrectable, pending, failed = nv.nvmlDeviceGetRemappedRows(gpu)
    return {"uncorrectable": uncorrectable, "pending": bool(pending), "failed": bool(failed)}


def _processes(gpu: Any) -> list[int]:
    def running(work: str) -> Any:
        name = f"nvmlDeviceGet{work}RunningProcesses"
        try:
            # First, since some R535 drivers fill `_v3` with entries of another size.
            return getattr(nv, f"{name}_v2")(gpu)
        except (nv.NVMLError_FunctionNotFound, nv.NVMLError_NotSupported) as error:
            try:
                return getattr(nv, f"{name}_v3")(gpu)
            except nv.NVMLError_FunctionNotFound:
                raise error from None

    return [each.pid for each in running("Compute") + (_unless_absent(running, "Graphics") or [])]


_OF_SYSTEM: dict[str, Callable[[], Any]] = {
    "init": nv.nvmlInit,
    "count": nv.nvmlDeviceGetCount,
    "driver_version": nv.nvmlSystemGetDriverVersion,
    "cuda_version": _cuda_version,
}
_OF_GPU: dict[str, Callable[[Any], Any]] = {
    "uuid": nv.nvmlDeviceGetUUID,
    "pci_bus_id": lambda gpu: _address(nv.nvmlDeviceGetPciInfo(gpu)),
    "name": nv.nvmlDeviceGetName,
    "serial": nv.nvmlDeviceGetSerial,
    "vbios": nv.nvmlDeviceGetVbiosVersion,
    "memory_total_mib": _memory_mib,
    "mig_enabled": lambda gpu: bool(nv.nvmlDeviceGetMigMode(gpu)[0]),
    "mig_pending": lambda gpu: len(set(nv.nvmlDeviceGetMigMode(gpu))) > 1,
    "ecc_enabled": lambda gpu: bool(nv.nvmlDeviceGetEccMode(gpu)[0]),
    "ecc_uncorrected": _uncorrected,
    "vgpu": lambda gpu: (
        nv.nvmlDeviceGetVirtualizationMode(gpu) == nv.NVML_GPU_VIRTUALIZATION_MODE_VGPU
    ),
    "power_limit_w": lambda gpu: nv.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
    "default_power_limit_w": lambda gpu: nv.nvmlDeviceGetPowerManagementDefaultLimit(gpu) / 1000,
    "persistence_mode": lambda gpu: bool(nv.nvmlDeviceGetPersistenceMode(gpu)),
    "temperature_c": lambda gpu: nv.nvmlDeviceGetTemperature(gpu, nv.NVML_TEMPERATURE_GPU),
    "memory_temperature_c": _memory_temperature,
    "nvlinks": _nvlinks,
    "fabric": health.fabric,
    "recovery_action": health.recovery_action,
    "sram_threshold_exceeded": health.sram_threshold_exceeded,
    "remapped_rows": _remapped_rows,
    "mig_devices": _mig_devices,
    "processes": _processes,
    "begin": vitals.begin,
    "look": vitals.look,
    "end": vitals.end,
}

"""Measures one device, or is one rank of a group, in a process of its own."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any, Callable, NoReturn

from seatrial.probe.check_errors import Problem
from seatrial.probe.checks import cuda_workloads as cuda
from seatrial.probe.checks import host, results
from seatrial.probe.checks.conditions import Watch
from seatrial.probe.checks.lockstep import Lockstep
from seatrial.probe.checks.workload import Workload

_ON_HOST: dict[str, Callable[[int | None], Workload]] = {
    "cpu": host.Arithmetic,
    "host_memory": host.MemoryCopy,
    "disk": host.DiskWrite,
}
_ON_DEVICE = ("matmul", "memory_bandwidth", "host_copy", "peer_copy", "kernel_launch")
_IN_GROUP = ("all_reduce", "training")
_BATCH_S = 0.1


def main(check_json: str, place: str) -> int:
    """`place` is the worker's position among the check's devices."""
    check = json.loads(check_json)
    device = check["devices"][int(place)]
    results.stage("starting")
    results.say(f"{device}: {check['name']} in Python {sys.version.split()[0]}")
    try:
        _work(check, int(place))
    except Problem as problem:
        results.problem(device, problem)
    except Exception as error:
        results.problem(device, Problem("error", f"{type(error).__name__}: {error}"))
    else:
        return 0
    if check.get("group"):
        _exit_at_once(1)  # an orderly exit would wait for the other ranks
    return 1


def _exit_at_once(status: int) -> NoReturn:
    ctypes.CDLL(None).fflush(None)  # NCCL's log, which names its transport, is in C's buffer
    os._exit(status)


def _work(check: dict[str, Any], place: int) -> None:
    name, device, group = check["name"], check["devices"][place], check.get("group")
    if device == "host" and name in _ON_HOST:
        measure(_ON_HOST[name](check["size"]), check, device, Watch([]))
        return
    if device.startswith("GPU-") and name in cuda.CHECKS:
        watch, others = Watch([device]), Lockstep(place, len(check["devices"]))
        for workload in cuda.prepare(check, device):
            measure(workload, check, device, watch, others)
        return
    if device == "host" or name not in (_IN_GROUP if group else _ON_DEVICE):
        raise Problem("unavailable", f"there is no check {name} for {device}")
    # NVIDIA's images set this, and it would make every FP32 product a TF32 one.
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
    try:
        from seatrial.probe.checks import collectives, tensors
    except ModuleNotFoundError as error:
        remedy = "Set benchmark_python to a Python on the node that has PyTorch"
        remedy = "Use an image that has PyTorch" if check.get("image") else remedy
        raise Problem("unavailable", f"{sys.executable} has no {error.name}. {remedy}") from None
    opened = tensors.open_device(device != "cpu", place if group else 0)
    if not group:
        watch = Watch([device])
        for workload in getattr(tensors, name)(opened, check):
            measure(workload, check, device, watch)
        return
    collectives.join(opened, group, group["first_rank"] + place)
    results.stage("in its first exchange with the other ranks")
    [workload] = getattr(collectives, name)(opened, check)
    # The ranks agree on every time, so only the node's first rank reports.
    reports = place == 0
    watch = Watch(check["devices"] if reports else [])
    measure(workload, check, group["device"] if reports else None, watch)
    collectives.leave()
    # Freeing the model would join gloo's threads while holding the GIL, which they may wait for.
    _exit_at_once(0)


def measure(
    workload: Workload,
    check: dict[str, Any],
    device: str | None,
    watch: Watch,
    others: Lockstep | None = None,
) -> None:
    """With no `device`, it does the same work and reports no sample."""
    wait_for_others = others.wait if others else lambda: None
    wait_for_others()
    results.stage("warming up")
    batch = _batch_size(workload, min(_BATCH_S, check["seconds"] / 4))
    _sample(workload, batch, check["seconds"], watch, others)  # clocks and caches settle
    for number in range(check["repeats"]):
        wait_for_others()
        results.stage(f"taking sample {number + 1}")
        sample = _sample(workload, batch, check["seconds"], watch, others)
        if device:
            results.report(results.SAMPLE_PREFIX, device=device, metric=workload.metric, **sample)


def _batch_size(workload: Workload, seconds: float) -> int:
    """Enough runs between two waits that the waiting is not what is measured."""
    workload.timed(1, lambda: None)  # the first loads kernels and touches pages
    batch = 1
    while workload.timed(batch, lambda: None) < seconds:
        batch *= 2
    return batch


def _sample(
    workload: Workload, batch: int, seconds: float, watch: Watch, others: Lockstep | None
) -> dict[str, Any]:
    runs, elapsed = 0, 0.0
    while elapsed < seconds:
        elapsed += workload.timed(batch, watch.look)
        runs += batch
    if others and workload.shares_bandwidth:
        others.keep_busy(lambda: workload.timed(1, lambda: None))
    workload.verify()
    return {"value": runs * workload.amount / elapsed, **watch.take()}

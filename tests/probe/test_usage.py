"""The quick look before a step must say what a whole snapshot would."""

import os

import pynvml as nv
import pytest

from seatrial.inventory.formats.snapshot import Snapshot, Usage
from seatrial.probe import snapshot

BUSY, UNKNOWN = "GPUs are in use", "Cannot tell"
CASES = {
    "idle": (lambda nvml: None, None),
    "computing": (lambda nvml: nvml.occupy(1, [77]), BUSY),
    "drawing": (lambda nvml: nvml.occupy(0, [78], "graphics"), BUSY),
    "not listed": (lambda nvml: nvml.fail("compute", nv.NVML_ERROR_UNKNOWN, 1), UNKNOWN),
    "lost": (lambda nvml: nvml.fail("handle", nv.NVML_ERROR_GPU_IS_LOST, 1), UNKNOWN),
    "not counted": (lambda nvml: nvml.fail("count", nv.NVML_ERROR_UNKNOWN), UNKNOWN),
    "mismatch": (lambda nvml: nvml.fail("init", nv.NVML_ERROR_LIB_RM_VERSION_MISMATCH), UNKNOWN),
}


@pytest.mark.parametrize(("arrange", "why"), CASES.values(), ids=CASES)
def test_it_agrees_with_a_snapshot(fit_gpus, tmp_path, monkeypatch, arrange, why):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    arrange(fit_gpus())

    quick, whole = Usage(**snapshot.usage(tmp_path)), Snapshot(**snapshot.take(tmp_path))

    assert quick.model_dump(exclude={"problems"}) == whole.usage().model_dump(exclude={"problems"})
    assert quick.why_busy().startswith(why) if why else quick.why_busy() is None


def test_it_sees_a_job_that_only_holds_a_gpu_open(root, fit_gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    fit_gpus()
    root.process(502, "python3", holding="/dev/nvidia1")

    assert "PID 502" in Usage(**snapshot.usage(tmp_path)).why_busy()


def test_it_sees_a_pending_mig_mode(fit_gpus, tmp_path):
    fit_gpus().set(1, 1, mig=1)

    [problem] = Usage(**snapshot.usage(tmp_path)).problems

    assert (problem.kind, problem.subject) == ("mig_pending", "GPU 1")

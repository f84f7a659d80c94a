"""Which of the processes that hold a GPU open make its node busy."""

import os
import pwd
from types import SimpleNamespace

import pynvml as nv
import pytest

from seatrial.inventory.formats.snapshot import Snapshot
from seatrial.probe import snapshot
from seatrial.probe.nvml import reader

SERVICE = "0::/system.slice/telegraf.service"
POD = "0::/kubepods.slice/kubepods-besteffort.slice/kubepods-pod1.slice/cri-containerd-2.scope"
SESSION = "0::/user.slice/user-1000.slice/session-4.scope"
NVML_ONLY, CUDA = (
    "7f-80 r-xp 0 8:1 9 /usr/lib/libnvidia-ml.so.1",
    "2-3 rw-s 0 0:5 7 /dev/nvidia-uvm",
)
# Its program, its control groups, and what it has mapped.
IDLE_NODE = [
    ("nvidia-persistenced", "0::/system.slice/nvidia-persistenced.service", NVML_ONLY),
    ("nv-hostengine", "0::/system.slice/nvidia-dcgm.service", CUDA),
    ("dcgm-exporter", "0::/system.slice/docker-1.scope", NVML_ONLY),
    ("slurmd", "0::/system.slice/slurmd.service", NVML_ONLY),
    ("telegraf", SERVICE, NVML_ONLY),
    ("agent", POD, NVML_ONLY),
]
JOBS = [
    ("python3", SESSION, NVML_ONLY),
    ("python3", "0::/user.slice/user-1000.slice/user@1000.service/app.slice/x.service", NVML_ONLY),
    ("python3", "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0", NVML_ONLY),
    ("python3", "4:devices:/\n1:name=systemd:/system.slice/slurmd.service", NVML_ONLY),
    ("python3", "0::/system.slice/ssh.service", NVML_ONLY),
    ("python3", "0::/system.slice/docker-2.scope", NVML_ONLY),
    ("vllm", "0::/system.slice/vllm.service", CUDA),
    ("vllm", POD, CUDA),
]


@pytest.fixture
def nvml(fit_gpus, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return fit_gpus()


def start(root, pid, program, cgroup, maps):
    root.process(pid, program, holding="/dev/nvidia0")
    root.write(f"proc/{pid}", {"cgroup": cgroup, "maps": maps})


def listed():
    return [(each["pid"], each["holds"]) for each in snapshot.take()["gpu_processes"]]


@pytest.mark.parametrize("nvml_works", [True, False])
def test_jobs_that_only_hold_a_gpu_count_and_daemons_do_not(root, nvml, nvml_works):
    if not nvml_works:
        nvml.fail("init", nv.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    for pid, process in (*enumerate(IDLE_NODE, 100), *enumerate(JOBS, 200)):
        start(root, pid, *process)
    start(root, 300, "python3", SESSION, NVML_ONLY)
    root.write("proc/300", {"comm": reader.PROCESS_NAME})

    assert listed() == [(pid, "/dev/nvidia0") for pid, _ in enumerate(JOBS, 200)]


def test_a_service_that_runs_something_counts_and_is_named_first(root, nvml):
    start(root, 100, *JOBS[0])
    start(root, 200, "renderer", SERVICE, NVML_ONLY)
    nvml.occupy(0, [200], "graphics")

    assert listed() == [(200, None), (100, "/dev/nvidia0")]
    why = Snapshot.model_validate(snapshot.take()).why_busy()
    assert "python3 (PID 100, holds /dev/nvidia0 open)" in why


@pytest.mark.parametrize(("user", "busy"), [("gdm", []), ("alice", [(100, None)])])
def test_a_login_screen_is_no_job_and_a_desktop_is(root, nvml, monkeypatch, user, busy):
    monkeypatch.setattr(pwd, "getpwuid", lambda _: SimpleNamespace(pw_name=user))
    start(root, 100, "Xorg", SESSION, NVML_ONLY)
    nvml.occupy(0, [100], "graphics")

    assert listed() == busy

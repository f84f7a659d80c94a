"""Runs one check in a folder of its own, and leaves neither a process nor a file behind."""

from __future__ import annotations

import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from seatrial.probe import operator_driver
from seatrial.probe.check_errors import Problem
from seatrial.probe.checks import (
    containers,
    health,
    meeting,
    perftest,
    programs,
    results,
    workers,
)
from seatrial.probe.checks import cuda_workloads as cuda
from seatrial.probe.checks.child import leaving_no_process, stopping


def main(request_file: str) -> int:
    request = json.loads(Path(request_file).read_bytes())
    check = request["command"]["check"]
    os.environ.update(check.get("environment", {}))
    operator_driver.add_to_paths()
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: stopping.set())
    if request.get("contained"):
        # The supervisor cannot signal it in a container, so it enforces its own timeout.
        signal.alarm(request["command"]["timeout_s"])
        results.stage("in the container")
        os.chdir(Path(request_file).parent)
    scratch = tempfile.TemporaryDirectory(prefix="check-", dir=Path.cwd())
    with scratch as folder, leaving_no_process():
        os.chdir(folder)
        try:
            return 0 if _run(request, check) else 1
        except Problem as problem:
            group = check.get("group")
            for device in [group["device"]] if group else check["devices"]:
                results.problem(device, problem)
            return 1


def _run(request: dict[str, Any], check: dict[str, Any]) -> bool:
    if check.get("image") and not request.get("contained"):
        return containers.run(request["command"])
    if check.get("programs"):
        return programs.run(check)
    if check.get("endpoint"):
        from seatrial.probe.checks import endpoint  # HTTP and TLS are slow to load

        return endpoint.run(check)
    if check["name"] == "health":
        return health.run(check)
    if check["name"] in cuda.CHECKS:
        return workers.run_apart(sys.executable, check)
    python = os.path.expanduser(request["benchmark_python"] or sys.executable)  # noqa: PTH111
    if check.get("group") and check["group"].get("across"):
        with meeting.arranged(check["group"]):
            by_tool = check["name"] == "perftest"
            return perftest.run(check) if by_tool else workers.run_together(python, check)
    if check.get("group"):
        return workers.run_together(python, check)
    return workers.run_apart(python, check)

"""Asks the child process questions, and replaces it when it hangs or crashes."""

from __future__ import annotations

import json
import select
import subprocess
import time
from contextlib import suppress
from typing import Any

from seatrial.probe import children

CALL_TIMEOUT_S = 10.0
# Starting a driver that is not kept loaded takes seconds for each GPU.
TOTAL_S = 35.0
PROCESS_NAME = "seatrial-nvml"


class NvmlError(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind  # a problem's kind, or `not_supported`, or `crashed`


class Reader:
    def __init__(self, call_timeout_s: float = CALL_TIMEOUT_S) -> None:
        self.pids: set[int] = set()
        self._call_timeout_s = call_timeout_s
        self._deadline = time.monotonic() + TOTAL_S
        self._child: subprocess.Popen[bytes] | None = None

    def open(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            if time.monotonic() >= self._deadline:
                raise NvmlError("hung", f"the {TOTAL_S:g} s allowed for NVML had run out")
            # It shares no stream with the SSH session, which a stuck child would hold open.
            self._child = children.start(
                "nvml.queries",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            self.pids.add(self._child.pid)
            try:
                self._exchange(self._child, "init", None, 2.5 * self._call_timeout_s)
            except NvmlError:
                self.close()
                raise
        return self._child

    def ask(self, question: str, gpu: int | None = None) -> Any:
        return self._exchange(self.open(), question, gpu, self._call_timeout_s)

    def close(self) -> int | None:
        """Never waits for long: a process that is stuck in the driver cannot be killed."""
        child, self._child = self._child, None
        if child is None:
            return None
        child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=2)
        return child.returncode

    def _exchange(
        self, child: subprocess.Popen[bytes], question: str, gpu: int | None, limit_s: float
    ) -> Any:
        assert child.stdin
        assert child.stdout
        limit_s = max(min(limit_s, self._deadline - time.monotonic()), 0)
        with suppress(BrokenPipeError):
            child.stdin.write(json.dumps([question, gpu]).encode() + b"\n")
        line = b""
        while not line.endswith(b"\n"):
            if not select.select([child.stdout], [], [], limit_s)[0]:
                self.close()
                raise NvmlError("hung", f"no answer in {limit_s:.0f} s")
            if not (chunk := child.stdout.read(65_536)):
                raise NvmlError("crashed", f"its process {children.ending(self.close() or 0)}")
            line += chunk
        reply = json.loads(line)
        if "kind" in reply:
            raise NvmlError(reply["kind"], reply["detail"])
        return reply["value"]

"""The console's own processes: each runs its real command, and is started again when it dies."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["chaos.preloaded"])
# Before that, a process is still starting, and there would be nothing to interrupt.
_UP_AFTER_S = 2


class Process:
    def __init__(self, log: Path, *arguments: str, fenced: bool = True) -> None:
        self.log, self._arguments, self._fenced = log, arguments, fenced
        self.frozen = False
        self.died_unasked = 0
        self._start()

    @property
    def is_up(self) -> bool:
        settled = time.monotonic() > self._started_at + _UP_AFTER_S
        return settled and not self.frozen and self._process.is_alive()

    def revive(self) -> None:
        """As systemd would. One that starts while the database is away gives up, for example."""
        if not self._process.is_alive():
            self.died_unasked += 1
            self._start()

    def kill_and_restart(self) -> None:
        self.stop()
        self._start()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)
        self.frozen = True

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)
        self.frozen = False

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: int) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)

    def _start(self) -> None:
        arguments = (self.log, self._arguments, self._fenced)
        self._process: BaseProcess = _FORKS.Process(target=_run, args=arguments)
        self._process.start()
        self._started_at = time.monotonic()


def _run(log: Path, arguments: tuple[str, ...], fenced: bool) -> None:
    from chaos import unfenced
    from seatrial.console.cli import main

    with log.open("a") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    os.setsid()  # Ctrl-C is for the harness, which then stops the others
    logging.getLogger("seatrial.core.leases").setLevel(logging.INFO)
    if not fenced:
        unfenced.take_fencing_out()
    sys.argv[1:] = arguments
    main()

"""Programs that a benchmark runs, and what they use."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.progress import Failed, note

Command = Sequence[str | Path]
_NOTE_SECONDS = 60
_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    """A running program, with all that it has started."""

    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Failed(f"{self.name} did not start:\n{self.last_words()}")
            time.sleep(0.1)

    def last_words(self) -> str:
        return self.log.read_text(errors="replace")[-3000:]

    def cpu_seconds(self) -> float:
        return self._sum(lambda each: sum(each.cpu_times()[:4]))

    def memory_mib(self) -> float:
        """Proportional set size: a page that processes share counts once among them."""
        return self._sum(lambda each: each.memory_full_info().pss) / 2**20

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        if self.process.poll() is not None:
            raise Failed(f"{self.name} has stopped:\n{self.last_words()}")
        parent, total = psutil.Process(self.process.pid), 0.0
        for each in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(each)
        return total


@contextmanager
def running(
    name: str,
    command: Command,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    stop: signal.Signals = signal.SIGTERM,
) -> Iterator[Server]:
    log = folder / f"{name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=environment,
        )
    try:
        yield Server(name, process, log)
    finally:
        process.send_signal(stop)
        try:
            process.wait(120)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def run(
    name: str, command: Command, folder: Path, environment: Mapping[str, str] | None = None
) -> str:
    """Run a program to its end and give its output. A long one shows its last line now and then."""
    with running(name, command, folder, environment) as job:
        while job.process.returncode is None:
            try:
                job.process.wait(_NOTE_SECONDS)
            except subprocess.TimeoutExpired:
                note(f"  {name}: " + job.last_words().strip().rpartition("\n")[2].strip()[:90])
    if job.process.returncode:
        raise Failed(f"{name} failed:\n{job.last_words()}")
    return job.log.read_text(errors="replace")


def program(name: str) -> str:
    if not (found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")):
        raise Failed(f"It needs {name}, which is not on the PATH.")
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0

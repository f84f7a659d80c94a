"""A server on a free loopback port that can be stopped and started again with its data."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

PATIENCE = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Daemon:
    """A subclass gives `command` and `answers`, and may `prepare` its folder."""

    polite_end = signal.SIGTERM

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"seatrial-{type(self).__name__.lower()}-"))
        self.log, self.port, self.identity = self.folder / "server.log", free_port(), {}
        self._process = None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        """Returns once the server answers."""
        with self.log.open("a") as output:
            self._process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                **self.identity,
            )
        deadline = time.monotonic() + PATIENCE
        while not self.answers():
            assert self._process.poll() is None, f"It ended:\n{self.log.read_text()[-2000:]}"
            assert time.monotonic() < deadline, f"No answer:\n{self.log.read_text()[-2000:]}"
            time.sleep(0.05)

    def stop(self, how=None):
        if self._process:
            self._process.send_signal(how or self.polite_end)
            self._process.wait(PATIENCE)
            self._process = None

    def pids(self):
        """The server and its children. Empty while it is stopped."""
        if not self._process:
            return []
        children = psutil.Process(self._process.pid).children(recursive=True)
        return [self._process.pid, *(child.pid for child in children)]

"""Runs a subprocess with limits on its running time and the size of its output."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from seatrial.core.thread_pool import waiting_for_host
from seatrial.inventory.connectors.protocol import HostError

MAX_BYTES = 8 * 1024 * 1024


class TooLong(HostError):
    """The output exceeded `MAX_BYTES`. A request for less data may succeed."""


@dataclass(frozen=True)
class ProcessResult:
    status: int
    stdout: str
    stderr: str


def exchange(
    command: Sequence[str],
    message: bytes,
    *,
    seconds: float,
    environment: Mapping[str, str] | None = None,
) -> ProcessResult:
    """Runs `command` with `message` on its stdin. Raises `TimeoutError` after `seconds`."""
    return Conversation(command, environment).say(message, time.monotonic() + seconds)


class Conversation:
    """A running program, which may be sent one message after another."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None) -> None:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, it has no terminal on which to ask for a password.
            self._process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise HostError(f"The console cannot run {command[0]}: {error.strerror}.") from None

    @property
    def is_open(self) -> bool:
        return self._process.returncode is None

    def say(
        self, message: bytes, deadline: float, until: Callable[[str], object] | None = None
    ) -> ProcessResult:
        """Waits `until` the output is a whole answer, or else until the program has ended.

        With no `until`, the message is the last. After any error the program has been ended.
        """
        answered = False
        with waiting_for_host():
            try:
                stdout, stderr, answered = self._communicate(message, deadline, until)
                status = 0 if answered else self._process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            finally:
                if not (answered and self.is_open):
                    self.close()
        return ProcessResult(status, _text(stdout), _text(stderr))

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _communicate(
        self, message: bytes, deadline: float, until: Callable[[str], object] | None
    ) -> tuple[bytearray, bytearray, bool]:
        process, stdout, stderr = self._process, bytearray(), bytearray()
        assert process.stdin
        assert process.stdout
        assert process.stderr
        os.set_blocking(process.stdin.fileno(), False)
        with selectors.PollSelector() as selector:
            selector.register(process.stdin, selectors.EVENT_WRITE)
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
            selector.register(process.stderr, selectors.EVENT_READ, stderr)
            while selector.get_map():
                if time.monotonic() > deadline:
                    raise TimeoutError
                ended = process.poll() is not None
                ready = selector.select(0 if ended else 0.1)
                if ended and not ready:
                    break  # a shared SSH connection may keep the pipes open
                for key, _ in ready:
                    if key.data is None:
                        if not (message := _send(key.fd, message)):
                            selector.unregister(process.stdin)
                            if not until:
                                process.stdin.close()
                    elif chunk := os.read(key.fd, 65_536):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                if len(stdout) + len(stderr) > MAX_BYTES:
                    raise TooLong(f"The host sent more than {MAX_BYTES // 2**20} MiB in one reply.")
                # Only once it pauses, or a long answer would be decoded for each of its chunks.
                if until and ready and not selector.select(0) and until(_text(stdout)):
                    return stdout, stderr, True
        return stdout, stderr, False


def _text(output: bytearray) -> str:
    return output.decode(errors="replace")


def _send(descriptor: int, message: bytes) -> bytes:
    """Returns what is left to send."""
    try:
        return message[os.write(descriptor, message) :]
    except BrokenPipeError:
        return b""

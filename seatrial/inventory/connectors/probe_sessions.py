"""Keeps the probe running on the hosts that this process is working on.

A call then costs one line each way, in place of an `ssh`, a `sudo` and a Python.
"""

import json
import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from seatrial.inventory.connectors import probe_zipapp
from seatrial.inventory.connectors.subprocess_io import Conversation, ProcessResult
from seatrial.probe.session import IDLE_S

# Each is a process and three open files. Any further host gets a process for each call.
MAX_IDLE = 256

_lock = threading.Lock()
# By host, each with the time at which the host ends it. The oldest is first.
_idle: dict[Hashable, tuple[float, Conversation]] = {}


@dataclass(frozen=True)
class Sessions:
    """Those of one host."""

    python: Sequence[str]  # a command that runs the first line of its stdin
    probe_dir: str | None
    environment: Mapping[str, str] | None = None

    def ask_idle(self, request: dict[str, object], deadline: float) -> ProcessResult | None:
        """None if no session is idle. Raises `TimeoutError` at the deadline."""
        session = self._take()
        return self._say(session, _line(request), deadline) if session else None

    def ask_new(self, request: dict[str, object], deadline: float) -> ProcessResult | None:
        """None if there is no room for another session."""
        if len(_idle) >= MAX_IDLE:
            return None
        opening: dict[str, object] = {"verb": "session", "probe_dir": self.probe_dir}
        message = probe_zipapp.program(opening, with_archive=False) + _line(request)
        return self._say(Conversation(self.python, self.environment), message, deadline)

    @property
    def _key(self) -> Hashable:
        return (*self.python, self.probe_dir, *(self.environment or {}).items())

    def _say(self, session: Conversation, message: bytes, deadline: float) -> ProcessResult:
        outcome = session.say(message, deadline, until=probe_zipapp.reply_in)
        # A reply with no answer may be the launcher's, which ends if it finds no probe.
        if session.is_open and probe_zipapp.reply_in(outcome.stdout).startswith('{"answer"'):
            with _lock:
                other = _idle.pop(self._key, None)
                _idle[self._key] = (time.monotonic() + IDLE_S, session)
            if other:
                other[1].close()
        else:
            session.close()
        return outcome

    def _take(self) -> Conversation | None:
        close(idle_until=time.monotonic())
        with _lock:
            found = _idle.pop(self._key, None)
        return found[1] if found else None


def close(idle_until: float = float("inf")) -> None:
    """Closes every idle session, or those that their hosts have ended by then."""
    with _lock:
        keys = [key for key, (ends_at, _) in _idle.items() if ends_at <= idle_until]
        ended = [_idle.pop(key)[1] for key in keys]
    for session in ended:
        session.close()


def _line(request: dict[str, object]) -> bytes:
    return f"{json.dumps(request)}\n".encode()

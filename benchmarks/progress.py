"""What is going on, on standard error: standard output is for the results."""

import sys
import time

_BEGAN = time.monotonic()


class Failed(Exception):
    """Something could not be set up or gave a wrong answer, so that there is no figure."""


def note(text: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - _BEGAN), 60)
    print(f"[{minutes:2}:{seconds:02}] {text}", file=sys.stderr, flush=True)

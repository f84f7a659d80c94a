"""Running one of the probe's modules in another process, or in another Python."""

from __future__ import annotations

import sys
from pathlib import Path

# The archive, or the folder, that holds the `seatrial` package.
LOCATION = str(Path(__file__).absolute().parents[2])
BY_SIGNAL = "was ended by signal"


def command(module: str, *arguments: str, python: str | None = None) -> list[str]:
    """A site's own `python` is not isolated: it may find PyTorch through its environment."""
    interpreter = [python] if python else [sys.executable, "-IS" if sys.flags.no_site else "-I"]
    program = (
        "import sys; sys.path = [sys.argv.pop(1), *filter(None, sys.path)]; "
        f"from seatrial.probe.{module} import main; sys.exit(main(*sys.argv[1:]))"
    )
    return [*interpreter, "-c", program, LOCATION, *arguments]


def ending(status: int) -> str:
    return f"{BY_SIGNAL} {-status}" if status < 0 else f"exited with status {status}"

"""Running one of the probe's modules in another process, or in another Python."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Mapping, NoReturn, Sequence

from seatrial.probe import system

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


def start(
    module: str,
    *arguments: str,
    environment: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Runs the module's `main` in a session of its own, with `environment` added to this one's.

    A new Python costs more than most requests, so where it can, the fork does the work itself:
    `preexec_fn` then never returns, and the command is not executed.
    """
    variables = {**os.environ, **(environment or {})}
    if _fork_will_do(variables):
        take_over = partial(_take_over, module, arguments, environment or {}, pass_fds)
        options.update(preexec_fn=take_over, restore_signals=False)
    program = command(module, *arguments)
    return subprocess.Popen(
        program, env=variables, pass_fds=pass_fds, start_new_session=True, **options
    )


def name_process(name: str) -> None:
    """As `ps` shows it, since a fork has its parent's command line."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)


def _fork_will_do(variables: Mapping[str, str]) -> bool:
    """Only in the probe's own Python. The loader reads its variables once, when that starts."""
    if not (at_start := sys.flags.no_site and system.read(Path("/proc/self/environ"))):
        return False
    now = {f"{name}={value}" for name, value in variables.items()}
    return not any(each.startswith("LD_") for each in now ^ set(at_start.split("\0")))


def _take_over(
    module: str, arguments: Sequence[str], added: Mapping[str, str], kept: Sequence[int]
) -> NoReturn:
    # Frozen, no old file object is collected, to close a number that has been given out again.
    gc.freeze()
    # As an exec would. It lets go of the parent's locks, and tells `Popen` that this has started.
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *kept}:  # noqa: PTH208
        with suppress(OSError):
            os.close(descriptor)
    try:
        sys.stdin = os.fdopen(0, closefd=False)
        os.environ.update(added)
        main = import_module(f"seatrial.probe.{module}").main
        gc.enable()  # `Popen` turned it off
        status = main(*arguments) or 0
        sys.stdout.flush()
    except BaseException:
        status = 1
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
    finally:
        os._exit(status)


def ending(status: int) -> str:
    return f"{BY_SIGNAL} {-status}" if status < 0 else f"exited with status {status}"

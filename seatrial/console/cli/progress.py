"""The progress of work on many nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from seatrial.console.cli.base import note, one_line


@contextmanager
def progress_bar(doing: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Shows a progress bar on a terminal, and otherwise prints a line for each new activity."""
    terminal = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(
        *columns,
        "{task.fields[activity]}",
        console=terminal,
        transient=True,
        redirect_stdout=Console().is_terminal,
    )
    task = bar.add_task(doing, total=total, activity="")
    printed = {""}

    def show(left: int, activity: str) -> None:
        bar.update(task, completed=total - left, activity=escape(one_line(activity)))
        if not terminal.is_terminal and activity not in printed:
            printed.add(activity)
            note(f"{doing}: {activity}")

    if terminal.is_terminal:
        bar.start()
    try:
        yield show
    finally:
        if terminal.is_terminal:
            bar.stop()

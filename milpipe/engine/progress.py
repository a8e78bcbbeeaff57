"""Progress on stderr: a bar in a terminal, and an occasional line in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30


def duration(seconds: float) -> str:
    """Format a duration roughly, in seconds, minutes or hours."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(name: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show progress, and yield a function to call with the estimated cost of each finished task."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, "left", console=console, transient=True, disable=not console.is_terminal) as bar:
        task, last_line = bar.add_task(name, total=total), time.monotonic()

        def advance(cost: float) -> None:
            nonlocal last_line
            bar.advance(task, cost)
            state = bar.tasks[0]
            if bar.disable and state.time_remaining and time.monotonic() > last_line + _SECONDS_BETWEEN_LINES:
                log.info("%s: %.0f%% done, about %s left", name, state.percentage, duration(state.time_remaining))
                last_line = time.monotonic()

        yield advance

"""What a person watching sees: messages and progress, on standard error."""

import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 30


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _console.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else None)


log = logging.getLogger("plant_models")
log.setLevel(logging.INFO)
log.addHandler(_ConsoleHandler())
log.propagate = False


@contextmanager
def held_output() -> Iterator[None]:
    """Holds back what libraries and their native code print in the block, and shows it only if the block fails."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            with redirect_stdout(sys.stderr):
                yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with each amount done. A terminal gets a bar; a log file gets a line now and then."""
    columns = TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    live = _console.is_terminal and log.isEnabledFor(logging.INFO)
    with Progress(*columns, console=_console, transient=True, disable=not live, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total)
        start = last_line = time.monotonic()
        done = 0

        def advance(amount: int) -> None:
            nonlocal done, last_line
            done += amount
            bar.advance(task, amount)
            now = time.monotonic()
            if not live and now - last_line > _SECONDS_BETWEEN_LINES:
                last_line = now
                log.info(f"{title}: {done} of {total}, {duration((now - start) * (total - done) / done)} left")

        yield advance


def track[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    with progress(title, total) as advance:
        for item in items:
            yield item
            advance(1)

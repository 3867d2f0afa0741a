"""Progress bars on standard error. They show only inside `showing_progress`, so libraries and workers stay quiet."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


class Task:
    def __init__(self, shown: "tuple[Progress, TaskID] | None") -> None:
        self._shown = shown

    def advance(self, steps: float = 1) -> None:
        if self._shown:
            self._shown[0].advance(self._shown[1], steps)

    def reach(self, completed: float) -> None:
        if self._shown:
            self._shown[0].update(self._shown[1], completed=completed)


@contextmanager
def showing_progress() -> Iterator[None]:
    if not os.isatty(2):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    # The bars get a descriptor of their own, so that they go on while a noisy library is muted.
    with (
        open(os.dup(2), "w") as terminal,
        Progress(console=Console(file=terminal), transient=True, redirect_stdout=False, redirect_stderr=False) as bars,
    ):
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


@contextmanager
def task(title: str, total: float | None = None) -> Iterator[Task]:
    if (bars := _bars.get()) is None:
        yield Task(None)
        return
    bars.start()
    number = bars.add_task(title.replace("[", r"\["), total=total)
    try:
        yield Task((bars, number))
    finally:
        bars.remove_task(number)


def stop_progress() -> None:
    """Clear the bars before results are printed. The next task brings them back."""
    if bars := _bars.get():
        bars.stop()

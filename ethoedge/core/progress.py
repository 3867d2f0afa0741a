"""Progress bars. They show only on a terminal and inside `showing_progress`, so workers stay quiet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)
_abandoned: ContextVar[Event] = ContextVar("abandoned", default=Event())  # noqa: B039 - This one is never set.
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class ProgressBar:
    def __init__(self, shown: "tuple[Progress, TaskID] | None") -> None:
        self._shown = shown

    def advance(self, steps: float = 1) -> None:
        if _abandoned.get().is_set():
            raise KeyboardInterrupt
        if self._shown:
            self._shown[0].advance(self._shown[1], steps)

    def reach(self, completed: float) -> None:
        self.advance(0)
        if self._shown:
            self._shown[0].update(self._shown[1], completed=completed)

    def rename(self, title: str) -> None:
        if self._shown:
            self._shown[0].update(self._shown[1], description=title)


@contextmanager
def showing_progress() -> Iterator[None]:
    if _bars.get() or not os.isatty(2):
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
def task(title: str, total: float | None = None) -> Iterator[ProgressBar]:
    if (bars := _bars.get()) is None:
        yield ProgressBar(None)
        return
    bars.start()
    number = bars.add_task(title, total=total)
    try:
        yield ProgressBar((bars, number))
    finally:
        bars.remove_task(number)


def on_another_thread(work: Callable[[_Job], _Result], abandoned: Event) -> Callable[[_Job], _Result]:
    """`work` with this thread's bars. Once `abandoned` is set, as after Ctrl-C, its next step of progress raises."""
    context = copy_context()
    context.run(_abandoned.set, abandoned)
    return lambda job: context.copy().run(work, job)


def stop_progress() -> None:
    """Clear the bars before results are printed. The next task brings them back."""
    if bars := _bars.get():
        bars.stop()

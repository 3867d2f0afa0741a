"""Progress bars. They show only on a terminal and inside `showing_progress`, so workers stay quiet."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_STANDARD_ERROR = 2  # its file descriptor
_NEVER_SET = Event()

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)
_abandoned: ContextVar[Event] = ContextVar("abandoned", default=_NEVER_SET)
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class _ShownBar(NamedTuple):
    display: "Progress"
    task_id: "TaskID"


class ProgressBar:
    """One task's bar, from `task`. Shown or not, each step of it is a place where abandoned work stops."""

    def __init__(self, shown: _ShownBar | None) -> None:
        self._shown = shown

    def advance(self, steps: float = 1) -> None:
        """Count `steps` more of the task's total as done."""
        _stop_if_abandoned()
        if self._shown:
            self._shown.display.advance(self._shown.task_id, steps)

    def reach(self, completed: float) -> None:
        """Set how much of the task's total is `completed`."""
        _stop_if_abandoned()
        if self._shown:
            self._shown.display.update(self._shown.task_id, completed=completed)

    def rename(self, title: str) -> None:
        """Show another `title` beside the bar."""
        if self._shown:
            self._shown.display.update(self._shown.task_id, description=title)


def _stop_if_abandoned() -> None:
    if _abandoned.get().is_set():
        raise KeyboardInterrupt


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the bars of the tasks within, if standard error is a terminal. It may be nested, or be a decorator."""
    if _display.get() or not os.isatty(_STANDARD_ERROR):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    # The bars get a descriptor of their own, so that they go on while a noisy library is muted.
    with open(os.dup(_STANDARD_ERROR), "w") as terminal:
        console = Console(file=terminal)
        with Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as display:
            token = _display.set(display)
            try:
                yield
            finally:
                _display.reset(token)


@contextmanager
def task(title: str, total: float | None = None) -> Iterator[ProgressBar]:
    """Yield a bar that lasts as long as the block.

    Args:
        title: What is being done.
        total: The number of steps, or None for a bar that only shows that work goes on.
    """
    display = _display.get()
    if display is None:
        yield ProgressBar(shown=None)
        return
    display.start()
    task_id = display.add_task(title, total=total)
    try:
        yield ProgressBar(_ShownBar(display, task_id))
    finally:
        display.remove_task(task_id)


def on_another_thread(work: Callable[[_Job], _Result], abandoned: Event) -> Callable[[_Job], _Result]:
    """Wrap a function so that other threads can run it with this thread's bars.

    Args:
        work: Does one job.
        abandoned: Once this is set, as after Ctrl-C, the work's next step of progress raises KeyboardInterrupt.
    """
    context = copy_context()
    context.run(_abandoned.set, abandoned)

    def work_in_context(job: _Job) -> _Result:
        return context.copy().run(work, job)  # Only one thread at a time may be in a context.

    return work_in_context


def stop_progress() -> None:
    """Clear the bars before results are printed. The next task brings them back."""
    display = _display.get()
    if display:
        display.stop()

"""What the public functions have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ethoedge.core.extras import missing_extra
from ethoedge.core.progress import showing_progress
from ethoedge.recordings.overwriting import refuse_overwriting


@contextmanager
def verb(command: str) -> Iterator[None]:
    """Decorate a long job: it shows progress on a terminal, and names the extra that brings a package it lacks.

    Args:
        command: The command that does the same job, which decides the extra to name.
    """
    try:
        with showing_progress():
            yield
    except ModuleNotFoundError as error:
        advice = missing_extra(error, command)
        if advice is None:
            raise
        raise ModuleNotFoundError(advice, name=error.name) from error


def protect_inputs(out: Path | str | None, *inputs: object) -> None:
    """Refuse to write over a file that the job reads, or over any recording.

    Args:
        out: The file to write; None where there is none.
        *inputs: What the job was given. Those that are objects in memory, and not paths, are passed over.
    """
    if out is not None:
        refuse_overwriting(Path(out), [Path(entry) for entry in inputs if isinstance(entry, Path | str)])

"""Printing results. Users' text is never read as markup or as terminal control codes."""

import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ethoedge.core.progress import stop_progress

if TYPE_CHECKING:
    from rich.table import Table

    from ethoedge.analysis.scores import Scores

EXIT_FAILED = 2  # a user's mistake, or a failed check
EXIT_INTERRUPTED = 130  # as shells report Ctrl-C

_MOST_NOTES = 12
_WHOLE_NUMBERS_FROM = 100
_PIPED_WIDTH = 160  # characters, so that a row in a file is seldom folded


def printable(value: object) -> str:
    """`value` as people read it: a number rounded and grouped, None as nothing, and control characters as ?."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < _WHOLE_NUMBERS_FROM else f"{value:,.0f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(character if character.isprintable() else "?" for character in str(value))


def emit_json(document: object) -> None:
    """Print `document` as one line of JSON."""
    import msgspec

    stop_progress()
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    sys.stdout.flush()


def say(*lines: str) -> None:
    """Print each of `lines` at once, clear of the progress bars."""
    stop_progress()
    for line in lines:
        print(printable(line), flush=True)


def notes(lines: Sequence[str]) -> None:
    """Print the first few of `lines` as notes, and count the rest."""
    say(*(f"note: {line}" for line in lines[:_MOST_NOTES]))
    if len(lines) > _MOST_NOTES:
        say(f"note: and {len(lines) - _MOST_NOTES} more; --json lists them all")


def make_table(rows: Iterable[Mapping[str, Any]], title: str | None = None) -> "Table":
    """Lay out rows, with numbers to the right.

    Args:
        rows: Cells by heading, in the same order in each. A later row may add columns at the end.
        title: A line above the table.
    """
    from rich import box
    from rich.table import Table
    from rich.text import Text

    laid_out = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    for row in rows:
        new_columns = list(row.items())[len(laid_out.columns) :]
        for heading, value in new_columns:
            is_number = isinstance(value, int | float)
            laid_out.add_column(Text(printable(heading)), justify="right" if is_number else "left", overflow="fold")
        laid_out.add_row(*(Text(printable(value)) for value in row.values()))
    return laid_out


def table(rows: Iterable[Mapping[str, Any]], title: str | None = None) -> None:
    """Print `rows` under `title`, as `make_table` lays them out. With no rows, print nothing."""
    from rich.console import Console

    stop_progress()
    laid_out = make_table(rows, title)
    if laid_out.rows:
        Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(laid_out)


def scores(found: "Scores") -> None:
    """Print the scores in `found`: by behaviour, by animal and overall."""
    table(
        {"behaviour": name, "precision": own.precision, "recall": own.recall, "F1": own.f1, "windows": own.windows}
        for name, own in found.classes.items()
    )
    table(
        {"animal": name, "macro-F1": own.macro_f1, "accuracy": own.accuracy, "windows": own.windows}
        for name, own in found.animals.items()
    )
    say(f"macro-F1 {found.macro_f1:.3f} and accuracy {found.accuracy:.3f} on {found.windows:,} windows")


def fault_notes(faults: dict[str, int]) -> list[str]:
    """A note for each kind of sensor fault, from the windows that `faults` counts of each."""
    return [
        f"{count:,} windows show a sensor fault ({fault}), and have no behaviour" for fault, count in faults.items()
    ]


def log_to_stderr() -> None:
    """Show the log, for a command that runs until it is stopped."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

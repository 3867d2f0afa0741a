"""Printing results. Users' text is never read as markup or as terminal control codes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ethoedge.core.progress import stop_progress

if TYPE_CHECKING:
    from rich.table import Table

    from ethoedge.analysis.scores import Scores


def printable(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else "".join(c if c.isprintable() else "?" for c in str(value))


def emit_json(document: object) -> None:
    import msgspec

    stop_progress()
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    sys.stdout.flush()


def say(*lines: str) -> None:
    stop_progress()
    for line in lines:
        print(printable(line), flush=True)


def notes(lines: Sequence[str], most: int = 12) -> None:
    say(*(f"note: {line}" for line in lines[:most]))
    if len(lines) > most:
        say(f"note: and {len(lines) - most} more; --json lists them all")


def make_table(rows: Iterable[Mapping[str, Any]], title: str | None = None) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    for row in rows:
        for name, value in list(row.items())[len(shown.columns) :]:
            shown.add_column(
                Text(printable(name)), justify="right" if isinstance(value, int | float) else "left", overflow="fold"
            )
        shown.add_row(*(Text(printable(value)) for value in row.values()))
    return shown


def table(rows: Iterable[Mapping[str, Any]], title: str | None = None) -> None:
    from rich.console import Console

    stop_progress()
    if (shown := make_table(rows, title)).rows:
        Console(width=None if sys.stdout.isatty() else 160).print(shown)


def scores(found: "Scores") -> None:
    table(
        {"behaviour": n, "precision": s.precision, "recall": s.recall, "F1": s.f1, "windows": s.windows}
        for n, s in found.classes.items()
    )
    table(
        {"animal": n, "macro-F1": s.macro_f1, "accuracy": s.accuracy, "windows": s.windows}
        for n, s in found.animals.items()
    )
    say(f"macro-F1 {found.macro_f1:.3f} and accuracy {found.accuracy:.3f} on {found.windows:,} windows")


def fault_notes(faults: dict[str, int]) -> list[str]:
    return [
        f"{count:,} windows show a sensor fault ({fault}), and have no behaviour" for fault, count in faults.items()
    ]

"""Notes on what was left out or assumed, said once however many files they are about."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_FILES_NAMED = 2


class FileNote(NamedTuple):
    """Something to tell the user about one file."""

    path: Path
    text: str
    number: int = 0  # that the text follows, if it is about a number of things


def grouped(notes: Iterable[FileNote]) -> list[str]:
    """One line for all the `notes` that have the same text."""
    by_text: dict[str, list[FileNote]] = {}
    for note in notes:
        by_text.setdefault(note.text, []).append(note)
    lines = []
    for text, alike in by_text.items():
        count = sum(note.number for note in alike)
        files = some_files(list(dict.fromkeys(note.path for note in alike)))
        lines.append(f"{files}: {count:,} {text}" if count else f"{files}: {text}")
    return lines


def some_files(paths: list[Path]) -> str:
    """The first names of `paths`, and how many more there are."""
    named = ", ".join(path.name for path in paths[:_FILES_NAMED])
    return f"{named} and {len(paths) - _FILES_NAMED:,} more" if len(paths) > _FILES_NAMED else named

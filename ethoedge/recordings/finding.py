"""From files, folders and patterns to the files of a study."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.recordings.file_kinds import LOGGER_ENDINGS, TABLE_ENDINGS, FileKind, kind_of
from ethoedge.recordings.options import ReadOptions

Data = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]  # files, folders and patterns

_NOT_DATA_BEGINNINGS = (".", "readme", "license")
_MOST_DIGITS = 20  # of a number in a file's name


def find_files(data: Data, options: ReadOptions) -> list[Path]:
    """Each table once. Within a folder or pattern, numbered parts come in their numbers' order.

    Args:
        data: A file, folder or pattern, or several.
        options: The side tables that it names are not data, though a folder may hold them.
    """
    side_tables = {path.resolve() for path in options.side_tables}
    entries = [data] if isinstance(data, str | os.PathLike) else data
    by_real_path: dict[Path, Path] = {}
    for entry in entries:
        for path in _files_of(Path(entry)):
            real_path = path.resolve()
            if real_path not in side_tables:
                by_real_path[real_path] = path
    if not by_real_path:
        raise UserError("no data files were given")
    return list(by_real_path.values())


def _files_of(entry: Path) -> list[Path]:
    matches = [entry] if entry.exists() else [Path(match) for match in glob.glob(str(entry), recursive=True)]
    if not matches:
        hint = "; name the folder, and give the part with braces as --pattern" if "{" in str(entry) else ""
        raise UserError(f"{entry} does not exist{hint}")
    files = [match for match in matches if not match.is_dir()]
    for folder in filter(Path.is_dir, matches):
        files += filter(_is_named_like_data, folder.rglob("*"))
    if not files:
        raise UserError(f"{entry} holds no {', '.join(TABLE_ENDINGS + LOGGER_ENDINGS)} file")
    return sorted(files, key=_natural_order)


def _is_named_like_data(path: Path) -> bool:
    name = path.name.lower()
    if name.startswith(_NOT_DATA_BEGINNINGS) or not path.is_file():
        return False
    if name.endswith(LOGGER_ENDINGS):  # Many other things are called .bin.
        with suppress(UserError):
            return kind_of(path) is not FileKind.TEXT
    return name.endswith(TABLE_ENDINGS)


def _natural_order(path: Path) -> list[str]:
    """A key that sorts part_2 before part_10."""
    return [part.zfill(_MOST_DIGITS) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]

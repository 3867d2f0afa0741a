"""No command replaces one of its inputs, or any file that is a recording."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.recordings.file_kinds import TABLE_ENDINGS, FileKind, kind_of, read_head
from ethoedge.recordings.headers import NoHeader
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.sniff import NUMBER, find_first_rows, sniff

# How the tables of results begin, which a new run may replace.
_OWN_HEADERS = (
    "animal,recording,start,end,",
    "animal,day,behaviour,",
    "animal,recording,behaviour,",
    "tag-id,animal-id,",
)
_LEAST_NUMBERS = 3  # in a row of samples


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an `output` that is a recording, or one of the `inputs` under any name, or in a folder among them."""
    if not output.exists():
        return
    for source in filter(Path.exists, inputs):
        if output.samefile(source) or (source.is_dir() and output.resolve().is_relative_to(source.resolve())):
            raise UserError(f"{output} is one of the inputs; name another file to write")
    if output.is_file() and _is_recording(output):
        raise UserError(f"{output} is a recording, and is never replaced; name another file to write")


def _is_recording(path: Path) -> bool:
    is_named_as_table = path.name.lower().endswith(TABLE_ENDINGS)
    try:
        kind = kind_of(path)
    except UserError:  # A spreadsheet or a MATLAB file may well be one. A bundle is a zip archive too.
        return not _is_bundle(path)
    if kind is FileKind.PARQUET:
        import polars as pl

        return not ",".join(pl.read_parquet_schema(path)).startswith(_OWN_HEADERS)
    if kind is not FileKind.TEXT:
        return True
    try:
        lines = read_head(path).lines
    except (UserError, OSError, EOFError, zlib.error):
        return is_named_as_table
    if not any(lines) or lines[0].startswith((*_OWN_HEADERS, "{", "<")):  # results, findings or a page
        return False
    try:
        sniff(lines, path, ReadOptions())
    except NoHeader:
        first = find_first_rows(lines)
        return first is not None and sum(bool(NUMBER.fullmatch(cell)) for cell in first.rows[0]) >= _LEAST_NUMBERS
    except UserError:
        return True  # It needs an option.
    return True


def _is_bundle(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return path.suffix == ".eeb"  # a damaged one
    with zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()

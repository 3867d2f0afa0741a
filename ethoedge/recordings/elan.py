"""ELAN's text exports, whose columns are the user's choice.

One form has no header: a tier, perhaps a participant, any of begin, end and duration in up to four time formats,
the value, and perhaps the file's name. The other has a header, and a column for each tier.
"""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import PureWindowsPath
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import NumberedRow, TableHeader, locate, plain_name, rows_under

_TIME = re.compile(r"(?:(\d+):(\d\d):)?(\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?)|\d+:\d\d:\d\d[:;]\d\d")
_TIME_HEADER = re.compile(r"(begin time|end time|duration) - ", re.IGNORECASE)
_NOT_TIERS = ("file", "filepath")
_MOST_FORMATS = 4
_SAME_SECONDS = 0.0025

NumberedCells = tuple[int, list[str]]  # a line's number and its cells


class _Columns(NamedTuple):
    """One way in which a headerless export may be laid out."""

    first: int  # the first column of times
    fields: int  # 3 with a duration, else 2
    formats: int

    @property
    def value(self) -> int:
        """The column of the annotation itself."""
        return self.first + self.fields * self.formats


def has_tier_columns(header: TableHeader) -> bool:
    """Whether a `header` is of the form with a column for each tier."""
    return bool(_TIME_HEADER.match(header.name_of("start")))


def rows_by_tier_columns(header: TableHeader, text: str) -> Iterator[NumberedRow]:
    """A row for each tier's cell in the export `text`, which has this `header`."""
    tiers = {
        f"tier {position}": position
        for position, cell in enumerate(header.cells)
        if cell and not _TIME_HEADER.match(cell) and plain_name(cell) not in _NOT_TIERS
    }
    files = locate(header.cells, {"file": ("file",)})
    times = {
        role: header.column_by_role[role] for role in ("start", "end", "duration") if role in header.column_by_role
    }
    for line, row in rows_under(header._replace(column_by_role=times | tiers | files), text):
        common = {role: row[role] for role in times} | _observation(row.get("file", ""))
        for tier in tiers:
            yield NumberedRow(line, common | {"label": row[tier]})


def headerless_rows(lines: list[NumberedCells]) -> list[NumberedRow]:
    """The annotations in the `lines` of a headerless export, with times in seconds; none if they are not one."""
    widths = range(1, _MOST_FORMATS + 1)
    # Only a duration can be checked against the rest, so a layout with one is tried first.
    layouts = sorted(map(_Columns._make, product((1, 2), (3, 2), widths)), key=lambda own: (-own.fields, -own.value))
    for columns in layouts:
        times = _times_if_fitting(columns, [cells for _, cells in lines])
        if times is not None:
            return list(_as_rows(lines, columns, times))
        misfits = [line for line, cells in lines if _times_if_fitting(columns, [cells]) is None]
        if 0 < 2 * len(misfits) < len(lines):
            raise UserError(f"the times at line {misfits[0]} are not like those of the other rows")
    return []


def _times_if_fitting(columns: _Columns, rows: list[list[str]]) -> list[tuple[float, float]] | None:
    """Each row's begin and end."""
    if not all(
        len(row) >= columns.value and all(map(_TIME.fullmatch, row[columns.first : columns.value])) for row in rows
    ):
        return None
    fields = []
    for first in range(columns.first, columns.value, columns.formats):
        readings = [_seconds([row[at] for row in rows]) for at in range(first, first + columns.formats)]
        known = [seconds for seconds in readings if seconds is not None]
        if not known:
            raise UserError("its times are in frames; export them from ELAN in seconds or milliseconds")
        if not all(_agree(known[0], other) for other in known):
            return None
        fields.append(known[0])
    begins, ends, *durations = fields
    if durations and not _agree([end - begin for begin, end in zip(begins, ends)], durations[0]):
        return None
    are_durations = not durations and 2 * sum(end < begin for begin, end in zip(begins, ends)) >= len(rows)
    return [(begin, begin + end if are_durations else end) for begin, end in zip(begins, ends)]


def _seconds(cells: list[str]) -> list[float] | None:
    """One column. Whole numbers are milliseconds. None is for frames, whose rate the file does not give."""
    if all(map(str.isdigit, cells)):
        return [int(cell) / 1000 for cell in cells]
    parts = [match.groups() for match in map(_TIME.fullmatch, cells) if match and match[3]]
    if len(parts) < len(cells):
        return None
    return [
        3600 * int(hours or 0) + 60 * int(minutes or 0) + float(rest.replace(",", "."))
        for hours, minutes, rest in parts
    ]


def _agree(some: list[float], others: list[float]) -> bool:
    return all(abs(one - other) <= _SAME_SECONDS for one, other in zip(some, others))


def _as_rows(lines: list[NumberedCells], columns: _Columns, times: list[tuple[float, float]]) -> Iterator[NumberedRow]:
    values = [cells[columns.value] if len(cells) > columns.value else "" for _, cells in lines]
    tiers_with_values = {cells[0] for (_, cells), value in zip(lines, values) if value}
    for (line, cells), value, (begin, end) in zip(lines, values, times):
        row = {"start": str(begin), "end": str(end), "subject": cells[1] if columns.first == 2 else ""}
        row["label"] = value if cells[0] in tiers_with_values else cells[0]  # Some make a tier for each behaviour.
        files = [cell for cell in cells[columns.value + 1 :] if cell.lower().endswith(".eaf")]
        yield NumberedRow(line, row | _observation(files[0] if files else ""))


def _observation(file_name: str) -> dict[str, str]:
    """One export may hold several files, each with its own clock."""
    return {"observation": PureWindowsPath(file_name).stem} if file_name else {}

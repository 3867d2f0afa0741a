"""Work out from a text file's first lines where its rows start, and which columns hold what."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, SEPARATORS, split_line
from ethoedge.core.times import EARLIEST_UNIX
from ethoedge.recordings.chosen_columns import chosen_columns
from ethoedge.recordings.headers import TablePlan, heed_units, listed, match_header, no_header_error, plan_by_position
from ethoedge.recordings.layouts import HEADERLESS_LAYOUTS, HeaderlessLayout, Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.preambles import bebe_plan, find_preamble
from ethoedge.signals.sensors import ACCELERATION, ROTATION
from ethoedge.signals.units import sensor_of_unit

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT_MARK = re.compile(r"(?:#|//|%|;(?=\s*[A-Za-z]))\s*")
_ROW_SEPARATORS = ("\t", ";", ",", "|", " ")  # Tabs and semicolons come first, since a comma may be a decimal one.
_DATENUMS = (700_000, 800_000)  # 1916 to 2190, in MATLAB's days
_ROWS_TO_FIT = 20
_LEAST_READINGS = 3  # that differ, in a column of rotation


class FirstRows(NamedTuple):
    """A file's first lines that are mostly numbers."""

    lines_above: int
    separator: str
    rows: list[list[str]]


def sniff(lines: list[str], path: Path, options: ReadOptions) -> TablePlan:
    """The plan for reading a text file.

    Args:
        lines: Its first lines.
        path: The file, whose name and folder some layouts go by.
        options: Its `columns` say what the file does not.
    """
    lines = lines[:HEADER_SEARCH_LINES]
    if not any(line.strip() for line in lines):
        raise UserError("it is empty")
    preamble = find_preamble(lines)
    plan = bebe_plan(path, options)
    if not plan and not chosen_columns(options.columns).positions:
        plan = _plan_from_header(lines, path, options)
    plan = plan or _plan_without_header(lines, path, options, preamble.header if preamble else ())
    if preamble:
        plan.layout = replace(plan.layout, name=preamble.name)
        preamble.heed("\n".join(lines[: plan.skip_lines]), plan)
    return plan


def find_first_rows(lines: list[str]) -> FirstRows | None:
    """The rows among a file's first `lines`. A title may be mostly numbers too, but the next line is not like it."""
    for lines_above, line in enumerate(lines):
        for separator in _ROW_SEPARATORS:
            cells = split_line(line.strip(" "), separator)
            if not _is_mostly_numbers(cells) or _COMMENT_MARK.match(line):
                continue
            rows = _rows_in(lines[lines_above:], separator, most=len(lines))
            if len(rows) == 1 or _is_mostly_numbers(rows[1]):
                return FirstRows(lines_above=lines_above, separator=separator, rows=rows)
    return None


def _is_mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(bool(NUMBER.fullmatch(cell)) for cell in filled) >= max(2, len(filled) / 2)


def _rows_in(lines: list[str], separator: str, most: int) -> list[list[str]]:
    rows = []
    for line in lines:
        cells = split_line(line.strip(" "), separator)
        if any(cells) and (_is_mostly_numbers(cells) or not _COMMENT_MARK.match(line)):
            rows.append(cells)
            if len(rows) == most:
                break
    return rows


def _plan_from_header(lines: list[str], path: Path, options: ReadOptions) -> TablePlan | None:
    """The first header with a time, or else the last: a table of calibrations above the samples has axes too."""
    latest = None
    for line_number, line in enumerate(lines, 1):
        for separator in (*SEPARATORS, " "):
            cells = split_line(line, separator) if separator in line or separator == "," else []
            if _is_mostly_numbers(cells):
                if latest and not _COMMENT_MARK.match(line) and line_number > latest.skip_lines + _ROWS_TO_FIT:
                    return latest
                break
            plan = match_header(cells, path, options) if any(cells) else None
            if not plan or (separator == " " and not (plan.time_role and "ay" in plan.columns)):
                continue  # With spaces, it may be a title that happens to hold the word.
            rows = _rows_in(lines[line_number:], separator, _ROWS_TO_FIT)
            fitted = _fitted_to_rows(cells, rows, plan)
            plan = plan if fitted is cells else match_header(fitted, path, options)
            if plan and (latest is None or latest.header != plan.header):
                latest = replace(plan, separator=separator, skip_lines=line_number)
                _heed_row_of_units(latest, split_line("".join(lines[line_number : line_number + 1]), separator))
            if latest and latest.time_role:
                return latest
            break
    return latest


def _fitted_to_rows(cells: list[str], rows: list[list[str]], plan: TablePlan) -> list[str]:
    """The header with one cell over each column; `cells` itself where they are so already."""
    if not rows:
        return cells
    width = max(map(len, rows))
    named_width = max(position for position, cell in enumerate(cells) if cell) + 1
    used = plan.columns.values()
    if width < named_width and min(used) >= named_width - width:
        if _COMMENT_MARK.match(cells[0]) and named_width == width + 1:
            return cells[1:]  # as in ";Headers, time,Ax,Ay,Az"
    elif _has_row_names(rows, len(cells)):
        return ["", *cells]
    if any(position >= width for role, position in plan.columns.items() if role in ACCELERATION.channels):
        raise UserError(
            f"its header has {named_width} cells ({listed(cells)}) and its rows have {width}; mend the header, or name "
            "the columns by position, as in --columns time,ax,ay,az"
        )
    return cells


def _has_row_names(rows: list[list[str]], header_width: int) -> bool:
    """R's write.table numbers the rows, and gives that column no header."""
    is_wider = all(len(row) == header_width + 1 and row[-1] for row in rows)
    return is_wider and [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]


def _heed_row_of_units(plan: TablePlan, cells: list[str]) -> None:
    axes = [position for role, position in plan.columns.items() if role in ACCELERATION.channels]
    if len(cells) > max(plan.columns.values()) and axes and all(sensor_of_unit(cells[at].strip("[]")) for at in axes):
        plan.skip_lines += 1
        heed_units(plan, [f"[{cell.strip('[]')}]" for cell in cells])


def _plan_without_header(lines: list[str], path: Path, options: ReadOptions, known: tuple[str, ...]) -> TablePlan:
    """By the user's positions, by the header that a logger is `known` to leave out, or by the rows' own looks."""
    first = find_first_rows(lines)
    if first is None:
        filled = [line for line in lines if line.strip()]
        raise no_header_error(max((split_line(filled[0], separator) for separator in SEPARATORS), key=len), options)
    width = len(first.rows[0])
    above = [split_line(line, first.separator) for line in lines[: first.lines_above] if line.strip(",;\t ")]
    header = above[-1] if above and len(above[-1]) == width and all(above[-1][1:-1]) else None

    plan = None
    positions = chosen_columns(options.columns).positions
    if positions:
        plan = plan_by_position(positions, width)
        if header:
            plan.header = header
            heed_units(plan, header)
    elif known:
        plan = match_header([*known, *[""] * width][:width], path, options)
    elif header is None:
        plan = _headerless_plan(first.rows, path, options)
    if plan is None:
        raise no_header_error(above[-1] if above else first.rows[0], options)
    return replace(plan, separator=first.separator, skip_lines=first.lines_above)


def _headerless_plan(rows: list[list[str]], path: Path, options: ReadOptions) -> TablePlan | None:
    for known in HEADERLESS_LAYOUTS:
        if len(known.roles) == len(rows[0]) and _is_a_date(rows[0][known.roles.index("time")]):
            _require_evidence(known, [row for row in rows if len(row) == len(known.roles)])
            layout = Layout(name=known.name, columns={}, unlabelled=known.unlabelled)
            return match_header(list(known.roles), path, options, layout)
    return None


def _is_a_date(stamp: str) -> bool:
    if not NUMBER.fullmatch(stamp):
        return ":" in stamp
    value = float(stamp.replace(",", "."))
    return _DATENUMS[0] < value < _DATENUMS[1] or value >= EARLIEST_UNIX


def _require_evidence(known: HeaderlessLayout, rows: list[list[str]]) -> None:
    """Other loggers put light, temperature, a battery or a compass in as many columns."""
    columns = dict(zip(known.roles, zip(*rows)))
    turns = [columns[role] for role in ROTATION.channels if role in columns]
    is_signed = any(cell.startswith("-") for column in turns for cell in column)
    varies = all(len(set(column)) >= min(_LEAST_READINGS, len(rows)) for column in turns)
    labels_are_codes = all(re.fullmatch(r"-?\d+(\.0)?", cell) for cell in columns.get("label", ()))
    if (turns and not (is_signed and varies)) or not labels_are_codes:
        raise UserError(
            f"it has no header, and nothing shows what its {len(known.roles)} columns hold; name them by position, "
            f"as in --columns time,ax,ay,az or --columns {','.join(role or '-' for role in known.roles)}"
        )

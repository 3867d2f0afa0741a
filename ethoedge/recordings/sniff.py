"""Work out from a text file's first lines where its rows start, and which columns hold what."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, SEPARATORS, locate, read_text, split_line
from ethoedge.core.times import EARLIEST_UNIX
from ethoedge.recordings.headers import TablePlan, match_header, no_header_error
from ethoedge.recordings.layouts import BEBE, HEADERLESS_LAYOUTS, ROLES, Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.sensors import ACCELERATION

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_ROW_SEPARATORS = ("\t", ";", ",", "|", " ")  # Tabs and semicolons come first, since a comma may be a decimal one.
_SKIPPING_ROLES = ("", "-", "skip")
_EARLIEST_DATENUM = 700_000  # 1916, in MATLAB's days
_LATEST_DATENUM = 800_000  # 2190
_ACTIGRAPH_PREAMBLE_LINES = 10
_SHOWN_LINE_CHARACTERS = 80


class _FirstRow(NamedTuple):
    """A file's first line that is mostly numbers."""

    lines_above: int
    separator: str
    cells: list[str]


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
    first_row = _find_first_row(lines)
    plan = (
        _actigraph_plan(lines, first_row, path, options)
        or _plan_from_users_positions(first_row, options)
        or _bebe_plan(path)
        or _plan_from_header(lines, path, options)
    )
    if plan:
        return plan

    cells_above = _cells_above(lines, first_row) if first_row else None
    if first_row and not options.columns:
        has_unknown_header = cells_above is not None and len(cells_above) == len(first_row.cells)
        plan = None if has_unknown_header else _headerless_plan(first_row)
        if plan:
            return plan
    if cells_above is None:
        raise no_header_error([lines[0][:_SHOWN_LINE_CHARACTERS]], options)
    raise no_header_error(cells_above, options)


def _find_first_row(lines: list[str]) -> _FirstRow | None:
    for lines_above, line in enumerate(lines):
        for separator in _ROW_SEPARATORS:
            cells = split_line(line.strip(), separator)
            numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
            if len(numbers) >= max(2, len(cells) / 2):
                return _FirstRow(lines_above=lines_above, separator=separator, cells=cells)
    return None


def _cells_above(lines: list[str], first_row: _FirstRow) -> list[str] | None:
    """The cells of the last line with text above the first row, if there is one."""
    above = [line for line in lines[: first_row.lines_above] if line.strip()]
    return split_line(above[-1], first_row.separator) if above else None


def _plan_from_header(lines: list[str], path: Path, options: ReadOptions) -> TablePlan | None:
    for line_number, line in enumerate(lines, 1):
        for separator in (*SEPARATORS, " "):
            plan = match_header(split_line(line, separator), path, options)
            if not plan:
                continue
            if separator == " " and not {"time", "ay"} <= set(plan.columns):
                continue  # It is a title that happens to hold the word.
            return replace(plan, separator=separator, skip_lines=line_number)
    return None


def _plan_by_position(layout: Layout, roles: tuple[str, ...], first_row: _FirstRow) -> TablePlan:
    unknown = set(roles) - {*ROLES, *_SKIPPING_ROLES}
    if unknown:
        raise UserError(f"--columns: unknown role {min(unknown)!r}; choose from {', '.join(ROLES)}, or - to skip")
    width = len(first_row.cells)
    if len(roles) > width:
        raise UserError(f"--columns names {len(roles)} columns, and line {first_row.lines_above + 1} has {width}")
    return TablePlan(
        layout=layout,
        columns={role: position for position, role in enumerate(roles) if role in ROLES},
        header=list(roles) + [""] * (width - len(roles)),
        separator=first_row.separator,
        skip_lines=first_row.lines_above,
    )


def _plan_from_users_positions(first_row: _FirstRow | None, options: ReadOptions) -> TablePlan | None:
    if not first_row or not options.columns or "=" in options.columns:
        return None
    roles = tuple(role.strip().lower() for role in options.columns.split(","))
    return _plan_by_position(Layout(name="table", columns={}), roles, first_row)


def _headerless_plan(first_row: _FirstRow) -> TablePlan | None:
    for known in HEADERLESS_LAYOUTS:
        if len(known.roles) != len(first_row.cells):
            continue
        time_role = _role_of_dated_stamp(first_row.cells[known.roles.index("time")])
        if time_role:
            roles = tuple(time_role if role == "time" else role for role in known.roles)
            layout = Layout(name=known.name, columns={}, unlabelled=known.unlabelled)
            return _plan_by_position(layout, roles, first_row)
    return None


def _role_of_dated_stamp(stamp: str) -> str | None:
    """The role of a column that starts with `stamp`, or None where it may not be a time at all."""
    if not _NUMBER.fullmatch(stamp):
        return "time" if ":" in stamp else None
    value = float(stamp.replace(",", "."))
    if _EARLIEST_DATENUM < value < _LATEST_DATENUM:
        return "datenum"
    return "time" if value >= EARLIEST_UNIX else None


def _bebe_plan(path: Path) -> TablePlan | None:
    """BEBE's clips have no header. A file beside their folder names the columns, the rate and the labels."""
    folder = path.resolve().parent
    metadata_path = folder.parent / "dataset_metadata.yaml"
    if folder.name != "clip_data" or not metadata_path.exists():
        return None
    import yaml

    try:
        metadata = yaml.safe_load(read_text(metadata_path))
        header = [str(name) for name in metadata["clip_column_names"]]
        # Label 0 is "unknown".
        labels = {str(number): str(name) if number else "" for number, name in enumerate(metadata["label_names"])}
        return TablePlan(
            layout=BEBE,
            columns=locate(header, BEBE.columns),
            header=header,
            rate=float(metadata["sr"]),
            label_by_number=labels,
        )
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{metadata_path} needs sr, clip_column_names and label_names ({type(error).__name__})"
        ) from None


def _actigraph_plan(
    lines: list[str], first_row: _FirstRow | None, path: Path, options: ReadOptions
) -> TablePlan | None:
    """ActiLife states the rate, the start and the device in a preamble. The header below it is optional."""
    if "created by actigraph" not in lines[0].lower():
        return None
    preamble = "\n".join(lines[:_ACTIGRAPH_PREAMBLE_LINES])

    def stated(pattern: str) -> str:
        match = re.search(pattern, preamble, re.IGNORECASE)
        return match[1] if match else ""

    epoch = stated(r"Epoch Period \S+ ([\d:]+)")
    if epoch.strip("0:"):  # Raw samples have an epoch of 00:00:00.
        raise UserError(f"it holds activity counts for epochs of {epoch}, not raw samples; export RAW from ActiLife")

    plan = _plan_from_header(lines, path, options)
    if not plan and first_row:
        plan = _plan_by_position(Layout(name="ActiGraph", columns={}), ACCELERATION.channels, first_row)
    if not plan:
        return None

    rate = stated(r"at (\d+) Hz")
    start_date = stated(r"Start Date ([\d/.-]+)")
    start_time = stated(r"Start Time ([\d:]+)")
    date_format = stated(r"date format (\S+)").lower()  # such as m/d/yyyy
    return replace(
        plan,
        rate=float(rate) if rate else None,
        start=f"{start_date} {start_time}".strip(),
        date_order="".join(letters[0] for letters in re.findall("d+|m+|y+", date_format)),
        animal=stated(r"Serial Number: (\w+)"),
    )

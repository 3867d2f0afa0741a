"""Match a header against the layouts, to make the plan by which a file is read."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import locate
from ethoedge.recordings.layouts import LABEL_ROLES, LAYOUTS, PLAIN, ROLES, HeadersByRole, Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.units import is_unit

_IN_BRACKETS = re.compile(r"[(\[](.+?)[)\]]")
_SHOWN_HEADER_CHARACTERS = 160


@dataclass
class TablePlan:
    """How to read one file: its layout, and what the file says about itself."""

    layout: Layout
    columns: dict[str, int]  # the position of each role
    header: list[str]  # a cell for each column of the file
    separator: str = ","
    skip_lines: int = 0  # before the first row
    units: str = ""  # the layout's, and then the header's, written as for --units
    rate: float | None = None  # samples a second, where the rows have no times
    start: str = ""  # the first sample's date, where the rows have no times
    date_order: str = ""
    animal: str = ""  # where the rows name none
    label_by_number: dict[str, str] = field(default_factory=dict)  # where animals and labels are written as numbers


def match_header(cells: list[str], path: Path, options: ReadOptions) -> TablePlan | None:
    """The plan from the first layout that fits, or None if this is not a known header.

    Args:
        cells: The line that may be a header.
        path: The file, whose name some layouts go by.
        options: Its `columns`, where they name headers, take the place of every layout.
    """
    for layout in _layouts_to_try(path, options):
        columns = locate(cells, layout.columns)
        if set(layout.required) <= set(columns):
            plan = TablePlan(layout=layout, columns=columns, header=cells, units=layout.units, rate=layout.rate)
            if layout.folder_names_animal:
                plan.animal = path.resolve().parent.name
            _heed_units_in_header(plan)
            return plan
    return None


def no_header_error(cells: list[str], options: ReadOptions) -> UserError:
    """The error for a file whose likeliest header, `cells`, fits neither a layout nor the columns in `options`."""
    wanted = f"the columns {options.columns}" if options.columns else "an acceleration column ax"
    found = ", ".join(cells)[:_SHOWN_HEADER_CHARACTERS]
    return UserError(
        f"no header has {wanted} (found: {found!r}); the plain table has animal,time,ax,ay,az, "
        "or name your columns as in --columns time=Stamp,ax=X,ay=Y,az=Z"
    )


def _layouts_to_try(path: Path, options: ReadOptions) -> list[Layout]:
    if "=" in options.columns:
        return [_users_layout(options.columns)]
    return [layout for layout in LAYOUTS if not layout.file_pattern or re.fullmatch(layout.file_pattern, path.name)]


def _users_layout(columns: str) -> Layout:
    """`role=Header` pairs on top of the plain table. `label=a+b` joins columns as multiple labels."""
    chosen: HeadersByRole = {}
    for pair in columns.split(","):
        role, _, header = (part.strip() for part in pair.partition("="))
        if role not in ROLES or not header:
            raise UserError(f"--columns: {pair!r} is not role=Header with a role among {', '.join(ROLES)}")
        if role == "label":
            for label_role, label_header in zip(LABEL_ROLES, header.split("+")):
                chosen[label_role] = (label_header,)
        else:
            chosen[role] = (header,)

    # A header that the user has given to one role does not keep its usual role too.
    taken = {header.lower() for (header,) in chosen.values()}
    usual = {role: tuple(name for name in names if name not in taken) for role, names in PLAIN.columns.items()}
    return Layout(name="table", columns=usual | chosen, required=tuple(chosen), first_label_leads=True)


def _heed_units_in_header(plan: TablePlan) -> None:
    """Put the units of headers such as `ax (m/s²)` and `time [ms]` into the plan."""
    for role, position in list(plan.columns.items()):
        bracketed = _IN_BRACKETS.search(plan.header[position])
        if not bracketed:
            continue
        unit = bracketed[1]
        if role in CHANNELS and is_unit(unit):
            plan.units += f",{role}:{unit}"
        elif role == "time" and unit.lower() == "ms":
            plan.columns["millis"] = plan.columns.pop("time")

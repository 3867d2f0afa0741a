"""Match a header against the layouts, to make the plan by which a file is read."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ethoedge.core.dates import zone_in
from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import locate, plain_name
from ethoedge.recordings import header_words
from ethoedge.recordings.chosen_columns import chosen_columns
from ethoedge.recordings.layouts import LABEL_ROLES, LAYOUTS, PLAIN, POSSIBLE_ANIMAL, TIME_ROLES, Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.sensors import ACCELERATION, CHANNELS, ROTATION, SENSOR_OF
from ethoedge.signals.units import sensor_of_unit

_MOST_HEADERS_SHOWN = 80


class NoHeader(UserError):
    """Nothing shows that a file holds samples."""


@dataclass
class TablePlan:
    """How to read one file: its layout, and what the file says about itself."""

    layout: Layout
    columns: dict[str, int]  # the position of each role
    header: list[str]  # a cell for each column of the file
    separator: str = ","
    skip_lines: int = 0  # before the first row
    units: str = ""  # the layout's, and then the header's, written as for --units
    rate: float | None = None  # samples a second, as the file itself states
    start: str = ""  # the date from which its rows or its seconds count
    date_order: str = ""
    seconds_ahead_of_utc: float | None = None  # where the file names its zone once, for all its times
    animal: str = ""  # where the rows name none
    serial_number: str = ""  # of the logger, which stands for an animal that nothing names
    first_label_leads: bool = False  # whether a row with no first label is unlabelled, whatever its others say
    label_by_number: dict[str, str] = field(default_factory=dict)  # where animals and labels are written as numbers

    @property
    def time_role(self) -> str | None:
        """None for a table with no times."""
        return next((role for role in TIME_ROLES if role in self.columns), None)

    @property
    def used(self) -> dict[str, str]:
        """The header of each role that is read."""
        return {role: self._called(position) for role, position in self.columns.items() if role != POSSIBLE_ANIMAL}

    @property
    def unused(self) -> list[str]:
        """The other headers."""
        used = {position for role, position in self.columns.items() if role != POSSIBLE_ANIMAL}
        is_named = any(self.header)
        return [self._called(at) for at, cell in enumerate(self.header) if at not in used and (cell or not is_named)]

    def _called(self, position: int) -> str:
        return self.header[position] or f"column {position + 1}"


def match_header(cells: list[str], path: Path, options: ReadOptions, layout: Layout | None = None) -> TablePlan | None:
    """The plan for a table with this header, or None if it does not have what samples need.

    Args:
        cells: The line that may be a header.
        path: The file, whose name some layouts go by.
        options: Its `columns` win over the layout's.
        layout: The file's, where something other than its header has shown it.
    """
    chosen = chosen_columns(options.columns)
    if chosen.positions:
        return plan_by_position(chosen.positions, width=len(cells))
    named = {role: _position_of(header, cells) for role, header in chosen.headers.items()}
    columns = {role: position for role, position in named.items() if position is not None}
    if len(columns) < len(named):
        return None

    names = [plain_name(cell) for cell in cells]
    layout = layout or next((known for known in LAYOUTS if _fits(known, names, path)), PLAIN)
    plan = TablePlan(layout=layout, columns=columns, header=cells, first_label_leads="label" in columns)
    # A column that the user has given to one role does not keep its usual role too.
    free = ["" if position in columns.values() else cell for position, cell in enumerate(cells)]
    settled = {*columns, *chosen.left_out}
    for kin in (TIME_ROLES, LABEL_ROLES):
        if settled.intersection(kin):
            settled.update(kin)
    own = {role: headers for role, headers in layout.columns.items() if role not in settled}
    if _takes_another_sensor(columns, layout, names):
        own = {role: headers for role, headers in own.items() if role not in CHANNELS}
    else:
        plan.units = layout.units
    columns |= locate(free, own)
    if "tag" in columns and "animal" not in columns:
        columns["animal"] = columns.pop("tag")
    _add_usual_columns(columns, cells, settled, has_stated_rate=bool(options.rate or options.assumed_rate))
    if "burst" not in columns and not set(ACCELERATION.channels) & set(columns):
        return None

    if "speed" in columns and plain_name(cells[columns["speed"]]) == "speed":
        plan.units += ",m/s"  # The plain table's column has the plain table's unit.
    if layout.folder_names_animal:
        plan.animal = path.resolve().parent.name
    plan.seconds_ahead_of_utc = 0 if layout.is_utc else None
    heed_units(plan, cells)
    return plan


def plan_by_position(roles: tuple[str, ...], width: int, layout: Layout | None = None) -> TablePlan:
    """The plan for a table of `width` columns, the first of which have these `roles`, in a `layout` if one is known."""
    if len(roles) > width:
        raise UserError(f"--columns names {len(roles)} columns, and its rows have {width}")
    return TablePlan(
        layout=layout or Layout(name="table", columns={}),
        columns={role: position for position, role in enumerate(roles) if role},
        header=[""] * width,
    )


def no_header_error(cells: list[str], options: ReadOptions) -> NoHeader:
    """The error for a file whose likeliest header, `cells`, fits neither a layout nor the columns in `options`."""
    missing = [name for name in chosen_columns(options.columns).headers.values() if _position_of(name, cells) is None]
    wanted = f"a column {missing[0]!r}" if missing else "acceleration columns such as ax, ay, az"
    return NoHeader(
        f"no header has {wanted} (found: {listed(cells)}); the plain table has animal,time,ax,ay,az, or name your "
        "columns as in --columns time=Stamp,ax=X,ay=Y,az=Z, or by position as in --columns time,-,ax,ay,az"
    )


def listed(cells: list[str]) -> str:
    """A header's `cells`, for a message."""
    return ", ".join(repr(cell[:_MOST_HEADERS_SHOWN]) for cell in cells[:_MOST_HEADERS_SHOWN] if cell)


def _position_of(header: str, cells: list[str]) -> int | None:
    exact = [position for position, cell in enumerate(cells) if cell.casefold() == header.strip().casefold()]
    return exact[0] if len(exact) == 1 else locate(cells, {"": (header,)}).get("")


def _fits(layout: Layout, names: list[str], path: Path) -> bool:
    if layout.file_pattern and not re.fullmatch(layout.file_pattern, path.name):
        return False
    has_roles = all(any(plain_name(header) in names for header in layout.columns[role]) for role in layout.required)
    return has_roles and all(plain_name(header) in names for header in layout.signature)


def _takes_another_sensor(chosen: dict[str, int], layout: Layout, names: list[str]) -> bool:
    """The layout's units and its gyroscope go with its own accelerometer, in whatever order the axes are taken."""
    own_names = {plain_name(header) for role in ACCELERATION.channels for header in layout.columns.get(role, ())}
    return any(names[chosen[role]] not in own_names for role in ACCELERATION.channels if role in chosen)


def _add_usual_columns(columns: dict[str, int], cells: list[str], settled: set[str], has_stated_rate: bool) -> None:
    """Add to `columns` what the plain table and the headers' own words give for the roles that are not `settled`."""

    def free() -> list[str]:
        return ["" if position in columns.values() else cell for position, cell in enumerate(cells)]

    def is_open(*roles: str) -> bool:
        return not any(role in columns or role in settled for role in roles)

    if "burst" not in columns:
        _add_sensors(columns, cells, settled)
    columns |= locate(free(), {role: names for role, names in PLAIN.columns.items() if is_open(role)})
    if is_open(*TIME_ROLES):
        position = header_words.find_time(free(), loosely=not has_stated_rate)
        if position is not None:
            columns["time"] = position
    if "time" in columns and is_open("date"):
        position = header_words.find_date(free(), cells[columns["time"]])
        if position is not None:
            columns["date"] = position
    if is_open("animal"):
        position = header_words.find_possible_animal(free())
        if position is not None:
            columns[POSSIBLE_ANIMAL] = position


def _add_sensors(columns: dict[str, int], cells: list[str], settled: set[str]) -> None:
    """Add the axes that headers such as `acc_x` name, and ask where there are two accelerometers."""
    accelerometers = header_words.find_axes(cells, ACCELERATION)
    taken = {columns[role] for role in ACCELERATION.channels if role in columns}
    if taken:
        accelerometers = [axes for axes in accelerometers if taken <= set(axes.positions)]
    if len(accelerometers) > 1:
        choices = [
            "--columns '"
            + ",".join(f"{role}={cells[at]}" for role, at in zip(ACCELERATION.channels, axes.positions))
            + "'"
            for axes in accelerometers
        ]
        raise UserError(f"it has {len(choices)} accelerometers; choose one with {' or '.join(choices)}")
    gyroscopes = header_words.find_axes(cells, ROTATION)
    if len(gyroscopes) > 1 or len(header_words.find_axes(cells, ACCELERATION)) > 1:
        places = [axes.place for axes in accelerometers]
        gyroscopes = [axes for axes in gyroscopes if axes.place in places]
    if any(role in columns for role in ROTATION.channels):
        gyroscopes = [axes for axes in gyroscopes if set(axes.positions) & set(columns.values())]

    for sensor, found in ((ACCELERATION, accelerometers), (ROTATION, gyroscopes)):
        if len(found) == 1:
            for role, position in zip(sensor.channels, found[0].positions):
                if role not in columns and role not in settled and position not in columns.values():
                    columns[role] = position


def heed_units(plan: TablePlan, headers: list[str]) -> None:
    """Put in a `plan` the units and the zone of `headers` such as `ax (m/s²)`, `time [ms]` and `Time (UTC)`."""
    for role, position in list(plan.columns.items()):
        header = headers[position]
        if role in CHANNELS:
            _, unit = header_words.name_and_unit(header)
            sensor = sensor_of_unit(unit)
            if sensor not in (None, SENSOR_OF[role]):
                raise UserError(
                    f"{header!r} is not in a unit of {SENSOR_OF[role].name}; name the columns with --columns"
                )
            plan.units += f",{role}:{unit}" if unit else ""
        elif role in ("time", "date") and zone_in(header) is not None:
            plan.seconds_ahead_of_utc = zone_in(header)
        if role == "time":
            plan.columns[header_words.time_role(header)] = plan.columns.pop("time")

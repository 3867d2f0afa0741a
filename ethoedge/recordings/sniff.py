"""Work out from a file's first lines which columns hold what."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, SEPARATORS, locate, read_text, split_line
from ethoedge.core.times import EARLIEST_UNIX
from ethoedge.recordings.layouts import BEBE, FIVE_GOATS, HEADERLESS, LABELS, LAYOUTS, PLAIN, ROLES, Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.sensors import ACCELERATION, CHANNELS
from ethoedge.signals.units import is_unit

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_DATENUM_RANGE = (700_000, 800_000)


@dataclass
class TablePlan:
    layout: Layout
    columns: dict[str, int]
    header: list[str]
    separator: str = ","
    skip_lines: int = 0
    units: str = ""
    rate: float | None = None
    start: str = ""  # the first sample's date, where the rows have none
    date_order: str = ""
    animal: str = ""
    label_names: dict[str, str] = field(default_factory=dict)


def _chosen_layout(columns: str) -> Layout:
    """`role=Header` pairs on top of the plain table. `label=a+b` joins columns as multiple labels."""
    chosen: dict[str, tuple[str, ...]] = {}
    for pair in columns.split(","):
        role, _, header = (part.strip() for part in pair.partition("="))
        if role not in ROLES or not header:
            raise UserError(f"--columns: {pair!r} is not role=Header with a role among {', '.join(ROLES)}")
        chosen |= {r: (h,) for r, h in zip(LABELS, header.split("+"))} if role == "label" else {role: (header,)}
    taken = {names[0].lower() for names in chosen.values()}
    rest = {role: tuple(name for name in names if name not in taken) for role, names in PLAIN.columns.items()}
    return Layout("table", rest | chosen, tuple(chosen), first_label_leads=True)


def match_header(cells: list[str], path: Path, options: ReadOptions) -> TablePlan | None:
    if "=" in options.columns:
        layouts: tuple[Layout, ...] = (_chosen_layout(options.columns),)
    else:
        layouts = (FIVE_GOATS, *LAYOUTS) if re.fullmatch(r"pos_[A-Za-z]\.csv", path.name) else LAYOUTS
    for layout in layouts:
        if set(layout.required) <= set(columns := locate(cells, layout.columns)):
            plan = TablePlan(layout, columns, cells, units=layout.units, rate=layout.rate)
            plan.animal = path.resolve().parent.name if layout is FIVE_GOATS else ""
            for role, at in list(columns.items()):
                unit = re.search(r"[(\[](.+?)[)\]]", cells[at])
                if unit and role in CHANNELS and is_unit(unit[1]):
                    plan.units += f",{role}:{unit[1]}"
                elif unit and role == "time" and unit[1].lower() == "ms":
                    columns["millis"] = columns.pop("time")
            return plan
    return None


def _first_data_line(lines: list[str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(lines):
        for separator in ("\t", ";", ",", "|", " "):
            cells = split_line(line.strip(), separator)
            if len(cells) > 1 and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(2, len(cells) / 2):
                return number, separator, cells
    return None


def _by_position(name: str, roles: tuple[str, ...], data: tuple[int, str, list[str]]) -> TablePlan:
    number, separator, cells = data
    if unknown := set(roles) - {*ROLES, "", "-", "skip"}:
        raise UserError(f"--columns: unknown role {sorted(unknown)[0]!r}; choose from {', '.join(ROLES)}, or - to skip")
    if len(roles) > len(cells):
        raise UserError(f"--columns names {len(roles)} columns, and line {number + 1} has {len(cells)}")
    columns = {role: at for at, role in enumerate(roles) if role in ROLES}
    header = [roles[at] if at < len(roles) else "" for at in range(len(cells))]
    return TablePlan(Layout(name, {}, unlabelled=("-1",) * (name == "gull rows")), columns, header, separator, number)


def _headerless(data: tuple[int, str, list[str]]) -> TablePlan | None:
    name, roles = HEADERLESS.get(len(data[2]), ("", ()))
    if not name:
        return None
    stamp = data[2][roles.index("time")]
    if _NUMBER.fullmatch(stamp):
        value = float(stamp.replace(",", "."))
        if _DATENUM_RANGE[0] < value < _DATENUM_RANGE[1]:
            roles = tuple("datenum" if role == "time" else role for role in roles)
        elif value < EARLIEST_UNIX:
            return None
    elif ":" not in stamp:
        return None
    return _by_position(name, roles, data)


def _bebe(path: Path) -> TablePlan | None:
    described = path.resolve().parent.parent / "dataset_metadata.yaml"
    if path.resolve().parent.name != "clip_data" or not described.exists():
        return None
    import yaml

    try:
        metadata = yaml.safe_load(read_text(described))
        header = [str(name) for name in metadata["clip_column_names"]]
        names = {str(code): str(name) if code else "" for code, name in enumerate(metadata["label_names"])}
        return TablePlan(BEBE, locate(header, BEBE.columns), header, rate=float(metadata["sr"]), label_names=names)
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{described} needs sr, clip_column_names and label_names ({type(error).__name__})") from None


def _actigraph_preamble(preamble: str) -> dict:
    def found(pattern: str) -> str:
        match = re.search(pattern, preamble, re.IGNORECASE)
        return match[1] if match else ""

    if (epoch := found(r"Epoch Period \S+ ([\d:]+)")).strip("0:"):
        raise UserError(f"it holds activity counts for epochs of {epoch}, not raw samples; export RAW from ActiLife")
    order = "".join(part[0] for part in re.findall("d+|m+|y+", found(r"date format (\S+)").lower()))
    rate = found(r"at (\d+) Hz")
    start = found(r"Start Date ([\d/.-]+)") + " " + found(r"Start Time ([\d:]+)")
    serial = found(r"Serial Number: (\w+)")
    return {"rate": float(rate) if rate else None, "start": start.strip(), "date_order": order, "animal": serial}


def sniff(lines: list[str], path: Path, options: ReadOptions) -> TablePlan:
    lines = lines[:HEADER_SEARCH_LINES]
    if not any(line.strip() for line in lines):
        raise UserError("it is empty")
    if "created by actigraph" in lines[0].lower():
        stated = _actigraph_preamble("\n".join(lines[:10]))
        named = _with_header(lines, path, options)
        if not named and (data := _first_data_line(lines)):
            named = _by_position("ActiGraph", ACCELERATION.channels, data)
        if named:
            return replace(named, **stated)
    data = _first_data_line(lines)
    if options.columns and "=" not in options.columns and data:
        return _by_position("table", tuple(role.strip().lower() for role in options.columns.split(",")), data)
    if plan := _bebe(path) or _with_header(lines, path, options):
        return plan
    above = [line for line in lines[: data[0]] if line.strip()] if data else []
    has_header = data and above and len(split_line(above[-1], data[1])) == len(data[2])
    if data and not has_header and not options.columns and (plan := _headerless(data)):
        return plan
    raise no_header(split_line(above[-1], data[1]) if data and above else [lines[0][:80]], options)


def no_header(cells: list[str], options: ReadOptions) -> UserError:
    wanted = f"the columns {options.columns}" if options.columns else "an acceleration column ax"
    return UserError(
        f"no header has {wanted} (found: {', '.join(cells)[:160]!r}); the plain table has animal,time,ax,ay,az, "
        "or name your columns as in --columns time=Stamp,ax=X,ay=Y,az=Z"
    )


def _with_header(lines: list[str], path: Path, options: ReadOptions) -> TablePlan | None:
    for number, line in enumerate(lines):
        for separator in (*SEPARATORS, " "):
            if plan := match_header(split_line(line, separator), path, options):
                if separator == " " and not {"time", "ay"} <= set(plan.columns):
                    continue  # a title that happens to hold the word
                plan.separator, plan.skip_lines = separator, number + 1
                return plan
    return None

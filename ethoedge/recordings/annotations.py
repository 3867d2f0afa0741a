"""Annotation exports from BORIS, ELAN, Observer, Raven, Audacity or a plain table, as intervals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.dates import zone_in
from ethoedge.core.errors import UserError, naming
from ethoedge.core.text_tables import (
    SEPARATORS,
    NumberedRow,
    TableHeader,
    find_header,
    name_key,
    plain_name,
    read_text,
    rows_under,
    split_line,
    tidy_name,
)
from ethoedge.core.times import EARLIEST_UNIX, TimeParser, fixed_zone, time_zone
from ethoedge.recordings import elan

NO_SUBJECT = "no focal subject"  # as BORIS writes it, in lower case


def _with_units(*names: str) -> tuple[str, ...]:
    units = ("", "s", "sec", "seconds", "utc", "ss.msec", "hh:mm:ss.ms", "ms", "msec")
    return tuple(f"{name} {word} {unit}" for name in names for word in ("", "time") for unit in units)


_COMMON_COLUMNS = {
    "label": ("label", "behavior", "behaviour", "annotation"),
    "subject": ("subject", "animal", "participant", "animal id", "individual"),
    "observation": ("observation", "observation id"),
    "recording": ("recording",),
    "date": ("date",),
    "own offset": ("time offset",),  # which BORIS has added to each time
}
_INTERVAL_COLUMNS = {
    **_COMMON_COLUMNS,
    "start": _with_units("start", "begin", "onset"),
    "end": _with_units("end", "stop", "offset"),
    "duration": _with_units("duration"),
}
_EVENT_COLUMNS = {
    **_COMMON_COLUMNS,
    "start": ("time", "time relative sf"),
    "status": ("status", "behavior type", "event type"),
}
_TIME_ROLES = ("start", "end", "duration")

_MODIFIER = re.compile(r"modifiers?\d*")
_IN_MILLISECONDS = re.compile(r"(?<![a-z])(?<!ss\.)(ms|msec)\W*$", re.IGNORECASE)
_IN_PREAMBLE = r'(?im)^"?{}"?[,;\t]"?([^,;\t"\n]+)'
_CLOCK_FACE = re.compile(r"(?:(?P<hours>\d+):|(?=.*[.,]))(?P<minutes>\d\d?):(?P<seconds>\d\d(?:[.,]\d+)?)")
_TIME_LIKE = re.compile(r"\d[\d:]*([.,]\d*)?([eE][-+]?\d+)?")
_AUDACITY_FREQUENCY_MARK = "\\"  # starts the line that gives a label's range of frequencies


class Annotation(NamedTuple):
    """One behaviour, seen from `start` to `end`: seconds into a video, or UTC seconds."""

    start: float
    end: float  # equal to start for a point event
    label: str
    subject: str = ""  # the annotator's name for the animal
    observation: str = ""  # the video
    recording: str = ""  # the data's recording, where the file names it
    modifiers: tuple[str, ...] = ()
    own_offset: float = 0.0  # that the annotation tool had added to its times, and that is taken off them here


def read_annotations(path: Path, zone: str = "UTC", date_order: str = "") -> list[Annotation]:
    """Read the annotations that have a label; there must be some.

    Args:
        path: The export. Where it names no observation, its own name without the ending is taken.
        zone: The time zone of dates that name none.
        date_order: As for --date-order.
    """
    text = read_text(path)
    with naming(path):
        header, rows = _find_rows(text)
    own_zone = zone_in(header.name_of("start")) if header else None
    stated = {"observation": path.stem} | _stated_in_preamble(text, header)
    rows = [NumberedRow(line, stated | _with_dates(row)) for line, row in rows]
    times = TimeParser(
        time_zone(zone) if own_zone is None else fixed_zone(own_zone),
        date_order,
        cells=[row.get(role, "") for _, row in rows for role in ("start", "end")],
    )
    parser = _AnnotationParser(times, header)
    annotations: list[Annotation] = []
    for line, row in rows:
        with naming(path, line):
            annotations += parser.take(row)
    with naming(path):
        parser.finish()
    annotations = [annotation for annotation in annotations if annotation.label]
    if not annotations:
        raise UserError(
            f"{path} has no annotations; it needs a header with start, end and label, and rows with a label. "
            "From a BORIS or ELAN project, export the events or tab-delimited text"
        )
    return annotations


def _find_rows(text: str) -> tuple[TableHeader | None, list[NumberedRow]]:
    header = (
        find_header(text, _INTERVAL_COLUMNS, {"start", "end"})
        or find_header(text, _EVENT_COLUMNS, {"start", "status", "label"})
        or find_header(text, _INTERVAL_COLUMNS, {"start", "duration"})
    )
    if header is None:
        return None, _headerless_rows(text)
    if elan.has_tier_columns(header):
        return header, list(elan.rows_by_tier_columns(header, text))
    if "label" not in header.column_by_role:
        raise UserError(f"its header has no label column (found: {', '.join(header.cells)}); call one label")
    modifiers = {f"modifier {at}": at for at, cell in enumerate(header.cells) if _MODIFIER.fullmatch(plain_name(cell))}
    return header, list(rows_under(header._replace(column_by_role=header.column_by_role | modifiers), text))


def _stated_in_preamble(text: str, header: TableHeader | None) -> dict[str, str]:
    """Older versions of BORIS give these once, above the header."""
    preamble = "\n".join(text.split("\n", header.line)[: header.line - 1]) if header else ""
    keys = {"observation": "observation id", "own offset": r"time offset \(s\)"}
    matches = {role: re.search(_IN_PREAMBLE.format(key), preamble) for role, key in keys.items()}
    return {role: match[1].strip() for role, match in matches.items() if match}


def _with_dates(row: dict[str, str]) -> dict[str, str]:
    """Times of day go with the row's date."""
    if not row.get("date"):
        return row
    return row | {
        role: f"{row['date']} {row[role]}" for role in ("start", "end") if re.match(r"\d\d?:", row.get(role, ""))
    }


class _AnnotationParser:
    """Parses one file's rows, which are intervals, or events that start and stop them."""

    def __init__(self, times: TimeParser, header: TableHeader | None) -> None:
        self._times = times
        self._in_milliseconds = {
            role for role in _TIME_ROLES if header and _IN_MILLISECONDS.search(header.name_of(role))
        }
        self._started_at: dict[Annotation, float] = {}

    def take(self, row: dict[str, str]) -> Iterator[Annotation]:
        """The annotation that a `row` gives or completes, if any."""
        untimed = self._untimed(row)
        start = self._seconds(row, "start")
        status = row.get("status", "").lower().removeprefix("state ")
        if status == "start":
            self._started_at[untimed] = start
        elif status == "stop":
            started = self._started_as(untimed)
            yield _timed(started, self._started_at.pop(started), start)
        elif row.get("end"):
            yield _timed(untimed, start, self._seconds(row, "end"))
        elif row.get("duration"):
            yield _timed(untimed, start, start + self._seconds(row, "duration"))
        else:
            yield _timed(untimed, start, start)

    def finish(self) -> None:
        """Refuse a state that is still open."""
        if self._started_at:
            raise UserError(f"{next(iter(self._started_at)).label!r} starts and never stops")

    def _started_as(self, stopped: Annotation) -> Annotation:
        """The start with the same modifiers, or else the only one of that behaviour."""
        if stopped in self._started_at:
            return stopped
        alike = [started for started in self._started_at if _who_and_what(started) == _who_and_what(stopped)]
        if len(alike) != 1:
            raise UserError(f"{stopped.label!r} stops without having started")
        return alike[0]

    def _untimed(self, row: dict[str, str]) -> Annotation:
        """Who did what, with times of 0."""
        subject = row.get("subject", "")
        own_offset = self._seconds(row, "own offset") if row.get("own offset") else 0.0
        modifiers = [part for role, cell in row.items() if role.startswith("modifier") for part in cell.split("|")]
        return Annotation(
            start=0,
            end=0,
            label=row["label"],
            subject="" if subject.lower() == NO_SUBJECT else subject,
            observation=row["observation"],
            recording=row.get("recording", ""),
            modifiers=tuple(part for part in modifiers if part not in ("", "None")),
            own_offset=own_offset if own_offset < EARLIEST_UNIX else 0.0,  # A date makes the times dates, as they stay.
        )

    def _seconds(self, row: dict[str, str], role: str) -> float:
        face = _CLOCK_FACE.fullmatch(row[role])
        if face:
            return int(face["hours"] or 0) * 3600 + int(face["minutes"]) * 60 + self._times.seconds(face["seconds"])
        return self._times.seconds(row[role]) / (1000 if role in self._in_milliseconds else 1)


def _who_and_what(annotation: Annotation) -> list[str]:
    return [name_key(name) for name in (annotation.observation, annotation.subject, annotation.label)]


def _timed(untimed: Annotation, start: float, end: float) -> Annotation:
    if end < start:
        raise UserError("it ends before it starts")
    return untimed._replace(start=start - untimed.own_offset, end=end - untimed.own_offset)


def _headerless_rows(text: str) -> list[NumberedRow]:
    """The rows that Audacity or ELAN wrote. Anything may stand above the first."""
    for separator in sorted(SEPARATORS, key="\t;,|".index):  # A comma may be a decimal one.
        lines: list[elan.NumberedCells] = []
        for number, line in enumerate(text.split("\n"), 1):
            cells = [
                tidy_name(cell) if not _TIME_LIKE.fullmatch(cell) else cell for cell in split_line(line, separator)
            ]
            if sum(bool(_TIME_LIKE.fullmatch(cell)) for cell in cells) >= 2 and not _may_be_skipped(cells):
                lines.append((number, cells))
            elif lines and not _may_be_skipped(cells):
                raise UserError(f"the row at line {number} is not like those above it")
        if lines:
            return _audacity_rows(lines) or elan.headerless_rows(lines)
    return []


def _audacity_rows(lines: list[elan.NumberedCells]) -> list[NumberedRow] | None:
    """Start, end, and perhaps a label."""
    if not all(
        _TIME_LIKE.fullmatch(cells[0]) and _TIME_LIKE.fullmatch(cells[1]) and not any(cells[3:]) for _, cells in lines
    ):
        return None
    return [NumberedRow(line, dict(zip(("start", "end", "label"), [*cells, ""]))) for line, cells in lines]


def _may_be_skipped(cells: list[str]) -> bool:
    return not any(cells) or cells[0] == _AUDACITY_FREQUENCY_MARK or cells[0].startswith("#")

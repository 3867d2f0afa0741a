"""Annotation exports from BORIS, ELAN, Audacity or a plain table, as intervals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import named_rows, read_text
from ethoedge.core.times import parse_time

_COMMON_COLUMNS = {
    "label": ("label", "behavior", "behaviour", "annotation"),
    "subject": ("subject", "animal", "participant"),
    "observation": ("observation", "observation id"),
    "recording": ("recording",),
}
_INTERVAL_COLUMNS = {
    **_COMMON_COLUMNS,
    "start": ("start", "start s", "begin", "onset"),
    "end": ("end", "stop", "stop s", "offset"),
}
_EVENT_COLUMNS = {**_COMMON_COLUMNS, "time": ("time",), "status": ("status", "behavior type")}

NO_SUBJECT = "no focal subject"  # as BORIS writes it, in lower case
_OBSERVATION_IN_PREAMBLE = re.compile(r'(?im)^"?observation id"?[,;\t]"?([^,;\t"\n]+)')
_CLOCK_FACE = re.compile(r"(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(?:[.,]\d+)?)")
_TIME_LIKE = re.compile(r"\d[\d:]*([.,]\d*)?")
_AUDACITY_FREQUENCY_MARK = "\\"  # starts the line that gives a label's range of frequencies

_Row = dict[str, str]  # cells by role
_NumberedRow = tuple[int, _Row]  # with its line number


class Annotation(NamedTuple):
    """One behaviour, seen from `start` to `end`: seconds into a video, or UTC seconds."""

    start: float
    end: float  # equal to start for a point event
    label: str
    subject: str = ""  # the annotator's name for the animal
    observation: str = ""  # the video
    recording: str = ""  # the data's recording, where the file names it


def read_annotations(path: Path, zone: str = "UTC") -> list[Annotation]:
    """Read the annotations that have a label; there must be some.

    Args:
        path: The export. Where it names no observation, its own name without the ending is taken.
        zone: The time zone of dates that name none.
    """
    text = read_text(path)
    parser = _AnnotationParser(path.stem, zone)
    try:
        annotations = [annotation for annotation in parser.parse(text) if annotation.label]
    except UserError as error:
        place = f"{path}, line {parser.line}" if parser.line else str(path)
        raise UserError(f"{place}: {error}") from None
    if not annotations:
        raise UserError(
            f"{path} has no annotations; it needs a header with start, end and label, and rows with a label"
        )
    return annotations


class _AnnotationParser:
    """Parses one file.

    Attributes:
        line: The number of the last row that it has reached, for messages; 0 before the first.
    """

    def __init__(self, observation: str, zone: str) -> None:
        self._observation = observation  # of rows that name none
        self._zone = zone
        self.line = 0

    def parse(self, text: str) -> Iterator[Annotation]:
        """The annotations in `text`, whose rows are intervals, or events that start and stop them."""
        intervals = named_rows(text, _INTERVAL_COLUMNS, {"start", "end", "label"})
        if intervals is not None:
            return self._from_intervals(intervals)
        events = named_rows(text, _EVENT_COLUMNS, {"time", "status", "label"})
        if events is None:
            return self._from_intervals(_headerless_rows(text))
        stated = _OBSERVATION_IN_PREAMBLE.search(text)
        if stated:
            self._observation = stated[1].strip()
        return self._from_events(events)

    def _from_intervals(self, rows: Iterator[_NumberedRow]) -> Iterator[Annotation]:
        for line, row in rows:
            self.line = line
            start = self._seconds(row["start"])
            end = self._seconds(row["end"]) if row["end"] else start
            yield _timed(self._untimed(row), start, end)

    def _from_events(self, rows: Iterator[_NumberedRow]) -> Iterator[Annotation]:
        """Pair each START with its STOP. Any other status is a point event."""
        started_at: dict[Annotation, float] = {}
        for line, row in rows:
            self.line = line
            untimed = self._untimed(row)
            moment = self._seconds(row["time"])
            status = row["status"].upper()
            if status == "START":
                started_at[untimed] = moment
            elif status == "STOP":
                if untimed not in started_at:
                    raise UserError(f"{untimed.label!r} stops without having started")
                yield _timed(untimed, started_at.pop(untimed), moment)
            else:
                yield _timed(untimed, moment, moment)
        if started_at:
            raise UserError(f"{next(iter(started_at)).label!r} starts and never stops")

    def _untimed(self, row: _Row) -> Annotation:
        """Who did what, with times of 0."""
        subject = row.get("subject", "")
        return Annotation(
            start=0,
            end=0,
            label=row["label"],
            subject="" if subject.lower() == NO_SUBJECT else subject,
            observation=row.get("observation", self._observation),
            recording=row.get("recording", ""),
        )

    def _seconds(self, cell: str) -> float:
        face = _CLOCK_FACE.fullmatch(cell)
        if face:
            return int(face["hours"]) * 3600 + int(face["minutes"]) * 60 + parse_time(face["seconds"])
        return parse_time(cell, self._zone)


def _timed(untimed: Annotation, start: float, end: float) -> Annotation:
    if end < start:
        raise UserError("it ends before it starts")
    return untimed._replace(start=start, end=end)


def _headerless_rows(text: str) -> Iterator[_NumberedRow]:
    """The rows that Audacity or ELAN wrote. Anything may stand above the first."""
    has_started = False
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        row = _audacity_row(cells) or _elan_row(cells)
        if row:
            has_started = True
            yield number, row
        elif has_started and not _may_be_skipped(cells):
            raise UserError(f"the row at line {number} is not like those above it")


def _audacity_row(cells: list[str]) -> _Row | None:
    """Start, end, and perhaps a label."""
    if len(cells) < 2:
        return None
    start, end, *rest = cells
    if not (_TIME_LIKE.fullmatch(start) and _TIME_LIKE.fullmatch(end)):
        return None
    return {"start": start, "end": end, "label": rest[0] if rest else ""}


def _elan_row(cells: list[str]) -> _Row | None:
    """Tier, participant, begin, end, perhaps a duration, and the value."""
    if len(cells) not in (5, 6):
        return None
    _tier, participant, begin, end, *_duration, value = cells
    if not (_TIME_LIKE.fullmatch(begin) and _TIME_LIKE.fullmatch(end)):
        return None
    return {"start": _elan_time(begin), "end": _elan_time(end), "label": value, "subject": participant}


def _elan_time(cell: str) -> str:
    """ELAN's whole numbers are milliseconds."""
    return str(int(cell) / 1000) if cell.isdigit() else cell


def _may_be_skipped(cells: list[str]) -> bool:
    return not any(cells) or cells[0] == _AUDACITY_FREQUENCY_MARK or cells[0].startswith("#")

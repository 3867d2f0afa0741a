"""Annotation exports from BORIS, ELAN, Audacity or a plain table, as intervals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import named_rows, read_text
from ethoedge.core.times import parse_time

_COMMON = {
    "label": ("label", "behavior", "behaviour", "annotation"),
    "subject": ("subject", "animal", "participant"),
    "observation": ("observation", "observation id"),
    "recording": ("recording",),
}
_INTERVALS = _COMMON | {"start": ("start", "start s", "begin", "onset"), "end": ("end", "stop", "stop s", "offset")}
_EVENTS = _COMMON | {"time": ("time",), "status": ("status", "behavior type")}
_CLOCK_FACE = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
_TIME_LIKE = re.compile(r"\d[\d:]*([.,]\d*)?")


class Annotation(NamedTuple):
    start: float
    end: float  # equal to start for a point event
    label: str
    subject: str = ""
    observation: str = ""
    recording: str = ""


def read_annotations(path: Path, zone: str = "UTC") -> list[Annotation]:
    text = read_text(path)
    stated = re.search(r'(?im)^"?observation id"?[,;\t]"?([^,;\t"\n]+)', text)
    line = 0
    try:
        intervals = named_rows(text, _INTERVALS, {"start", "end", "label"})
        events = None if intervals else named_rows(text, _EVENTS, {"time", "status", "label"})
        found: list[Annotation] = []
        open_states: dict[Annotation, float] = {}
        for line, row in intervals or events or _headerless(text):  # noqa: B007 - the error below names it
            subject = "" if row.get("subject", "").lower() == "no focal subject" else row.get("subject", "")
            observation = row.get("observation", stated[1].strip() if stated and events else path.stem)
            what = Annotation(0, 0, row["label"], subject, observation, row.get("recording", ""))
            if events:
                moment, status = _seconds(row["time"], zone), row["status"].upper()
                if status == "START":
                    open_states[what] = moment
                    continue
                if status == "STOP" and what not in open_states:
                    raise UserError(f"{what.label!r} stops without having started")
                start, end = open_states.pop(what) if status == "STOP" else moment, moment
            else:
                start = _seconds(row["start"], zone)
                end = _seconds(row["end"], zone) if row["end"] else start
            if end < start:
                raise UserError("it ends before it starts")
            if what.label:
                found.append(what._replace(start=start, end=end))
        if open_states:
            raise UserError(f"{next(iter(open_states)).label!r} starts and never stops")
    except UserError as error:
        raise UserError(f"{path}{f', line {line}' if line else ''}: {error}") from None
    if not found:
        raise UserError(
            f"{path} has no annotations; it needs a header with start, end and label, and rows with a label"
        )
    return found


def _seconds(cell: str, zone: str) -> float:
    if face := _CLOCK_FACE.fullmatch(cell):
        return int(face[1]) * 3600 + int(face[2]) * 60 + parse_time(face[3])
    return parse_time(cell, zone)


def _headerless(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Audacity: start, end, label. ELAN: tier, participant, begin, end, duration, value."""
    started = False
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        timed = [bool(_TIME_LIKE.fullmatch(cell)) for cell in cells]
        if len(cells) >= 2 and all(timed[:2]):
            yield number, {"start": cells[0], "end": cells[1], "label": "".join(cells[2:3])}
        elif len(cells) in (5, 6) and all(timed[2:4]):
            start, end = (f"{int(cell) / 1000}" if cell.isdigit() else cell for cell in cells[2:4])
            yield number, {"start": start, "end": end, "label": cells[-1], "subject": cells[1]}
        else:
            if started and any(cells) and cells[0] != "\\" and not cells[0].startswith("#"):  # \ is a frequency range
                raise UserError(f"the row at line {number} is not like those above it")
            continue
        started = True

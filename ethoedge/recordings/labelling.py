"""Put annotations on the samples of their own animal."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import named_rows, read_text
from ethoedge.core.times import EARLIEST_UNIX, parse_time
from ethoedge.recordings.annotations import Annotation, read_annotations
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.table import label_code

_SYNC_COLUMNS = {
    "observation": ("observation", "observation id"),
    "subject": ("subject",),
    "animal": ("animal",),
    "recording": ("recording",),
    "start": ("start", "utc start", "start utc"),
}


class Placement(NamedTuple):
    animal: str
    recording: str
    start: float | None


class AnnotationCounts(NamedTuple):
    read: int
    landed: int
    points_left_out: int


def _read_sync(path: Path) -> dict[tuple[str, str], Placement]:
    rows = named_rows(read_text(path), _SYNC_COLUMNS, {"animal", "start"})
    if rows is None:
        raise UserError(f"{path} needs a header with observation, subject, animal and start")
    table = {}
    for line, row in rows:
        key = row.get("observation", "").casefold(), row.get("subject", "").casefold().removeprefix("no focal subject")
        try:
            if key in table:
                raise UserError("this observation and subject are listed twice")
            table[key] = Placement(row["animal"], row.get("recording", ""), parse_time(row["start"]))
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
    return table


def _targets(annotation: Annotation, place: Placement, by_animal: dict[str, list[Series]]) -> list[Series]:
    if not place.animal and len(by_animal) > 1:
        raise UserError("an annotation names no subject and the data hold several animals; give --sync")
    own = by_animal.get(place.animal.casefold(), []) if place.animal else next(iter(by_animal.values()))
    if place.recording:
        return [series for series in own if series.recording == place.recording]
    if len(own) > 1 and any(series.clock == "relative" for series in own):
        if not (named := [series for series in own if series.recording == annotation.observation]):
            raise UserError(
                f"{own[0].animal} has several recordings that count from 0; add a recording column to --sync"
            )
        return named
    return own


def _zero(annotation: Annotation, place: Placement, targets: list[Series]) -> float:
    """The data's time at which the annotation's clock reads zero."""
    dated = targets[0].clock != "relative"
    if annotation.start >= EARLIEST_UNIX:
        return place.start if place.start and place.start < EARLIEST_UNIX else 0.0
    if place.start is None and dated:
        raise UserError("the annotations count from a video's start and the data have dates; give --offset or --sync")
    start = place.start or 0.0
    return start + min(series.start for series in targets) if dated and start < EARLIEST_UNIX else start


def _paint(series: Series, intervals: list[tuple[float, float, str]]) -> None:
    """Label the series. Where intervals overlap, a sample has all their labels."""
    changes: defaultdict[float, Counter[str]] = defaultdict(Counter)
    for start, end, label in intervals:
        changes[start][label] += 1
        changes[end][label] -= 1
    codes, active = [0], Counter[str]()
    for moment in sorted(changes):
        active.update(changes[moment])
        codes.append(label_code(series.label_names, list(+active)))
    series.annotated = np.array(sorted(changes)), np.array(codes)


def annotate(all_series: Sequence[Series], options: ReadOptions) -> AnnotationCounts:
    annotations = [found for path in options.annotations for found in read_annotations(path, options.timezone)]
    sync = _read_sync(options.sync) if options.sync else None
    offset = parse_time(options.offset, options.timezone) if options.offset else None
    videos = {annotation.observation for annotation in annotations if annotation.start < EARLIEST_UNIX}
    if sync is None and len(videos) > 1 and not videos <= {series.recording for series in all_series}:
        raise UserError(f"the annotations come from {len(videos)} observations, each with its own clock; give --sync")
    by_animal = defaultdict(list)
    for series in all_series:
        by_animal[series.animal.casefold()].append(series)

    placed: defaultdict[int, dict[int, tuple[float, float, str]]] = defaultdict(dict)
    points = 0
    for number, annotation in enumerate(annotations):
        margin = options.point_seconds / 2 if annotation.start == annotation.end else None
        if margin == 0:
            points += 1
            continue
        place: Placement | None = Placement(annotation.subject, annotation.recording, offset)
        if sync is not None:
            video, subject = annotation.observation.casefold(), annotation.subject.casefold()
            place = sync.get((video, subject)) or sync.get(("", subject))
        if place and (targets := _targets(annotation, place, by_animal)):
            zero, margin = _zero(annotation, place, targets), margin or 0
            for series in targets:
                placed[id(series)][number] = (
                    zero + annotation.start - margin,
                    zero + annotation.end + margin,
                    annotation.label,
                )

    landed: set[int] = set()
    for series in all_series:
        if intervals := placed.get(id(series)):
            numbers, edges = np.array(list(intervals)), np.array([interval[:2] for interval in intervals.values()])
            for chunk in series.chunks():
                rows = np.searchsorted(np.sort(chunk.times), edges - 1e-5)
                landed.update(numbers[rows[:, 1] > rows[:, 0]].tolist())
            _paint(series, list(intervals.values()))
    if not landed:
        subjects = ", ".join(sorted({annotation.subject or "none" for annotation in annotations})[:6])
        animals = ", ".join(sorted({series.animal for series in all_series})[:6])
        raise UserError(
            f"none of the {len(annotations)} annotations lands on data (subjects: {subjects}; animals: {animals}); "
            "check --offset, or match subjects to animals with --sync"
        )
    return AnnotationCounts(len(annotations), len(landed), points)

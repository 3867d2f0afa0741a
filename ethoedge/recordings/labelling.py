"""Put annotations on the samples of their own animal."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.dates import zone_in
from ethoedge.core.errors import UserError, naming
from ethoedge.core.text_tables import name_key, read_named_table
from ethoedge.core.times import EARLIEST_UNIX, TimeParser, fixed_zone, parse_time
from ethoedge.recordings.annotations import NO_SUBJECT, Annotation, read_annotations
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import EDGE_SECONDS, UNLABELLED, AnnotatedLabels, Series, label_code

_SYNC_COLUMNS = {
    "observation": ("observation", "observation id"),
    "subject": ("subject",),
    "animal": ("animal",),
    "recording": ("recording",),
    "start": ("start", "utc start", "start utc"),
}
_SHOWN_NAMES = 6
_MODIFIER_JOINER = ":"


class AnnotationCounts(NamedTuple):
    """What became of the annotations. `inspect --json` prints these names."""

    read: int
    landed: int  # on at least one sample
    points_left_out: int


class _SyncKey(NamedTuple):
    """A subject in a video: what the sync table is looked up by. Both are in folded case."""

    observation: str  # "" stands for every video
    subject: str


class _Placement(NamedTuple):
    """Where in the data a subject's annotations belong."""

    animal: str  # "" where there is only one
    recording: str  # "" for any
    video_start: float | None  # a date, or seconds into the data; None where nothing says


class _Destination(NamedTuple):
    """The series that an annotation is of, which may be none."""

    series: list[Series]
    zero: float = 0.0  # the data's time at which the annotation's clock reads zero


class _LabelInterval(NamedTuple):
    """An annotation in the data's own time."""

    number: int  # among all the annotations
    start: float
    end: float
    label: str


def check_annotation_options(options: ReadOptions) -> None:
    """Refuse `options` that would have no effect."""
    placing = {
        "offset": options.offset,
        "sync": options.sync,
        "point-seconds": options.point_seconds,
        "modifiers": options.modifiers,
    }
    given = [name for name, value in placing.items() if value]
    if given and not options.annotations:
        raise UserError(f"--{given[0]} is for annotations; give --annotations too")
    if options.offset and options.sync:
        raise UserError("--offset is for one video and --sync for many; give only one")


def annotate(all_series: Sequence[Series], options: ReadOptions, notes: list[str]) -> AnnotationCounts:
    """Read annotations, and set `annotated` on each series that they are of. Some must land on samples.

    Args:
        all_series: The data.
        options: Its `annotations`, and the `offset`, `sync`, `point_seconds` and `modifiers` that place and name them.
        notes: Is told what became of them.
    """
    annotations = [
        found
        for path in options.annotations
        for found in read_annotations(Path(path), options.timezone, options.date_order)
    ]
    _require_use_of_options(annotations, options)
    placer = _AnnotationPlacer(all_series, options)
    if not options.sync:
        _require_one_clock(annotations, all_series)

    intervals_of: defaultdict[Series, list[_LabelInterval]] = defaultdict(list)
    points_left_out = 0
    for number, annotation in enumerate(annotations):
        is_point = annotation.start == annotation.end
        if is_point and not options.point_seconds:
            points_left_out += 1
            continue
        margin = options.point_seconds / 2 if is_point else 0
        destination = placer.destination(annotation)
        start = destination.zero + annotation.start - margin
        end = destination.zero + annotation.end + margin
        label = (
            _MODIFIER_JOINER.join([annotation.label, *annotation.modifiers]) if options.modifiers else annotation.label
        )
        for series in destination.series:
            intervals_of[series].append(_LabelInterval(number=number, start=start, end=end, label=label))

    landed: set[int] = set()
    for series in all_series:
        if series in intervals_of:
            landed |= _numbers_that_land(series, intervals_of[series])
            series.annotated = _as_steps(intervals_of[series], series.label_names)
    if not landed:
        raise _none_landed_error(annotations, all_series)
    notes.append(f"{len(landed):,} of {len(annotations):,} annotations landed on data")
    if points_left_out:
        notes.append(f"{points_left_out:,} point events are left out; --point-seconds gives them a length")
    modified = sum(bool(annotation.modifiers) for annotation in annotations)
    if modified and not options.modifiers:
        notes.append(f"{modified:,} annotations have modifiers; --modifiers makes those part of the label")
    return AnnotationCounts(read=len(annotations), landed=len(landed), points_left_out=points_left_out)


def _require_use_of_options(annotations: list[Annotation], options: ReadOptions) -> None:
    if options.modifiers and not any(annotation.modifiers for annotation in annotations):
        raise UserError("no annotation has a modifier; leave --modifiers out")
    all_have_dates = all(annotation.start >= EARLIEST_UNIX for annotation in annotations)
    if all_have_dates and options.offset and _offset_of(options) >= EARLIEST_UNIX:
        raise UserError("the annotations have dates of their own; leave --offset out, or give seconds to shift them by")
    own_offset = next((annotation.own_offset for annotation in annotations if annotation.own_offset), None)
    if own_offset and not (options.offset or options.sync):
        raise UserError(
            f"BORIS has added a time offset of {own_offset:g} s to these annotations; give --offset {own_offset:g} if "
            "that is when the video starts in the data, or else the time at which it does"
        )


def _offset_of(options: ReadOptions) -> float:
    return parse_time(options.offset, options.timezone, options.date_order)


class _AnnotationPlacer:
    """Matches annotations with the data, by the sync table or else by their subjects and the one offset."""

    def __init__(self, all_series: Sequence[Series], options: ReadOptions) -> None:
        self._sync = _read_sync(options.sync, options.date_order) if options.sync else None
        self._offset = _offset_of(options) if options.offset else None
        self._by_animal: dict[str, list[Series]] = {}
        for series in all_series:
            self._by_animal.setdefault(name_key(series.animal), []).append(series)

    def destination(self, annotation: Annotation) -> _Destination:
        """Where `annotation` belongs."""
        placement = self._placement(annotation)
        if placement is None:
            return _Destination(series=[])
        targets = _choose_recordings(self._series_of(placement.animal), annotation, placement)
        if not targets:
            return _Destination(series=[])
        return _Destination(series=targets, zero=_clock_zero(annotation, placement.video_start, targets))

    def _placement(self, annotation: Annotation) -> _Placement | None:
        if self._sync is None:
            return _Placement(animal=annotation.subject, recording=annotation.recording, video_start=self._offset)
        subject = name_key(annotation.subject)
        in_this_video = _SyncKey(observation=name_key(annotation.observation), subject=subject)
        in_any_video = _SyncKey(observation="", subject=subject)
        return self._sync.get(in_this_video) or self._sync.get(in_any_video)

    def _series_of(self, animal: str) -> list[Series]:
        if animal:
            return self._by_animal.get(name_key(animal), [])
        if len(self._by_animal) > 1:
            raise UserError("an annotation names no subject and the data hold several animals; give --sync")
        return next(iter(self._by_animal.values()))


def _read_sync(path: Path, date_order: str) -> dict[_SyncKey, _Placement]:
    header, rows = read_named_table(path, _SYNC_COLUMNS, {"animal", "start"}, "observation, subject, animal and start")
    times = TimeParser(fixed_zone(zone_in(header.name_of("start")) or 0), date_order, [row["start"] for _, row in rows])
    placements = {}
    for line, row in rows:
        key = _SyncKey(
            observation=name_key(row.get("observation", "")),
            subject=name_key(row.get("subject", "")).removeprefix(NO_SUBJECT),
        )
        with naming(path, line):
            if key in placements:
                raise UserError("this observation and subject are listed twice")
            placements[key] = _Placement(
                animal=row["animal"], recording=row.get("recording", ""), video_start=times.seconds(row["start"])
            )
    return placements


def _require_one_clock(annotations: list[Annotation], all_series: Sequence[Series]) -> None:
    """One offset cannot place several videos, unless each is named after a recording that starts with it."""
    videos = {annotation.observation for annotation in annotations if annotation.start < EARLIEST_UNIX}
    recordings = {series.recording for series in all_series}
    if len(videos) > 1 and not videos <= recordings:
        raise UserError(f"the annotations come from {len(videos)} observations, each with its own clock; give --sync")


def _choose_recordings(own: list[Series], annotation: Annotation, placement: _Placement) -> list[Series]:
    """Those of an animal's series that an annotation may fall in."""
    if placement.recording:
        return [series for series in own if series.recording == placement.recording]
    times_tell_them_apart = all(series.continues for series in own[1:]) or all(
        series.clock != "relative" for series in own
    )
    if times_tell_them_apart:
        return own
    named_as_video = [series for series in own if series.recording == annotation.observation]
    if not named_as_video:
        raise UserError(f"{own[0].animal} has several recordings that count from 0; add a recording column to --sync")
    return named_as_video


def _clock_zero(annotation: Annotation, video_start: float | None, targets: list[Series]) -> float:
    """The data's time at which the annotation's clock reads zero."""
    if annotation.start >= EARLIEST_UNIX:
        # It has a date of its own, so only a start in seconds matters: as a correction to its clock.
        return video_start if video_start and video_start < EARLIEST_UNIX else 0.0
    if targets[0].clock == "relative":
        return video_start or 0.0
    if video_start is None:
        raise UserError("the annotations count from a video's start and the data have dates; give --offset or --sync")
    if video_start < EARLIEST_UNIX:  # It is seconds into the data.
        return video_start + min(series.start for series in targets)
    return video_start


def _numbers_that_land(series: Series, intervals: list[_LabelInterval]) -> set[int]:
    """The numbers of the intervals that hold at least one sample."""
    numbers = np.array([interval.number for interval in intervals])
    starts = np.array([interval.start for interval in intervals]) - EDGE_SECONDS
    ends = np.array([interval.end for interval in intervals]) - EDGE_SECONDS
    landed: set[int] = set()
    for chunk in series.chunks():
        times = np.sort(chunk.times)
        holds_samples = np.searchsorted(times, ends) > np.searchsorted(times, starts)
        landed.update(numbers[holds_samples].tolist())
    return landed


def _as_steps(intervals: list[_LabelInterval], label_names: list[str]) -> AnnotatedLabels:
    """Where intervals overlap, a sample has all their labels. New names are added to `label_names`."""
    opened_at: defaultdict[float, Counter[str]] = defaultdict(Counter)  # by label; negative where they close
    for interval in intervals:
        opened_at[interval.start][interval.label] += 1
        opened_at[interval.end][interval.label] -= 1
    changes = sorted(opened_at)
    codes = [UNLABELLED]
    open_intervals = Counter[str]()
    for moment in changes:
        open_intervals.update(opened_at[moment])
        codes.append(label_code(label_names, [label for label, count in open_intervals.items() if count > 0]))
    return AnnotatedLabels(changes=np.array(changes), codes=np.array(codes))


def _none_landed_error(annotations: list[Annotation], all_series: Sequence[Series]) -> UserError:
    subjects = ", ".join(sorted({annotation.subject or "none" for annotation in annotations})[:_SHOWN_NAMES])
    animals = ", ".join(sorted({series.animal for series in all_series})[:_SHOWN_NAMES])
    return UserError(
        f"none of the {len(annotations)} annotations lands on data (subjects: {subjects}; animals: {animals}); "
        "check --offset, or match subjects to animals with --sync"
    )

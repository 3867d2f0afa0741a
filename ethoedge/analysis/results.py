"""`classify`: windows, bouts, time budgets and Movebank annotations, as CSV or Parquet."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ethoedge.analysis.archive import ScoredSeries, score_archive
from ethoedge.analysis.budgets import budget_by_day, budget_by_recording
from ethoedge.analysis.scorers import BehaviourScorer
from ethoedge.analysis.timeline import BehaviourTimeline
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.progress import task
from ethoedge.core.times import time_zone
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.finding import Data
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.writing import write_table

_MILLISECONDS_PER_SECOND = 1e3


@dataclass
class ClassifySummary:
    """What `classify` reports."""

    windows: int  # with a fault or without
    behaviours: dict[str, int]  # windows by name
    faults: dict[str, int]  # windows by name
    files: dict[str, str]  # the path of each table that was written
    notes: list[str]


def classify_files(
    bundle: Bundle, data: Data, options: ReadOptions, outputs: dict[str, Path], day_zone: str, cluster: str | None
) -> ClassifySummary:
    """Classify files, and write the tables that are asked for.

    Args:
        bundle: What classifies.
        data: Files, folders or patterns.
        options: How to read them.
        outputs: The file for each table that is wanted, of "windows", "bouts", "budget" and "movebank".
        day_zone: The time zone whose midnights divide the budget's days.
        cluster: The address of a Dask scheduler, or None for this machine.
    """
    time_zone(day_zone)  # An unknown zone is refused before the long work.
    with (
        score_archive(bundle, data, options, BehaviourScorer, cluster) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        _check_clocks(archive.series, outputs)
        timeline = BehaviourTimeline(archive.series, bundle.signal.seconds)
        tables = _ResultTables(timeline, day_zone, scratch_folder=Path(folder))
        texts = _texts_in_tables(archive.series)
        # No file is replaced until all of them are written.
        with ExitStack() as replacements, task("Writing"):
            for name, path in outputs.items():
                write_table(tables.table(name), replacements.enter_context(atomic_file(path)), texts)
        return ClassifySummary(
            windows=archive.windows,
            behaviours=tables.windows_by_behaviour(),
            faults=dict(archive.faults),
            files={name: str(path) for name, path in outputs.items()},
            notes=archive.notes,
        )


def _check_clocks(all_series: list[ScoredSeries], outputs: dict[str, Path]) -> None:
    clocks = {series.clock for series in all_series}
    if "relative" in clocks and len(clocks) > 1:
        raise UserError("some files have dates and others count from 0; classify them separately")
    if "relative" in clocks and "movebank" in outputs:
        raise UserError("Movebank needs dates, and these times count from a recording's start")


def _texts_in_tables(all_series: list[ScoredSeries]) -> set[str]:
    texts: set[str] = set()
    for series in all_series:
        texts.update([series.animal, series.recording, series.tag], series.behaviour_codes)
    return texts


class _ResultTables:
    """The tables of one archive, as queries over scratch files, so that none need fit in memory."""

    def __init__(self, timeline: BehaviourTimeline, day_zone: str, scratch_folder: Path) -> None:
        self._timeline = timeline
        self._day_zone = day_zone.replace("utc", "UTC")  # polars knows only the one spelling.
        self._scratch_folder = scratch_folder
        self._clocks = {series.clock for series in timeline.series}
        self._windows = self._parked("windows", timeline.window_frames())
        self._sound_windows = self._windows.drop_nulls("behaviour")

    def table(self, name: str) -> pl.LazyFrame:
        """The table with this `name`: "windows", "bouts", "budget" or "movebank"."""
        builders = {
            "windows": self._window_table,
            "bouts": self._bout_table,
            "budget": self._budget_table,
            "movebank": self._movebank_table,
        }
        return builders[name]()

    def windows_by_behaviour(self) -> dict[str, int]:
        """How many windows show each behaviour, in alphabetical order."""
        counts = self._sound_windows.group_by("behaviour").len().sort("behaviour")
        return dict(counts.collect().iter_rows())

    def _window_table(self) -> pl.LazyFrame:
        return self._with_times_in_own_form(self._windows.drop("tag"))

    def _bout_table(self) -> pl.LazyFrame:
        return self._with_times_in_own_form(self._parked("bouts", self._timeline.bout_frames()))

    def _budget_table(self) -> pl.LazyFrame:
        seconds = self._timeline.window_seconds
        if "relative" in self._clocks:
            return budget_by_recording(self._sound_windows, seconds)
        return budget_by_day(self._sound_windows.with_columns(_as_datetime("start")), seconds, self._day_zone)

    def _movebank_table(self) -> pl.LazyFrame:
        return self._sound_windows.select(
            pl.col("tag").alias("tag-id"),
            pl.col("animal").alias("animal-id"),
            _as_datetime("start").alias("timestamp"),
            pl.col("behaviour").alias("behavioural-classification"),
            pl.lit("machine").alias("behavior-according-to"),
        )

    def _with_times_in_own_form(self, table: pl.LazyFrame) -> pl.LazyFrame:
        if "date" in self._clocks:
            return table.with_columns(_as_datetime("start"), _as_datetime("end"))
        return table

    def _parked(self, name: str, frames: Iterable[pl.DataFrame]) -> pl.LazyFrame:
        """Write frames to scratch files, one at a time, and give them back as one table."""
        paths = []
        for number, frame in enumerate(frames):
            path = self._scratch_folder / f"{name}-{number}.arrow"
            frame.write_ipc(path, compression="lz4")
            paths.append(path)
        return pl.scan_ipc(paths, glob=False)


def _as_datetime(column: str) -> pl.Expr:
    """A column of UTC seconds as datetimes, to the nearest millisecond."""
    milliseconds = (pl.col(column) * _MILLISECONDS_PER_SECOND).round().cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms", "UTC"))

"""Files, folders and patterns as one set of series, with deployments and annotations applied."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.times import Clock
from ethoedge.recordings.deployments import Deployments, read_deployments
from ethoedge.recordings.labelling import AnnotationCounts, annotate
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.table import Table, read_table
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import likely_units

Data = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]  # files, folders and patterns

_TABLE_ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".txt")
_NOT_DATA_BEGINNINGS = (".", "readme", "license")
_MOST_DIGITS = 20  # of a number in a file's name


@dataclass
class Study:
    """All the data that a command was given."""

    series: list[Series]  # an animal after another, each in time order
    layouts: list[str]  # the names of the files' layouts, each once
    notes: list[str]  # for the user, on what was left out or assumed
    annotation_counts: AnnotationCounts | None = None  # None where there are no annotations

    @property
    def animals(self) -> list[str]:
        """Their names, in the order of `series`."""
        return list(dict.fromkeys(series.animal for series in self.series))

    @property
    def channels(self) -> tuple[str, ...]:
        """Those that every file has, and that hold values."""
        filled_by_file: dict[Path, set[str]] = {}
        for series in self.series:
            filled_by_file.setdefault(series.path, set()).update(series.summary.filled_channels)
        return tuple(name for name in CHANNELS if all(name in filled for filled in filled_by_file.values()))

    @property
    def rate_hz(self) -> float:
        """The rate of most samples."""
        rows_by_rate = Counter[float]()
        for series in self.series:
            rows_by_rate[float(f"{series.rate_hz:.4g}")] += series.rows
        return max(rows_by_rate, key=lambda rate_hz: rows_by_rate[rate_hz])

    def units_problem(self) -> str | None:
        """Why some acceleration cannot be in g, or None.

        It is judged for each animal in each file, since one logger may be set up differently from the rest.
        """
        by_logger: dict[tuple[Path, str], list[Series]] = {}
        for series in self.series:
            by_logger.setdefault((series.path, series.animal), []).append(series)
        for (path, animal), own in by_logger.items():
            problem = _units_problem(own)
            if problem:
                return f"{path}, animal {animal}: {problem} (--units)"
        return None

    def require_units(self) -> None:
        """Refuse data whose acceleration cannot be in g."""
        problem = self.units_problem()
        if problem:
            raise UserError(problem)

    def stretch_seconds(self) -> np.ndarray:
        """(stretches,): the length of every unbroken stretch of every series."""
        return np.concatenate([series.stretch_seconds() for series in self.series])

    def no_windows(self, spec: SignalSpec) -> UserError:
        """The error for data that give not one window of `spec`."""
        return UserError(
            f"the window of {spec.seconds:g} s is longer than any burst or unbroken stretch (the longest is "
            f"{self.stretch_seconds().max():.3g} s); train with a shorter --window"
        )


def _units_problem(of_one_logger: list[Series]) -> str | None:
    magnitudes = [magnitude for series in of_one_logger for magnitude in series.summary.magnitudes]
    if not magnitudes:
        return None
    typical = float(np.median(magnitudes))
    if typical < 1 and "az" not in of_one_logger[0].channels:
        return None  # Gravity may lie along the missing axis.
    return likely_units(typical)


def read_study(data: Data, options: ReadOptions | None = None, allow_empty: bool = False) -> Study:
    """Read recordings.

    Args:
        data: A file, folder or pattern, or several.
        options: What the files do not say themselves.
        allow_empty: Whether deployments may leave no samples, as they may where `data` is a part of an archive.
    """
    options = options or ReadOptions()
    tables = _read_tables(find_files(data, options), options)
    all_series = [series for table in tables for series in table.series]
    notes = [note for table in tables for note in table.notes]

    if options.deployments:
        rows_read = sum(series.rows for series in all_series)
        all_series = _deployed_parts(all_series, read_deployments(options.deployments, options.timezone))
        if not (all_series or allow_empty):
            raise UserError(f"no sample falls in a deployment of {options.deployments}; check its tags and dates")
        rows_left_out = rows_read - sum(series.rows for series in all_series)
        if rows_left_out > 0:
            notes.append(f"{rows_left_out:,} samples fall outside every deployment and are left out")

    all_series = in_time_order(all_series)
    annotation_counts = None
    if options.annotations:
        annotation_counts = annotate(all_series, options)
        notes += _notes_on_annotations(annotation_counts)
    layouts = list(dict.fromkeys(table.layout for table in tables))
    return Study(series=all_series, layouts=layouts, notes=notes, annotation_counts=annotation_counts)


def _read_tables(files: list[Path], options: ReadOptions) -> list[Table]:
    tables: list[Table] = []
    with task("Reading", len(files)) as progress:
        for path in files:
            tables.append(read_table(path, options, lambda share: progress.reach(len(tables) + share)))
    return tables


def _deployed_parts(by_tag: list[Series], deployments: Deployments) -> list[Series]:
    parts = [series.during(deployment) for series in by_tag for deployment in deployments.get(series.tag, ())]
    return [part for part in parts if part.rows]


def _notes_on_annotations(counts: AnnotationCounts) -> list[str]:
    notes = [f"{counts.landed:,} of {counts.read:,} annotations landed on data"]
    if counts.points_left_out:
        notes.append(f"{counts.points_left_out:,} point events are left out; --point-seconds gives them a length")
    return notes


class _SeriesLike(Protocol):
    animal: str
    clock: Clock
    start: float


_AnySeries = TypeVar("_AnySeries", bound=_SeriesLike)


def in_time_order(series: Sequence[_AnySeries]) -> list[_AnySeries]:
    """`series` an animal after another, each in time order. Recordings with no dates keep their files' order."""
    animals = dict.fromkeys(one.animal for one in series)
    rank_of = {animal: rank for rank, animal in enumerate(animals)}
    return sorted(series, key=lambda one: (rank_of[one.animal], 0 if one.clock == "relative" else one.start))


def find_files(data: Data, options: ReadOptions) -> list[Path]:
    """Each table once. Within a folder or pattern, numbered parts come in their numbers' order.

    Args:
        data: A file, folder or pattern, or several.
        options: The annotations, sync table and deployments that it names are not data, though a folder may hold them.
    """
    side_tables = {path.resolve() for path in (*options.annotations, options.sync, options.deployments) if path}
    entries = [data] if isinstance(data, str | os.PathLike) else data
    by_real_path: dict[Path, Path] = {}
    for entry in entries:
        for path in _files_of(Path(entry)):
            if path.resolve() not in side_tables:
                by_real_path[path.resolve()] = path
    if not by_real_path:
        raise UserError("no data files were given")
    return list(by_real_path.values())


def _files_of(entry: Path) -> list[Path]:
    matches = [entry] if entry.exists() else [Path(match) for match in glob.glob(str(entry), recursive=True)]
    if not matches:
        raise UserError(f"{entry} does not exist")
    files = [match for match in matches if not match.is_dir()]
    for folder in filter(Path.is_dir, matches):
        files += filter(_is_named_like_data, folder.rglob("*"))
    if not files:
        raise UserError(f"{entry} holds no {', '.join(_TABLE_ENDINGS)} file")
    return sorted(files, key=_natural_order)


def _is_named_like_data(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_TABLE_ENDINGS) and not name.startswith(_NOT_DATA_BEGINNINGS)


def _natural_order(path: Path) -> list[str]:
    """A key that sorts part_2 before part_10."""
    return [part.zfill(_MOST_DIGITS) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]

"""Files, folders and patterns as one set of series, with deployments and annotations applied."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.times import Clock
from ethoedge.recordings.deployments import read_deployments
from ethoedge.recordings.labelling import AnnotationCounts, annotate
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.table import Table, read_table
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import likely_units
from ethoedge.signals.windows import find_gaps

Data = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_TABLE_ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".txt")


def find_files(data: Data, options: ReadOptions) -> list[Path]:
    """Each table once. Within a folder or pattern, numbered parts come in their numbers' order."""
    side_tables = {path.resolve() for path in (*options.annotations, options.sync, options.deployments) if path}
    found: dict[Path, Path] = {}
    for entry in map(Path, [data] if isinstance(data, str | os.PathLike) else data):
        matches = [entry] if entry.exists() else [Path(match) for match in glob.glob(str(entry), recursive=True)]
        if not matches:
            raise UserError(f"{entry} does not exist")
        files = [match for match in matches if not match.is_dir()]
        for folder in filter(Path.is_dir, matches):
            tables = (path for path in folder.rglob("*") if path.name.lower().endswith(_TABLE_ENDINGS))
            files += [path for path in tables if not path.name.lower().startswith((".", "readme", "license"))]
        if not files:
            raise UserError(f"{entry} holds no {', '.join(_TABLE_ENDINGS)} file")
        files.sort(
            key=lambda path: [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
        )
        found |= {path.resolve(): path for path in files if path.resolve() not in side_tables}
    if not found:
        raise UserError("no data files were given")
    return list(found.values())


@dataclass
class Study:
    series: list[Series]  # an animal after another, each in time order
    layouts: list[str]
    notes: list[str]
    landing: AnnotationCounts | None = None

    @property
    def animals(self) -> list[str]:
        return list(dict.fromkeys(series.animal for series in self.series))

    @property
    def channels(self) -> tuple[str, ...]:
        """Those that every file has, and that hold values."""
        filled: dict[Path, set[str]] = {}
        for series in self.series:
            filled.setdefault(series.path, set()).update(series.filled)
        return tuple(name for name in CHANNELS if all(name in names for names in filled.values()))

    @property
    def rate_hz(self) -> float:
        """The rate of most samples."""
        rows = Counter[float]()
        for series in self.series:
            rows[float(f"{series.rate_hz:.4g}")] += series.rows
        return rows.most_common(1)[0][0]

    def units_problem(self) -> str | None:
        """Judged for each animal in each file: one logger may be set up differently from the rest."""
        groups: dict[tuple[Path, str], list[Series]] = {}
        for series in self.series:
            groups.setdefault((series.path, series.animal), []).append(series)
        for (path, animal), group in groups.items():
            magnitude = float(np.median([value for series in group for value in series.magnitudes] or [1]))
            if magnitude < 1 and "az" not in group[0].channels:
                continue  # Gravity may lie along the missing axis.
            if problem := likely_units(magnitude):
                return f"{path}, animal {animal}: {problem} (--units)"
        return None

    def require_units(self) -> None:
        if problem := self.units_problem():
            raise UserError(problem)

    def stretch_seconds(self) -> np.ndarray:
        lengths = []
        for series in self.series:
            edges, rows, last = [np.zeros(1)], 0, np.empty(0)
            for times, values, _ in series.chunks():
                times = np.r_[
                    last, times[np.isfinite(values[:, : len(series.channels) - ("speed" in series.channels)]).all(1)]
                ]
                edges.append(find_gaps(times, series.rate_hz) + rows - len(last))
                rows, last = rows + len(times) - len(last), times[-1:]
            lengths.append(np.diff(np.concatenate([*edges, [rows]])) / series.rate_hz)
        return np.concatenate(lengths)

    def no_windows(self, spec: SignalSpec) -> UserError:
        return UserError(
            f"the window of {spec.seconds:g} s is longer than any burst or unbroken stretch (the longest is "
            f"{self.stretch_seconds().max():.3g} s); train with a shorter --window"
        )


class _Timed(Protocol):
    animal: str
    clock: Clock
    start: float


_T = TypeVar("_T", bound=_Timed)


def in_time_order(series: Sequence[_T]) -> list[_T]:
    """An animal after another. Recordings with no dates keep their files' order."""
    animals = {animal: rank for rank, animal in enumerate(dict.fromkeys(one.animal for one in series))}
    return sorted(series, key=lambda one: (animals[one.animal], 0 if one.clock == "relative" else one.start))


def _deployed(all_series: list[Series], options: ReadOptions, notes: list[str]) -> list[Series]:
    assert options.deployments
    deployments, worn, off_animal = read_deployments(options.deployments, options.timezone), [], 0
    for series in all_series:
        off_animal += series.rows
        for start, end, animal in deployments.get(series.tag, ()):
            part = replace(series, animal=animal, span=(start, end), start=max(start, series.start))
            part.rows = sum(len(chunk.times) for chunk in part.chunks())
            worn += [part] * bool(part.rows)
            off_animal -= part.rows
    if off_animal > 0:
        notes.append(f"{off_animal:,} samples fall outside every deployment and are left out")
    return worn


def read_study(data: Data, options: ReadOptions | None = None, allow_empty: bool = False) -> Study:
    options = options or ReadOptions()
    files = find_files(data, options)
    tables: list[Table] = []
    with task("Reading", len(files)) as progress:
        for path in files:
            tables.append(read_table(path, options, lambda share: progress.reach(len(tables) + share)))
    series = [one for table in tables for one in table.series]
    notes = [note for table in tables for note in table.notes]
    if options.deployments:
        series = _deployed(series, options, notes)
        if not (series or allow_empty):
            raise UserError(f"no sample falls in a deployment of {options.deployments}; check its tags and dates")
    study = Study(in_time_order(series), list(dict.fromkeys(table.layout for table in tables)), notes)
    if options.annotations:
        study.landing = landing = annotate(study.series, options)
        notes.append(f"{landing.landed:,} of {landing.read:,} annotations landed on data")
        if landing.points_left_out:
            notes.append(f"{landing.points_left_out:,} point events are left out; --point-seconds gives them a length")
    return study

"""Run a scorer over files. Results wait in scratch files, so an archive may be larger than memory."""

import secrets
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.scorers import WindowScorer
from ethoedge.core.errors import naming
from ethoedge.core.progress import task
from ethoedge.core.times import Clock
from ethoedge.core.workers import cores, map_ahead, run_jobs
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.finding import Data
from ethoedge.recordings.notes import FileNote, grouped
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Cluster, Study, read_study
from ethoedge.signals.faults import FAULTS, UNITS, require_units
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows

_BATCH_VALUES = 2**21  # samples times channels that a thread scores at once
_JOB_ROWS = 2_000_000  # at least, for one worker of a cluster
_READ_BYTES = 4 * 2**20
_RANDOM_NAME_BYTES = 8


class ScratchExtent(NamedTuple):
    """Consecutive rows in a scratch file."""

    offset: int  # bytes
    rows: int


@dataclass
class ScoredSeries:
    """What one series is, and where its scorer's rows wait."""

    animal: str
    recording: str
    tag: str
    clock: Clock
    scratch_file: Path
    row_type: np.dtype
    behaviour_codes: dict[str, int]  # the scorer's, which the series of one job share
    path: Path  # of the file in which it starts
    windows_by_fault: np.ndarray  # by position in FAULTS
    extents: list[ScratchExtent] = field(default_factory=list)

    @property
    def rows(self) -> int:
        """How many rows `read` gives in all."""
        return sum(extent.rows for extent in self.extents)

    def read(self) -> Iterator[np.ndarray]:
        """The rows in time order, as (rows,) arrays of `row_type` of a bounded size."""
        row_bytes = self.row_type.itemsize
        rows_per_read = max(1, _READ_BYTES // row_bytes)
        for extent in self.extents:
            for first in range(0, extent.rows, rows_per_read):
                count = min(rows_per_read, extent.rows - first)
                yield np.fromfile(self.scratch_file, self.row_type, count, offset=extent.offset + first * row_bytes)


@dataclass
class ScoredArchive:
    """The results of all the files."""

    series: list[ScoredSeries]
    windows: int  # with a fault or without
    faults: Counter[str]  # windows, by the fault's name
    notes: list[str]


class _SeriesWindows(NamedTuple):
    series: int  # its position in the study
    windows: Windows


class _SeriesRows(NamedTuple):
    series: int
    rows: np.ndarray  # (kept windows,)
    faults: np.ndarray  # (windows,)


@contextmanager
def score_archive(
    bundle: Bundle,
    data: Data,
    options: ReadOptions,
    make_scorer: Callable[[Bundle], WindowScorer],
    cluster: str | None = None,
) -> Iterator[ScoredArchive]:
    """Score every window. The series come an animal after another, each in time order, and last as long as the block.

    Args:
        bundle: Says how windows are cut, and is given to the scorer.
        data: Files, folders or patterns.
        options: How to read them.
        make_scorer: A scorer's class. Each job on a cluster gets its own.
        cluster: The address of a Dask scheduler whose workers share the working folder, or None for this machine.
    """
    with tempfile.TemporaryDirectory(prefix=".ethoedge-", dir=Path.cwd() if cluster else None) as scratch:
        study = read_study(data, options, Cluster(cluster, Path(scratch)) if cluster else None)
        study.require_units(bundle.signal.channels)
        work = partial(_score_series, bundle=bundle, make_scorer=make_scorer, scratch_folder=Path(scratch))
        jobs = _as_jobs(study.series) if cluster else [study.series]
        scored = [series for result in run_jobs("Classifying", work, jobs, cluster) for series in result]
        archive = _checked(scored, study, bundle.signal)
        del study, jobs  # Their samples need no more room.
        yield archive


def _as_jobs(all_series: list[Series]) -> list[list[Series]]:
    jobs: list[list[Series]] = []
    rows = _JOB_ROWS
    for series in all_series:
        if rows >= _JOB_ROWS:
            jobs.append([])
            rows = 0
        jobs[-1].append(series)
        rows += series.rows
    return jobs


def _checked(scored: list[ScoredSeries], study: Study, spec: SignalSpec) -> ScoredArchive:
    """A file that gives no windows is only noted, unless none gives any."""
    by_file: dict[Path, np.ndarray] = {}
    for series in scored:
        by_file[series.path] = by_file.get(series.path, 0) + series.windows_by_fault
    for path, of_file in by_file.items():
        with naming(path):
            require_units(int(of_file.sum()), int(of_file[UNITS]))
    windows_by_fault = np.sum(list(by_file.values()), axis=0)
    if not windows_by_fault.any():
        raise study.no_windows(spec)
    too_short = f"the window of {spec.seconds:g} s is longer than any burst or unbroken stretch"
    without_windows = grouped(FileNote(path, too_short) for path, of_file in by_file.items() if not of_file.any())
    return ScoredArchive(
        series=[series for series in scored if series.extents],
        windows=int(windows_by_fault.sum()),
        # A sound window's fault has no name.
        faults=Counter({name: count for name, count in zip(FAULTS, windows_by_fault.tolist()) if name and count}),
        notes=study.notes + without_windows,
    )


def _score_series(
    all_series: list[Series], bundle: Bundle, make_scorer: Callable[[Bundle], WindowScorer], scratch_folder: Path
) -> list[ScoredSeries]:
    scorer = make_scorer(bundle)
    scratch_file = scratch_folder / secrets.token_hex(_RANDOM_NAME_BYTES)
    scored = [_without_rows_yet(series, scorer, scratch_file) for series in all_series]
    batches = _batches(all_series, bundle.signal)
    seconds = sum(series.rows / series.rate_hz for series in all_series)
    with scratch_file.open("wb") as scratch, task("Scoring", round(seconds / bundle.signal.seconds)) as progress:
        for batch in map_ahead(partial(_score_batch, scorer), batches, cores()):
            for part in batch:
                scored[part.series].windows_by_fault += np.bincount(part.faults, minlength=len(FAULTS))
                scored[part.series].extents.append(ScratchExtent(offset=scratch.tell(), rows=len(part.rows)))
                scratch.write(part.rows.tobytes())
            progress.advance(sum(len(part.faults) for part in batch))
    return scored


def _without_rows_yet(series: Series, scorer: WindowScorer, scratch_file: Path) -> ScoredSeries:
    return ScoredSeries(
        animal=series.animal,
        recording=series.recording,
        tag=series.tag,
        clock=series.clock,
        scratch_file=scratch_file,
        row_type=scorer.row_type,
        behaviour_codes=scorer.behaviour_codes,
        path=series.path,
        windows_by_fault=np.zeros(len(FAULTS), int),
    )


def _batches(all_series: Iterable[Series], spec: SignalSpec) -> Iterator[list[_SeriesWindows]]:
    """Short series share a batch, since each call of a scorer has a fixed cost."""
    batch = []
    values = 0
    for number, series in enumerate(all_series):
        for windows in series.windows(spec, labelled=False):
            batch.append(_SeriesWindows(number, windows))
            values += windows.values.size
            if values >= _BATCH_VALUES:
                yield batch
                batch = []
                values = 0
    if batch:
        yield batch


def _score_batch(scorer: WindowScorer, batch: list[_SeriesWindows]) -> list[_SeriesRows]:
    """Score a batch in one call, and hand each series its own rows."""
    scored = scorer.score(Windows.join([part.windows for part in batch]))
    results = []
    first = 0
    for part in batch:
        own = slice(first, first + len(part.windows))
        rows = scored.rows[own]
        faults = scored.faults[own]
        if not scorer.keeps_faulty_windows:
            rows = rows[faults == 0]
        results.append(_SeriesRows(series=part.series, rows=rows, faults=faults))
        first = own.stop
    return results

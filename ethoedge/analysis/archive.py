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
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.times import Clock
from ethoedge.core.workers import cores, map_ahead, run_jobs
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Data, find_files, in_time_order, read_study
from ethoedge.signals.faults import FAULTS, require_units
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows

_BATCH_VALUES = 2**21  # samples times channels that a thread scores at once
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
    start: float
    scratch_file: Path
    row_type: np.dtype
    behaviour_codes: dict[str, int]  # the scorer's, which the series of one file share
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
    """The results of one file or of all."""

    series: list[ScoredSeries]
    windows: int  # with a fault or without
    faults: Counter[str]  # windows, by the fault's name
    notes: list[str]
    problem: UserError | None = None  # why a file gave no windows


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
        make_scorer: A scorer's class. Each file gets its own, on the worker that reads it.
        cluster: The address of a Dask scheduler whose workers share the working folder, or None for this machine.
    """
    files = find_files(data, options)
    scratch_parent = None
    if cluster:
        files = [path.resolve() for path in files]
        scratch_parent = Path.cwd()
    with tempfile.TemporaryDirectory(prefix=".ethoedge-", dir=scratch_parent) as scratch:
        work = partial(
            _score_file,
            bundle=bundle,
            options=options,
            make_scorer=make_scorer,
            scratch_folder=Path(scratch),
            threads=cores() if len(files) == 1 else 1,  # Several files already fill the cores.
        )
        results = list(run_jobs("Classifying", work, files, cluster))
        yield _combined(dict(zip(files, results)), options)


def _combined(by_file: dict[Path, ScoredArchive], options: ReadOptions) -> ScoredArchive:
    """A file that gives no windows is only noted, unless none gives any."""
    results = by_file.values()
    problems = {path: result.problem for path, result in by_file.items() if result.problem}
    windows = sum(result.windows for result in results)
    if not windows:
        if problems:
            raise next(iter(problems.values()))
        raise UserError(f"no sample falls in a deployment of {options.deployments}; check its tags and dates")
    notes = [note for result in results for note in result.notes]
    notes += [f"{path.name}: {problem}" for path, problem in problems.items()]
    return ScoredArchive(
        series=in_time_order([series for result in results for series in result.series if series.extents]),
        windows=windows,
        faults=sum((result.faults for result in results), Counter()),
        notes=notes,
    )


def _score_file(
    path: Path,
    bundle: Bundle,
    options: ReadOptions,
    make_scorer: Callable[[Bundle], WindowScorer],
    scratch_folder: Path,
    threads: int,
) -> ScoredArchive:
    study = read_study([path], options, allow_empty=True)
    study.require_units()
    scorer = make_scorer(bundle)
    scratch_file = scratch_folder / secrets.token_hex(_RANDOM_NAME_BYTES)
    scored = [_without_rows_yet(series, scorer, scratch_file) for series in study.series]

    windows_by_fault = np.zeros(len(FAULTS), int)
    batches = _batches(study.series, bundle.signal)
    with scratch_file.open("wb") as scratch, task("Scoring", len(scored)) as progress:
        for batch in map_ahead(partial(_score_batch, scorer), batches, threads):
            for part in batch:
                windows_by_fault += np.bincount(part.faults, minlength=len(FAULTS))
                scored[part.series].extents.append(ScratchExtent(offset=scratch.tell(), rows=len(part.rows)))
                scratch.write(part.rows.tobytes())
            progress.reach(batch[-1].series)

    windows = int(windows_by_fault.sum())
    # A sound window's fault has no name.
    faults = Counter({name: count for name, count in zip(FAULTS, windows_by_fault.tolist()) if name and count})
    require_units(windows, faults["units"])
    problem = None
    if study.series and not windows:
        problem = study.no_windows(bundle.signal)
    return ScoredArchive(series=scored, windows=windows, faults=faults, notes=study.notes, problem=problem)


def _without_rows_yet(series: Series, scorer: WindowScorer, scratch_file: Path) -> ScoredSeries:
    return ScoredSeries(
        animal=series.animal,
        recording=series.recording,
        tag=series.tag,
        clock=series.clock,
        start=series.start,
        scratch_file=scratch_file,
        row_type=scorer.row_type,
        behaviour_codes=scorer.behaviour_codes,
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

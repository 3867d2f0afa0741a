"""Files, folders and patterns as one set of series, with deployments and annotations applied."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.text_tables import name_key
from ethoedge.core.times import EARLIEST_UNIX, in_own_form
from ethoedge.core.workers import run_jobs
from ethoedge.recordings.calibration import calibrate
from ethoedge.recordings.deployments import Deployments, read_deployments
from ethoedge.recordings.finding import Data, find_files
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.identity import GuessedAnimal, refuse_doubtful_guesses
from ethoedge.recordings.joining import RunJoiner
from ethoedge.recordings.labelling import AnnotationCounts, annotate, check_annotation_options
from ethoedge.recordings.notes import FileNote, grouped
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.plausibility import units_problem
from ethoedge.recordings.rates import as_series
from ethoedge.recordings.series import Series, label_code
from ethoedge.recordings.spool import Spool
from ethoedge.recordings.table import Table, read_table
from ethoedge.signals.cadence import PAUSE_SECONDS
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import SignalSpec

_RANDOM_NAME_BYTES = 8


class Cluster(NamedTuple):
    """Other machines to read on."""

    address: str  # of a Dask scheduler
    scratch_folder: Path  # that they all reach


@dataclass
class Study:
    """All the data that a command was given."""

    series: list[Series]  # an animal after another, each in time order
    plans: list[TablePlan]  # how each file was read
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
            filled_by_file.setdefault(series.path, set()).update(series.filled_channels)
        return tuple(name for name in CHANNELS if all(name in filled for filled in filled_by_file.values()))

    @property
    def rate_hz(self) -> float:
        """The rate of most samples."""
        rows_by_rate = Counter[float]()
        for series in self.series:
            rows_by_rate[float(f"{series.rate_hz:.4g}")] += series.rows
        return max(rows_by_rate, key=lambda rate_hz: rows_by_rate[rate_hz])

    def units_problem(self, channels: Sequence[str] = CHANNELS) -> str | None:
        """Why the sensors of these `channels` cannot all be in g and deg/s, or None."""
        return units_problem(self.series, channels)

    def require_units(self, channels: Sequence[str] = CHANNELS) -> None:
        """Refuse data in which the sensors of these `channels` cannot be in g and deg/s."""
        problem = self.units_problem(channels)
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


def read_study(data: Data, options: ReadOptions | None = None, cluster: Cluster | None = None) -> Study:
    """Read recordings.

    Args:
        data: A file, folder or pattern, or several.
        options: What the files do not say themselves.
        cluster: Where to read the files; None for this machine.
    """
    options = options or ReadOptions()
    check_annotation_options(options)
    deployments = (
        read_deployments(options.deployments, options.timezone, options.date_order) if options.deployments else None
    )
    tables = _read_tables(find_files(data, options), options, cluster)
    # With deployments, a name that is guessed is only a tag's, and they say whose it was.
    if not deployments:
        refuse_doubtful_guesses([GuessedAnimal(one.path, one.guessed_animal) for one in tables if one.guessed_animal])

    label_names = _with_shared_labels(tables)
    _with_one_spelling(tables)
    joiner = RunJoiner(label_names)
    with task("Checking clocks"):
        runs = joiner.join(piece for table in tables for piece in table.pieces)
        all_series = as_series(runs, tables, options, label_names)
    notes = grouped([*joiner.notes, *(note for table in tables for note in table.notes)])
    if deployments is None:
        all_series = _in_time_order(_on_animals(all_series, notes))
    else:
        all_series = _deployed(all_series, deployments, options, notes)
    unscaled = {table.path for table in tables if table.plan.layout.raw_counts and not options.units}
    calibrate(all_series, unscaled, options, notes)

    annotation_counts = annotate(all_series, options, notes) if options.annotations else None
    return Study(all_series, plans=[table.plan for table in tables], notes=notes, annotation_counts=annotation_counts)


def _read_tables(files: list[Path], options: ReadOptions, cluster: Cluster | None) -> list[Table]:
    if cluster:
        work = partial(_read_on_worker, options=options, folder=cluster.scratch_folder)
        return list(run_jobs("Reading", work, [path.absolute() for path in files], cluster.address))
    spool = Spool()
    if len(files) > 1:
        return list(run_jobs("Reading", partial(read_table, options=options, spool=spool, progress=_unseen), files))
    with task("Reading", 1) as progress:
        return [read_table(files[0], options, spool, progress.reach)]


def _read_on_worker(path: Path, options: ReadOptions, folder: Path) -> Table:
    return read_table(path, options, Spool(folder / secrets.token_hex(_RANDOM_NAME_BYTES)), _unseen)


def _unseen(share: float) -> None:
    """Among several files, progress counts whole ones."""


def _with_shared_labels(tables: list[Table]) -> list[str]:
    """Give the pieces of all `tables` one set of label codes, and return its names."""
    label_names = [""]
    for table in tables:
        codes = np.array([label_code(label_names, [name]) for name in table.label_names], np.int32)
        if (codes != np.arange(len(codes))).any():
            for piece in table.pieces:
                piece.extents = [extent._replace(label_codes=codes) for extent in piece.extents]
    return label_names


def _with_one_spelling(tables: list[Table]) -> None:
    """Call each animal and tag of the `tables` as it was first spelt."""
    first_spelling: dict[str, str] = {}
    for piece in (piece for table in tables for piece in table.pieces):
        animal, tag = (first_spelling.setdefault(name_key(name), name) for name in (piece.key.animal, piece.key.tag))
        piece.key = piece.key._replace(animal=animal, tag=tag)


def _on_animals(all_series: list[Series], notes: list[str]) -> list[Series]:
    """Movebank also lists what a tag recorded while it was on no animal."""
    undeployed = [series for series in all_series if not series.animal]
    if len(undeployed) == len(all_series):
        raise UserError(
            f"{undeployed[0].path}: no row names an animal; give --deployments, or name the tags' column with "
            "--columns animal=NAME"
        )
    notes += grouped(FileNote(one.path, "samples name no animal and are left out", one.rows) for one in undeployed)
    return [series for series in all_series if series.animal]


def _deployed(by_tag: list[Series], deployments: Deployments, options: ReadOptions, notes: list[str]) -> list[Series]:
    of_tag = {name_key(tag): own for tag, own in deployments.items()}
    parts = []
    for series in by_tag:
        for deployment in of_tag.get(name_key(series.tag), of_tag.get(name_key(series.animal), [])):
            if series.clock != "relative" and any(
                0 < bound < EARLIEST_UNIX for bound in (deployment.start, deployment.end)
            ):
                raise UserError(f"{options.deployments}: the data have dates, so write `from` and `to` as dates too")
            parts.append(series.during(deployment))
    deployed = _in_time_order([part for part in parts if part])
    if not deployed:
        raise UserError(f"no sample falls in a deployment of {options.deployments}; check its tags and dates")
    for earlier, later in pairwise(deployed):
        is_dated = "relative" not in (earlier.clock, later.clock)
        has_two_tags = earlier.animal == later.animal and earlier.tag != later.tag
        if is_dated and has_two_tags and earlier.end - later.start > PAUSE_SECONDS:
            raise UserError(
                f"{later.animal} has samples from tags {earlier.tag} and {later.tag} for the same time, "
                f"{in_own_form(later.start, later.clock)}; mend {options.deployments}, or give each its own name"
            )
    rows_left_out = sum(series.rows for series in by_tag) - sum(series.rows for series in deployed)
    if rows_left_out > 0:
        notes.append(f"{rows_left_out:,} samples fall outside every deployment and are left out")
    return deployed


def _in_time_order(series: Sequence[Series]) -> list[Series]:
    """An animal after another, each in time order. Recordings with no dates keep their files' order."""
    rank_of = {animal: rank for rank, animal in enumerate(dict.fromkeys(one.animal for one in series))}
    return sorted(series, key=lambda one: (rank_of[one.animal], 0 if one.clock == "relative" else one.start))

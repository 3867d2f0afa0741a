"""A piece as runs whose times never go back."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ethoedge.recordings.pieces import Piece, PieceForm, SeriesKey
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.store import SampleStore

_MOST_RUNS = 200  # A piece with more is sorted in memory,
_MOST_BACK_SHARE = 0.1  # and so is one with more steps back than this, which is a shuffled table.
_REPEATS_SHARE = 0.9  # of rows that share a time, that must be exact repeats for any to be dropped
_CROWDED_STEP = 0.75  # usual steps
_FEW_TIES = 0.02  # of rows
_MANY_REPEATS = 0.3


@dataclass(frozen=True, eq=False)
class SortedRun:
    """Samples in time order, of one file or several."""

    key: SeriesKey
    form: PieceForm  # of its first file
    store: SampleStore
    start: float
    end: float
    has_ties: bool
    filled_channels: frozenset[str]
    lone_fixes: tuple[Samples, ...]
    continues: bool = False  # whether it is on the same clock as the run before it

    @cached_property
    def first_values(self) -> bytes:
        """Of its first sample, which a copy has too."""
        return self.store[:1].read().values.tobytes()

    def holding(self, store: SampleStore) -> "SortedRun":
        """The same run with the samples in another `store`."""
        return replace(self, store=store, start=store.start, end=store.end)

    def with_other(self, other: "SortedRun", store: SampleStore) -> "SortedRun":
        """One run in place of this and the `other`, whose samples together are in `store`."""
        untimed_hz = self.form.untimed_hz if self.form.untimed_hz == other.form.untimed_hz else None
        return replace(
            self.holding(store),
            form=self.form._replace(untimed_hz=untimed_hz),
            has_ties=self.has_ties or other.has_ties,
            filled_channels=self.filled_channels | other.filled_channels,
            lone_fixes=self.lone_fixes + other.lone_fixes,
        )


def sorted_runs(piece: Piece) -> list[SortedRun]:
    """The runs of a `piece`, in the file's order."""
    store = SampleStore(piece.extents)
    steps_back = np.concatenate(piece.steps_back) if piece.steps_back else np.empty(0, int)
    has_ties = piece.has_ties
    if len(steps_back) > min(_MOST_RUNS, _MOST_BACK_SHARE * piece.rows):
        samples = store.read()
        samples = samples.take(_time_order(samples))
        store = store.rewritten(samples)
        steps = np.diff(samples.times)
        steps_back = np.flatnonzero(steps < 0) + 1
        has_ties = not steps.all()

    fixes_by_run: list[tuple[Samples, ...]] = [()] * (len(steps_back) + 1)
    if piece.lone_fixes:
        fixes = Samples.join(piece.lone_fixes)
        run_of_fix = np.searchsorted(steps_back, np.concatenate(piece.rows_before_fixes), side="right")
        fixes_by_run = [(fixes.take(run_of_fix == run),) for run in range(len(fixes_by_run))]
    runs = []
    for (start, end), own_fixes in zip(pairwise([0, *steps_back.tolist(), store.rows]), fixes_by_run):
        own = store[start:end]
        filled = frozenset(piece.filled_channels)
        runs.append(SortedRun(piece.key, piece.form, own, own.start, own.end, has_ties, filled, own_fixes))
    return runs


def _time_order(samples: Samples) -> np.ndarray:
    """The row numbers in time order, less exact repeats. A clock that restarts keeps the file's order."""
    steps = np.diff(samples.times)
    rows = np.arange(len(samples.times))
    if np.count_nonzero(steps < 0) > 2 * np.count_nonzero(steps > 0):
        rows = rows[::-1]  # Newest first, and so also among rows that share a time.
    order = rows[np.argsort(samples.times[rows], kind="stable")]
    in_order = samples.take(order)
    is_repeat = _repeats(in_order)
    if np.count_nonzero(is_repeat) > _REPEATS_SHARE * np.count_nonzero(np.diff(in_order.times) == 0):
        order = order[np.append(True, ~is_repeat)]
    steps_back = np.count_nonzero(steps < 0)
    if steps_back > _MOST_BACK_SHARE * len(rows) or rows[0] or not (steps > 0).any():
        return order

    # Sorting would shuffle overlapping runs into each other, and that shows as samples crowding together.
    crowded_step = _CROWDED_STEP * np.median(steps[steps > 0])
    crowded_in_file = np.count_nonzero((steps >= 0) & (steps < crowded_step))
    crowded_when_sorted = np.count_nonzero(np.diff(samples.times[order]) < crowded_step)
    return order if crowded_when_sorted <= crowded_in_file + steps_back else rows


def _repeats(samples: Samples) -> np.ndarray:
    """For each row but the first: whether it has the time and the values of the row before."""
    is_repeat = np.diff(samples.times) == 0
    tied = np.flatnonzero(is_repeat)
    earlier = samples.values[tied]
    later = samples.values[tied + 1]
    is_repeat[tied] = ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(axis=1)
    return is_repeat


def without_repeated_rows(store: SampleStore) -> SampleStore:
    """A `store` less the rows that repeat the one before, unless that is a still animal under coarse stamps."""
    kept = SampleStore()
    first_row = 0
    for part in store.parts():
        carried = min(first_row, 1)
        with_row_before = store[first_row - carried : first_row + part.rows]
        first_row += part.rows
        ties = int(np.count_nonzero(np.diff(with_row_before.times()) == 0))
        if ties:
            samples = with_row_before.read()
            is_repeat = _repeats(samples)
            if _are_written_twice(samples, is_repeat, ties):
                part = part.rewritten(samples.take(np.append(not carried, ~is_repeat)))
        kept += part
    return kept


def _are_written_twice(samples: Samples, is_repeat: np.ndarray, ties: int) -> bool:
    repeats = np.count_nonzero(is_repeat)
    if not repeats or ties - repeats > _FEW_TIES * len(is_repeat):
        return False
    if repeats < _MANY_REPEATS * len(is_repeat):
        return True
    distinct = np.nan_to_num(samples.values[np.append(True, ~is_repeat)])
    return len(distinct) > 1 and np.diff(distinct, axis=0).any(axis=1).mean() > 0.5

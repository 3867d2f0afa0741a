"""Two runs of one animal as one. The same samples count once, and differing samples for one time are a conflict."""

from typing import NamedTuple

import numpy as np

from ethoedge.recordings.samples import Samples
from ethoedge.recordings.series import UNLABELLED, label_code
from ethoedge.recordings.store import SampleStore
from ethoedge.signals.cadence import GAP_PERIODS

_SAME_TIME = 4.5e-5  # seconds: under half a period at the highest rate
_SAME_VALUE = 2e-3  # Two exports may round differently,
_SAME_SHARE = 1e-3  # also where values are large.
_SLICE_ROWS = 1 << 17
_ROWS_FOR_HABIT = 300
_OFTEN = 0.05


class Conflict(Exception):
    """Two runs have different samples for one time.

    Attributes:
        time: The first such.
        partly_same: Whether they also share samples, and so cannot be two recordings.
    """

    def __init__(self, time: float, partly_same: bool = False) -> None:
        self.time = float(time)
        self.partly_same = partly_same


class _Habit(NamedTuple):
    """How a logger stamps its samples, near some time."""

    tick: float  # the usual seconds from a stamp to the next
    most_in_a_stamp: int
    repeats_itself: bool  # whether one sample is often the same as the next, as in a still animal


class _Stamped(NamedTuple):
    """Samples by their stamps."""

    samples: Samples
    stamps: np.ndarray  # the distinct ones
    first_rows: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(samples: Samples) -> "_Stamped":
        """Group `samples`, which are in time order."""
        first_rows = np.flatnonzero(np.diff(samples.times, prepend=-np.inf))
        return _Stamped(samples, samples.times[first_rows], first_rows, np.diff(first_rows, append=len(samples.times)))

    def rows_of(self, stamps: np.ndarray) -> np.ndarray:
        """The rows of the `stamps` with these numbers."""
        counts = self.counts[stamps]
        return np.arange(counts.sum()) + np.repeat(self.first_rows[stamps] - (np.cumsum(counts) - counts), counts)


def merged(first: SampleStore, second: SampleStore, label_names: list[str]) -> SampleStore:
    """The samples of two stores in time order, each once. Only where they overlap is anything read.

    Args:
        first: Starts no later than the second.
        second: With the same channels.
        label_names: By code. A sample that has a different label in each gets both.

    Raises:
        Conflict: Where they differ.
    """
    if second.start > first.end + _SAME_TIME:
        return first + second
    longer = max(first, second, key=lambda store: store.rows)
    result = SampleStore()
    has_shared = False
    while first.rows and second.rows:
        if first.start > second.start + _SAME_TIME:
            first, second = second, first
        alone = first.row_at(second.start - _SAME_TIME)
        result += first[:alone]
        first = first[alone:]
        if not first.rows:
            break
        until = min(first[:_SLICE_ROWS].end, second[:_SLICE_ROWS].end) + _SAME_TIME
        ours, theirs = first[: first.row_at(until)], second[: second.row_at(until)]
        first, second = first[ours.rows :], second[theirs.rows :]
        habit = _habit(longer, near=ours.start)
        try:
            both = _reconciled(_Stamped.of(ours.read()), _Stamped.of(theirs.read()), habit, label_names)
        except Conflict as conflict:
            conflict.partly_same |= has_shared
            raise
        has_shared |= both is None or len(both.times) < ours.rows + theirs.rows
        result += ours if both is None else ours.rewritten(both)
    return result + first + second


def _habit(store: SampleStore, near: float) -> _Habit:
    row = store.row_at(near)
    samples = store[max(row - _ROWS_FOR_HABIT, 0) : row + _ROWS_FOR_HABIT].read()
    stamps, counts = np.unique(samples.times, return_counts=True)
    return _Habit(
        tick=float(np.median(np.diff(stamps))) if len(stamps) > 1 else 0.0,
        most_in_a_stamp=int(counts.max()) if counts.mean() > GAP_PERIODS else 1,
        repeats_itself=_are_same(samples.values[1:], samples.values[:-1]).sum() > _OFTEN * len(samples.times),
    )


def _reconciled(ours: _Stamped, theirs: _Stamped, habit: _Habit, label_names: list[str]) -> Samples | None:
    """The samples of both; None where ours have them all."""
    nearest = np.minimum(np.searchsorted(ours.stamps, theirs.stamps - _SAME_TIME), len(ours.stamps) - 1)
    is_shared = np.abs(ours.stamps[nearest] - theirs.stamps) <= _SAME_TIME
    alike = np.flatnonzero(is_shared & (ours.counts[nearest] == theirs.counts))
    our_rows = ours.rows_of(nearest[alike])
    their_rows = theirs.rows_of(alike)
    is_repeat = np.zeros(len(theirs.samples.times), bool)
    is_repeat[their_rows] = _are_same(ours.samples.values[our_rows], theirs.samples.values[their_rows])
    partly_same = 2 * int(is_repeat.sum()) > len(their_rows) > 2

    # A stamp that is not the same in both is one that a file begins or ends in, or else a conflict.
    keeps_ours = np.ones(len(ours.samples.times), bool)
    is_settled = np.logical_and.reduceat(is_repeat, theirs.first_rows)
    is_lone_joint = len(ours.stamps) == len(theirs.stamps) == 1
    for stamp in np.flatnonzero(is_shared & (~is_settled | is_lone_joint)):
        own, other = ours.rows_of(nearest[[stamp]]), theirs.rows_of(np.array([stamp]))
        is_at_edge = stamp in (0, len(theirs.stamps) - 1)
        repeated = _rows_repeated(ours.samples.values[own], theirs.samples.values[other], habit, is_lone_joint)
        if repeated is None or not is_at_edge:
            raise Conflict(theirs.stamps[stamp], partly_same)
        is_repeat[other] = repeated
        if not repeated.any() and not is_lone_joint:
            keeps_ours[own] = False
    _refuse_crowding(ours.stamps, theirs.stamps[~is_shared], habit, partly_same)

    same = is_repeat[their_rows]
    labels = _labels_of_both(ours.samples.labels, our_rows[same], theirs.samples.labels[their_rows[same]], label_names)
    if is_repeat.all() and labels is ours.samples.labels:
        return None
    added = theirs.samples._replace(
        times=np.where(is_shared, ours.stamps[nearest], theirs.stamps).repeat(theirs.counts)
    )
    both = Samples.join([ours.samples._replace(labels=labels).take(keeps_ours), added.take(~is_repeat)])
    return both.take(np.argsort(both.times, kind="stable"))


def _are_same(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each row. A reading that only one of them has is no difference."""
    return ~(np.abs(ours - theirs) > _SAME_VALUE + _SAME_SHARE * np.abs(ours)).any(axis=1)


def _rows_repeated(ours: np.ndarray, theirs: np.ndarray, habit: _Habit, is_lone_joint: bool) -> np.ndarray | None:
    """Of one stamp: a mask of their rows that we have too; None if the two cannot be parts of one stamp.

    With no row marked, theirs go on from ours at a lone joint, and elsewhere take the place of ours.
    """
    rows = np.arange(len(theirs))
    if is_lone_joint and habit.repeats_itself and len(ours) + len(theirs) <= habit.most_in_a_stamp:
        return rows < 0
    if _holds(ours, theirs):
        return rows >= 0
    if not is_lone_joint:
        return rows < 0 if _holds(theirs, ours) else None
    for shared in range(min(len(ours), len(theirs)), 0, -1):
        if _are_same(ours[-shared:], theirs[:shared]).all():
            return rows < shared
    # A clock that drifts puts one sample more in a stamp now and then.
    return rows < 0 if 1 < habit.most_in_a_stamp >= len(ours) + len(theirs) - 1 else None


def _holds(whole: np.ndarray, part: np.ndarray) -> bool:
    places = range(len(whole) - len(part) + 1)
    return any(_are_same(whole[start : start + len(part)], part).all() for start in places)


def _refuse_crowding(ours: np.ndarray, only_theirs: np.ndarray, habit: _Habit, partly_same: bool) -> None:
    """A stamp that only they have must lie in one of our gaps."""
    places = np.searchsorted(ours, only_theirs)
    is_inside = (places > 0) & (places < len(ours))
    room = ours[places[is_inside]] - ours[places[is_inside] - 1]
    crowding = only_theirs[is_inside][room <= GAP_PERIODS * habit.tick]
    if len(crowding) > 1:  # One may be a row out of place, among uneven stamps.
        raise Conflict(crowding[0], partly_same)


def _labels_of_both(labels: np.ndarray, rows: np.ndarray, others: np.ndarray, label_names: list[str]) -> np.ndarray:
    """`labels` itself where the `others`, which the same samples have elsewhere, add nothing."""
    adds = (others != UNLABELLED) & (others != labels[rows])
    if not adds.any():
        return labels
    pairs, pair_of_row = np.unique([labels[rows[adds]], others[adds]], axis=1, return_inverse=True)
    codes = np.array([label_code(label_names, [label_names[one], label_names[other]]) for one, other in pairs.T])
    joined = labels.copy()
    joined[rows[adds]] = codes[pair_of_row.ravel()]
    return joined

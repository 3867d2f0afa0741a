"""Find a series' rate, and mend times that are unsorted, repeated, rounded or jittered.

Every array of times is (samples,) seconds. A step is from one sample's time to the next one's. Samples that share a
time have one stamp, and a tick is from one stamp to the next.
"""

from typing import NamedTuple

import numpy as np

from ethoedge.signals.windows import GAP_PERIODS

_WHOLE_RATE_TOLERANCE = 0.002  # A rate within this share of a whole number is that number.

# Telling regular times. Steps are measured in usual steps.
_SHORT_STEP = 0.6
_LEAST_DOUBLE_STEP = 1.4
_MOST_DOUBLE_STEP = 2.1
_MOST_ODD_SHARE = 0.02  # of steps, that may be short or double in regular times
_FEW_DOUBLE_STEPS = 5  # So few show no rhythm.
_LONGEST_RHYTHM = 15  # steps between double steps, where rounding makes them
_ON_RHYTHM_SHARE = 0.85  # of double steps

# Ordering
_REPEATS_SHARE = 0.9  # of rows that share a time, that must be exact repeats for any to be dropped
_MOST_RESTARTS_SHARE = 0.1  # of rows. More steps back than this are a shuffled table, and not a clock that restarts.
_CROWDED_STEP = 0.75  # usual steps

# Spacing evenly
_LONG_GAP_SECONDS = 1e3  # stands in for a step back in time
_COARSE_SHARE = 0.3  # of steps. With more zero steps than this, the clock ticks slower than the samples come.
_COARSE_TICK_QUANTILE = 0.25  # low, since gaps between bursts may be half of all ticks
_BUNCHED_SHARE = 0.1  # of steps. With more short steps than this, samples were stamped in bunches as they arrived.
_BUNCHED_TICK_QUANTILE = 0.9
_LONGEST_JITTERED_TICK = 2.9  # usual ticks
_SPARE_SAMPLES = 2  # A coarse stamp has lost samples if it lacks more than these,
_FULL_STAMP_SHARE = 0.85  # and has less than this share of the usual count.
_ANCHOR_SAMPLES = 40  # Even times meet the stamps about this often, and so follow a clock that drifts.


class EvenTimes(NamedTuple):
    """Times that are evenly spaced within each stretch."""

    times: np.ndarray
    rate_hz: float | None  # None where the times never advance


class _Stamps(NamedTuple):
    """A series' stamps, and what the ticks between them tell."""

    first_rows: np.ndarray  # (stamps,): the first sample with each stamp
    is_gap: np.ndarray  # (stamps - 1,): whether each tick ends a stretch
    rate_hz: float
    are_coarse: bool


def regular_rate(times: np.ndarray) -> float | None:
    """The rate of `times` that increase evenly, but for gaps. None if they need `retime`."""
    steps = np.diff(times)
    if not len(steps) or steps.min() <= 0:
        return None
    usual_step = np.quantile(steps, 0.5, method="lower")
    if (steps < _SHORT_STEP * usual_step).mean() > _MOST_ODD_SHARE or _are_rounded(steps, usual_step):
        return None
    return _tidy_rate(1 / steps[steps <= GAP_PERIODS * usual_step].mean())


def _are_rounded(steps: np.ndarray, usual_step: float) -> bool:
    """Times rounded to about one period show a double step at even intervals. Lost samples are not so punctual."""
    doubles = np.flatnonzero((steps > _LEAST_DOUBLE_STEP * usual_step) & (steps < _MOST_DOUBLE_STEP * usual_step))
    if len(doubles) <= max(_FEW_DOUBLE_STEPS, _MOST_ODD_SHARE * len(steps)):
        return False
    intervals = np.diff(doubles)
    rhythm = np.median(intervals)
    on_rhythm = np.abs(intervals - rhythm) <= 1
    return bool(rhythm < _LONGEST_RHYTHM and on_rhythm.mean() > _ON_RHYTHM_SHARE)


def _tidy_rate(rate_hz: float) -> float:
    whole = round(rate_hz)
    if abs(rate_hz - whole) < _WHOLE_RATE_TOLERANCE * rate_hz:
        return float(whole)
    return float(f"{rate_hz:.4g}")


def time_order(times: np.ndarray, values: np.ndarray, relative: bool) -> np.ndarray:
    """The row numbers in time order, less exact repeats. Runs that overlap with different values stay whole.

    Args:
        times: (samples,), in the file's order.
        values: (samples, channels).
        relative: Whether times count from a recording's start, so that overlapping runs keep the file's order.
    """
    order = _sorted_without_repeats(times, values)
    steps = np.diff(times)
    restarts = np.flatnonzero(steps < 0) + 1
    if not len(restarts) or len(restarts) > _MOST_RESTARTS_SHARE * len(times) or not (steps > 0).any():
        return order

    # Sorting would shuffle overlapping runs into each other, and that shows as samples crowding together.
    crowded_step = _CROWDED_STEP * np.median(steps[steps > 0])
    crowded_in_file = np.count_nonzero((steps >= 0) & (steps < crowded_step))
    crowded_when_sorted = np.count_nonzero(np.diff(times[order]) < crowded_step)
    if crowded_when_sorted <= crowded_in_file + len(restarts):
        return order
    runs = np.split(np.arange(len(times)), restarts)
    if not relative:
        runs.sort(key=lambda rows: times[rows[0]])
    return np.concatenate(runs)


def _sorted_without_repeats(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(times, kind="stable")
    is_tied = np.diff(times[order]) == 0  # for each row but the first: with the row before it
    earlier = values[order[:-1][is_tied]]
    later = values[order[1:][is_tied]]
    is_repeat = np.zeros(len(is_tied), bool)
    is_repeat[is_tied] = ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(axis=1)
    if is_repeat.sum() > _REPEATS_SHARE * is_tied.sum():
        return order[np.r_[True, ~is_repeat]]
    return order  # The stamps are coarse, and a still animal repeats itself.


def retime(times: np.ndarray) -> EvenTimes:
    """Space `times` evenly, which are in `time_order`. Gaps stay gaps, and regular times stay as they are."""
    steps = np.diff(times)
    if not (steps > 0).any():
        return EvenTimes(times=times, rate_hz=None)
    forward_steps = np.where(steps < 0, _LONG_GAP_SECONDS, steps)
    rate_hz = regular_rate(np.r_[0, np.cumsum(forward_steps)])
    if rate_hz:
        return EvenTimes(times=times, rate_hz=rate_hz)

    stamps = _measure_stamps(times, steps)
    stretches = np.split(stamps.first_rows, np.flatnonzero(stamps.is_gap) + 1)  # the first rows of each one's stamps
    stretch_ends = [first_rows[0] for first_rows in stretches[1:]] + [len(times)]
    even = np.empty(len(times))
    for first_rows, end in zip(stretches, stretch_ends):
        rows = np.arange(first_rows[0], end)
        anchors = _anchor_rows(first_rows, stamps.are_coarse)
        clock_offsets = times[anchors] - anchors / stamps.rate_hz
        even[rows] = rows / stamps.rate_hz + np.interp(rows, anchors, clock_offsets)
    return EvenTimes(times=even, rate_hz=stamps.rate_hz)


def _measure_stamps(times: np.ndarray, steps: np.ndarray) -> _Stamps:
    first_rows = np.r_[0, np.flatnonzero(steps) + 1]
    ticks = np.diff(times[first_rows])
    samples_in_tick = np.diff(first_rows)
    are_coarse = bool((steps == 0).mean() > _COARSE_SHARE)
    longest_tick = _longest_coarse_tick(ticks) if are_coarse else _longest_jittered_tick(steps)
    is_gap = (ticks < 0) | (ticks > longest_tick)

    # A stretch may start late in its first tick, so that tick tells the rate only where no other can.
    opens_stretch = np.r_[True, is_gap[:-1]]
    is_inner = ~is_gap & ~opens_stretch
    tells_rate = is_inner if is_inner.any() else ~is_gap
    if are_coarse:
        usual_count = np.median(samples_in_tick[tells_rate])
        least_count = min(usual_count - _SPARE_SAMPLES, _FULL_STAMP_SHARE * usual_count)
        lost_samples = is_inner & (samples_in_tick < least_count)
        is_gap = is_gap | lost_samples
        tells_rate = tells_rate & ~lost_samples
    rate_hz = _tidy_rate(samples_in_tick[tells_rate].sum() / ticks[tells_rate].sum())
    return _Stamps(first_rows=first_rows, is_gap=is_gap, rate_hz=rate_hz, are_coarse=are_coarse)


def _longest_coarse_tick(ticks: np.ndarray) -> float:
    """The longest tick that is no gap, where many samples share each stamp."""
    return GAP_PERIODS * np.quantile(ticks[ticks > 0], _COARSE_TICK_QUANTILE, method="lower")


def _longest_jittered_tick(steps: np.ndarray) -> float:
    """The longest tick that is no gap, where most samples have a stamp of their own."""
    usual_tick = np.median(steps[steps > 0])
    if (steps < _SHORT_STEP * usual_tick).mean() > _BUNCHED_SHARE:
        # The waits between bunches are no gaps.
        usual_tick = max(usual_tick, np.quantile(steps, _BUNCHED_TICK_QUANTILE) / GAP_PERIODS)
    return _LONGEST_JITTERED_TICK * usual_tick


def _anchor_rows(first_rows: np.ndarray, are_coarse: bool) -> np.ndarray:
    """The rows of a stretch whose stamps are taken as true, chosen among the first rows of its stamps."""
    if are_coarse and len(first_rows) > 1:
        first_rows = first_rows[1:]  # The stretch may start late in its first tick.
    _, first_in_each_span = np.unique(first_rows // _ANCHOR_SAMPLES, return_index=True)
    anchors = first_rows[first_in_each_span]
    is_far_from_previous = np.r_[True, np.diff(anchors) >= _ANCHOR_SAMPLES // 2]
    return anchors[is_far_from_previous]

"""From a tag's stamps to even times. The rate belongs to a stretch; jitter is no gap, and a lost sample is one.

`cadence` explains the words. A gateway cannot wait for later stamps, and comes here through `live_clock`.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ethoedge.signals.cadence import (
    GAP_PERIODS,
    PAUSE_SECONDS,
    SLOWEST_RATE_HZ,
    STEPS_TO_CATCH_UP,
    Cadence,
    are_page_ends,
    is_last_digit,
    is_made_up,
    measure_cadence,
    odd_counts,
    quantiles,
    ticks_of,
)
from ethoedge.signals.rate_changes import SAME_RATE_IF_STEADY, SAME_RATE_IF_UNEVEN, propose_rate_changes

_RARE_SHARE = 0.02  # of steps
_STEPS_FOR_A_GLIMPSE = 1000
_SHIFT_SAMPLES = 20  # on each side of a step, whose stamps show whether a sample is missing there
_LEAST_SHIFT = 0.6  # periods
_SURE_SHIFT = 9.0  # times the usual one
_STALL_PERIODS = 3.5  # The stamps after a longer step are late for a while, whether or not anything is lost.
_MANY_IN_A_TICK = 4
_SAMPLES_AVERAGED = 40  # Even times follow the stamps over about this many samples, and so follow a clock that drifts.
_PLAIN_GAP_PERIODS = 1.6


class RateSpan(NamedTuple):
    """Samples at one rate, up to the next span's first row."""

    first_row: int
    cadence: Cadence | None  # None where the stamps cannot tell it


class ClockReading(NamedTuple):
    """What some stamps mean."""

    spans: list[RateSpan]
    times: np.ndarray | None  # (samples,), in which `find_gaps` finds just the real gaps; None if the stamps will do
    clash: int | None = None  # a row that an exact clock has no time for, since it has the stamp of the one before


def read_clock(stamps: np.ndarray, stated_hz: float | None = None) -> ClockReading:
    """Find the rates and the gaps of one tag's samples.

    Args:
        stamps: In the order of the samples.
        stated_hz: The rate to take where each burst has only one stamp.
    """
    cadence = _cadence_if_plain(np.diff(stamps))
    if cadence:
        return ClockReading(spans=[RateSpan(0, cadence)], times=None)
    spans = _rate_spans(stamps, stated_hz)
    times = stamps.copy()
    clashes = []
    for span, end in zip(spans, [*(span.first_row for span in spans[1:]), len(stamps)]):
        if span.cadence:
            own = stamps[span.first_row : end]
            times[span.first_row : end] = _even_times(own, span.cadence)
            clashes += (span.first_row + _clashes(own, span.cadence)).tolist()
    return ClockReading(spans, None if np.array_equal(times, stamps) else times, clash=min(clashes, default=None))


def is_same_rate(one: Cadence, other: Cadence) -> bool:
    """Whether `one` and the `other` are as close as two measurements of a single rate."""
    tolerance = SAME_RATE_IF_STEADY if one.style == other.style == "exact" else SAME_RATE_IF_UNEVEN
    return abs(one.period / other.period - 1) < tolerance


def _cadence_if_plain(steps: np.ndarray) -> Cadence | None:
    """The quick way, for most files: each step is one period, but for a rare gap."""
    if not len(steps):
        return None
    (usual,) = quantiles(steps[:_STEPS_FOR_A_GLIMPSE], 0.5)
    if not 0 < usual <= 1 / SLOWEST_RATE_HZ or steps.min() < (1 - SAME_RATE_IF_STEADY) * usual:
        return None
    long_rows = np.flatnonzero(steps > (1 + SAME_RATE_IF_STEADY) * usual)
    long_steps = steps[long_rows]
    is_rare = np.count_nonzero(long_steps <= PAUSE_SECONDS) <= _RARE_SHARE * len(steps)
    if not is_rare or (np.diff(long_rows[long_steps <= PAUSE_SECONDS]) == 1).any():
        return None
    if are_page_ends(long_rows, long_steps / usual):
        return None
    gaps = long_steps[long_steps > GAP_PERIODS * usual]
    period = float((steps.sum() - gaps.sum()) / (len(steps) - len(gaps)))
    return Cadence(period=period, longest_step=GAP_PERIODS * period, style="exact")


def _rate_spans(stamps: np.ndarray, stated_hz: float | None) -> list[RateSpan]:
    def measured(first_rows: list[int]) -> list[RateSpan]:
        spans = []
        for start, end in pairwise([*first_rows, len(stamps)]):
            cadence = measure_cadence(stamps[start:end], stated_hz)
            spans.append(RateSpan(start, cadence if cadence and cadence.period <= 1 / SLOWEST_RATE_HZ else None))
        return spans

    proposed = measured([0, *propose_rate_changes(stamps)])
    kept = proposed[:1]
    for span in proposed[1:]:
        latest = kept[-1].cadence
        if span.cadence and not (latest and is_same_rate(latest, span.cadence)):
            kept.append(span)
    if len(kept) == len(proposed):
        return kept
    again = measured([span.first_row for span in kept])
    return [new if new.cadence else old for old, new in zip(kept, again)]


def _even_times(stamps: np.ndarray, cadence: Cadence) -> np.ndarray:
    period = cadence.period
    gap_rows = _find_gaps(stamps, cadence)
    steps = np.diff(stamps)
    steps[gap_rows - 1] = period
    is_even_enough = cadence.style == "exact" and (np.abs(steps / period - 1) < GAP_PERIODS - 1).all()
    times = stamps.copy() if is_even_enough else _smoothed(stamps, gap_rows, cadence)
    # Smoothing must not hide a gap. Only one sample moves, and by less than a period.
    across = times[gap_rows] - times[gap_rows - 1]
    hidden = gap_rows[(across > 0) & (across < _PLAIN_GAP_PERIODS * period)]
    times[hidden - 1] = times[hidden] - _PLAIN_GAP_PERIODS * period
    return times


def _find_gaps(stamps: np.ndarray, cadence: Cadence) -> np.ndarray:
    """The rows that open a stretch, but for the first."""
    steps = np.diff(stamps)
    is_gap = (steps < 0) | (steps > cadence.longest_step)
    if cadence.style in ("exact", "jittered"):
        doubtful = np.flatnonzero(is_gap & (steps > 0) & (steps <= PAUSE_SECONDS))
        is_gap[doubtful] = ~is_made_up(steps, doubtful, cadence.period)
    in_a_tick = cadence.longest_step / GAP_PERIODS / cadence.period
    if cadence.style == "coarse" and in_a_tick >= _MANY_IN_A_TICK:
        is_gap[_steps_beside_short_ticks(stamps, is_gap, cadence.period)] = True
    elif cadence.style == "coarse":
        # A drifting clock slips by a whole sample where a tick holds a whole number of them, and else by less.
        slip = 1 if abs(in_a_tick - round(in_a_tick)) < 0.1 else 0.5
        is_gap[_steps_that_shift(steps, is_gap, cadence.period, least_shift=slip + 0.25)] = True
    elif cadence.style == "jittered":
        is_long = is_gap | (steps > _STALL_PERIODS * cadence.period)
        is_gap[_steps_that_shift(steps, is_long, cadence.period, _LEAST_SHIFT)] = True
    return np.flatnonzero(is_gap) + 1


def _steps_that_shift(steps: np.ndarray, is_long: np.ndarray, period: float, least_shift: float) -> list[int]:
    """Jitter can hide a lost sample's own step, but every later stamp is then a period late."""
    width = _SHIFT_SAMPLES
    if len(steps) < 4 * width:
        return []
    lateness = np.append(0, np.cumsum(np.where(is_long, 0, steps / period - 1)))
    running = np.append(0, np.cumsum(lateness))
    shifts = (running[2 * width :] - 2 * running[width:-width] + running[: -2 * width]) / width  # from step width - 1
    (usual,) = quantiles(np.abs(shifts), 0.5)
    beside_long = np.convolve(is_long, np.ones(2 * width - 1), "valid") > 0
    high = np.flatnonzero((shifts > max(least_shift, _SURE_SHIFT * usual)) & ~beside_long)
    found = []
    for rows in np.split(high, np.flatnonzero(np.diff(high) > 1) + 1):
        if len(rows):
            peak = int(rows[shifts[rows].argmax()]) + width - 1
            found.append(peak - 1 + int(steps[peak - 1 : peak + 2].argmax()))
    return found


def _steps_beside_short_ticks(stamps: np.ndarray, is_gap: np.ndarray, period: float) -> np.ndarray:
    """A tick that lacks samples may have lost them anywhere. Two in a row have lost them in between."""
    ticks = ticks_of(stamps)
    goes_on = ~is_gap[ticks.first_rows[1:] - 1]
    is_inner = goes_on & np.append(False, goes_on[:-1])
    if not is_inner.any():
        return np.empty(0, int)
    is_short = odd_counts(ticks, period, among=is_inner) < 0
    follows_short = np.append(False, is_short[:-1])
    is_alone = is_short & ~follows_short & ~np.append(is_short[1:], False)
    starts_after_loss = ticks.first_rows[:-1][is_alone | (is_short & follows_short)]
    return np.concatenate([starts_after_loss, ticks.first_rows[1:][is_alone]]) - 1


def _smoothed(stamps: np.ndarray, gap_rows: np.ndarray, cadence: Cadence) -> np.ndarray:
    """Times that advance by one period in each stretch, plus an offset that follows the stamps slowly."""
    rows = np.arange(len(stamps))
    offsets = stamps - stamps[0] - rows * cadence.period
    size = max(_SAMPLES_AVERAGED, round(2 * cadence.longest_step / cadence.period))
    starts = np.append(0, gap_rows)
    lengths = np.diff(starts, append=len(stamps))
    block_counts = np.maximum(lengths // size, 1)
    first_blocks = np.cumsum(block_counts) - block_counts
    blocks = np.repeat(starts, block_counts) + size * (
        np.arange(block_counts.sum()) - first_blocks.repeat(block_counts)
    )
    sizes = np.diff(blocks, append=len(stamps))
    if cadence.style == "coarse":
        levels = np.maximum.reduceat(offsets, blocks)  # No sample is earlier than its stamp.
    else:
        levels = np.add.reduceat(offsets, blocks) / sizes

    # The offset is level towards each end of a stretch, so that none leans on its neighbour.
    places = np.concatenate([starts - 0.25, blocks + (sizes - 1) / 2, starts + lengths - 0.75])
    levels = np.concatenate([levels[first_blocks], levels, levels[first_blocks + block_counts - 1]])
    order = np.argsort(places)
    return stamps[0] + (rows * cadence.period + np.interp(rows, places[order], levels[order]))


def _clashes(stamps: np.ndarray, cadence: Cadence) -> np.ndarray:
    """Where the period is the stamps' last digit, a quick clock repeats a stamp now and then, and that is no clash."""
    if cadence.style != "exact" or is_last_digit(cadence.period):
        return np.empty(0, int)
    steps = np.diff(stamps)
    tied = np.flatnonzero(steps == 0)
    is_late = (steps > cadence.longest_step) & (steps <= PAUSE_SECONDS)
    late_so_far = np.pad(np.cumsum(is_late), (STEPS_TO_CATCH_UP, 1), "edge")
    has_excuse = late_so_far[tied + STEPS_TO_CATCH_UP + 1] > late_so_far[tied]
    return tied[~has_excuse] + 1

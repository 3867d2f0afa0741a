"""Where a logger changes its rate, between two bursts or in mid-stretch. `cadence` explains the words."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ethoedge.signals.cadence import PAUSE_SECONDS, quantiles, ticks_of

SAME_RATE_IF_STEADY = 0.04  # Rates that differ by a smaller share are one rate, on a clock that drifts.
SAME_RATE_IF_UNEVEN = 0.10

_STEADY_CHANGE = 0.02  # periods, from one step to the next
_STEADY_BLOCK_TICKS = 8
_UNEVEN_BLOCK_TICKS = 64
_LEAST_BLOCK_SAMPLES = 8
# Within a burst, less than this at another rate is a logger that stalls or loses samples.
_LEAST_RUN_SAMPLES = 32
_LEAST_RUN_SECONDS = 1.0
_PLAIN_CHANGE = 0.3  # on a log scale: so large that one block shows it
_MOST_NOISE = 8.0  # periods
_GAP_AT_CHANGE = 1.75  # times the longer period, or the usual tick
_TICKS_TO_FIT = 200  # on each side of a change
_MOST_CORRECTION = 4  # ticks


class _Blocks(NamedTuple):
    """Runs of a few ticks, none across a pause. Each array is (blocks,)."""

    first: np.ndarray  # among the ticks that are no pause
    ticks: np.ndarray
    samples: np.ndarray
    bursts: np.ndarray  # numbered through the pauses
    periods: np.ndarray


class _Run(NamedTuple):
    """Blocks in a row that are slower than most (1), quicker (-1), or like them (0)."""

    side: int
    first: int
    last: int


def propose_rate_changes(stamps: np.ndarray) -> list[int]:
    """The rows of `stamps` from which the rate may differ. A patch with many lost samples gives some too."""
    ticks = ticks_of(stamps)
    is_brief = (ticks.seconds > 0) & (ticks.seconds <= PAUSE_SECONDS)
    opens_late = (ticks.samples > 1) & ~np.append(False, is_brief[:-1])  # A burst may start late in a shared stamp.
    used = np.flatnonzero(is_brief & ~opens_late)
    if len(used) < 2:
        return []
    seconds = ticks.seconds[used]
    periods = seconds / ticks.samples[used]
    usual = max(quantiles(periods, 0.5)[0], float(periods.mean()) / 2)
    common_noise, rare_noise = quantiles(np.abs(np.diff(periods)) / usual, 0.6, 0.98)
    is_steady = common_noise < _STEADY_CHANGE
    noise = min(rare_noise, 1 if is_steady else _MOST_NOISE)

    size = _STEADY_BLOCK_TICKS if is_steady else _UNEVEN_BLOCK_TICKS
    blocks = _as_blocks(periods, ticks.samples[used], np.cumsum(~is_brief)[used], size)
    tolerance = (SAME_RATE_IF_STEADY if is_steady else SAME_RATE_IF_UNEVEN) + noise / blocks.ticks
    runs = _lasting_runs(blocks, tolerance)

    changes = []
    for before, after in pairwise(runs):
        tick = _tick_of_change(periods, seconds, blocks, before, after)
        if blocks.bursts[before.last] != blocks.bursts[after.first] and tick == blocks.first[after.first]:
            tick = int(np.flatnonzero(~is_brief[: used[tick]])[-1]) + 1
        else:
            tick = int(used[tick - 1]) + 1
            if not is_steady:
                tick = _where_lines_meet(ticks.first_rows, stamps[ticks.first_rows], tick)
        changes.append(int(ticks.first_rows[tick]))
    changes = sorted(set(changes) - {0})
    if not changes:
        return []
    # What is slower than most may still be at several rates.
    parts = pairwise([0, *changes, len(stamps)])
    return sorted([*changes, *(start + row for start, end in parts for row in propose_rate_changes(stamps[start:end]))])


def _as_blocks(periods: np.ndarray, samples: np.ndarray, bursts: np.ndarray, size: int) -> _Blocks:
    burst_starts = np.flatnonzero(np.diff(bursts, prepend=-1))
    lengths = np.diff(burst_starts, append=len(bursts))
    block_counts = np.maximum(lengths // size, 1)
    place = np.arange(block_counts.sum()) - np.repeat(np.cumsum(block_counts) - block_counts, block_counts)
    first = np.repeat(burst_starts, block_counts) + size * place
    ticks = np.diff(first, append=len(periods))
    longest = np.where(ticks > 2, np.maximum.reduceat(periods, first), 0)  # It may be a gap.
    means = (np.add.reduceat(periods, first) - longest) / (ticks - (ticks > 2))
    return _Blocks(
        first=first, ticks=ticks, samples=np.add.reduceat(samples, first), bursts=bursts[first], periods=means
    )


def _lasting_runs(blocks: _Blocks, tolerance: np.ndarray) -> list[_Run]:
    """Neighbouring runs differ in side. A brief run counts only where it is a whole burst."""
    is_telling = blocks.samples >= _LEAST_BLOCK_SAMPLES
    if not is_telling.any():
        return []
    slower_by = np.log(blocks.periods / quantiles(blocks.periods[is_telling], 0.5)[0])
    sides = np.sign(slower_by) * (np.abs(slower_by) > tolerance)
    if not sides.any():
        return []
    opens_burst = np.diff(blocks.bursts, prepend=-1) != 0
    starts = np.flatnonzero(opens_burst | (np.diff(sides, prepend=0) != 0))
    lengths = np.diff(starts, append=len(sides))
    is_whole_burst = opens_burst[starts] & np.append(opens_burst[starts[1:]], True)
    is_lasting = (
        (np.add.reduceat(blocks.samples, starts) >= _LEAST_RUN_SAMPLES)
        & (np.add.reduceat(blocks.samples * blocks.periods, starts) >= _LEAST_RUN_SECONDS)
        & ((lengths > 1) | (np.abs(slower_by[starts]) > _PLAIN_CHANGE))
    )
    counted = np.flatnonzero(is_telling & (is_lasting | is_whole_burst).repeat(lengths))
    if not len(counted):
        return []
    edges = [0, *(np.flatnonzero(np.diff(sides[counted])) + 1).tolist(), len(counted)]
    return [_Run(int(sides[counted[start]]), counted[start], counted[end - 1]) for start, end in pairwise(edges)]


def _tick_of_change(periods: np.ndarray, seconds: np.ndarray, blocks: _Blocks, before: _Run, after: _Run) -> int:
    """The first of `periods` that belongs to the later run."""
    if blocks.bursts[after.first - 1] != blocks.bursts[after.first]:
        return int(blocks.first[after.first])
    old = np.median(blocks.periods[before.first : before.last + 1])
    new = np.median(blocks.periods[after.first : after.last + 1])
    start = int(blocks.first[before.last])
    near = slice(start, blocks.first[after.first] + blocks.ticks[after.first])
    between = periods[near]
    is_long = seconds[near] > _GAP_AT_CHANGE * max(old, new, np.median(seconds[near]))
    if np.count_nonzero(is_long) == 1:  # The logger stopped to change its rate.
        return start + int(is_long.argmax()) + 1
    more_like_old = (between - (old + new) / 2) * np.sign(old - new)
    return start + int(np.cumsum(more_like_old).argmax()) + 1


def _where_lines_meet(rows: np.ndarray, stamps: np.ndarray, near: int) -> int:
    """Jitter blurs the first step at a new rate, but not where the stamps' straight lines before and after it cross."""
    before = slice(max(near - _TICKS_TO_FIT, 0), max(near - _MOST_CORRECTION, 0))
    after = slice(near + _MOST_CORRECTION, near + _TICKS_TO_FIT)
    if min(len(rows[before]), len(rows[after])) < _STEADY_BLOCK_TICKS:
        return near
    old_period, old_start = np.polyfit(rows[before] - rows[near], stamps[before] - stamps[near], 1)
    new_period, new_start = np.polyfit(rows[after] - rows[near], stamps[after] - stamps[near], 1)
    if old_period == new_period:
        return near
    crossing = rows[near] + (new_start - old_start) / (old_period - new_period)
    tick = int(np.abs(rows - crossing).argmin())
    return tick if abs(tick - near) <= _MOST_CORRECTION else near

"""Find a series' rate, and mend times that are unsorted, repeated, rounded or jittered."""

import numpy as np

from ethoedge.signals.windows import GAP_PERIODS

_ODD_SHARE = 0.02
_ANCHOR_SAMPLES = 40


def _tidy(rate: float) -> float:
    return float(round(rate)) if abs(rate - round(rate)) < 0.002 * rate else float(f"{rate:.4g}")


def regular_rate(times: np.ndarray) -> float | None:
    """The rate of increasing, evenly spaced times with gaps; None if they need `retime`."""
    steps = np.diff(times)
    if not len(steps) or steps.min() <= 0:
        return None
    usual = np.quantile(steps, 0.5, method="lower")
    if (steps < 0.6 * usual).mean() > _ODD_SHARE:
        return None
    # Times rounded to about one period show a double step at even intervals; lost samples are not so punctual.
    doubles = np.flatnonzero((steps > 1.4 * usual) & (steps < 2.1 * usual))
    if len(doubles) > max(5, _ODD_SHARE * len(steps)):
        apart = np.diff(doubles)
        if np.median(apart) < 15 and (np.abs(apart - np.median(apart)) <= 1).mean() > 0.85:
            return None
    return _tidy(1 / steps[steps <= GAP_PERIODS * usual].mean())


def time_order(times: np.ndarray, values: np.ndarray, relative: bool) -> np.ndarray:
    """The rows in time order, less exact repeats. Runs that overlap with different values stay whole."""
    order = np.argsort(times, kind="stable")
    tied = np.diff(times[order]) == 0
    repeats = np.zeros(len(tied), bool)
    earlier, later = values[order[:-1][tied]], values[order[1:][tied]]
    repeats[tied] = ((earlier == later) | (np.isnan(earlier) & np.isnan(later))).all(1)
    if repeats.sum() > 0.9 * tied.sum():  # Otherwise the stamps are coarse, and a still animal repeats itself.
        order = order[np.r_[True, ~repeats]]

    steps = np.diff(times)
    restarts = np.flatnonzero(steps < 0) + 1
    if not len(restarts) or len(restarts) > 0.1 * len(times) or not (steps > 0).any():
        return order
    close = 0.75 * np.median(steps[steps > 0])
    if (np.diff(times[order]) < close).sum() <= ((steps >= 0) & (steps < close)).sum() + len(restarts):
        return order
    runs = np.split(np.arange(len(times)), restarts)
    return np.concatenate(runs if relative else sorted(runs, key=lambda run: times[run[0]]))


def retime(times: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Evenly spaced times and their rate, from times in order. Gaps stay gaps."""
    steps = np.diff(times)
    if not (steps > 0).any():
        return times, None
    # Steps back in time are gaps like any other.
    if rate := regular_rate(np.r_[0, np.cumsum(np.where(steps < 0, 1e3, steps))]):
        return times, rate
    firsts = np.r_[0, np.flatnonzero(steps) + 1]  # of each run of equal stamps
    ticks, counts = np.diff(times[firsts]), np.diff(firsts)
    coarse = (steps == 0).mean() > 0.3
    if coarse:
        tick = np.quantile(ticks[ticks > 0], 0.25, method="lower")
        broken = (ticks < 0) | (ticks > GAP_PERIODS * tick)
    else:
        typical = np.median(steps[steps > 0])
        tick = max(typical, np.quantile(steps, 0.9) / 1.5) if (steps < 0.6 * typical).mean() > 0.1 else typical
        broken = (ticks < 0) | (ticks > 2.9 * tick)
    inner = ~broken & ~np.r_[True, broken[:-1]]  # A stretch's first run may start late in its tick.
    usable = inner if inner.any() else ~broken
    if coarse:
        full = np.median(counts[usable])
        short = inner & (counts < min(full - 2, 0.85 * full))
        broken, usable = broken | short, usable & ~short
    rate = _tidy(counts[usable].sum() / ticks[usable].sum())

    even = np.empty(len(times))
    for run in np.split(firsts, np.flatnonzero(broken) + 1):
        following = np.searchsorted(firsts, run[-1], side="right")
        rows = np.arange(run[0], firsts[following] if following < len(firsts) else len(times))
        anchors = run[1:] if coarse and len(run) > 1 else run
        anchors = anchors[np.unique(anchors // _ANCHOR_SAMPLES, return_index=True)[1]]
        anchors = anchors[np.r_[True, np.diff(anchors) >= _ANCHOR_SAMPLES // 2]]
        even[rows] = rows / rate + np.interp(rows, anchors, times[anchors] - anchors / rate)
    return even, rate

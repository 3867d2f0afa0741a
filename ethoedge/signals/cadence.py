"""How a tag's clock stamps its samples: at what rate, and how unevenly.

Every array of stamps is (samples,) seconds. A step is from one sample's stamp to the next one's. Samples may share a
stamp, and a tick is from one stamp to the next that differs.
"""

from typing import Literal, NamedTuple

import numpy as np

GAP_PERIODS = 1.5  # Between even times, a longer step has lost a sample.
SLOWEST_RATE_HZ = 0.5
PAUSE_SECONDS = 2.5  # At any rate, a longer step is a gap.
STEPS_TO_CATCH_UP = 32  # in which a logger that stalled stamps what it had held back

_SHORT_STEP = 0.7  # periods
_WHOLE_RATE_TOLERANCE = 0.002  # A rate within this share of a whole number is that number.
_STEPS_TO_JUDGE_BY = 20_000
_COARSE_SHARE = 0.3  # of steps. With more zero steps than this, the clock ticks slower than the samples come.
_ON_GRID = 0.2  # periods, by which an exact clock's step may miss a whole number of them
_MOST_ODD_SHARE = 0.02  # of an exact clock's steps
_JITTER_REACH = 3.0  # times the spread of the steps
_COUNT_REACH = 2.0  # times the spread of the counts of coarse ticks
_LONGEST_BUNCH_SECONDS = 0.2  # No logger's burst is this short; a radio's packet is.
_BUNCHED_STEP = 0.3  # of the mean step
_FEW_DOUBLE_STEPS = 12  # So few show no rhythm.
_LONGEST_RHYTHM = 15  # steps between double steps, where rounding makes them
_LEAST_PAGES = 4
_MOST_PAGE_DRIFT = 0.04
_ON_RHYTHM_SHARE = 0.85  # of double steps

# exact: each step is a whole number of periods.  jittered: each stamp is off by some part of a period or more.
# bunched: samples are stamped by the packet or page.  coarse: several samples share each stamp.
StampStyle = Literal["exact", "jittered", "bunched", "coarse"]


class Cadence(NamedTuple):
    """The rate of some samples, and what to expect of their stamps."""

    period: float  # seconds
    longest_step: float  # A longer one may be a gap.
    style: StampStyle


class Ticks(NamedTuple):
    """The distinct stamps of some samples."""

    first_rows: np.ndarray  # (ticks + 1,): the first sample with each stamp
    seconds: np.ndarray  # (ticks,)
    samples: np.ndarray  # (ticks,): how many have the stamp that the tick starts from


def ticks_of(stamps: np.ndarray) -> Ticks:
    """Where `stamps` change."""
    steps = np.diff(stamps)
    changes = np.flatnonzero(steps)
    first_rows = np.append(0, changes + 1)
    return Ticks(first_rows=first_rows, seconds=steps[changes], samples=np.diff(first_rows))


def tidy_rate(rate_hz: float) -> float:
    """A measured `rate_hz` as the whole number that it nearly is, or else to four figures."""
    whole = round(rate_hz)
    if abs(rate_hz - whole) < _WHOLE_RATE_TOLERANCE * rate_hz:
        return float(whole)
    return float(f"{rate_hz:.4g}")


def is_last_digit(seconds: float) -> bool:
    """Whether a step of so many `seconds` is a power of ten, as the least step of rounded stamps is."""
    digits = np.log10(seconds)
    return bool(abs(digits - round(digits)) < 0.005)


def quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """Of `values`, or of an even sample of them, the ones with these `shares` below. `np.quantile` is far slower."""
    stride = (len(values) // _STEPS_TO_JUDGE_BY) | 1  # Odd, so as not to follow steps that alternate.
    ordered = np.sort(values[::stride])
    return [float(ordered[int(share * (len(ordered) - 1))]) for share in shares]


def measure_cadence(stamps: np.ndarray, stated_hz: float | None = None) -> Cadence | None:
    """The cadence of samples that come at one rate, but for gaps; None where their stamps cannot tell it.

    Args:
        stamps: In the order of the samples.
        stated_hz: The rate to take where each burst has only one stamp.
    """
    steps = np.diff(stamps)
    if np.count_nonzero(steps == 0) > _COARSE_SHARE * len(steps):
        return _coarse_cadence(ticks_of(stamps), len(stamps), stated_hz)
    steps = steps[(steps >= 0) & (steps <= PAUSE_SECONDS)]
    if not steps.any():
        return None
    return _bunched_cadence(steps, len(stamps)) or _exact_cadence(steps) or _jittered_cadence(steps)


def _exact_cadence(steps: np.ndarray) -> Cadence | None:
    (single,) = quantiles(steps[steps > 0], 0.2)
    periods = steps / single
    is_odd = (np.abs(periods - periods.round()) > _ON_GRID) & (periods < 3)  # A long gap may end at any moment.
    if np.count_nonzero(is_odd | (steps == 0)) > _MOST_ODD_SHARE * len(steps) or _are_rounded(periods, single):
        return None
    long_rows = np.flatnonzero(periods > GAP_PERIODS)
    if are_page_ends(long_rows, periods[long_rows]):
        longest = float(np.median(steps[long_rows])) + 0.75 * single
        return Cadence(period=float(steps[steps <= longest].mean()), longest_step=longest, style="bunched")
    period = _mean_period(steps, GAP_PERIODS * single)
    return Cadence(period=period, longest_step=GAP_PERIODS * period, style="exact")


def are_page_ends(rows: np.ndarray, periods: np.ndarray) -> bool:
    """Whether the long steps at `rows`, of so many `periods`, are from a logger that stamps only each page of samples.

    The rest of a page is timed at the nominal rate, so the error shows at even intervals, and is no whole sample.
    """
    if len(rows) < _LEAST_PAGES:
        return False
    page = np.median(np.diff(rows))
    excess = np.median(periods) - 1
    is_punctual = (np.diff(rows) == page).mean() > _ON_RHYTHM_SHARE
    return bool(is_punctual and excess < _MOST_PAGE_DRIFT * page and abs(excess - round(excess)) > _ON_GRID / 4)


def _are_rounded(periods: np.ndarray, single: float) -> bool:
    """Stamps rounded to about one period show a double step at even intervals. Lost samples are not so punctual."""
    doubles = np.flatnonzero(np.abs(periods - 2) < _ON_GRID)
    if len(doubles) <= max(_FEW_DOUBLE_STEPS, _MOST_ODD_SHARE * len(periods)) or not is_last_digit(single):
        return False
    intervals = np.diff(doubles)
    rhythm = np.median(intervals)
    return bool(rhythm < _LONGEST_RHYTHM and (np.abs(intervals - rhythm) <= 1).mean() > _ON_RHYTHM_SHARE)


def _bunched_cadence(steps: np.ndarray, samples: int) -> Cadence | None:
    (usual,) = quantiles(steps, 0.5)
    waits = steps[steps > steps.mean()]
    if usual > _BUNCHED_STEP * steps.mean() or usual * len(steps) > _LONGEST_BUNCH_SECONDS * len(waits):
        return None
    longest = _longest_of_uneven(waits)
    # The last bunch of each stretch took its wait too.
    seconds = steps[steps <= longest].sum() + waits[waits <= longest].mean() * (
        samples - np.count_nonzero(steps <= longest)
    )
    return Cadence(period=float(seconds / samples), longest_step=longest, style="bunched")


def _jittered_cadence(steps: np.ndarray) -> Cadence:
    longest = _longest_of_uneven(steps)
    (single,) = quantiles(steps[steps > 0], 0.25)
    if _are_rounded(steps / single, single):
        longest = (2 + _ON_GRID) * single
    return Cadence(period=_mean_period(steps, longest), longest_step=longest, style="jittered")


def is_made_up(steps: np.ndarray, long_ones: np.ndarray, period: float) -> np.ndarray:
    """Whether short steps nearby make up for each of the `long_ones`, so that a stamp was late and nothing is lost."""
    if not len(long_ones):
        return np.empty(0, bool)
    shortfalls = np.pad(np.clip(period - steps, 0, period), (1, STEPS_TO_CATCH_UP))
    is_marked = shortfalls > (1 - _SHORT_STEP) * period
    running = np.cumsum(shortfalls * is_marked)
    places = long_ones + 1
    beside = shortfalls[places - 1] + shortfalls[places + 1]
    later = running[places + STEPS_TO_CATCH_UP] - running[places + 1]
    return steps[long_ones] - beside - later <= GAP_PERIODS * period


def _mean_period(steps: np.ndarray, longest: float) -> float:
    """Of all the steps that are no gap."""
    long_ones = np.flatnonzero(steps > longest)
    gaps = long_ones[~is_made_up(steps, long_ones, quantiles(steps[steps > 0], 0.5)[0])]
    return float((steps.sum() - steps[gaps].sum()) / (len(steps) - len(gaps)))


def _longest_of_uneven(steps: np.ndarray) -> float:
    low, usual, high, higher = quantiles(steps, 0.25, 0.5, 0.75, 0.87)
    spread = max(high - low, min(higher - usual, 2 * (high - low)))  # Waits are more often long than short.
    return min(max(GAP_PERIODS * usual, usual + _JITTER_REACH * spread), PAUSE_SECONDS)


def _coarse_cadence(ticks: Ticks, sample_count: int, stated_hz: float | None) -> Cadence | None:
    counts = np.append(ticks.samples, sample_count - ticks.first_rows[-1])  # for each stamp
    pause = PAUSE_SECONDS
    if stated_hz:  # Only a stated rate tells a clock that shows whole minutes from a burst each minute.
        pause = max(pause, 1.1 * float(np.median(counts)) / stated_hz)
    is_brief = (ticks.seconds > 0) & (ticks.seconds <= pause)
    longest = _longest_of_uneven(ticks.seconds[is_brief]) if is_brief.any() else 0.0
    if pause > PAUSE_SECONDS and is_brief.any():
        longest = pause
    goes_on = is_brief & (ticks.seconds <= longest)

    # A stretch may start late in its first tick, so that tick tells the rate only if every stamp is as full.
    tells_rate = goes_on & np.append(False, goes_on[:-1])
    if not tells_rate.any() and (counts == counts[0]).all():
        tells_rate = goes_on
    if not tells_rate.any():
        return Cadence(period=1 / stated_hz, longest_step=longest, style="coarse") if stated_hz else None
    rough_period = float(np.median((ticks.seconds / ticks.samples)[tells_rate]))
    tells_rate &= odd_counts(ticks, rough_period, among=tells_rate) == 0
    period = float(ticks.seconds[tells_rate].sum() / ticks.samples[tells_rate].sum())
    return Cadence(period=period, longest_step=longest, style="coarse")


def odd_counts(ticks: Ticks, period: float, among: np.ndarray) -> np.ndarray:
    """For each coarse tick, -1 if it has lost samples and 1 if it has too many. One more or less is only drift.

    Args:
        ticks: Of coarse stamps.
        period: Seconds from one sample to the next.
        among: A mask of the ticks to judge, at least one. The others get 0.
    """
    spare = ticks.samples - ticks.seconds / period
    low, high = quantiles(spare[among], 0.25, 0.75)
    return np.sign(spare) * (among & (np.abs(spare) > max(GAP_PERIODS, _COUNT_REACH * (high - low))))

"""The clock logic for samples as they arrive: each stamp is judged at once, by what the earlier ones showed."""

import numpy as np

from ethoedge.signals.cadence import GAP_PERIODS, SLOWEST_RATE_HZ, Cadence, tidy_rate
from ethoedge.signals.clocks import read_clock
from ethoedge.signals.rate_changes import SAME_RATE_IF_UNEVEN
from ethoedge.signals.spec import MAX_RATE_HZ

_STAMPS_KEPT = 256
_LEAST_STAMPS = 13
_LEAST_UNEVEN_STAMPS = 90
_MOST_STAMPS_BETWEEN_READINGS = 2048
_SAME_RATE_IF_SURE = 0.03  # A gateway's timeline takes up this much as drift.
_ODD_STEP = 0.15  # periods
_EVEN_STEP = 0.05
_EVEN_SHARE = 0.85
_MILLISECOND = 0.00095  # Stamps in whole milliseconds stray by just under one.
_ODD_STEPS_FOR_READING = 20
_LEAST_CHANGE_SECONDS = 0.08  # A logger that has stalled catches up sooner.


class LiveClock:
    """One tag's stamps.

    Attributes:
        rate_hz: None until the stamps have shown it.
    """

    __slots__ = ("_cadence", "_fixed_hz", "_last", "_odd_steps", "_seen", "_steps", "_unread", "rate_hz")

    def __init__(self, fixed_hz: float | None = None) -> None:
        """A rate that the settings give, `fixed_hz`, is never changed."""
        self.rate_hz = fixed_hz
        self._fixed_hz = fixed_hz
        self._cadence: Cadence | None = None
        self._steps = np.empty(0, np.float32)  # the latest ones, which take half the memory of stamps
        self._last: float | None = None
        self._seen = 0
        self._unread = 0
        self._odd_steps = 0  # since the last reading

    def learn(self, stamps: np.ndarray) -> None:
        """Take the next `stamps`, and measure again if that is due."""
        steps = stamps - np.concatenate([[stamps[0] if self._last is None else self._last], stamps[:-1]])
        if self._last is None:
            steps = steps[1:]
        self._last = float(stamps[-1])
        self._steps = np.concatenate([self._steps, steps], dtype=np.float32)[-_STAMPS_KEPT:]
        self._seen += len(stamps)
        self._unread += len(stamps)
        cadence = self._cadence
        if cadence and cadence.style == "exact":
            self._odd_steps += int((np.abs(steps - cadence.period) > _ODD_STEP * cadence.period).sum())
        # Few stamps say little, so early readings come often. An uneven clock shows a new rate only when read.
        most_unread = _MOST_STAMPS_BETWEEN_READINGS if cadence and cadence.style == "exact" else _STAMPS_KEPT // 2
        is_due = self._unread >= min(self._seen // 4, most_unread) or self._odd_steps >= _ODD_STEPS_FOR_READING
        if self._seen >= _LEAST_STAMPS and is_due:
            self._read()

    def gap_rows(self, stamps: np.ndarray) -> np.ndarray:
        """The rows that follow a gap, among `stamps`: first the stamp before a batch, and then the batch's own."""
        steps = np.diff(stamps)
        is_back = steps < 0 if self.has_ties else steps <= 0
        return np.flatnonzero(is_back | (steps > self.longest_step))

    @property
    def longest_step(self) -> float:
        """The most seconds from one stamp to the next, if no sample is lost. The rate must be known."""
        assert self.rate_hz
        return self._cadence.longest_step if self._cadence else GAP_PERIODS / self.rate_hz

    @property
    def has_ties(self) -> bool:
        """Whether two samples may share a stamp."""
        return self._cadence is None or self._cadence.style != "exact"

    @property
    def is_learning(self) -> bool:
        """Whether a few more stamps should show the rate."""
        return self.rate_hz is None and self._seen < _STAMPS_KEPT and not self.is_too_slow

    @property
    def is_too_slow(self) -> bool:
        """Whether there have been enough stamps, and most are too far apart to be in seconds."""
        return self._seen >= _LEAST_STAMPS and bool(np.median(self._steps) > 1 / SLOWEST_RATE_HZ)

    def _has_plainly_changed(self) -> bool:
        """Whether the latest steps are all alike and all at another rate, so that the earlier ones only mislead."""
        latest = self._steps[-_ODD_STEPS_FOR_READING:]
        step = float(latest.mean())
        if not self._cadence or latest.sum() < _LEAST_CHANGE_SECONDS or np.ptp(latest) > 2 * _ODD_STEP * step:
            return False
        return abs(step / self._cadence.period - 1) > _ODD_STEP

    def _is_plainly_even(self, cadence: Cadence, stamps: int) -> bool:
        """Whether the latest `stamps` are even enough for so few to show the rate."""
        errors = np.abs(self._steps[-(stamps - 1) :] - cadence.period)
        is_even = errors <= max(_EVEN_STEP * cadence.period, _MILLISECOND)
        return cadence.style == "exact" and bool(is_even.mean() >= _EVEN_SHARE)

    def _read(self) -> None:
        self._unread = 0
        self._odd_steps = 0
        if self._has_plainly_changed():
            self._steps = self._steps[-_ODD_STEPS_FOR_READING:]
        stamps = np.append(0, np.cumsum(self._steps, dtype=float).round(6))
        latest = read_clock(stamps, self._fixed_hz).spans[-1]
        cadence = latest.cadence
        measured_on = len(stamps) - latest.first_row
        if cadence is None or (measured_on < _LEAST_UNEVEN_STAMPS and not self._is_plainly_even(cadence, measured_on)):
            return
        earlier = self._cadence
        if (
            earlier
            and earlier.style == cadence.style != "exact"
            and abs(earlier.period / cadence.period - 1) < _ODD_STEP
        ):
            # A few hundred steps can miss the longest that a loop takes now and then.
            cadence = cadence._replace(longest_step=max(cadence.longest_step, earlier.longest_step))
        self._cadence = cadence
        # A new rate ends the stretch, so a reading that differs only by chance must not set one.
        is_sure = cadence.style == "exact" or measured_on >= _STAMPS_KEPT
        tolerance = _SAME_RATE_IF_SURE if is_sure else SAME_RATE_IF_UNEVEN
        if not self.rate_hz or (not self._fixed_hz and abs(self.rate_hz * cadence.period - 1) > tolerance):
            self.rate_hz = min(tidy_rate(1 / cadence.period), MAX_RATE_HZ)

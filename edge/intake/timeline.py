"""Give one tag's samples evenly spaced times, which lean towards where its clock or their arrival puts them."""

import math
import time
from pathlib import Path

import numpy as np

_SLEW = 0.08  # Drift is absorbed by stretching periods this much at most, so it never looks like a gap.
_LEAST_CLOCK_STEP_S = 0.1
_TIMESYNC_FOLDER = Path("/run/systemd/timesync")
_SYNC_CHECK_S = 10.0


class SteadyClock:
    """UTC as the system clock gave it at the start, carried on by a clock that never steps."""

    def __init__(self) -> None:
        self._epoch = time.time() - time.monotonic()
        self._is_unset = False
        self._sync_checked = -math.inf

    def at(self, monotonic: float) -> float:
        """This clock's time when `time.monotonic()` was `monotonic`."""
        return monotonic + self._epoch

    def step(self) -> float:
        """The seconds by which the system clock has been set since the start. Add it to this clock's times."""
        step = time.time() - time.monotonic() - self._epoch
        return step if abs(step) > _LEAST_CLOCK_STEP_S else 0.0

    def is_unset(self) -> bool:
        """Whether the system says that it has not reached a time server since it booted. It is then likely behind."""
        now = time.monotonic()
        if now - self._sync_checked > _SYNC_CHECK_S:
            self._sync_checked = now
            self._is_unset = _TIMESYNC_FOLDER.exists() and not (_TIMESYNC_FOLDER / "synchronized").exists()
        return self._is_unset


class Timeline:
    """The times of one tag's samples.

    Attributes:
        next: The time of the next sample, if the stretch goes on.
    """

    __slots__ = ("next",)

    def __init__(self) -> None:
        self.next = -math.inf

    def open_stretch(self, start: float) -> None:
        """The next sample is at `start`."""
        self.next = start

    def stamp(self, count: int, rate_hz: float, error: float) -> np.ndarray:
        """The (count,) times of the next samples.

        Args:
            count: How many samples there are, at least one.
            rate_hz: Their rate.
            error: The seconds to make up over them, as far as the slew allows.
        """
        period = 1 / rate_hz
        period += max(-_SLEW * period, min(_SLEW * period, error / count))
        start = self.next
        self.next = start + count * period
        return start + period * np.arange(count)

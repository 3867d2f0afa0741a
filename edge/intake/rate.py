"""One tag's sample rate: as the settings fix it, as the tag states it, or as its samples show it."""

import logging

from ethoedge.signals.spec import MAX_RATE_HZ

log = logging.getLogger("ethoedge")

_SAME_RATE = 0.02  # Two estimates within this share of each other agree.
_MEASURED_OVER_S = 10.0
_MEASURED_OVER_SAMPLES = 20
_WRONG_RATE = 0.03  # More than this is beyond what the timeline absorbs as drift.
_FASTEST_ADOPTED = 5.5  # A stream this many times faster than expected is a replay, not a sensor.


class SampleRate:
    """The rate at which one tag's samples are taken to come.

    Attributes:
        hz: The rate in use; None until something tells it.
        is_fixed: Whether the settings give it, so that nothing else may change it.
        measured_hz: How fast samples have lately arrived; None until they have done so for a while.
    """

    __slots__ = ("_is_steady", "_span_samples", "_span_start", "hz", "is_fixed", "measured_hz")

    def __init__(self, fixed_hz: float | None, assumed_hz: float | None) -> None:
        """`fixed_hz` is from the settings; without it, `assumed_hz` holds until the tag shows another rate."""
        self.hz = fixed_hz or assumed_hz
        self.is_fixed = bool(fixed_hz)
        self.measured_hz: float | None = None
        self._is_steady = False  # whether the last two measurements agree
        self._span_start = 0.0
        self._span_samples = 0

    def take_from_stamps(self, shown_hz: float) -> bool:
        """Take the rate that a tag's stamps show, `shown_hz`, unless it agrees with the one in use. Say if it did."""
        if self.hz and _agree(shown_hz, self.hz):
            return False
        self.hz = shown_hz
        return True

    def update(self, tag: str, stated_hz: float | None, timed: bool) -> float:
        """Settle the rate of the next samples, and return it.

        Args:
            tag: The tag's name, for the log.
            stated_hz: The rate that came with the samples, if the protocol has one.
            timed: Whether they carry a time. If not, a steady measured rate replaces the assumed one.
        """
        if not self.is_fixed:
            if stated_hz:
                self.hz = stated_hz
            elif self._is_steady and not timed:
                self._adopt_measured(tag)
        assert self.hz
        return self.hz

    def _adopt_measured(self, tag: str) -> None:
        assert self.measured_hz and self.hz
        ratio = self.measured_hz / self.hz
        if abs(ratio - 1) > _WRONG_RATE and ratio < _FASTEST_ADOPTED:
            log.warning("%s sends %.4g Hz and not %.4g Hz; resampling from that", tag, self.measured_hz, self.hz)
            self.hz = min(float(f"{self.measured_hz:.3g}"), MAX_RATE_HZ)

    def measure(self, count: int, arrival: float, fresh: bool) -> None:
        """Count samples towards `measured_hz`.

        Args:
            count: How many have come.
            arrival: When, in seconds.
            fresh: Whether they open a stretch, which starts the measurement again.
        """
        if fresh:
            self._start_span(arrival)
            return
        self._span_samples += count
        seconds = arrival - self._span_start
        if seconds >= _MEASURED_OVER_S and self._span_samples >= _MEASURED_OVER_SAMPLES:
            latest_hz = self._span_samples / seconds
            self._is_steady = self.measured_hz is not None and _agree(latest_hz, self.measured_hz)
            self.measured_hz = latest_hz
            self._start_span(arrival)

    def _start_span(self, arrival: float) -> None:
        self._span_start = arrival
        self._span_samples = 0


def _agree(rate_hz: float, other_hz: float) -> bool:
    return abs(rate_hz / other_hz - 1) < _SAME_RATE

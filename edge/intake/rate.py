"""One tag's sample rate: as the settings fix it, as the tag states it, or as its samples' arrival shows it."""

import logging

from ethoedge.signals.spec import MAX_RATE_HZ

log = logging.getLogger("ethoedge")

_SAME_RATE = 0.03  # Two estimates within this share of each other agree. The timeline absorbs as much as drift.
_MEASURED_OVER_S = 10.0
_CHECKED_OVER_S = 2.0  # while the rate is in doubt
_MEASURED_OVER_SAMPLES = 20
_JITTER_S = 0.3
_LARGE_FIRST_S = 1.0  # More than this at once may be a moment's samples at a far higher rate.
_MOST_CHECKS = 5
_FASTEST_SENSOR_HZ = 420.0  # Untimed samples that come faster are a replay, unless the link is made for such rates.
_BAUD_PER_HZ = 200


class SampleRate:
    """The rate at which one tag's samples are taken to come.

    Attributes:
        hz: The rate in use; None until something tells it.
        fixed_hz: The rate that the settings give, which nothing else may change.
        measured_hz: How fast samples have lately arrived; None until they have done so for a while.
        is_in_doubt: Whether untimed samples are coming at another rate, which is still being measured.
    """

    __slots__ = (
        "_checks",
        "_fastest_hz",
        "_is_replay",
        "_last_arrival",
        "_longest_lull",
        "_span_samples",
        "_span_start",
        "fixed_hz",
        "hz",
        "is_in_doubt",
        "measured_hz",
    )

    def __init__(self, fixed_hz: float | None, assumed_hz: float | None, baud: int) -> None:
        """Start with a first rate.

        Args:
            fixed_hz: From the settings, if they give one.
            assumed_hz: Holds without that, until the tag shows another rate.
            baud: The speed of the tag's link.
        """
        self.hz = fixed_hz or assumed_hz
        self.fixed_hz = fixed_hz
        self.measured_hz: float | None = None
        self.is_in_doubt = False
        self._fastest_hz = max(_FASTEST_SENSOR_HZ, baud / _BAUD_PER_HZ)
        self._is_replay = False
        self._checks = 0  # measurements since the doubt arose
        self._span_start = 0.0
        self._span_samples = 0
        self._last_arrival = 0.0
        self._longest_lull = 0.0  # between deliveries, in this span and the one before

    @property
    def is_real_time(self) -> bool:
        """Whether samples have lately come at the rate in use."""
        return bool(self.hz and self.measured_hz and rates_agree(self.measured_hz, self.hz))

    def measure(self, count: int, arrival: float, after_pause: bool) -> bool:
        """Count samples towards `measured_hz`, and say whether that has been measured anew.

        Args:
            count: How many have come.
            arrival: When, in seconds.
            after_pause: Whether the tag was silent before them, which starts the measurement again.
        """
        if after_pause:
            self._start_span(arrival)
            return False
        self._span_samples += count
        seconds = arrival - self._span_start
        least_seconds = _CHECKED_OVER_S if self.is_in_doubt else _MEASURED_OVER_S
        if seconds < least_seconds or self._span_samples < _MEASURED_OVER_SAMPLES:
            return False
        self.measured_hz = self._span_samples / seconds
        self._start_span(arrival)
        return True

    def _start_span(self, arrival: float) -> None:
        self._span_start = arrival
        self._span_samples = 0

    def follow_arrivals(self, tag: str, count: int, arrival: float, after_pause: bool) -> bool:
        """As `measure`, for samples whose rate nothing else tells. A steady rate replaces the one in use.

        Args:
            tag: The tag's name, for the log.
            count: How many have come.
            arrival: When, in seconds.
            after_pause: Whether the tag was silent before them.
        """
        assert self.hz
        earlier_hz = self.measured_hz
        self._longest_lull = 0.0 if after_pause else max(self._longest_lull, arrival - self._last_arrival)
        self._last_arrival = arrival
        if after_pause:
            self._is_replay = False
            self._set_doubt(earlier_hz is None and count / self.hz > _LARGE_FIRST_S)
        is_measured = self.measure(count, arrival, after_pause)
        seconds = arrival - self._span_start
        if is_measured:
            self._judge(tag, earlier_hz)
        elif self._span_samples + count * after_pause > self._fastest_hz * (seconds + _CHECKED_OVER_S):
            self._is_replay = True
            self._set_doubt(False)
        elif not self.is_in_doubt and not self._is_replay:
            # A rate that has never been measured is only a guess, so it is doubted sooner.
            jitter = _JITTER_S + self._longest_lull if earlier_hz else _JITTER_S / 2
            tolerance = jitter + _SAME_RATE * seconds
            if abs(self._span_samples / self.hz - seconds) > tolerance:
                self._set_doubt(True)
                self._start_span(arrival)
        return is_measured

    def _set_doubt(self, is_in_doubt: bool) -> None:
        self.is_in_doubt = is_in_doubt
        self._checks = 0

    def _judge(self, tag: str, earlier_hz: float | None) -> None:
        measured_hz = self.measured_hz
        assert measured_hz
        self._checks += 1
        self._is_replay = measured_hz > self._fastest_hz
        if self._is_replay or self.is_real_time:
            self._set_doubt(False)
        elif earlier_hz and rates_agree(measured_hz, earlier_hz):
            steady_hz = (measured_hz + earlier_hz) / 2
            log.warning("%s sends %.4g Hz and not %.4g Hz; resampling from that", tag, steady_hz, self.hz)
            self.hz = min(float(f"{steady_hz:.3g}"), MAX_RATE_HZ)
            self._set_doubt(False)
        elif self._checks >= _MOST_CHECKS:
            self._set_doubt(False)  # The link is too uneven to show a rate.


def rates_agree(rate_hz: float, other_hz: float) -> bool:
    """Whether `rate_hz` is so near `other_hz` that the timeline takes the difference for drift."""
    return abs(rate_hz / other_hz - 1) < _SAME_RATE

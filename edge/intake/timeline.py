"""Give one tag's samples evenly spaced times that follow its clock, or their arrival where it has none."""

import math

import numpy as np

_SLEW = 0.03  # Drift is absorbed by stretching periods this much at most, so it never looks like a gap.
_ARRIVAL_JITTER_S = 0.25
_NOT_REAL_TIME_S = 5.0
_REANCHOR_S = 60.0
_RATE_SPAN_S = 10.0


class Timeline:
    def __init__(self) -> None:
        self.next = -math.inf
        self.measured_hz: float | None = None
        self.steady = False  # whether the last two measurements agree
        self._offset: float | None = None  # arrival time less tag time, over the quickest deliveries
        self._tag_time = -math.inf
        self._span_start, self._span_samples = 0.0, 0

    def stamp(
        self, count: int, rate_hz: float, arrival: float, time: float | None, utc: bool, fresh: bool
    ) -> np.ndarray:
        period = 1 / rate_hz
        self._measure(count, arrival, fresh)
        if time is None:
            target = arrival - count * period
            error = target - self.next
            error *= abs(error) > _ARRIVAL_JITTER_S and error > -_NOT_REAL_TIME_S
            start = max(target, self.next + period) if fresh else self.next
        else:
            target = time if utc else time + self._clock_offset(time, arrival - count * period, fresh)
            error, start = target - self.next, target if fresh else self.next
        if not fresh:
            period += max(-_SLEW * period, min(_SLEW * period, error / count))
        self.next = start + count * period
        return start + period * np.arange(count)

    def _clock_offset(self, time: float, arrived: float, fresh: bool) -> float:
        elapsed, lag, self._tag_time = time - self._tag_time, arrived - time, time
        if self._offset is None or (fresh and (elapsed < 0 or abs(lag - self._offset) > _REANCHOR_S + _SLEW * elapsed)):
            self._offset = lag  # The tag has rebooted, or its counter has wrapped.
        else:
            self._offset += max(-_SLEW * elapsed, min(_SLEW / 3 * elapsed, lag - self._offset))
        return self._offset

    def _measure(self, count: int, arrival: float, fresh: bool) -> None:
        if fresh:
            self._span_start, self._span_samples = arrival, 0
            return
        self._span_samples += count
        if (seconds := arrival - self._span_start) >= _RATE_SPAN_S and self._span_samples >= 20:
            rate = self._span_samples / seconds
            self.steady = self.measured_hz is not None and abs(rate / self.measured_hz - 1) < 0.02
            self.measured_hz, self._span_start, self._span_samples = rate, arrival, 0

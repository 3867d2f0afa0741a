"""Following one tag's `framed` frames on one port: which of them continue its stretch."""

import math
from dataclasses import dataclass

from ethoedge.firmware_bridge.frames import BURST_END, SEQUENCE_NUMBERS, Frame, SampleForm, read_form

# How far a frame's time may be from the expected one, in sample periods.
_JITTER_PERIODS = 0.75  # under one, so that a single missing sample shows
_DRIFT_PERIODS_PER_SAMPLE = 0.02  # A chip's real rate can be this far from its nominal one.

_NOT_DUE = -math.inf  # No time is near this, so the next frame starts a fresh stretch.


def tolerance_periods(samples: int) -> float:
    """How far from the due time the next frame may start, where frames have this many `samples`."""
    return _JITTER_PERIODS + _DRIFT_PERIODS_PER_SAMPLE * samples


@dataclass(slots=True)
class TagSequence:
    """Where a tag's sequence stands."""

    name: str
    form: bytes = b""  # of the latest frame
    _unpacked_form: SampleForm | None = None
    _period_us: float = 0.0
    _next_number: int = 0
    _due_us: float = _NOT_DUE  # the time that the next frame should have

    def adopt_form(self, form: bytes) -> bool:
        """Change to another `form`, and say whether it is a possible one. New scales alone do not break a stretch."""
        new = read_form(form)
        if new is None:
            return False
        old = self._unpacked_form
        if old is None or new.axis_mask != old.axis_mask or new.rate_hz != old.rate_hz:
            self._due_us = _NOT_DUE
        self.form = form
        self._unpacked_form = new
        self._period_us = 1e6 / new.rate_hz
        return True

    def advance(self, frame: Frame) -> bool:
        """Move on to `frame`, and say whether it has the next number and the time that was due."""
        error = abs(frame.time_us - self._due_us) / self._period_us
        # Most frames are punctual, and need no exact tolerance.
        is_in_time = error <= _JITTER_PERIODS or error <= tolerance_periods(frame.samples)
        is_next = is_in_time and frame.sequence == self._next_number
        self._next_number = (frame.sequence + 1) % SEQUENCE_NUMBERS
        if frame.flags & BURST_END and frame.samples:
            self._due_us = _NOT_DUE
        else:
            self._due_us = frame.time_us + frame.samples * self._period_us
        return is_next

"""Following one tag's `framed` frames: which continue its stretch, which came before, and how many were lost."""

import math
from dataclasses import dataclass

from ethoedge.firmware_bridge.frames import BURST_END, CRC_BYTES, SEQUENCE_NUMBERS, Frame, SampleForm, read_form

# How far a frame's time may be from the expected one, in sample periods.
_JITTER_PERIODS = 0.75  # under one, so that a single missing sample shows
_DRIFT_PERIODS_PER_SAMPLE = 0.02  # A chip's real rate can be this far from its nominal one.

_REMEMBERED_FRAMES = 32  # A radio's retries, and the copies that other ports hear, come within this many.
_REMEMBERED_BYTES = _REMEMBERED_FRAMES * CRC_BYTES

# Sequence numbers wrap, so one that is behind the highest looks far ahead of it.
_LATE_FRAMES = 256  # A frame up to this far behind was overtaken on the way. Further behind, the tag has rebooted.
_LATE_FROM = SEQUENCE_NUMBERS - _LATE_FRAMES
_BEHIND_FROM = SEQUENCE_NUMBERS // 2

_NO_NUMBER = -1
_NOT_DUE = -math.inf  # No time is near this, so the next frame starts a fresh stretch.


@dataclass(slots=True)
class TagSequence:
    """Where a tag's sequence stands."""

    name: str
    form: bytes = b""  # of the latest frame
    _unpacked_form: SampleForm | None = None
    _period_us: float = 0.0
    _next_number: int = 0
    _highest_number: int = _NO_NUMBER
    _due_us: float = _NOT_DUE  # the time that the next frame should have
    _recent_crcs: bytes = b""  # end to end, which keeps a large herd small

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

    def is_next(self, frame: Frame) -> bool:
        """Whether `frame` continues the stretch: it has the next number, and the time that was due."""
        tolerance_us = self._period_us * (_JITTER_PERIODS + _DRIFT_PERIODS_PER_SAMPLE * frame.samples)
        return frame.sequence == self._next_number and abs(frame.time_us - self._due_us) <= tolerance_us

    def has_seen(self, frame: Frame) -> bool:
        """Whether `frame` is a copy of a recent one. Its number cannot tell, since a reboot repeats numbers."""
        return frame.crc in self._recent_crcs

    def advance(self, frame: Frame) -> int:
        """Move on to `frame`, and say how many frames were lost before it."""
        lost = 0
        ahead = (frame.sequence - self._highest_number) % SEQUENCE_NUMBERS
        if ahead <= 1 or self._highest_number == _NO_NUMBER:
            self._highest_number = frame.sequence
        elif ahead < _LATE_FROM:
            # A jump in the numbers is a loss only if time has passed too.
            if ahead < _BEHIND_FROM and frame.time_us > self._due_us:
                lost = ahead - 1
            self._highest_number = frame.sequence

        self._next_number = (frame.sequence + 1) % SEQUENCE_NUMBERS
        if frame.flags & BURST_END and frame.samples:
            self._due_us = _NOT_DUE
        else:
            self._due_us = frame.time_us + frame.samples * self._period_us
        self._recent_crcs = (self._recent_crcs + frame.crc)[-_REMEMBERED_BYTES:]
        return lost

"""The `witmotion` protocol, which has two kinds of sensor.

One sends short frames: 11 bytes with a checksum, one for acceleration and the next for rotation. The other sends long
frames with no checksum: `55 61` with both readings, in 20 bytes or in 28 with a time, and `55 71` with registers.
"""

import math
import struct
from collections.abc import Container

import numpy as np

from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.signals.sensors import ACCELERATION, ROTATION, layout_of
from ethoedge.signals.witmotion import (
    ACCELERATION_FRAME,
    COMBINED_BYTES,
    COMBINED_FRAME,
    COMBINED_HEADER,
    FULL_SCALE,
    REGISTER_FRAME,
    ROTATION_FRAME,
    SHORT_BYTES,
    SYNC,
    TIMED_BYTES,
    scaled,
)

AXES = ACCELERATION.channels + ROTATION.channels

_SHORT_TYPES = frozenset(range(0x50, 0x60))  # Time, angles, the magnetic field and more come in these too.
_LONG_TYPES = frozenset([COMBINED_FRAME, REGISTER_FRAME])

# Places in a frame, which starts with SYNC and its type.
_TYPE = 1
_HEADER_BYTES = 2
_THREE_AXES = slice(2, 8)  # in a short frame, int16 each
_SIX_AXES = slice(2, 14)  # in a combined frame
_CHECKSUM = 10  # in a short frame: the low byte of the sum of all before it
_CLOCK_START = 22  # in a timed frame, after the year and the month
_CLOCK = struct.Struct("<BBBBH")  # day, hour, minute, second, millisecond

_NO_ROTATION = bytes(6)  # holds the place of three int16 until the batch is made
_NO_FRAME = 0  # as a frame's length
_RELEARN_BYTES = 4096  # of nothing valid, after which the sensor may have been swapped for another kind


class _SampleAssembler:
    """Joins frames into samples, and samples into a batch."""

    def __init__(self) -> None:
        self._fresh = True
        self._acceleration: bytes | None = None  # waits for the rotation frame of the same sample
        self._samples: list[bytes] = []  # six int16 each
        self._rows_without_rotation: list[int] = []
        self._times: list[float] = []

    def add(self, frame: bytes) -> None:
        """Take the readings in `frame`, if it has any."""
        frame_type = frame[_TYPE]
        if frame_type == COMBINED_FRAME:
            self._samples.append(frame[_SIX_AXES])
            if len(frame) == TIMED_BYTES:
                self._times.append(_seconds_into_month(frame))
        elif frame_type == ACCELERATION_FRAME:
            self.stop_waiting_for_rotation()
            self._acceleration = frame[_THREE_AXES]
        elif frame_type == ROTATION_FRAME and self._acceleration is not None:
            self._samples.append(self._acceleration + frame[_THREE_AXES])
            self._acceleration = None

    def stop_waiting_for_rotation(self) -> None:
        """Make a sample of an acceleration alone, since a sensor can be set to send no rotation."""
        if self._acceleration is not None:
            self._rows_without_rotation.append(len(self._samples))
            self._samples.append(self._acceleration + _NO_ROTATION)
            self._acceleration = None

    def break_stretch(self) -> None:
        """Bytes were lost, so the next rotation may be another sample's."""
        self._fresh = True
        self._acceleration = None

    def take_batches(self) -> list[Batch]:
        """The samples so far as one batch, or no batch if there are none."""
        if not self._samples:
            return []
        values = scaled(b"".join(self._samples))
        if self._rows_without_rotation:
            values[self._rows_without_rotation, layout_of(AXES).positions(ROTATION)] = math.nan
        batch = Batch(
            tag=None,
            values=values,
            channels=AXES,
            fresh=self._fresh,
            times=np.array(self._times) if self._times else None,
            frames=len(values),
        )
        self._fresh = False
        self._samples = []
        self._rows_without_rotation = []
        self._times = []
        return [batch]


def _seconds_into_month(frame: bytes) -> float:
    """The chip's clock is rarely set, so only its steps are used."""
    day, hour, minute, second, millisecond = _CLOCK.unpack_from(frame, _CLOCK_START)
    return ((day * 24 + hour) * 60 + minute) * 60 + second + millisecond / 1000


class WitMotionDecoder(Decoder):
    """Decodes one sensor, and learns from its first frame which kind it is."""

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        """The link was lost, and another kind of sensor may come back."""
        super().reset()
        self._frame_bytes: int | None = None  # of this sensor's frames, once one has been seen
        self._skipped_bytes = 0  # since the last frame
        self._assembler = _SampleAssembler()

    def feed(self, data: bytes) -> list[Batch]:
        """Take the next bytes, `data`, and give the samples that they complete."""
        data = self.held + data
        batches: list[Batch] = []
        start = 0
        while start + SHORT_BYTES <= len(data):
            length = self._frame_length(data, start)
            if length is None:
                break
            if length == _NO_FRAME:
                batches += self._assembler.take_batches()
                start += self._skip_damage(data, start)
            else:
                self._take_frame(data[start : start + length])
                start += length
        self.held = data[start:]
        return batches + self._assembler.take_batches()

    def idle(self) -> list[Batch]:
        """Give up the last sample, which waits for a header to confirm it or for its rotation."""
        sends_long_frames = self._frame_bytes in (COMBINED_BYTES, TIMED_BYTES)
        holds_one_frame = len(self.held) == self._frame_bytes and self.held.startswith(COMBINED_HEADER)
        if sends_long_frames and holds_one_frame and not self._skipped_bytes:
            self._take_frame(self.held)
            self.held = b""
        if not self.held:
            self._assembler.stop_waiting_for_rotation()
        return self._assembler.take_batches()

    def _frame_length(self, data: bytes, start: int) -> int | None:
        """The length of the frame that starts here, `_NO_FRAME`, or None if more bytes must come first."""
        if data[start] != SYNC:
            return _NO_FRAME
        frame_type = data[start + _TYPE]

        if frame_type in _SHORT_TYPES and self._frame_bytes in (SHORT_BYTES, None):
            if sum(data[start : start + _CHECKSUM]) & 0xFF != data[start + _CHECKSUM]:
                return _NO_FRAME
            if self._skipped_bytes:  # Noise passes a checksum of eight bits too often.
                return _confirmed_length(data, start, (SHORT_BYTES,), _SHORT_TYPES)
            return SHORT_BYTES

        if frame_type in _LONG_TYPES and self._frame_bytes != SHORT_BYTES:
            if frame_type == REGISTER_FRAME:
                return _confirmed_length(data, start, (COMBINED_BYTES,), _LONG_TYPES)
            lengths = (self._frame_bytes,) if self._frame_bytes else (COMBINED_BYTES, TIMED_BYTES)
            return _confirmed_length(data, start, lengths, _LONG_TYPES)
        return _NO_FRAME

    def _take_frame(self, frame: bytes) -> None:
        self.valid += 1
        self._skipped_bytes = 0
        if frame[_TYPE] != REGISTER_FRAME:  # That has one length, whatever the sensor's other frames have.
            self._frame_bytes = len(frame)
        self._assembler.add(frame)

    def _skip_damage(self, data: bytes, start: int) -> int:
        """Count the damage that starts here, and say how many bytes on the next frame might start."""
        next_sync = data.find(SYNC, start + 1)
        skipped = (next_sync if next_sync >= 0 else len(data)) - start
        if not self._skipped_bytes:  # A run of noise counts once.
            self.invalid += 1
        self._skipped_bytes += skipped
        if self._skipped_bytes >= _RELEARN_BYTES:
            self._frame_bytes = None
        self._assembler.break_stretch()
        return skipped


def _confirmed_length(data: bytes, start: int, lengths: tuple[int, ...], next_types: Container[int]) -> int | None:
    """The first of the lengths after which a header follows, `_NO_FRAME`, or None if more bytes must come first."""
    for length in lengths:
        next_start = start + length
        if next_start + _HEADER_BYTES > len(data):
            return None
        if data[next_start] == SYNC and data[next_start + _TYPE] in next_types:
            return length
    return _NO_FRAME


def encode_witmotion(values: np.ndarray) -> bytes:
    """The short frames that a WT901 sends for `values`: (samples, `AXES`) in g and deg/s, clipped to its range."""
    limits = np.iinfo(np.int16)
    counts = np.clip(np.rint(values / FULL_SCALE), limits.min, limits.max).astype("<i2", order="C")
    frame_types = (ACCELERATION_FRAME, ROTATION_FRAME)
    frames = np.zeros((len(values), len(frame_types), SHORT_BYTES), np.uint8)
    frames[:, :, 0] = SYNC
    frames[:, :, _TYPE] = frame_types
    readings = frames[:, :, _THREE_AXES]
    readings[:] = counts.view(np.uint8).reshape(readings.shape)
    frames[:, :, _CHECKSUM] = frames.sum(axis=2) & 0xFF
    return frames.tobytes()

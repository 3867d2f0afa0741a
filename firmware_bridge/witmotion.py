"""The `witmotion` protocol: 11-byte checksummed frames, or `55 61` frames of 20 or 28 bytes."""

import math
from collections.abc import Sequence

import numpy as np

from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.signals import witmotion as wit
from ethoedge.signals.sensors import CHANNELS

_SHORT_TYPES = range(0x50, 0x60)
_LONG_TYPES = (wit.COMBINED_FRAME, wit.REGISTER_FRAME)
_RELEARN_BYTES = 4096  # of nothing valid, after which the sensor may have been swapped for another kind


class WitMotionDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._size = self._skipped = 0
        self._fresh = True
        self._acceleration: bytes | None = None  # waits for the rotation frame of the same sample
        self._rows: list[bytes] = []
        self._no_rotation: list[int] = []
        self._times: list[float] = []

    def feed(self, data: bytes) -> list[Batch]:
        data, at = self.held + data, 0
        batches: list[Batch] = []
        while at + wit.SHORT_BYTES <= len(data):
            size = self._frame_size(data, at)
            if size is None:
                break
            if size:
                self._take(data[at : at + size])
                at += size
                continue
            batches += self._flush()
            self.invalid += not self._skipped
            following = data.find(wit.SYNC, at + 1)
            self._skipped += (step := (following if following >= 0 else len(data)) - at)
            self._size *= self._skipped < _RELEARN_BYTES
            self._fresh, self._acceleration, at = True, None, at + step
        self.held = data[at:]
        return batches + self._flush()

    def idle(self) -> list[Batch]:
        if (
            len(self.held) == self._size > wit.SHORT_BYTES
            and self.held[:2] == wit.COMBINED_HEADER
            and not self._skipped
        ):
            self._take(self.held)
            self.held = b""
        if not self.held:
            self._complete(None)
        return self._flush()

    def _frame_size(self, data: bytes, at: int) -> int | None:
        """The length of the frame here, 0 if there is none, or None if more bytes must come first."""
        if data[at] != wit.SYNC:
            return 0
        sizes: Sequence[int]
        if data[at + 1] in _SHORT_TYPES and self._size in (0, wit.SHORT_BYTES):
            if sum(data[at : at + 10]) & 0xFF != data[at + 10]:
                return 0
            sizes, types = (wit.SHORT_BYTES,), tuple(_SHORT_TYPES)
        elif data[at + 1] in _LONG_TYPES and self._size != wit.SHORT_BYTES:
            fixed = wit.COMBINED_BYTES if data[at + 1] == wit.REGISTER_FRAME else self._size
            sizes, types = (fixed,) if fixed else (wit.COMBINED_BYTES, wit.TIMED_BYTES), _LONG_TYPES
        else:
            return 0
        if sizes == (wit.SHORT_BYTES,) and not self._skipped:
            return wit.SHORT_BYTES
        # With no checksum, or only eight bits of one after noise, the next header confirms the alignment.
        for size in sizes:
            if at + size + 2 > len(data):
                return None
            if data[at + size] == wit.SYNC and data[at + size + 1] in types:
                return size
        return 0

    def _take(self, frame: bytes) -> None:
        self.valid += 1
        self._skipped = 0
        if frame[1] != wit.REGISTER_FRAME:
            self._size = len(frame)
        if frame[1] == wit.COMBINED_FRAME:
            self._rows.append(frame[2:14])
            if len(frame) == wit.TIMED_BYTES:  # The chip's clock is rarely set, so only its steps are used.
                day, hour, minute, second = frame[22:26]
                millis = int.from_bytes(frame[26:28], "little")
                self._times.append(((day * 24 + hour) * 60 + minute) * 60 + second + millis / 1000)
        elif frame[1] == wit.ACCELERATION_FRAME:
            self._complete(None)
            self._acceleration = frame[2:8]
        elif frame[1] == wit.ROTATION_FRAME:
            self._complete(frame[2:8])

    def _complete(self, rotation: bytes | None) -> None:
        if self._acceleration is not None:
            self._no_rotation += [len(self._rows)] * (rotation is None)
            self._rows.append(self._acceleration + (rotation or bytes(6)))
            self._acceleration = None

    def _flush(self) -> list[Batch]:
        if not self._rows:
            return []
        values = wit.scaled(b"".join(self._rows))
        values[self._no_rotation, 3:] = math.nan
        times = np.array(self._times) if self._times else None
        batch = Batch(None, values, CHANNELS[:6], self._fresh, times=times, frames=len(values))
        self._rows, self._no_rotation, self._times, self._fresh = [], [], [], False
        return [batch]


def encode_witmotion(values: np.ndarray) -> bytes:
    """(samples, 6) in g and deg/s, as the 11-byte frames that a WT901 sends."""
    counts = np.clip(np.rint(values / wit.FULL_SCALE), -32768, 32767).astype("<i2", order="C")
    frames = np.zeros((len(values), 2, wit.SHORT_BYTES), np.uint8)
    frames[:, :, 0], frames[:, :, 1] = wit.SYNC, (wit.ACCELERATION_FRAME, wit.ROTATION_FRAME)
    frames[:, :, 2:8] = counts.view(np.uint8).reshape(-1, 2, 6)
    frames[:, :, 10] = frames.sum(2) & 0xFF
    return frames.tobytes()

"""WitMotion's frame layouts, which its sensors use on the wire and on SD cards alike."""

import numpy as np

SYNC = 0x55  # the first byte of every frame; the second is its type
ACCELERATION_FRAME = 0x51
ROTATION_FRAME = 0x52
COMBINED_FRAME = 0x61
REGISTER_FRAME = 0x71
COMBINED_HEADER = bytes([SYNC, COMBINED_FRAME])

SHORT_BYTES = 11  # one sensor, with a checksum
COMBINED_BYTES = 20  # all sensors, with none
TIMED_BYTES = 28  # the same, then the chip's clock

_RANGE_G = 16
_RANGE_DPS = 2000
FULL_SCALE = np.array([_RANGE_G] * 3 + [_RANGE_DPS] * 3, np.float32) / 32768  # one count, on each of the six axes


def scaled(payload: bytes) -> np.ndarray:
    """From a `payload` of little-endian int16 to (samples, 6): acceleration in g, then rotation in deg/s."""
    return np.frombuffer(payload, "<i2").reshape(-1, len(FULL_SCALE)) * FULL_SCALE

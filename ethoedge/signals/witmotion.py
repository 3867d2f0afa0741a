"""WitMotion's frame layouts, which its sensors use on the wire and on SD cards alike."""

import numpy as np

SYNC = 0x55
ACCELERATION_FRAME, ROTATION_FRAME, COMBINED_FRAME, REGISTER_FRAME = 0x51, 0x52, 0x61, 0x71
SHORT_BYTES, COMBINED_BYTES, TIMED_BYTES = 11, 20, 28
COMBINED_HEADER = bytes([SYNC, COMBINED_FRAME])
FULL_SCALE = np.array([16, 16, 16, 2000, 2000, 2000], np.float32) / 32768


def scaled(payload: bytes, axes: int = 6) -> np.ndarray:
    """Little-endian int16 acceleration, then rotation, in g and deg/s."""
    return np.frombuffer(payload, "<i2").reshape(-1, axes) * FULL_SCALE[:axes]

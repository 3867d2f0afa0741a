"""The layout of a `framed` frame, as docs/serial.md specifies it, and how to find frames in a stream of bytes."""

import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from ethoedge.firmware_bridge.decoding import MAX_TAG_BYTES
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SENSOR_OF, SPEED
from ethoedge.signals.spec import MAX_RATE_HZ

SYNC = b"\xe7\x0e\x01"  # two magic bytes and the version

BURST_END = 0x01  # flag: no samples follow for a while
UTC_TIME = 0x02  # flag: the time counts from 1970, and not from boot
_ALL_FLAGS = BURST_END | UTC_TIME

AXES = ACCELERATION.channels + ROTATION.channels  # bits 0 to 5 of the axis mask

MAX_SAMPLES = 255  # A frame counts them in one byte.
SEQUENCE_NUMBERS = 1 << 16  # They wrap at two bytes.
COUNT_TYPE = np.dtype("<i2")  # of one axis of one sample
# A sample's size, by the byte that holds the axis mask; 0 where that is no possible mask.
_SAMPLE_BYTES = [mask.bit_count() * COUNT_TYPE.itemsize if mask < 1 << len(AXES) else 0 for mask in range(256)]

# A frame is the header, the tag's id, the samples, and a CRC-32 of all those.
HEADER = struct.Struct(
    "<"
    "3s"  # SYNC
    "B"  # flags
    "B"  # samples
    "13s"  # FORM
    "H"  # sequence number
    "Q"  # time of the first sample, µs
    "f"  # speed, m/s
    "H"  # battery, mV
    "b"  # signal, dBm
    "B"  # length of the id
)
# The axis mask, Hz, g a count, and deg/s a count. They rarely change, so frames carry and compare them packed.
FORM = struct.Struct("<Bfff")
_HEADER_BYTES = HEADER.size
_unpack_header = HEADER.unpack_from
CRC_BYTES = 4
_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own CRC-32

_MIN_RATE_HZ = 0.5
_SCALE_LIMIT = 1e3  # No chip is this coarse, and below it every reading is finite.


class Frame(msgspec.Struct, gc=False):
    """A frame whose CRC is right. One is made for each that arrives, and a Struct is the quickest type to make."""

    tag_id: bytes
    flags: int
    form: bytes  # for `read_form`
    sequence: int
    time_us: int  # of the first sample
    samples: int  # how many
    payload: bytes  # (samples, axes) of COUNT_TYPE
    speed: float  # a new fix in m/s; negative or NaN for none
    battery_mv: int  # 0 for unknown
    rssi: int  # dBm; 0 for unknown


@dataclass(frozen=True, slots=True)
class SampleForm:
    """What a frame's counts mean."""

    axis_mask: int
    rate_hz: float
    scales: np.ndarray  # (axes present,): each one's unit a count
    channels: tuple[str, ...]  # the axes present, then speed


class FoundFrames(NamedTuple):
    """What a run of bytes holds."""

    frames: list[Frame]
    damaged: int  # how many times something else lay where a frame should start
    rest: bytes  # the end, which may be the start of a frame


@lru_cache(maxsize=4096)
def read_form(form: bytes) -> SampleForm | None:
    """Unpack a frame's `form`. None if no tag could have that rate or those scales."""
    axis_mask, rate_hz, g_per_count, dps_per_count = FORM.unpack(form)
    scale_of = {ACCELERATION: g_per_count, ROTATION: dps_per_count}
    if not _MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        return None
    if not all(0 <= scale < _SCALE_LIMIT for scale in scale_of.values()):
        return None
    axes = tuple(axis for bit, axis in enumerate(AXES) if axis_mask & (1 << bit))
    return SampleForm(
        axis_mask=axis_mask,
        rate_hz=rate_hz,
        scales=np.array([scale_of[SENSOR_OF[axis]] for axis in axes], np.float32),
        channels=axes + SPEED.channels,
    )


def find_frames(data: bytes, *, more_coming: bool) -> FoundFrames:
    """Find the whole, undamaged frames. After damage the search goes on from the next SYNC.

    Args:
        data: Bytes as they arrived.
        more_coming: Whether to wait for the rest of an unfinished frame. Otherwise one with a SYNC inside it counts as
            damaged: a wrong length would hold back the good frames behind it.
    """
    frames = []
    damaged = 0
    size = len(data)
    start = 0
    while start + _HEADER_BYTES <= size:
        sync, flags, samples, form, sequence, time_us, speed, battery_mv, rssi, id_bytes = _unpack_header(data, start)
        sample_bytes = _SAMPLE_BYTES[form[0]]  # A form starts with its axis mask.
        id_start = start + _HEADER_BYTES
        payload_start = id_start + id_bytes
        crc_start = payload_start + samples * sample_bytes
        end = crc_start + CRC_BYTES

        is_header = sync == SYNC and flags <= _ALL_FLAGS and sample_bytes > 0 and 0 < id_bytes <= MAX_TAG_BYTES
        if is_header and end <= size and zlib.crc32(data[start:end]) == _CRC_RESIDUE:
            frame = Frame(
                tag_id=data[id_start:payload_start],
                flags=flags,
                form=form,
                sequence=sequence,
                time_us=time_us,
                samples=samples,
                payload=data[payload_start:crc_start],
                speed=speed,
                battery_mv=battery_mv,
                rssi=rssi,
            )
            frames.append(frame)
            start = end
        elif is_header and end > size and (more_coming or data.find(SYNC, start + 1) < 0):
            break  # The rest of this frame may yet come.
        else:
            damaged += 1
            start = _next_possible_start(data, start)
    return FoundFrames(frames=frames, damaged=damaged, rest=data[start:])


def _next_possible_start(data: bytes, after: int) -> int:
    """Where the next SYNC is. If there is none, the last bytes may yet be the beginning of one."""
    found = data.find(SYNC, after + 1)
    return found if found >= 0 else len(data) - len(SYNC) + 1

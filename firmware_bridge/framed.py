"""The `framed` protocol, as docs/serial.md specifies it."""

import math
import struct
import zlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge.decoding import MAX_TAG_BYTES, Batch, Decoder, tag_name
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import MAX_RATE_HZ

SYNC = b"\xe7\x0e\x01"  # two magic bytes and the version
BURST_END, UTC_TIME = 1, 2
MAX_SAMPLES = 255
_HEADER = struct.Struct("<3sBB13sHQfHbB")  # sync, flags, count, form, sequence, µs, speed, mV, dBm, id length
_FORM = struct.Struct("<Bfff")  # axis mask, Hz, g a count, deg/s a count
_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own CRC-32
_AXES = CHANNELS[:6]
_REMEMBERED = 32
_LATE_FRAMES = 256


@lru_cache(maxsize=4096)
def _name_and_mask(tag: str, channels: tuple[str, ...]) -> tuple[bytes, int]:
    if tag_name(name := tag.encode()) is None:
        raise UserError(f"a tag's name must be 1 to {MAX_TAG_BYTES} bytes of printable text, and {tag!r} is not")
    return name, sum(1 << _AXES.index(axis) for axis in channels)


def encode_frame(
    tag: str,
    sequence: int,
    time: float,
    rate_hz: float,
    counts: np.ndarray,
    channels: tuple[str, ...],
    scales: tuple[float, float],
    flags: int = 0,
    speed: float = math.nan,
    battery_mv: int = 0,
    rssi: int = 0,
) -> bytes:
    """`counts` is (samples, axes) int16; `scales` is g and deg/s a count."""
    name, mask = _name_and_mask(tag, channels)
    form = _FORM.pack(mask, rate_hz, *scales)
    fields = flags, len(counts), form, sequence & 0xFFFF, round(time * 1e6), speed, battery_mv, rssi, len(name)
    body = _HEADER.pack(SYNC, *fields) + name + counts.astype("<i2", copy=False).tobytes()
    return body + zlib.crc32(body).to_bytes(4, "little")


@dataclass(slots=True)
class TagSequence:
    """Where a tag's sequence stands."""

    name: str
    sequence: int = -1
    highest: int = -1
    due: float = -math.inf  # µs
    form: bytes = b""
    period: float = 0.0  # µs
    recent: bytes = b""  # the latest frames' CRCs, end to end


@dataclass(slots=True)
class _Run:
    batch: Batch
    form: bytes
    payloads: list[bytes] = field(default_factory=list)
    speeds: list[tuple[int, float]] = field(default_factory=list)
    samples: int = 0

    def finish(self) -> Batch:
        mask, self.batch.rate_hz, *scales = _FORM.unpack(self.form)
        axes = [at for at in range(6) if mask >> at & 1]
        values = np.empty((self.samples, len(axes) + 1), np.float32)
        counts = np.frombuffer(b"".join(self.payloads), "<i2").reshape(self.samples, len(axes))
        np.multiply(counts, np.array([scales[at // 3] for at in axes], np.float32), out=values[:, :-1])
        values[:, -1] = math.nan
        for row, speed in self.speeds:
            values[row, -1] = speed
        self.batch.values, self.batch.channels = values, (*(_AXES[at] for at in axes), "speed")
        self.batch.frames = len(self.payloads)
        return self.batch


_NO_VALUES = np.empty((0, 0), np.float32)


class FramedDecoder(Decoder):
    def __init__(self, tracks: dict[bytes, TagSequence] | None = None, max_tags: int = 2000) -> None:
        """Ports that share `tracks` can hear the same tag without counting it twice."""
        super().__init__()
        self._tracks, self._max_tags = {} if tracks is None else tracks, max_tags

    def feed(self, data: bytes) -> list[Batch]:
        return self._decode(self.held + data, waiting=True)

    def idle(self) -> list[Batch]:
        # A damaged length could hold good frames back; a slow link's half frame must be kept.
        return self._decode(self.held, waiting=False) if self.held.find(SYNC, 1) > 0 else []

    def _decode(self, data: bytes, waiting: bool) -> list[Batch]:
        runs: list[_Run] = []
        open_runs: dict[bytes, _Run] = {}
        unpack, header_size, size, at = _HEADER.unpack_from, _HEADER.size, len(data), 0
        while at + header_size <= size:
            sync, flags, count, form, sequence, micros, speed, battery, rssi, id_length = unpack(data, at)
            payload = at + header_size + id_length
            end = payload + 2 * count * form[0].bit_count() + 4
            plausible = sync == SYNC and flags < 4 and 0 < form[0] < 64 and 0 < id_length <= MAX_TAG_BYTES
            if plausible and end > size and (waiting or data.find(SYNC, at + 1) < 0):
                break
            if not plausible or end > size or zlib.crc32(data[at:end]) != _CRC_RESIDUE:
                self.invalid += 1
                at = found if (found := data.find(SYNC, at + 1)) >= 0 else size - len(SYNC) + 1
                continue
            raw_id, check, at = data[at + header_size : payload], data[end - 4 : end], end
            track = self._tracks.get(raw_id) or self._new_track(raw_id)
            if track is None or (form != track.form and not _adopt_form(track, form)):
                self.invalid += 1
                continue
            follows = sequence == (track.sequence + 1) & 0xFFFF and abs(micros - track.due) <= track.period * (
                0.75 + 0.02 * count
            )
            if not follows and check in track.recent:
                self.repeated += 1
                continue
            self.valid += 1
            run = open_runs.get(raw_id)
            if run is None or not follows or run.form != form:
                batch = Batch(track.name, _NO_VALUES, (), not follows, time=micros / 1e6, utc=bool(flags & UTC_TIME))
                runs.append(run := _Run(batch, form))
                open_runs[raw_id] = run
            if (ahead := (sequence - track.highest) & 0xFFFF) < 0x10000 - _LATE_FRAMES:
                if 1 < ahead < 0x8000 and track.highest >= 0 and micros > track.due:
                    run.batch.lost += ahead - 1
                track.highest = sequence
            track.sequence, track.due = sequence, micros + count * track.period
            track.recent = (track.recent + check)[-4 * _REMEMBERED :]
            if speed >= 0 and count:
                run.speeds.append((run.samples, speed))
            if battery or rssi:
                run.batch.battery, run.batch.rssi = battery / 1000 or None, rssi or None
            run.payloads.append(data[payload : end - 4])
            run.samples += count
            if flags & BURST_END:
                run.batch.ends, track.due = True, -math.inf if count else track.due
                del open_runs[raw_id]
        self.held = data[at:]
        return [run.finish() for run in runs]

    def _new_track(self, raw_id: bytes) -> TagSequence | None:
        if (name := tag_name(raw_id)) is None:
            return None
        if len(self._tracks) >= 2 * self._max_tags:
            del self._tracks[next(iter(self._tracks))]
        return self._tracks.setdefault(raw_id, TagSequence(name))


def _adopt_form(track: TagSequence, form: bytes) -> bool:
    _, rate_hz, *scales = _FORM.unpack(form)
    if not (0.5 <= rate_hz <= MAX_RATE_HZ and all(0 <= scale < 1e3 for scale in scales)):
        return False
    if form[:5] != track.form[:5]:
        track.due = -math.inf
    track.form, track.period = form, 1e6 / rate_hz
    return True

"""The `framed` protocol: samples into frames, and frames into batches.

Decoding has three steps. `frames.py` finds frames in the bytes, `sequences.py` places each in its tag's sequence, and
here those that follow one another are joined.
"""

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge.decoding import MAX_TAG_BYTES, Batch, Decoder, tag_name
from ethoedge.firmware_bridge.frames import (
    AXES,
    BURST_END,
    COUNT_TYPE,
    CRC_BYTES,
    FORM,
    HEADER,
    SEQUENCE_NUMBERS,
    SYNC,
    UTC_TIME,
    Frame,
    find_frames,
    read_form,
)
from ethoedge.firmware_bridge.sequences import TagSequence

# Sequences are kept for more tags than the gateway takes, so that passing strangers do not push out the herd's.
_SEQUENCES_PER_TAG = 2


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
    """One frame, as a tag sends it.

    Args:
        tag: The tag's name.
        sequence: One more than that of the tag's frame before. It is wrapped here.
        time: Of the first sample, in seconds from boot, or from 1970 with `UTC_TIME`.
        rate_hz: The sample rate.
        counts: (samples, channels) whole numbers that fit int16; at most `MAX_SAMPLES` rows.
        channels: The columns of `counts`: any of `AXES`, in that order.
        scales: The g in a count of acceleration, and the deg/s in a count of rotation.
        flags: `BURST_END`, `UTC_TIME`, both or neither.
        speed: A new fix in m/s; negative or NaN for none.
        battery_mv: 0 for unknown.
        rssi: In dBm; 0 for unknown.
    """
    tag_id = _tag_id(tag)
    g_per_count, dps_per_count = scales
    header = HEADER.pack(
        SYNC,
        flags,
        len(counts),
        FORM.pack(_axis_mask(channels), rate_hz, g_per_count, dps_per_count),
        sequence % SEQUENCE_NUMBERS,
        round(time * 1e6),
        speed,
        battery_mv,
        rssi,
        len(tag_id),
    )
    body = header + tag_id + counts.astype(COUNT_TYPE, copy=False).tobytes()
    return body + zlib.crc32(body).to_bytes(CRC_BYTES, "little")


@lru_cache(maxsize=4096)
def _tag_id(tag: str) -> bytes:
    tag_id = tag.encode()
    if tag_name(tag_id) is None:
        raise UserError(f"a tag's name must be 1 to {MAX_TAG_BYTES} bytes of printable text, and {tag!r} is not")
    return tag_id


@lru_cache
def _axis_mask(channels: tuple[str, ...]) -> int:
    return sum(1 << AXES.index(axis) for axis in channels)


@dataclass(slots=True)
class _FrameRun:
    """Frames of one tag and one form, each of which continues the one before. They become one batch."""

    tag: str
    form: bytes
    fresh: bool  # whether the first frame starts a stretch
    frames: list[Frame]


class FramedDecoder(Decoder):
    """Decodes any number of tags that share a port. A batch's channels are the tag's axes, then speed.

    Args:
        max_tags: How many tags the gateway takes, which bounds the sequences that are followed.
    """

    def __init__(self, max_tags: int = defaults.MAX_TAGS) -> None:
        super().__init__()
        self._sequences: dict[bytes, TagSequence] = {}
        self._max_sequences = _SEQUENCES_PER_TAG * max_tags

    def feed(self, data: bytes) -> list[Batch]:
        """Take the next bytes, `data`, and give the samples of the frames that they complete."""
        return self._decode(self.held + data, more_coming=True)

    def idle(self) -> list[Batch]:
        """Give up the frames that wait behind a damaged length. A slow link's half frame is kept."""
        if self.held.find(SYNC, 1) < 0:
            return []
        return self._decode(self.held, more_coming=False)

    def _decode(self, data: bytes, *, more_coming: bool) -> list[Batch]:
        found = find_frames(data, more_coming=more_coming)
        self.invalid += found.damaged
        self.held = found.rest
        return [_as_batch(run) for run in self._sort_into_runs(found.frames)]

    def _sort_into_runs(self, frames: list[Frame]) -> list[_FrameRun]:
        """The runs, in the order that they began. Frames that make no sense are counted and dropped."""
        runs = []
        open_runs: dict[bytes, _FrameRun] = {}
        for frame in frames:
            sequence = self._sequences.get(frame.tag_id) or self._new_sequence(frame.tag_id)
            if sequence is None or (frame.form != sequence.form and not sequence.adopt_form(frame.form)):
                self.invalid += 1
                continue
            is_next = sequence.advance(frame)
            self.valid += 1

            run = open_runs.get(frame.tag_id)
            if run is None or not is_next or frame.form != run.form:
                run = _FrameRun(tag=sequence.name, form=frame.form, fresh=not is_next, frames=[])
                runs.append(run)
                open_runs[frame.tag_id] = run
            run.frames.append(frame)
            if frame.flags & BURST_END:
                del open_runs[frame.tag_id]
        return runs

    def _new_sequence(self, tag_id: bytes) -> TagSequence | None:
        """Start to follow a tag. None if its id is no name."""
        name = tag_name(tag_id)
        if name is None:
            return None
        if len(self._sequences) >= self._max_sequences:
            oldest = next(iter(self._sequences))
            del self._sequences[oldest]
        self._sequences[tag_id] = TagSequence(name)
        return self._sequences[tag_id]


def _as_batch(run: _FrameRun) -> Batch:
    form = read_form(run.form)
    assert form is not None  # The tag's sequence has adopted it.
    axes = len(form.scales)
    counts = np.frombuffer(b"".join([frame.payload for frame in run.frames]), COUNT_TYPE).reshape(-1, axes)
    values = np.empty((len(counts), len(form.channels)), np.float32)
    np.multiply(counts, form.scales, out=values[:, :axes])
    speeds = values[:, axes]  # a view of the column after the axes
    speeds.fill(math.nan)

    first = run.frames[0]
    last = run.frames[-1]
    batch = Batch(
        tag=run.tag,
        values=values,
        channels=form.channels,
        fresh=run.fresh,
        ends=bool(last.flags & BURST_END),
        rate_hz=form.rate_hz,
        sequence=first.sequence,
        frame_times=[frame.time_us / 1e6 for frame in run.frames],
        frame_sizes=[frame.samples for frame in run.frames],
        utc=bool(first.flags & UTC_TIME),
        frames=len(run.frames),
    )
    row = 0
    latest_report = None
    for frame in run.frames:
        if frame.speed >= 0.0 and frame.samples:
            speeds[row] = frame.speed  # A fix belongs to its frame's first sample.
        if frame.battery_mv or frame.rssi:
            latest_report = frame
        row += frame.samples
    if latest_report is not None:
        batch.battery = latest_report.battery_mv / 1000 or None
        batch.rssi = latest_report.rssi or None
    return batch

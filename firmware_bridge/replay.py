"""Play recordings into a port as tags would."""

import heapq
import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge.framed import BURST_END, MAX_SAMPLES, UTC_TIME, encode_frame
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.witmotion import encode_witmotion
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.windows import find_gaps

if TYPE_CHECKING:
    from ethoedge.recordings.series import Series

FRAME_SECONDS = 0.5
_FRAMES_AT_ONCE, _WRITE_BYTES = 1000, 4096
_ON_TIME_S = 0.002
_USUAL_RANGES = (4.0, 500.0)  # g and deg/s
_PAUSE_S = 0.25  # between stretches: waiting out a logger's real gaps would take weeks
_WITMOTION_PAUSE_S = 1.5  # Only silence can end a stretch there, and that cannot be sped up.


class Transmission(NamedTuple):
    due: float  # seconds of playing time
    data: bytes
    samples: int
    silence: float = 0.0


class _Frames(NamedTuple):
    """A chunk of samples, divided into frames that never span a gap."""

    times: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    ends: np.ndarray  # whether a stretch ends with the frame


def _whole_rows(series: "Series", channels: tuple[str, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if missing := [name for name in channels if name not in series.channels]:
        raise UserError(f"{series.path} has no {', '.join(missing)} column")
    columns, motion = [series.channels.index(name) for name in channels], len(_axes(channels))
    for times, values, _ in series.chunks():
        values = values[:, columns]
        whole = np.isfinite(values[:, :motion]).all(1)
        if motion < len(channels):  # A fix in a row of its own rides on the next sample.
            fixes = np.flatnonzero(~whole[:-1] & np.isfinite(values[:-1, -1]))
            values[fixes + 1, -1] = np.where(np.isnan(values[fixes + 1, -1]), values[fixes, -1], values[fixes + 1, -1])
        times, values = times[whole], values[whole]
        step = _frame_size(series) * _FRAMES_AT_ONCE
        for at in range(0, len(times), step):
            yield times[at : at + step], values[at : at + step]


def _axes(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in channels if name != "speed")


def _frame_size(series: "Series") -> int:
    return min(MAX_SAMPLES, max(1, round(FRAME_SECONDS * series.rate_hz)))


def _frames(series: "Series", channels: tuple[str, ...]) -> Iterator[_Frames]:
    beyond = np.array([-math.inf]), np.empty(0)
    for (times, values), (following, _) in pairwise(chain(_whole_rows(series, channels), [beyond])):
        gaps, rows = find_gaps(np.r_[times, following[0]], series.rate_hz), np.arange(len(times))
        opened = np.r_[0, gaps][np.searchsorted(gaps, rows, side="right")]
        starts = np.flatnonzero((rows - opened) % _frame_size(series) == 0)
        stops = np.r_[starts[1:], len(times)]
        yield _Frames(times, values, starts, stops, np.isin(stops, gaps))


def _as_framed(
    series: "Series", frames: _Frames, channels: tuple[str, ...], sequences: Iterator[int], shift: float
) -> Iterator[bytes]:
    times, values, starts, stops, ends = frames
    axes, speeds = _axes(channels), np.full(len(starts), np.nan)
    motion, sensor = values[:, : len(axes)], np.array([name[0] == "g" for name in axes], int)
    peaks = np.maximum.reduceat(np.abs(motion), starts)
    # Ranges as a real chip has them, widened rather than clipped.
    ranges = [peaks[:, sensor == at].max(1, initial=usual) for at, usual in enumerate(_USUAL_RANGES)]
    scales = np.column_stack(ranges) / np.float32(32767)
    counts = np.rint(motion / scales[:, sensor].repeat(stops - starts, 0)).astype("<i2")
    if "speed" in channels:
        fixes = np.flatnonzero(np.isfinite(values[:, -1]))
        speeds[np.searchsorted(stops, fixes, side="right")] = values[fixes, -1]
    columns = starts, stops, times[starts] + shift, scales, UTC_TIME | BURST_END * ends, speeds
    for start, stop, moment, scale, flags, speed in zip(*(column.tolist() for column in columns)):
        yield encode_frame(
            series.animal, next(sequences), moment, series.rate_hz, counts[start:stop], axes, scale, flags, speed
        )


def _as_lines(frames: _Frames) -> Iterator[bytes]:
    for start, stop, ends in zip(frames.starts.tolist(), frames.stops.tolist(), frames.ends.tolist()):
        yield encode_lines(frames.values[start:stop]) + b"\n" * ends


def _as_witmotion(frames: _Frames, axes: tuple[str, ...]) -> Iterator[bytes]:
    six = np.zeros((len(frames.values), 6), np.float32)
    six[:, [CHANNELS.index(name) for name in axes]] = frames.values[:, : len(axes)]
    data = encode_witmotion(six)
    width = len(data) // len(six)
    return (data[start * width : stop * width] for start, stop in zip(frames.starts.tolist(), frames.stops.tolist()))


def time_shifts(own: Sequence["Series"], epoch: float) -> Iterator[float]:
    """What to add to the times of one animal's series: undated ones are played one after another, from `epoch`."""
    for series in own:
        yield epoch - series.start if series.clock == "relative" else 0.0
        epoch += math.ceil(series.end - series.start) + 1


def _one_tag(own: Sequence["Series"], protocol: str, channels: tuple[str, ...], epoch: float) -> Iterator[Transmission]:
    due, sequences = 0.0, count()
    silence = _WITMOTION_PAUSE_S * (protocol == "witmotion")
    for series, shift in zip(own, time_shifts(own, epoch)):
        for frames in _frames(series, channels):
            if protocol == "framed":
                encoded = _as_framed(series, frames, channels, sequences, shift)
            else:
                encoded = _as_lines(frames) if protocol == "csv" else _as_witmotion(frames, _axes(channels))
            for data, samples, ends in zip(encoded, (frames.stops - frames.starts).tolist(), frames.ends.tolist()):
                due += samples / series.rate_hz
                yield Transmission(due, data, samples, silence * ends)
                due += _PAUSE_S * ends


def transmissions(
    all_series: Sequence["Series"], protocol: str, channels: tuple[str, ...], epoch: float | None = None
) -> Iterator[Transmission]:
    """`framed` plays every animal at once. The others carry no id, so animals follow one another."""
    epoch = float(int(time.time())) if epoch is None else epoch
    if protocol != "framed":
        return _one_tag(all_series, protocol, channels, epoch)
    by_animal: dict[str, list[Series]] = {}
    for series in all_series:
        by_animal.setdefault(series.animal, []).append(series)
    return heapq.merge(*(_one_tag(own, protocol, channels, epoch) for own in by_animal.values()))


def play(stream: Iterator[Transmission], write: Callable[[bytes], object], speed: float) -> Iterator[int]:
    """Write what is due, and yield its number of samples. Speed 0 is as fast as possible."""
    began, held, samples = time.monotonic(), bytearray(), 0
    for sent, following in pairwise(chain(stream, [Transmission(math.inf, b"", 0)])):
        if speed and (early := began + sent.due / speed - time.monotonic()) > _ON_TIME_S:
            time.sleep(early)
        held += sent.data
        samples += sent.samples
        pauses = speed and began + following.due / speed - time.monotonic() > _ON_TIME_S
        if pauses or sent.silence or len(held) >= _WRITE_BYTES or not following.data:
            write(bytes(held))
            if sent.silence:
                time.sleep(sent.silence)
                began += sent.silence
            yield samples
            held, samples = bytearray(), 0

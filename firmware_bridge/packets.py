"""Dividing a recording into the packets that a tag would send, and encoding those in each protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge import witmotion
from ethoedge.firmware_bridge.framed import encode_frame
from ethoedge.firmware_bridge.frames import BURST_END, COUNT_TYPE, MAX_SAMPLES, UTC_TIME
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SENSOR_OF, SPEED, ChannelLayout
from ethoedge.signals.windows import find_gaps

if TYPE_CHECKING:
    from ethoedge.recordings.series import Series

_PACKET_SECONDS = 0.5
_PACKETS_AT_ONCE = 1000  # Every animal of a herd has this many in memory.
_USUAL_RANGES = {ACCELERATION: 4.0, ROTATION: 500.0}  # as a real chip has them, in g and deg/s
_FULL_SCALE_COUNT = np.float32(np.iinfo(COUNT_TYPE).max)


@dataclass(frozen=True)
class Packets:
    """Consecutive samples of one series, divided into packets that never span a gap."""

    layout: ChannelLayout
    times: np.ndarray  # (samples,)
    values: np.ndarray  # (samples, channels)
    starts: np.ndarray  # (packets,): the first row of each
    stops: np.ndarray  # (packets,): the row after its last
    ends_stretch: np.ndarray  # (packets,)

    @property
    def sizes(self) -> np.ndarray:
        """(packets,): how many samples each has."""
        return self.stops - self.starts


class _TimedRows(NamedTuple):
    times: np.ndarray  # (samples,)
    values: np.ndarray  # (samples, channels)


def cut_packets(series: "Series", layout: ChannelLayout) -> Iterator[Packets]:
    """Divide the whole samples of `series`, in the channels of `layout`, into packets: many at a time."""
    packet_size = min(MAX_SAMPLES, max(1, round(_PACKET_SECONDS * series.rate_hz)))
    parts = _whole_samples(series, layout, most_rows=packet_size * _PACKETS_AT_ONCE)
    # Only the next part shows whether a stretch ends with this one. After the last comes a step back, which is a gap.
    after_the_end = _TimedRows(times=np.array([-np.inf]), values=np.empty(0))
    for part, next_part in pairwise(chain(parts, [after_the_end])):
        rows = np.arange(len(part.times))
        rows_after_gap = find_gaps(np.append(part.times, next_part.times[0]), series.rate_hz)
        stretch_starts = np.insert(rows_after_gap, 0, 0)
        stretch_of_row = np.searchsorted(rows_after_gap, rows, side="right")
        rows_into_stretch = rows - stretch_starts[stretch_of_row]
        starts = np.flatnonzero(rows_into_stretch % packet_size == 0)
        stops = np.append(starts[1:], len(rows))
        yield Packets(
            layout=layout,
            times=part.times,
            values=part.values,
            starts=starts,
            stops=stops,
            ends_stretch=np.isin(stops, rows_after_gap),
        )


def _whole_samples(series: "Series", layout: ChannelLayout, most_rows: int) -> Iterator[_TimedRows]:
    """The rows that have every continuous channel."""
    missing = [name for name in layout.channels if name not in series.channels]
    if missing:
        raise UserError(f"{series.path} has no {', '.join(missing)} column")
    columns = [series.channels.index(name) for name in layout.channels]
    for chunk in series.chunks():
        values = chunk.values[:, columns]
        is_whole = np.isfinite(values[:, layout.continuous]).all(axis=1)
        for fixes in values[:, layout.intermittent].T:
            _pass_on_lone_fixes(fixes, is_whole)
        times = chunk.times[is_whole]
        values = values[is_whole]
        for start in range(0, len(times), most_rows):
            rows = slice(start, start + most_rows)
            yield _TimedRows(times=times[rows], values=values[rows])


def _pass_on_lone_fixes(fixes: np.ndarray, is_whole: np.ndarray) -> None:
    """A fix in a row of its own rides on the next row, unless that has one. Both arrays are (rows,)."""
    lone = np.flatnonzero(~is_whole[:-1] & np.isfinite(fixes[:-1]) & np.isnan(fixes[1:]))
    fixes[lone + 1] = fixes[lone]


def as_lines(packets: Packets) -> Iterator[bytes]:
    """Each of `packets` in the `csv` protocol, where an empty line ends a stretch."""
    for start, stop, ends in zip(packets.starts.tolist(), packets.stops.tolist(), packets.ends_stretch.tolist()):
        lines = encode_lines(packets.values[start:stop])
        yield lines + b"\n" if ends else lines


def as_witmotion(packets: Packets) -> Iterator[bytes]:
    """Each of `packets` in the `witmotion` protocol, with zeros for the axes that they lack."""
    layout = packets.layout
    all_axes = np.zeros((len(packets.values), len(witmotion.AXES)), np.float32)
    present = [witmotion.AXES.index(name) for name in layout.continuous_channels]
    all_axes[:, present] = packets.values[:, layout.continuous]
    data = witmotion.encode_witmotion(all_axes)
    sample_bytes = len(data) // len(all_axes)
    for start, stop in zip(packets.starts.tolist(), packets.stops.tolist()):
        yield data[start * sample_bytes : stop * sample_bytes]


def as_framed(packets: Packets, series: "Series", sequence_numbers: Iterator[int], shift: float) -> Iterator[bytes]:
    """Each packet as a frame of the `framed` protocol.

    Args:
        packets: What to encode.
        series: Where they come from, which gives the tag's name and rate.
        sequence_numbers: The tag's counter, which runs on from one call to the next.
        shift: The seconds to add to their times, to make them UTC.
    """
    axes = packets.layout.continuous_channels
    readings = packets.values[:, packets.layout.continuous]
    peaks = np.maximum.reduceat(np.abs(readings), packets.starts)  # (packets, axes)
    scales = {}  # by sensor, (packets,): a range is widened to its packet's peak, so that nothing is clipped
    for sensor, usual_range in _USUAL_RANGES.items():
        ranges = peaks[:, packets.layout.positions(sensor)].max(axis=1, initial=usual_range)
        scales[sensor] = ranges / _FULL_SCALE_COUNT
    axis_scales = np.column_stack([scales[SENSOR_OF[name]] for name in axes])
    counts = np.rint(readings / axis_scales.repeat(packets.sizes, axis=0)).astype(COUNT_TYPE)

    for start, stop, time, g_per_count, dps_per_count, ends, speed in zip(
        packets.starts.tolist(),
        packets.stops.tolist(),
        (packets.times[packets.starts] + shift).tolist(),
        scales[ACCELERATION].tolist(),
        scales[ROTATION].tolist(),
        packets.ends_stretch.tolist(),
        _latest_speeds(packets).tolist(),
    ):
        yield encode_frame(
            tag=series.animal,
            sequence=next(sequence_numbers),
            time=time,
            rate_hz=series.rate_hz,
            counts=counts[start:stop],
            channels=axes,
            scales=(g_per_count, dps_per_count),
            flags=UTC_TIME | BURST_END if ends else UTC_TIME,
            speed=speed,
        )


def _latest_speeds(packets: Packets) -> np.ndarray:
    """(packets,): the last fix in each, or NaN. A frame has room for one."""
    latest = np.full(len(packets.starts), np.nan)
    if packets.layout.has(SPEED):
        speeds = packets.values[:, packets.layout.positions(SPEED).start]
        rows_with_fix = np.flatnonzero(np.isfinite(speeds))
        packet_of_fix = np.searchsorted(packets.stops, rows_with_fix, side="right")
        latest[packet_of_fix] = speeds[rows_with_fix]
    return latest

"""From the ports' bytes to each tag's samples, in g and deg/s, with times."""

import logging
import os
import queue
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ethoedge.edge.config import Sources, TagSettings
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.timeline import Timeline
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.framed import FramedDecoder, TagSequence
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.firmware_bridge.link import Chunk, Link
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder
from ethoedge.signals.mounting import axis_matrix
from ethoedge.signals.sensors import ACCELERATION, ROTATION
from ethoedge.signals.spec import MAX_RATE_HZ
from ethoedge.signals.units import unit_conversion
from ethoedge.signals.windows import find_gaps

log = logging.getLogger("ethoedge")
_QUEUED_CHUNKS, _VALUES_AT_ONCE = 512, 1 << 17
_STEPS_FOR_RATE = 12
_FASTEST_ADOPTED = 5.5  # A stream much faster than expected is a replay, not a sensor.
_NOTHING = np.empty(0)


@dataclass
class Source:
    """One tag as the ports see it."""

    name: str
    port: Port
    rate_hz: float | None
    rate_fixed: bool
    units: str
    axes: np.ndarray | None
    timeline: Timeline = field(default_factory=Timeline)
    open: bool = False  # whether the next samples continue a stretch
    timed: bool = False
    utc: bool = False
    listened: float = 0.0
    heard: float = 0.0
    bursts: bool = False
    frames: int = 0
    lost: int = 0
    battery: float | None = None
    rssi: float | None = None
    tag_time: float = 0.0
    waiting: Batch | None = None  # timed lines, until there are enough to tell their rate


@dataclass(slots=True)
class TagSamples:
    """Samples that continue a tag's stretch unless `fresh`. One with none only ends the stretch."""

    source: Source
    times: np.ndarray
    values: np.ndarray
    channels: tuple[str, ...]
    fresh: bool
    ends: bool


class Intake:
    def __init__(self, config: Sources, channels: tuple[str, ...], rate_hz: float | None) -> None:
        """`channels` and `rate_hz` are what a port that states neither is taken to send."""
        self.config, self._rate_hz = config, rate_hz
        self.sources: dict[str, Source] = {}
        self._epoch = time.time() - time.monotonic()
        self._chunks: queue.Queue[Chunk] = queue.Queue(_QUEUED_CHUNKS)
        self.wake_up, self._ring = os.pipe()
        for end in (self.wake_up, self._ring):
            os.set_blocking(end, False)
        tracks: dict[bytes, TagSequence] = {}
        decoders = {
            "csv": lambda port: LineDecoder(port.columns or channels),
            "framed": lambda port: FramedDecoder(tracks, config.max_tags),
            "witmotion": lambda port: WitMotionDecoder(),
        }
        self.ports = [Port(port, decoders[port.protocol](port)) for port in config.ports]
        self._links = [Link(number, port.url, port.baud, self.deliver) for number, port in enumerate(config.ports)]

    def start(self) -> None:
        for link in self._links:
            link.start()
        deadline = time.monotonic() + 0.3  # A port that hangs while opening must not hold up the rest.
        for link in self._links:
            link.tried.wait(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        for link in self._links:
            link.stopping.set()

    def deliver(self, chunk: Chunk) -> None:
        self._chunks.put(chunk)
        self._wake()

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ring, b"!")

    @property
    def backlog(self) -> bool:
        return not self._chunks.empty()

    def clock_step(self) -> float:
        """How far the system clock has been set since the start. Samples are timed by a clock that never steps."""
        step = time.time() - time.monotonic() - self._epoch
        return step if abs(step) > 0.1 else 0.0

    def pieces(self) -> Iterator[TagSamples]:
        """What has arrived. A backlog comes in parts, so that catching up takes no more memory than keeping up."""
        with suppress(BlockingIOError):
            os.read(self.wake_up, 1 << 16)
        joined: list[list[Chunk]] = []
        latest: dict[int, list[Chunk]] = {}
        values = 0.0
        while values < _VALUES_AT_ONCE and self.backlog:
            chunk = self._chunks.get()
            values += len(chunk.data) / self.ports[chunk.port].decoder.value_bytes
            run = latest.get(chunk.port)
            if run and chunk.data and run[-1].data and chunk.listened - run[0].listened < 0.05:
                run.append(chunk)  # Decoding is quicker in bulk.
            else:
                joined.append([chunk])
                latest[chunk.port] = joined[-1]
        if self.backlog:
            self._wake()
        for run in joined:
            yield from self._take(run[-1]._replace(data=b"".join(chunk.data for chunk in run)))

    def _take(self, chunk: Chunk) -> Iterator[TagSamples]:
        port = self.ports[chunk.port]
        if chunk.error:
            port.reconnects += port.connected
            port.connected = False
            port.report(chunk.error)
            port.decoder.reset()
        elif not port.connected:
            port.connected, port.problem = True, ""
        for batch in port.decode(chunk.data):
            if source := self._source(batch.tag or port.settings.tag, port):
                for part in self._unbroken(source, batch):
                    yield self._piece(source, part, chunk)
        if chunk.error or chunk.listened - port.scanned > 0.15:
            port.scanned, quiet_since = chunk.listened, chunk.listened - port.settings.silence_seconds
            for source in self.sources.values():
                if (
                    source.open
                    and source.port is port
                    and (chunk.error or (not source.timed and source.listened < quiet_since))
                ):
                    yield self.close(source)

    @staticmethod
    def close(source: Source) -> TagSamples:
        source.open = False
        return TagSamples(source, _NOTHING, _NOTHING, (), False, True)

    def _source(self, name: str, port: Port) -> Source | None:
        if source := self.sources.get(name):
            source.port = port
            return source
        if len(self.sources) >= self.config.max_tags:
            port.note(f"over {self.config.max_tags} tags; raise max_tags")
            return None
        own, shared = self.config.tags.get(name) or TagSettings(), port.settings
        rate, axes = own.rate or shared.rate, own.axes or shared.axes
        units = "" if port.decoder.scaled else f"{shared.units or ''},{own.units or ''}".strip(",")
        source = Source(name, port, rate or self._rate_hz, bool(rate), units, axis_matrix(axes) if axes else None)
        return self.sources.setdefault(name, source)

    def _unbroken(self, source: Source, batch: Batch) -> Iterator[Batch]:
        """Split a batch whose samples each carry a time at its gaps."""
        if batch.times is None:
            yield batch
            return
        if (earlier := source.waiting) and earlier.times is not None:
            joined = np.concatenate([earlier.values, batch.values]), np.concatenate([earlier.times, batch.times])
            batch = replace(batch, values=joined[0], times=joined[1], fresh=True, frames=earlier.frames + batch.frames)
        assert batch.times is not None
        source.waiting, steps = None, np.diff(batch.times)
        if not source.rate_fixed and not (source.timed and source.open):
            if len(steps) < _STEPS_FOR_RATE:
                source.waiting = batch
                return
            if (usual := np.median(steps)) > 0 and len(regular := steps[np.abs(steps / usual - 1) < 0.5]):
                rate = min(float(f"{1 / regular.mean():.4g}"), MAX_RATE_HZ)
                source.rate_hz = source.rate_hz if source.rate_hz and abs(rate / source.rate_hz - 1) < 0.02 else rate
        if not source.rate_hz or source.rate_hz < 0.5:
            source.port.note(f"the times of {source.name} are not in seconds; use the column `millis`, or set the rate")
            return
        starts = find_gaps(np.r_[source.tag_time, batch.times], source.rate_hz) - 1
        source.lost += max(0, len(starts) - (not source.open))
        source.tag_time = batch.times[-1]
        for begin, end in pairwise([*np.union1d([0], starts), len(batch.times)]):
            fresh = bool(begin in starts or (batch.fresh and begin == 0))
            yield replace(
                batch,
                values=batch.values[begin:end],
                time=float(batch.times[begin]),
                fresh=fresh,
                frames=int(end - begin),
            )

    def _piece(self, source: Source, batch: Batch, chunk: Chunk) -> TagSamples:
        silent = batch.time is None and chunk.listened - source.listened > source.port.settings.silence_seconds
        fresh = batch.fresh or silent or not source.open
        source.listened, source.heard = chunk.listened, chunk.arrival
        source.frames += batch.frames
        source.lost += batch.lost
        source.bursts |= batch.ends
        if batch.battery is not None or batch.rssi is not None:
            source.battery, source.rssi = batch.battery, batch.rssi
        if not len(batch.values):
            return (
                self.close(source) if batch.ends or fresh else TagSamples(source, _NOTHING, _NOTHING, (), False, False)
            )

        source.timed, source.utc, source.open = batch.time is not None, batch.utc, not batch.ends
        rate = self._rate(source, batch)
        fresh |= rate != source.rate_hz
        source.rate_hz = rate
        arrival = chunk.arrival + self._epoch
        times = source.timeline.stamp(len(batch.values), rate, arrival, batch.time, batch.utc, fresh)
        return TagSamples(source, times, _converted(source, batch), batch.channels, fresh, batch.ends)

    @staticmethod
    def _rate(source: Source, batch: Batch) -> float:
        """A tag with no clock and no stated rate is taken at its measured rate, once that is steady."""
        if batch.rate_hz and not source.rate_fixed:
            return batch.rate_hz
        assert source.rate_hz
        measured = source.timeline.measured_hz
        if measured and source.timeline.steady and not (source.rate_fixed or source.timed):
            ratio = measured / source.rate_hz
            if abs(ratio - 1) > 0.03 and ratio < _FASTEST_ADOPTED:
                log.warning(
                    "%s sends %.4g Hz and not %.4g Hz; resampling from that", source.name, measured, source.rate_hz
                )
                return min(float(f"{measured:.3g}"), MAX_RATE_HZ)
        return source.rate_hz


def _converted(source: Source, batch: Batch) -> np.ndarray:
    values = batch.values
    if source.units:
        zero, gain = unit_conversion(source.units, batch.channels)
        values = (values - zero) * gain
    if source.axes is not None:
        for sensor in (ACCELERATION.channels, ROTATION.channels):
            if set(sensor) <= set(batch.channels):
                at = batch.channels.index(sensor[0])
                values[:, at : at + 3] = values[:, at : at + 3] @ source.axes.T
    return values

"""One tag as the ports see it: from its decoded batches to timed samples in the model's units and axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ethoedge.edge.config import TagSettings
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.rate import SampleRate
from ethoedge.edge.intake.timed_lines import TimedLines
from ethoedge.edge.intake.timeline import SteadyClock, Timeline
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.mounting import axis_matrix, turn_samples
from ethoedge.signals.units import unit_conversion

_NOTHING = np.empty(0)


@dataclass(slots=True)
class TagSamples:
    """Consecutive samples of one tag. There may be none, where a stretch only ends."""

    source: "Source"
    times: np.ndarray  # (samples,) UTC seconds, by the tag's clock or the gateway's steady one
    values: np.ndarray  # (samples, channels)
    channels: tuple[str, ...]
    fresh: bool  # whether they open a stretch
    ends: bool  # whether the stretch ends with them


class Reception:
    """How well a tag gets through, and what it last said of its battery and its signal's strength."""

    __slots__ = ("_lost", "_received", "battery", "rssi")

    def __init__(self) -> None:
        self._received = 0  # frames or lines
        self._lost = 0
        self.battery: float | None = None
        self.rssi: float | None = None

    @property
    def loss(self) -> float:
        """The share of its frames or lines that never came."""
        return self._lost / max(self._lost + self._received, 1)

    def count(self, batch: Batch) -> None:
        """Count the frames of `batch`, and those lost just before it."""
        self._received += batch.frames
        self._lost += batch.lost
        if batch.battery is not None or batch.rssi is not None:
            self.battery = batch.battery
            self.rssi = batch.rssi

    def count_gaps(self, gaps: int) -> None:
        """Count `gaps` in the times of a tag's lines, as one lost line each."""
        self._lost += gaps


class TagConversion:
    """From one tag's units and axes to the model's."""

    __slots__ = ("_axes", "_units")

    def __init__(self, port: Port, own: TagSettings) -> None:
        """The tag's `own` settings win over those of its `port`."""
        self._units = ""
        if not port.decoder.scaled:
            self._units = ",".join(units for units in (port.settings.units, own.units) if units)
        axes = own.axes or port.settings.axes
        self._axes = axis_matrix(axes) if axes else None  # (3, 3)

    def values_of(self, batch: Batch) -> np.ndarray:
        """The converted (samples, channels) values of `batch`, whose own array may be reused."""
        values = batch.values
        if self._units:
            conversion = unit_conversion(self._units, batch.channels)
            values = (values - conversion.zero) * conversion.gain
        if self._axes is not None:
            turn_samples(batch.channels, values, self._axes)
        return values


class Source:
    """Follows one tag's stretches, and times its samples.

    Attributes:
        port: The port on which it was last heard.
        heard: When anything last came from it, by `time.monotonic()`.
        timed: Whether its samples carry a time.
        utc: Whether that time is UTC.
        sends_bursts: Whether it has ever marked the end of a stretch.
    """

    __slots__ = (
        "_clock",
        "_conversion",
        "_in_stretch",
        "_listened",
        "_timed_lines",
        "_timeline",
        "heard",
        "name",
        "port",
        "rate",
        "reception",
        "sends_bursts",
        "timed",
        "utc",
    )

    def __init__(self, name: str, port: Port, own: TagSettings, assumed_hz: float | None, clock: SteadyClock) -> None:
        """Start to follow a tag.

        Args:
            name: The tag's name.
            port: Where it was first heard. That port's settings are the tag's from now on.
            own: The settings for this tag alone.
            assumed_hz: Its rate, where neither the settings nor its samples give one.
            clock: Times the samples' arrival.
        """
        self.name = name
        self.port = port
        self.rate = SampleRate(fixed_hz=own.rate or port.settings.rate, assumed_hz=assumed_hz)
        self.reception = Reception()
        self.heard = 0.0
        self.timed = False
        self.utc = False
        self.sends_bursts = False
        self._clock = clock
        self._conversion = TagConversion(port, own)
        self._timeline = Timeline()
        self._timed_lines = TimedLines(own.rate or port.settings.rate)
        self._in_stretch = False  # whether the next samples may continue a stretch
        self._listened = 0.0  # `Chunk.listened`, when it was last heard

    def receive(self, batch: Batch, chunk: Chunk, port: Port) -> Iterator[TagSamples]:
        """The samples of a batch, in parts with no gap.

        Args:
            batch: What the decoder gave.
            chunk: The bytes that completed it, for their time of arrival.
            port: Where they came from.
        """
        self.port = port
        parts = [batch] if batch.times is None else self._unbroken_lines(batch)
        for part in parts:
            yield self._samples_of(part, chunk)

    def has_stopped(self, chunk: Chunk) -> bool:
        """Whether the latest `chunk` of its port shows that its open stretch is over."""
        if not self._in_stretch:
            return False
        if chunk.error:
            return True
        return not self.timed and self._listened < chunk.listened - self.port.settings.silence_seconds

    def end_stretch(self) -> TagSamples:
        """End the stretch, and give the empty samples that tell the later stages so."""
        self._in_stretch = False
        return self._no_samples(ends=True)

    def _no_samples(self, ends: bool) -> TagSamples:
        return TagSamples(source=self, times=_NOTHING, values=_NOTHING, channels=(), fresh=False, ends=ends)

    def _unbroken_lines(self, batch: Batch) -> list[Batch]:
        """Split timed lines at their gaps. A tag's first lines wait until they show its rate."""
        assert batch.times is not None
        clock = self._timed_lines.clock
        clock.learn(batch.times)
        batch = self._timed_lines.joined_to_held(batch)
        if clock.is_learning:
            self._timed_lines.hold(batch)
            return []
        if not clock.rate_hz:
            if clock.is_too_slow:
                self.port.note(f"the times of {self.name} are not in seconds; use the column `millis`, or set the rate")
            else:
                self.port.note(f"the times of {self.name} hardly advance, so they do not show its rate; set the rate")
            return []
        if self.rate.take_from_stamps(clock.rate_hz):
            batch = replace(batch, fresh=True)
        parts = self._timed_lines.split_at_gaps(batch)
        expected_gaps = 0 if self._in_stretch else 1
        self.reception.count_gaps(max(0, parts.gaps - expected_gaps))
        return parts.batches

    def _samples_of(self, batch: Batch, chunk: Chunk) -> TagSamples:
        after_silence = batch.time is None and chunk.listened - self._listened > self.port.settings.silence_seconds
        fresh = batch.fresh or after_silence or not self._in_stretch
        self._listened = chunk.listened
        self.heard = chunk.arrival
        self.reception.count(batch)
        if batch.ends:
            self.sends_bursts = True
        count = len(batch.values)
        if not count:
            return self.end_stretch() if batch.ends or fresh else self._no_samples(ends=False)

        self.timed = batch.time is not None
        self.utc = batch.utc
        self._in_stretch = not batch.ends
        earlier_hz = self.rate.hz
        rate_hz = self.rate.update(self.name, batch.rate_hz, self.timed)
        if rate_hz != earlier_hz:
            fresh = True
        arrival = self._clock.at(chunk.arrival)
        self.rate.measure(count, arrival, fresh)
        times = self._timeline.stamp(count, rate_hz, arrival=arrival, tag_time=batch.time, utc=batch.utc, fresh=fresh)
        values = self._conversion.values_of(batch)
        return TagSamples(
            source=self, times=times, values=values, channels=batch.channels, fresh=fresh, ends=batch.ends
        )

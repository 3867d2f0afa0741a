"""A tag whose samples carry no time. Only their arrival shows its rate and its pauses."""

import math
from dataclasses import replace

import numpy as np

from ethoedge.edge.config import TagSettings
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.source import Source, TagSamples
from ethoedge.edge.intake.timeline import SteadyClock
from ethoedge.edge.intake.timing import TimingByArrival
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.link import Chunk

_MISMATCHED_RATE = 0.1
_LONGEST_LULL_S = 3.0  # after which samples wait no longer for others to show their rate


class UntimedSource(Source):
    """Two ports' samples cannot be told apart without times, so it keeps to one port until that falls silent.

    Args:
        name: The tag's name.
        port: Where it was first heard.
        own: The settings for this tag alone.
        assumed_hz: Its rate, where neither the settings nor its samples give one.
        clock: The gateway's.
    """

    __slots__ = ("_held", "_is_paused", "_listened", "_timing")

    def __init__(self, name: str, port: Port, own: TagSettings, assumed_hz: float | None, clock: SteadyClock) -> None:
        super().__init__(name, port, own, assumed_hz)
        self._timing = TimingByArrival(clock)
        self._held: list[Batch] = []  # while its rate is in doubt
        self._is_paused = True
        self._listened = 0.0  # `Chunk.listened`, when it was last heard

    @property
    def problem(self) -> str | None:
        """Whether samples come at another rate than the settings fix, with the mend."""
        fixed_hz = self.rate.fixed_hz
        measured_hz = self.rate.measured_hz
        if not fixed_hz or not measured_hz or abs(measured_hz / fixed_hz - 1) < _MISMATCHED_RATE:
            return None
        return f"the rate is set to {fixed_hz:g} Hz and {measured_hz:.3g} Hz arrives; unless this is a replay, mend it"

    @property
    def holds_samples(self) -> bool:
        """Whether the passing of time alone will let samples out."""
        return bool(self._held)

    def receive(self, batch: Batch, chunk: Chunk, port: Port) -> list[TagSamples]:
        """The samples that are ready once a batch has come, in parts with no gap.

        Args:
            batch: What the decoder gave.
            chunk: The bytes that completed it, for their time of arrival.
            port: Where they came from.
        """
        samples = []
        if port is not self.port:
            if chunk.arrival - self.heard <= self.port.settings.silence_seconds:
                port.repeated += batch.frames
                return []
            samples = self.end_stretch()
            self.port = port
        elif not self._is_paused and chunk.listened - self._listened > port.settings.silence_seconds:
            samples = self.end_stretch()
        self._listened = chunk.listened
        self.reception.count(batch)
        self.sends_bursts |= batch.ends
        if len(batch.values):
            samples += self._take(batch, chunk.arrival)
        self.heard = chunk.arrival
        if batch.ends or (batch.fresh and not len(batch.values)):
            samples += self.end_stretch()
        return samples

    def _take(self, batch: Batch, arrival: float) -> list[TagSamples]:
        rate = self.rate
        earlier_hz = rate.hz
        count = len(batch.values)
        if rate.fixed_hz or batch.rate_hz:
            rate.hz = rate.fixed_hz or batch.rate_hz
            is_measured = rate.measure(count, arrival, self._is_paused)
            rate.is_in_doubt = False
        else:
            is_measured = rate.follow_arrivals(self.name, count, arrival, self._is_paused)
        self._is_paused = False
        self._held.append(batch)
        self.heard = arrival
        if rate.hz != earlier_hz:
            self._in_stretch = False
        if is_measured and rate.is_real_time and (rate.hz != earlier_hz or self._timing.is_ahead(arrival)):
            self._in_stretch = False
            self._timing.start_again()
        return [] if rate.is_in_doubt else self.release(math.inf)

    def release(self, now: float) -> list[TagSamples]:
        """The samples that were held, unless more may yet settle the rate at `now`, by `time.monotonic()`."""
        if not self._held or now - self.heard < _LONGEST_LULL_S:
            return []
        batches = _joined_within_stretches(self._held)
        self._held = []
        rate_hz = self.rate.hz
        assert rate_hz
        to_come = sum(len(batch.values) for batch in batches)
        samples = []
        for batch in batches:
            count = len(batch.values)
            to_come -= count
            fresh = batch.fresh or not self._in_stretch
            self._in_stretch = True
            timing = self._timing.times_of(count, rate_hz, self.heard - to_come / rate_hz, fresh)
            samples.append(self._samples_of(batch, self.port, timing, rate_hz, fresh))
        return samples

    def has_stopped(self, chunk: Chunk) -> bool:
        """Whether the latest `chunk` of its port shows that its open stretch is over."""
        if self._is_paused:
            return False
        return bool(chunk.error) or self._listened < chunk.listened - self.port.settings.silence_seconds

    def end_stretch(self) -> list[TagSamples]:
        """All that it holds, and then the empty samples that tell the later stages that the stretch has ended."""
        self._is_paused = True
        return super().end_stretch()


def _joined_within_stretches(batches: list[Batch]) -> list[Batch]:
    if len(batches) == 1:
        return batches
    stretches: list[list[Batch]] = []
    for batch in batches:
        if batch.fresh or not stretches or batch.channels != stretches[-1][0].channels:
            stretches.append([])
        stretches[-1].append(batch)
    return [replace(parts[0], values=np.concatenate([part.values for part in parts])) for parts in stretches]

"""One tag as the ports see it: from its decoded batches to timed samples in the model's units and axes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ethoedge.edge.config import TagSettings
from ethoedge.edge.intake.conversion import TagConversion
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.rate import SampleRate
from ethoedge.edge.intake.reception import Reception
from ethoedge.edge.intake.timing import SampleTimes
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.link import Chunk

_NOTHING = np.empty(0)


@dataclass(slots=True)
class TagSamples:
    """Consecutive samples of one tag. There may be none, where a stretch only ends."""

    source: "Source"
    times: np.ndarray  # (samples,) seconds, evenly spaced within a stretch
    values: np.ndarray  # (samples, channels)
    channels: tuple[str, ...]
    fresh: bool  # whether they open a stretch
    ends: bool  # whether the stretch ends with them
    rate_hz: float = 0.0
    shift: float = 0.0  # what makes `times` UTC
    may_lead: bool = False  # whether that may be ahead of the gateway's clock, as in a sped-up replay
    late: bool = False  # whether they fill a gap that later samples have passed. Such have stretches of their own.


class Source(ABC):
    """What every tag has. A subclass follows its stretches, and times its samples.

    Args:
        name: The tag's name.
        port: Where it was first heard.
        own: The settings for this tag alone.
        assumed_hz: Its rate, where neither the settings nor its samples give one.

    Attributes:
        port: The port on which it was last heard.
        heard: When anything last came from it, by `time.monotonic()`.
        sends_bursts: Whether it has ever marked the end of a stretch.
    """

    __slots__ = ("_conversions", "_in_stretch", "_own", "heard", "name", "port", "rate", "reception", "sends_bursts")
    timed = False  # whether its samples carry a time

    def __init__(self, name: str, port: Port, own: TagSettings, assumed_hz: float | None) -> None:
        self.name = name
        self.port = port
        self.rate = SampleRate(own.rate or port.settings.rate, assumed_hz, port.settings.baud)
        self.reception = Reception()
        self.heard = 0.0
        self.sends_bursts = False
        self._own = own
        self._conversions: dict[Port, TagConversion] = {}
        self._in_stretch = False  # whether the next samples may continue a stretch

    @property
    @abstractmethod
    def problem(self) -> str | None:
        """What is wrong with its clock or its rate, with the mend."""

    @property
    @abstractmethod
    def holds_samples(self) -> bool:
        """Whether the passing of time alone will let samples out."""

    @abstractmethod
    def receive(self, batch: Batch, chunk: Chunk, port: Port) -> list[TagSamples]:
        """The samples that are ready once a batch has come, in parts with no gap.

        Args:
            batch: What the decoder gave.
            chunk: The bytes that completed it, for their time of arrival.
            port: Where they came from.
        """

    @abstractmethod
    def release(self, now: float) -> list[TagSamples]:
        """The samples that need wait no longer at `now`, by `time.monotonic()`."""

    @abstractmethod
    def has_stopped(self, chunk: Chunk) -> bool:
        """Whether the latest `chunk` of its port shows that its open stretch is over."""

    def end_stretch(self) -> list[TagSamples]:
        """All that it holds, and then the empty samples that tell the later stages that the stretch has ended."""
        held = self.release(math.inf)
        self._in_stretch = False
        return [*held, self.no_samples(ends=True)]

    def no_samples(self, ends: bool) -> TagSamples:
        """News of the tag with no samples. `ends` is whether its stretch has ended."""
        return TagSamples(source=self, times=_NOTHING, values=_NOTHING, channels=(), fresh=False, ends=ends)

    def _samples_of(self, batch: Batch, port: Port, timing: SampleTimes, rate_hz: float, fresh: bool) -> TagSamples:
        conversion = self._conversions.get(port) or self._conversions.setdefault(port, TagConversion(port, self._own))
        return TagSamples(
            source=self,
            times=timing.times,
            values=conversion.values_of(batch),
            channels=batch.channels,
            fresh=fresh,
            ends=batch.ends,
            rate_hz=rate_hz,
            shift=timing.shift,
            may_lead=timing.may_lead,
        )

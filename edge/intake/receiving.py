"""From the ports' bytes to each tag's samples, in the sensors' own units, with times."""

import time
from collections.abc import Iterator

from ethoedge.edge.config import PortSettings, Sources, TagSettings
from ethoedge.edge.intake.arrivals import ChunkQueue
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.source import Source, TagSamples
from ethoedge.edge.intake.timeline import SteadyClock
from ethoedge.firmware_bridge.decoding import Decoder
from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.firmware_bridge.link import Chunk, Link
from ethoedge.firmware_bridge.sequences import TagSequence
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder

_OPENING_S = 0.3  # A port that hangs while opening must not hold up the rest.


class Intake:
    """Reads every port, and hands each batch to the `Source` of its tag.

    Attributes:
        sources: Every tag that has been heard, by name.
        arrivals: What the ports have read, and `samples` has not yet taken.
        clock: Times the samples of tags that do not send UTC.
    """

    def __init__(self, config: Sources, channels: tuple[str, ...], rate_hz: float | None) -> None:
        """Prepare the ports, without opening them.

        Args:
            config: The ports and the tags' settings.
            channels: What a text port with no columns is taken to send.
            rate_hz: The rate of a tag that has none in its settings or its samples.
        """
        self._config = config
        self._assumed_channels = channels
        self._assumed_hz = rate_hz
        self._sequences: dict[bytes, TagSequence] = {}  # shared, so that a frame heard on two ports counts once
        self.sources: dict[str, Source] = {}
        self.clock = SteadyClock()
        self.ports = [Port(settings, self._decoder_for(settings)) for settings in config.ports]
        self.arrivals = ChunkQueue([port.decoder.value_bytes for port in self.ports])
        self._links = [
            Link(number, settings.url, settings.baud, self.arrivals.put) for number, settings in enumerate(config.ports)
        ]

    def _decoder_for(self, settings: PortSettings) -> Decoder:
        match settings.protocol:
            case "csv":
                return LineDecoder(settings.columns or self._assumed_channels)
            case "framed":
                return FramedDecoder(self._sequences, self._config.max_tags)
            case "witmotion":
                return WitMotionDecoder()

    def start(self) -> None:
        """Open the ports, each on its own thread, and give them a moment to do so."""
        for link in self._links:
            link.start()
        deadline = time.monotonic() + _OPENING_S
        for link in self._links:
            link.tried.wait(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        """Stop reading. What has arrived can still be taken."""
        for link in self._links:
            link.stopping.set()

    def samples(self) -> Iterator[TagSamples]:
        """What has arrived. A large backlog takes several calls."""
        for chunk in self.arrivals.take():
            port = self.ports[chunk.port]
            for batch in port.decode(chunk):
                name = batch.tag or port.settings.tag
                source = self.sources.get(name) or self._new_source(name, port)
                if source:
                    yield from source.receive(batch, chunk, port)
            if port.starts_silence_check(chunk):
                yield from self._end_stopped_stretches(port, chunk)

    def forget(self, name: str) -> None:
        """Drop all that is known of the tag called `name`, which makes room for another."""
        self.sources.pop(name, None)

    def _new_source(self, name: str, port: Port) -> Source | None:
        if len(self.sources) >= self._config.max_tags:
            port.note(f"over {self._config.max_tags} tags; raise max_tags")
            return None
        own = self._config.tags.get(name) or TagSettings()
        source = Source(name, port, own=own, assumed_hz=self._assumed_hz, clock=self.clock)
        self.sources[name] = source
        return source

    def _end_stopped_stretches(self, port: Port, chunk: Chunk) -> Iterator[TagSamples]:
        for source in self.sources.values():
            if source.port is port and source.has_stopped(chunk):
                yield source.end_stretch()

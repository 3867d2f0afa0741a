"""From the ports' bytes to each tag's samples, in the sensors' own units, with times."""

import time
from collections.abc import Iterator
from pathlib import Path

from ethoedge.edge.config import PortSettings, Sources, TagSettings
from ethoedge.edge.intake.arrivals import ChunkQueue
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.probation import HeardBatch, Probation
from ethoedge.edge.intake.resuming import LastRun, TagStart, save_run, take_last_run
from ethoedge.edge.intake.source import Source, TagSamples
from ethoedge.edge.intake.timed_source import TimedSource
from ethoedge.edge.intake.timeline import SteadyClock
from ethoedge.edge.intake.untimed_source import UntimedSource
from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.firmware_bridge.link import Chunk, Link
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder

_OPENING_S = 0.3  # A port that hangs while opening must not hold up the rest.


class Intake:
    """Reads every port, and hands each batch to the `Source` of its tag.

    Attributes:
        sources: Every tag that has been heard, by name.
        arrivals: What the ports have read, and `samples` has not yet taken.
        clock: Times the samples of tags that do not send UTC.
    """

    def __init__(
        self, config: Sources, channels: tuple[str, ...], rate_hz: float | None, state_folder: Path | None = None
    ) -> None:
        """Prepare the ports, without opening them.

        Args:
            config: The ports and the tags' settings.
            channels: What a text port with no columns is taken to send.
            rate_hz: The rate of a tag that has none in its settings or its samples.
            state_folder: Where one run leaves word for the next of how far it came.
        """
        self._config = config
        self._run_file = state_folder / "intake.json" if state_folder else None
        self._last_run = take_last_run(self._run_file) if self._run_file else LastRun(stopped=0.0)
        self._assumed_channels = channels
        self._assumed_hz = rate_hz
        self._holding: dict[Source, None] = {}  # those that hold samples back, in a steady order
        self._opened: float | None = None  # when the first chunk came
        self.sources: dict[str, Source] = {}
        self.clock = SteadyClock()
        self.ports = [Port(settings, self._decoder_for(settings)) for settings in config.ports]
        self._probations = {port: Probation(port, config.max_tags) for port in self.ports}
        for port in self.ports:
            port.peers = [other for other in self.ports if other is not port and _may_share_tags(port, other)]
            port.delay = self._last_run.delays.get(port.settings.url, 0.0)
        self.arrivals = ChunkQueue([port.decoder.value_bytes for port in self.ports])
        self._links = [
            Link(number, settings.url, settings.baud, self.arrivals.put) for number, settings in enumerate(config.ports)
        ]

    def _decoder_for(self, settings: PortSettings) -> Decoder:
        match settings.protocol:
            case "csv":
                return LineDecoder(settings.columns or self._assumed_channels)
            case "framed":
                return FramedDecoder(self._config.max_tags)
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
        chunks = self.arrivals.take()
        if not chunks:
            return
        if self._opened is None:
            self._opened = chunks[0].arrival
        for chunk in chunks:
            port = self.ports[chunk.port]
            for batch in port.decode(chunk):
                source = self.sources.get(batch.tag or port.settings.tag)
                if source and source.timed == port.settings.carries_times:
                    yield from self._receive(source, batch, chunk, port)
                else:
                    yield from self._receive_stranger(batch, chunk, port)
            if port.starts_silence_check(chunk):
                port.review_notice()
                yield from self._end_stopped_stretches(port, chunk)
        yield from self.release(now=max(chunk.arrival for chunk in chunks))

    def finish(self) -> Iterator[TagSamples]:
        """All that is held back, and the end of every stretch."""
        last_stamps = dict(self._last_run.last_stamps)
        for source in self.sources.values():
            yield from source.end_stretch()
            if isinstance(source, TimedSource) and source.last_stamp is not None:
                last_stamps[source.name] = source.last_stamp
        if self._run_file:
            delays = {port.settings.url: port.delay for port in self.ports}
            save_run(self._run_file, LastRun(stopped=time.time(), last_stamps=last_stamps, delays=delays))

    def forget(self, name: str) -> None:
        """Drop all that is known of the tag called `name`, which makes room for another."""
        self.sources.pop(name, None)

    def _receive(self, source: Source, batch: Batch, chunk: Chunk, port: Port) -> list[TagSamples]:
        samples = source.receive(batch, chunk, port)
        if source.holds_samples:
            self._holding[source] = None
        return samples

    def release(self, now: float) -> Iterator[TagSamples]:
        """The held samples that need wait no longer at `now`, by `time.monotonic()`. At infinity, all do."""
        for source in list(self._holding):
            yield from source.release(now)
            if not source.holds_samples:
                del self._holding[source]

    def _receive_stranger(self, batch: Batch, chunk: Chunk, port: Port) -> Iterator[TagSamples]:
        """Start to follow a tag, once it has shown that it is one."""
        name = batch.tag or port.settings.tag
        if name in self.sources:
            port.note(f"{name} comes with times on one port and without on another; only the first is used")
            return
        heard = [HeardBatch(batch, chunk)]
        if batch.tag and port.settings.protocol == "csv" and name not in self._config.tags:
            heard = self._probations[port].admit(name, batch, chunk)
        if not heard:
            return
        if len(self.sources) >= self._config.max_tags:
            port.note(f"over {self._config.max_tags} tags; raise max_tags")
            return
        source = self.sources[name] = self._new_source(name, port)
        samples = [part for lines in heard for part in self._receive(source, lines.batch, lines.chunk, port)]
        yield from samples or [source.no_samples(ends=False)]  # Its health must be told even if none ever come.

    def _new_source(self, name: str, port: Port) -> Source:
        own = self._config.tags.get(name) or TagSettings()
        if not port.settings.carries_times:
            return UntimedSource(name, port, own, self._assumed_hz, self.clock)
        assert self._opened is not None
        start = TagStart(self._opened, self._last_run.stopped is None, self._last_run.last_stamps.get(name))
        return TimedSource(name, port, own, self._assumed_hz, self.clock, start)

    def _end_stopped_stretches(self, port: Port, chunk: Chunk) -> Iterator[TagSamples]:
        if port.settings.carries_times and not chunk.error:
            return
        for source in self.sources.values():
            if source.port is port and source.has_stopped(chunk):
                yield from source.end_stretch()


def _may_share_tags(port: Port, other: Port) -> bool:
    one, two = port.settings, other.settings
    if not (one.carries_times and two.carries_times and one.protocol == two.protocol):
        return False
    return one.carries_tag_names or two.carries_tag_names or one.tag == two.tag

"""A tag whose samples carry times, which let every port's share of them be merged."""

import math

from ethoedge.edge.config import TagSettings
from ethoedge.edge.intake.merging import TagMerge
from ethoedge.edge.intake.pieces import Piece
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.rate import rates_agree
from ethoedge.edge.intake.resuming import TagStart
from ethoedge.edge.intake.source import Source, TagSamples
from ethoedge.edge.intake.timed_lines import TimedLines
from ethoedge.edge.intake.timeline import SteadyClock
from ethoedge.edge.intake.timing import TimingByClock
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.link import Chunk

_SHARED_S = 30.0  # A tag that two ports have heard within this time shows how far one is behind.


class TimedSource(Source):
    """Its batches are cut into pieces, merged, and then placed by its clock.

    Args:
        name: The tag's name.
        port: Where it was first heard.
        own: The settings for this tag alone.
        assumed_hz: The rate to keep, if its lines show nearly that.
        clock: The gateway's.
        start: How this run began.
    """

    __slots__ = ("_channels", "_lines", "_merge", "_timing")
    timed = True

    def __init__(
        self, name: str, port: Port, own: TagSettings, assumed_hz: float | None, clock: SteadyClock, start: TagStart
    ) -> None:
        super().__init__(name, port, own, assumed_hz)
        self._lines: dict[Port, TimedLines] = {}
        self._merge = TagMerge(self.reception, start)
        self._timing = TimingByClock(clock)
        self._channels: tuple[str, ...] = ()

    @property
    def problem(self) -> str | None:
        """What is wrong with its times, with the mend."""
        lines = self._lines.get(self.port)
        return (lines.problem if lines else None) or self._timing.problem

    @property
    def last_stamp(self) -> float | None:
        """How far its clock had come with the newest samples."""
        return self._merge.last_stamp

    @property
    def holds_samples(self) -> bool:
        """Whether the passing of time alone will let samples out."""
        return bool(self._timing.held) or self._merge.holds_pieces

    def receive(self, batch: Batch, chunk: Chunk, port: Port) -> list[TagSamples]:
        """The samples that are ready once a batch has come, in parts with no gap.

        Args:
            batch: What the decoder gave.
            chunk: The bytes that completed it, for their time of arrival.
            port: Where they came from.
        """
        self.port = port
        self.heard = chunk.arrival
        if batch.times is not None:
            pieces = self._pieces_of_lines(batch, port)
        elif batch.sequence is not None:
            assert batch.rate_hz
            pieces = [Piece(batch, port, chunk.arrival, batch.frame_times, batch.rate_hz)]
        else:
            self.sends_bursts = True  # An empty line. The times show the gap, and another port may yet fill it.
            return self.release(chunk.arrival) if port.peers else self.end_stretch()
        for piece in pieces:
            self._merge.add(piece)
            if port.peers:
                self._note_lateness(piece)
        return self.release(chunk.arrival)

    def _pieces_of_lines(self, batch: Batch, port: Port) -> list[Piece]:
        if port not in self._lines:
            self._lines[port] = TimedLines(self._own.rate or port.settings.rate)
        lines = self._lines[port]
        pieces = lines.pieces(batch, port, self.heard)
        if not pieces and lines.problem:
            port.note(f"{self.name}: {lines.problem}")
        return pieces

    def _note_lateness(self, piece: Piece) -> None:
        hearings = self._merge.hearings
        own = hearings[piece.port]
        if own.doubtful or own.is_in_former_life:
            return
        others = [other for other in hearings.values() if other is not own and piece.arrival - other.heard < _SHARED_S]
        if others and not any(other.doubtful for other in others):
            lateness = self._timing.lateness_of(piece)
            if lateness is not None:
                piece.port.note_lateness(lateness)

    def release(self, now: float) -> list[TagSamples]:
        """The samples that need wait no longer at `now`, by `time.monotonic()`."""
        timing = self._timing
        samples = []
        for piece in self._merge.take(now):
            if piece.new_clock:
                samples += [self._timed(earlier) for earlier in timing.take(math.inf)]
            timing.learn(piece)
            if piece.new_clock:  # It may be from a port that lags, while a quicker one's pieces wait behind a gap.
                for waiting in self._merge.waiting_near(piece):
                    timing.fit(waiting)
        return samples + [self._timed(piece) for piece in timing.take(now)]

    def _timed(self, piece: Piece) -> TagSamples:
        batch = piece.batch
        self.sends_bursts |= batch.ends
        count = len(batch.values)
        if not count:
            ends = (batch.ends or piece.fresh) and not piece.late
            self._in_stretch &= not ends
            return self.no_samples(ends)
        rate_hz = self._rate_of(piece)
        fresh = piece.fresh
        if not piece.late:
            fresh = fresh or not self._in_stretch or rate_hz != self.rate.hz or batch.channels != self._channels
            self._in_stretch = not batch.ends
            self._channels = batch.channels
            self.rate.hz = rate_hz
            self.rate.measure(count, piece.arrival, after_pause=fresh)
        timing = self._timing.times_of(piece, rate_hz, fresh)
        samples = self._samples_of(batch, piece.port, timing, rate_hz, fresh)
        samples.late = piece.late
        return samples

    def _rate_of(self, piece: Piece) -> float:
        fixed_hz = self._own.rate or piece.port.settings.rate
        if fixed_hz:
            return fixed_hz
        in_use = self.rate.hz
        # Two ports may read slightly different rates from the same stamps.
        if piece.batch.sequence is None and in_use and rates_agree(piece.rate_hz, in_use):
            return in_use
        return piece.rate_hz

    def has_stopped(self, chunk: Chunk) -> bool:
        """Whether `chunk` is the news that the only port that can hear it is down."""
        return bool(chunk.error) and self._in_stretch and not self.port.peers

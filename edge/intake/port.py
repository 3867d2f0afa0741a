"""One port's decoder, counters and problems."""

import logging

from ethoedge.edge.config import PortSettings
from ethoedge.edge.events import PortHealth
from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.firmware_bridge.protocols import diagnose

log = logging.getLogger("ethoedge")

_DIAGNOSIS_BYTES = 600  # With none of this many valid, the protocol or the baud is wrong.
_MOST_KEPT_OF_A_CHUNK = 4 * _DIAGNOSIS_BYTES
_SILENCE_CHECK_S = 0.15  # just under the time between an idle link's heartbeats


class Port:
    """Decodes what one link delivers, and knows how the link is doing.

    Attributes:
        problem: What is wrong with the link or its bytes now; empty when nothing is.
        notice: A problem that valid bytes do not disprove, such as too many tags.
        bytes: How many have arrived.
    """

    def __init__(self, settings: PortSettings, decoder: Decoder) -> None:
        self.settings = settings
        self.decoder = decoder
        self.connected = False
        self.problem = ""
        self.notice = ""
        self.bytes = 0
        self._reconnects = 0
        self._undecoded = b""  # what has arrived since anything was last valid
        self._silence_checked = 0.0  # on the clock of `Chunk.listened`

    def decode(self, chunk: Chunk) -> list[Batch]:
        """The batches that `chunk` completes. It may instead be a heartbeat, or the news that the link is down."""
        self._follow_link(chunk.error)
        valid_before = self.decoder.valid
        batches = self.decoder.feed(chunk.data) if chunk.data else self.decoder.idle()
        self.bytes += len(chunk.data)
        if self.decoder.valid > valid_before:
            self._undecoded = b""
            self.problem = ""
        elif chunk.data and len(self._undecoded) < _DIAGNOSIS_BYTES:
            self._diagnose(chunk.data)
        return batches

    def _follow_link(self, error: str) -> None:
        if error:
            if self.connected:
                self._reconnects += 1
            self.connected = False
            self._report(error)
            self.decoder.reset()
        elif not self.connected:
            self.connected = True
            self.problem = ""

    def _diagnose(self, data: bytes) -> None:
        """Gather bytes that gave nothing valid, and say what they look like once there are enough."""
        self._undecoded += data[:_MOST_KEPT_OF_A_CHUNK]
        if len(self._undecoded) < _DIAGNOSIS_BYTES:
            return
        if self.decoder.invalid:
            self._report(diagnose(self._undecoded, self.settings.protocol, self.settings.baud))
        else:  # They may be the start of one long frame, so look again with the next bytes.
            self._undecoded = self._undecoded[-(_DIAGNOSIS_BYTES - 1) :]

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s: %s", self.settings.url, problem)
        self.problem = problem

    def note(self, notice: str) -> None:
        """Show `notice` in the port's health from now on. Only the first is logged."""
        if not self.notice:
            log.warning("%s: %s", self.settings.url, notice)
        self.notice = notice

    def starts_silence_check(self, chunk: Chunk) -> bool:
        """Whether `chunk` is the moment to look for tags that have stopped. If it is, the next moment is put off."""
        if chunk.error or chunk.listened - self._silence_checked > _SILENCE_CHECK_S:
            self._silence_checked = chunk.listened
            return True
        return False

    def health(self) -> PortHealth:
        """The port's part of the gateway's status."""
        return PortHealth(
            connected=self.connected,
            bytes=self.bytes,
            valid=self.decoder.valid,
            invalid=self.decoder.invalid,
            repeated=self.decoder.repeated,
            reconnects=self._reconnects,
            problem=self.problem or self.notice or None,
        )

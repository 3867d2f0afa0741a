"""One port's decoder, counters and problems."""

import logging
import math

from ethoedge.edge.config import PortSettings
from ethoedge.edge.events import PortHealth
from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.firmware_bridge.protocols import diagnose

log = logging.getLogger("ethoedge")

_DIAGNOSIS_BYTES = 600  # With none of this many valid, the protocol or the baud is wrong.
_MOST_KEPT_OF_A_CHUNK = 4 * _DIAGNOSIS_BYTES
_SILENCE_CHECK_S = 0.15  # just under the time between an idle link's heartbeats
_NOTICE_S = 600.0  # how long a notice stays after its cause was last seen
_JUDGED_LINES = 200  # or frames, over which the share of unusable ones is taken
_DELAY_SAMPLES = 32
_LEAST_DELAY_S = 0.25  # Less is jitter.


class Port:
    """Decodes what one link delivers, and knows how the link is doing.

    Attributes:
        problem: What is wrong with the link or its bytes now; empty when nothing is.
        notice: A problem that valid bytes do not disprove, such as too many tags.
        bytes: How many have arrived.
        repeated: How many frames or lines had come before, on this port or another.
        garbled: How many lines could be read, but had a time or an id that their neighbours belie.
        peers: The other ports that may hear the same tags.
        delay: The seconds by which it runs behind the quickest such port.
    """

    def __init__(self, settings: PortSettings, decoder: Decoder) -> None:
        self.settings = settings
        self.decoder = decoder
        self.connected = False
        self.problem = ""
        self.notice = ""
        self.bytes = 0
        self.repeated = 0
        self.garbled = 0
        self.peers: list[Port] = []
        self.delay = 0.0
        self._latenesses: list[float] = []
        self._noticed = -math.inf
        self._latest_arrival = 0.0
        self._judged = (0, 0)  # the usable and unusable lines or frames, when their share was last taken
        self._reconnects = 0
        self._undecoded = b""  # what has arrived since anything was last valid
        self._silence_checked = 0.0  # on the clock of `Chunk.listened`

    def decode(self, chunk: Chunk) -> list[Batch]:
        """The batches that `chunk` completes. It may instead be a heartbeat, or the news that the link is down."""
        self._follow_link(chunk.error)
        self._latest_arrival = chunk.arrival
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
        """Show `notice` in the port's health for a while. Only the first of a spell is logged."""
        if not self.notice:
            log.warning("%s: %s", self.settings.url, notice)
        self.notice = notice
        self._noticed = self._latest_arrival

    def review_notice(self) -> None:
        """Drop a notice that is old, and raise one if most of what has lately come was of no use."""
        if self._latest_arrival - self._noticed > _NOTICE_S:
            self.notice = ""
        totals = (self.decoder.valid - self.garbled, self.decoder.invalid + self.garbled)
        usable, unusable = (now - before for now, before in zip(totals, self._judged))
        if usable + unusable < _JUDGED_LINES:
            return
        self._judged = totals
        if unusable > usable and not self.problem:
            self.note("most of what arrives is damaged, or names no tag; check the columns, the baud and the cable")

    def note_lateness(self, seconds: float) -> None:
        """Samples that other ports hear too came this many `seconds` after the quickest could have brought them."""
        self._latenesses.append(seconds)
        if len(self._latenesses) >= _DELAY_SAMPLES or seconds < self.delay - _LEAST_DELAY_S:
            least = min(self._latenesses)
            self.delay = least if least > _LEAST_DELAY_S else 0.0
            self._latenesses = []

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
            valid=max(0, self.decoder.valid - self.repeated - self.garbled),
            invalid=self.decoder.invalid + self.garbled,
            repeated=self.repeated,
            reconnects=self._reconnects,
            problem=self.problem or self.notice or None,
        )

"""One port's decoder, counters and problems."""

import logging

from ethoedge.edge.config import PortSettings
from ethoedge.edge.events import PortHealth
from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.firmware_bridge.protocols import diagnose

log = logging.getLogger("ethoedge")

_DIAGNOSIS_BYTES = 600


class Port:
    def __init__(self, settings: PortSettings, decoder: Decoder) -> None:
        self.settings, self.decoder = settings, decoder
        self.connected, self.problem, self.notice = False, "", ""
        self.bytes = self.reconnects = 0
        self.scanned = 0.0
        self._undecoded = b""

    def decode(self, data: bytes) -> list[Batch]:
        valid = self.decoder.valid
        batches = self.decoder.feed(data) if data else self.decoder.idle()
        self.bytes += len(data)
        if self.decoder.valid > valid:
            self._undecoded, self.problem = b"", ""
        elif data and len(self._undecoded) < _DIAGNOSIS_BYTES:
            self._undecoded += data[: 4 * _DIAGNOSIS_BYTES]
            if len(self._undecoded) >= _DIAGNOSIS_BYTES and self.decoder.invalid:
                self.report(diagnose(self._undecoded, self.settings.protocol, self.settings.baud))
            elif len(self._undecoded) >= _DIAGNOSIS_BYTES:
                self._undecoded = self._undecoded[-_DIAGNOSIS_BYTES + 1 :]
        return batches

    def report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s: %s", self.settings.url, problem)
        self.problem = problem

    def note(self, notice: str) -> None:
        """A problem that valid bytes do not disprove."""
        if not self.notice:
            log.warning("%s: %s", self.settings.url, notice)
        self.notice = notice

    def health(self) -> PortHealth:
        counts = self.bytes, self.decoder.valid, self.decoder.invalid, self.decoder.repeated, self.reconnects
        return PortHealth(self.connected, *counts, self.problem or self.notice or None)

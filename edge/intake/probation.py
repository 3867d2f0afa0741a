"""Text has no checksum, so noise makes up ids. One becomes a tag only once it has come on line after line."""

from dataclasses import dataclass
from typing import NamedTuple

from ethoedge.edge.intake.port import Port
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.link import Chunk

LINES_TO_PROVE = 8
_WITHIN_S = 20.0  # time enough for those lines at the slowest rate
_LEAST_ROOM = 4096  # ids


class HeardBatch(NamedTuple):
    """Lines, and the chunk that completed them, without its bytes."""

    batch: Batch
    chunk: Chunk


@dataclass(slots=True)
class _Applicant:
    since: float
    heard: list[HeardBatch]
    lines: int = 0


class Probation:
    """Holds the lines of one port's unproven ids, so that a real tag loses none.

    Args:
        port: Where to count the lines of ids that never prove themselves.
        max_tags: A whole herd of this many may be on probation at once.
    """

    def __init__(self, port: Port, max_tags: int) -> None:
        self._port = port
        self._room = max(_LEAST_ROOM, 2 * max_tags)
        self._applicants: dict[str, _Applicant] = {}  # oldest first

    def admit(self, name: str, batch: Batch, chunk: Chunk) -> list[HeardBatch]:
        """Take more lines of an id, and give all that it has sent if they prove it.

        Args:
            name: The id.
            batch: Its lines.
            chunk: The bytes that completed them.
        """
        self._turn_away_old(chunk.arrival)
        applicant = self._applicants.setdefault(name, _Applicant(since=chunk.arrival, heard=[]))
        applicant.heard.append(HeardBatch(batch, chunk._replace(data=b"")))
        applicant.lines += max(1, batch.frames)
        if applicant.lines < LINES_TO_PROVE:
            return []
        return self._applicants.pop(name).heard

    def _turn_away_old(self, now: float) -> None:
        while self._applicants:
            name, oldest = next(iter(self._applicants.items()))
            if now - oldest.since < _WITHIN_S and len(self._applicants) < self._room:
                return
            self._port.garbled += self._applicants.pop(name).lines

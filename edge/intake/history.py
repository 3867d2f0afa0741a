"""What a tag has sent since its clock last started, in little memory: the holes, and fingerprints of the rest."""

import zlib
from array import array
from bisect import bisect_left, bisect_right

from ethoedge.edge.intake.pieces import Hole, Piece
from ethoedge.edge.intake.reception import Reception
from ethoedge.firmware_bridge.frames import SEQUENCE_NUMBERS

_MOST_HOLES = 64
_FINGERPRINT_EVERY_S = 1.0
_OPENING_FINGERPRINTS = 16  # These are kept for good, since a copy of the opening looks most like a reboot.
_RECENT_FINGERPRINTS = 64
FINGERPRINTED_S = _RECENT_FINGERPRINTS * _FINGERPRINT_EVERY_S  # how far back a copy is sure to be recognised


class History:
    """Times are stamps on the tag's clock. What the holes lack is counted in `reception`."""

    __slots__ = ("_fingerprints", "_holes", "_reception", "_stamps")

    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._holes: list[Hole] = []  # in order
        self._stamps = array("d")
        self._fingerprints = array("I")

    def note(self, piece: Piece) -> None:
        """Remember `piece`, which is the newest."""
        stamps = piece.stamps
        self._note_one(piece, 0)
        if stamps[-1] - stamps[0] < _FINGERPRINT_EVERY_S:
            return
        # Of a long backlog, only the end would be kept.
        place = bisect_left(stamps, max(self._stamps[-1] + _FINGERPRINT_EVERY_S, stamps[-1] - FINGERPRINTED_S))
        if place < len(stamps):
            self._note_one(piece, place)
            self._note_one(piece, len(stamps) - 1)

    def _note_one(self, piece: Piece, place: int) -> None:
        stamp = piece.stamps[place]
        if self._stamps and stamp - self._stamps[-1] < _FINGERPRINT_EVERY_S:
            return
        if len(self._stamps) >= _OPENING_FINGERPRINTS + _RECENT_FINGERPRINTS:
            del self._stamps[_OPENING_FINGERPRINTS]
            del self._fingerprints[_OPENING_FINGERPRINTS]
        self._stamps.append(stamp)
        self._fingerprints.append(_fingerprint(piece, place))

    def is_copy(self, piece: Piece) -> bool | None:
        """Whether `piece` has the samples that came for its times before. None if no fingerprint can tell."""
        stamps = piece.stamps
        # Half a period short of its end, where the next frame or line may already lie.
        reach = max(stamps[-1], piece.end - piece.longest_step - 1 / piece.rate_hz)
        known_places = range(bisect_left(self._stamps, stamps[0]), bisect_right(self._stamps, reach))
        for known in known_places:
            place = bisect_right(stamps, self._stamps[known]) - 1
            if stamps[place] == self._stamps[known] and _fingerprint(piece, place) == self._fingerprints[known]:
                return True
        return False if known_places else None

    def open_hole(self, hole: Hole) -> None:
        """Remember the newest `hole`."""
        self._holes.append(hole)
        self._reception.count_lost(hole.lost)
        self._forget_old_holes()

    def _forget_old_holes(self) -> None:
        """The shortest of the older half goes, as it could give the fewest windows."""
        while len(self._holes) > _MOST_HOLES:
            self._holes.remove(min(self._holes[: _MOST_HOLES // 2], key=lambda hole: hole.before - hole.after))

    def is_in_hole(self, piece: Piece) -> bool:
        """Whether all of `piece` is new."""
        return any(hole.after < piece.stamps[0] and piece.stamps[-1] < hole.before for hole in self._holes)

    def fill(self, piece: Piece) -> list[Piece]:
        """The parts of `piece` that lie in holes, which they then close."""
        stamps = piece.stamps
        parts = []
        holes = []
        for hole in self._holes:
            overlaps = hole.after < stamps[-1] and stamps[0] < hole.before
            begin, end = (bisect_right(stamps, hole.after), bisect_left(stamps, hole.before)) if overlaps else (0, 0)
            if begin >= end:
                holes.append(hole)
                continue
            part = piece.part(begin, end)
            parts.append(part)
            left = []
            if begin == 0:
                left.append(Hole.up_to(part, hole.after, hole.edge))
            if end == len(stamps):
                left.append(hole._replace(after=stamps[-1], edge=part.edge() if hole.rate_hz else None))
            holes += left
            self._reception.count_lost(sum(smaller.lost for smaller in left) - hole.lost)
        self._holes = holes
        self._forget_old_holes()
        return parts

    def rewind_into_last_hole(self, piece: Piece, least_seconds: float) -> bool:
        """Forget all after `piece`, if the last hole goes on for `least_seconds` beyond it. Say if it did."""
        if not self._holes or not piece.has_date:
            return False
        hole = self._holes[-1]
        if not (hole.after < piece.stamps[0] and piece.stamps[-1] + least_seconds < hole.before):
            return False
        self._holes.pop()
        self._reception.count_lost(-hole.lost)
        self.open_hole(Hole.up_to(piece, hole.after, hole.edge))
        kept = bisect_left(self._stamps, piece.stamps[0])
        del self._stamps[kept:]
        del self._fingerprints[kept:]
        return True


def _fingerprint(piece: Piece, place: int) -> int:
    first = piece.batch.sequence
    number = 0 if first is None else (first + place) % SEQUENCE_NUMBERS
    return zlib.crc32(piece.batch.values[piece.rows(place, place + 1)].tobytes(), number)

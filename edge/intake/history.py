"""What a tag has sent since its clock last started, in little memory: the holes, and fingerprints of the rest."""

import zlib
from array import array
from bisect import bisect_left, bisect_right

from ethoedge.edge.intake.pieces import Piece

_MOST_HOLES = 64
_FINGERPRINT_EVERY_S = 1.0
_OPENING_FINGERPRINTS = 16  # These are kept for good, since a copy of the opening looks most like a reboot.
_RECENT_FINGERPRINTS = 64
FINGERPRINTED_S = _RECENT_FINGERPRINTS * _FINGERPRINT_EVERY_S  # how far back a copy is sure to be recognised


class History:
    """Times are stamps on the tag's clock."""

    __slots__ = ("_fingerprints", "_holes", "_stamps")

    def __init__(self) -> None:
        self._holes: list[tuple[float, float]] = []  # in order, each with the stamps on either side of it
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

    def open_hole(self, after: float, before: float) -> None:
        """Nothing has come between the stamps `after` and `before`, which is the newest."""
        self._holes.append((after, before))
        self._forget_old_holes()

    def _forget_old_holes(self) -> None:
        """The shortest of the older half goes, as it could give the fewest windows."""
        while len(self._holes) > _MOST_HOLES:
            self._holes.remove(min(self._holes[: _MOST_HOLES // 2], key=lambda hole: hole[1] - hole[0]))

    def is_in_hole(self, piece: Piece) -> bool:
        """Whether all of `piece` is new."""
        return any(after < piece.stamps[0] and piece.stamps[-1] < before for after, before in self._holes)

    def fill(self, piece: Piece) -> list[Piece]:
        """The parts of `piece` that lie in holes, which they then close."""
        stamps = piece.stamps
        parts = []
        holes = []
        for after, before in self._holes:
            overlaps = after < stamps[-1] and stamps[0] < before
            begin, end = (bisect_right(stamps, after), bisect_left(stamps, before)) if overlaps else (0, 0)
            if begin >= end:
                holes.append((after, before))
                continue
            parts.append(piece.part(begin, end))
            if begin == 0:
                holes.append((after, stamps[0]))
            if end == len(stamps):
                holes.append((stamps[-1], before))
        self._holes = holes
        self._forget_old_holes()
        return parts

    def rewind_into_last_hole(self, piece: Piece, least_seconds: float) -> bool:
        """Forget all after `piece`, if the last hole goes on for `least_seconds` beyond it. Say if it did."""
        if not self._holes:
            return False
        after, before = self._holes[-1]
        if not (after < piece.stamps[0] and piece.stamps[-1] + least_seconds < before):
            return False
        self._holes[-1] = (after, piece.stamps[0])
        kept = bisect_left(self._stamps, piece.stamps[0])
        del self._stamps[kept:]
        del self._fingerprints[kept:]
        return True


def _fingerprint(piece: Piece, place: int) -> int:
    return zlib.crc32(piece.batch.values[piece.rows(place, place + 1)].tobytes())

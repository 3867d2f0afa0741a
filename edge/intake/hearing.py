"""What one port hears of one tag, and whether its old stamps are repeats or a clock that has started anew."""

import math

from ethoedge.edge.intake.history import FINGERPRINTED_S, History
from ethoedge.edge.intake.pieces import Edge, Piece
from ethoedge.edge.intake.tag_clock import MOST_DRIFT

_BOOT_SLACK_S = 10.0  # The last samples before a reboot may themselves have come this late.
_OLDEST_UNDATED_S = 600.0
_LEAST_PACED_S = 3.0
_SAME_PACE = 0.1


class Hearing:
    """One port's side of a tag's story.

    Attributes:
        edge: The end of the latest piece, in the order of arrival.
        heard: When that came, by `time.monotonic()`.
        doubtful: Pieces with stamps that the tag had already passed, until it is clear what they are.
        shows_new_clock: Whether those cannot be repeats.
        is_copying: Whether the port is known to be telling what another has told.
        is_in_former_life: Whether it has yet to reach a reboot that another port has shown.
    """

    __slots__ = ("_pace_start", "doubtful", "edge", "heard", "is_copying", "is_in_former_life", "shows_new_clock")

    def __init__(self) -> None:
        self.edge: Edge | None = None
        self.heard = -math.inf
        self.doubtful: list[Piece] = []
        self.shows_new_clock = False
        self.is_copying = False
        self.is_in_former_life = False
        self._pace_start = (0.0, -math.inf)  # a stamp, and its arrival

    def take_doubtful(self) -> list[Piece]:
        """The doubtful pieces, which are no longer held."""
        pieces = self.doubtful
        self.doubtful = []
        self.shows_new_clock = False
        return pieces

    def goes_on_with_new_clock(self, piece: Piece) -> bool:
        """Whether `piece` follows those that cannot be repeats. A new clock soon passes an old one that ran briefly."""
        if not self.shows_new_clock:
            return False
        last = self.doubtful[-1]
        edge = last.edge()
        return edge.leads_to(piece) if last.has_date and piece.has_date else edge.shares_stretch_with(piece)

    def is_of_same_clock(self, piece: Piece, history: History, newest: Edge, advanced: float, reached: float) -> bool:
        """Weigh a piece whose stamps the tag has passed, and say whether it is surely a repeat or late.

        Args:
            piece: The piece.
            history: What the tag has sent.
            newest: The end of that.
            advanced: When that came.
            reached: When it was taken, at the latest.
        """
        was_copying = self.is_copying
        is_copy = history.is_copy(piece)
        if is_copy is not None:
            self.is_copying = is_copy
        if self.is_copying:
            self._pace_start = (0.0, -math.inf)
            return True
        if is_copy is False:
            # Amid copies, one odd line is more likely a wrong digit.
            self.shows_new_clock |= not was_copying
            return False
        is_far_back = newest.stamp - piece.stamps[0] > FINGERPRINTED_S
        if could_be_after_reboot(piece, silent_since=reached):
            self.shows_new_clock |= is_far_back or is_too_old(piece, newest, reached)
        elif history.is_in_hole(piece) and not self.shows_new_clock and not is_too_old(piece, newest, reached):
            return True
        elif is_far_back:
            self.shows_new_clock |= self._keeps_real_time(piece, advanced)
        return False

    def _keeps_real_time(self, piece: Piece, advanced: float) -> bool:
        """Whether old stamps go on as time does, with nothing newer. A buffer that is sent again comes faster."""
        stamp, arrival = self._pace_start
        seconds = piece.arrival - arrival
        if arrival > advanced and seconds < _LEAST_PACED_S:
            return False
        if arrival > advanced and abs((piece.end - stamp) / seconds - 1) < _SAME_PACE:
            return True
        self._pace_start = (piece.end, piece.arrival)
        return False


def could_be_after_reboot(piece: Piece, silent_since: float) -> bool:
    """Whether a clock that started after the moment `silent_since` could have reached the stamps of `piece`."""
    return piece.stamps[0] <= (piece.arrival - silent_since) * (1 + MOST_DRIFT) + _BOOT_SLACK_S


def is_too_old(piece: Piece, newest: Edge, reached: float) -> bool:
    """Whether a piece with no date would have been too long on its way to be believed, or to be timed.

    Args:
        piece: Its stamps have been passed.
        newest: The end of what the tag has sent.
        reached: When that was taken, at the latest.
    """
    return not piece.has_date and piece.arrival - reached + newest.stamp - piece.stamps[0] > _OLDEST_UNDATED_S

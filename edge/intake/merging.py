"""One stream from all that the ports hear of a tag: in the tag's own order, with each sample once."""

import math
from bisect import bisect_right, insort
from itertools import compress
from typing import NamedTuple

from ethoedge.edge.intake.hearing import Hearing, could_be_after_reboot, is_too_old
from ethoedge.edge.intake.history import History
from ethoedge.edge.intake.pieces import Edge, Hole, Piece
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.reception import Reception
from ethoedge.edge.intake.resuming import MOST_LAG_S, SIDE_BY_SIDE_S, TagStart
from ethoedge.edge.intake.tag_clock import MOST_DRIFT

LONGEST_WAIT_S = 10.0  # for a port that hears the tag to fill a gap
_BRIEF_WAIT_S = 1.0  # for a frame that was overtaken, or a port that may only now begin to hear the tag
_MOST_WAITING = 2048  # pieces
_IN_RANGE_S = 3600.0  # A port that has heard the tag this recently may do so again.
_STRAY_STAMP_S = 60.0


class _FormerLife(NamedTuple):
    """The run of a tag's clock before the present one."""

    last_stamp: float
    has_date: bool
    ended: float  # by `time.monotonic()`


class TagMerge:
    """Pieces go in as they arrive, and come out in order. One that leads on from the last comes out at once.

    Args:
        reception: Where to count what came and what was lost.
        start: How this run began.
    """

    __slots__ = (
        "_advanced",
        "_edge",
        "_former",
        "_had_late",
        "_has_date",
        "_history",
        "_late_edge",
        "_reached",
        "_ready",
        "_reception",
        "_start",
        "_waiting",
        "hearings",
    )

    def __init__(self, reception: Reception, start: TagStart) -> None:
        self.hearings: dict[Port, Hearing] = {}
        self._reception = reception
        self._start = start
        self._history = History(self._reception)
        self._edge: Edge | None = None  # the end of what has come out
        self._advanced = -math.inf  # when that arrived
        self._reached = -math.inf  # when the tag's clock was there, at the latest
        self._has_date = False
        self._late_edge: Edge | None = None
        self._had_late = -math.inf
        self._former: _FormerLife | None = None
        self._waiting: list[Piece] = []  # beyond a gap, by their stamps
        self._ready: list[Piece] = []

    @property
    def holds_pieces(self) -> bool:
        """Whether the passing of time alone will let something out."""
        return bool(self._waiting) or any(hearing.doubtful for hearing in self.hearings.values())

    @property
    def last_stamp(self) -> float | None:
        """The newest that has come out."""
        return self._edge.stamp if self._edge else self._start.last_stamp

    def waiting_near(self, piece: Piece) -> list[Piece]:
        """The pieces that wait beyond `piece`, and could be of the same run of the clock."""
        return [waiting for waiting in self._waiting if waiting.stamps[0] - piece.stamps[0] < MOST_LAG_S]

    def add(self, piece: Piece) -> None:
        """Take the next `piece` that a port has heard."""
        hearing = self.hearings.get(piece.port) or self.hearings.setdefault(piece.port, Hearing())
        piece.fresh = hearing.edge is None or not hearing.edge.leads_to(piece)
        if piece.fresh:
            hearing.is_copying = False
        if piece.fresh or piece.arrival - hearing.heard > MOST_LAG_S:
            hearing.is_in_former_life = False
        hearing.edge = piece.edge()
        hearing.heard = piece.arrival
        edge = self._edge
        if self._former and edge and (hearing.is_in_former_life or self._is_of_former_life(piece)):
            hearing.is_in_former_life = True
            self._count_repeats(piece, piece.batch.frames)
        elif edge and (piece.has_date != self._has_date or hearing.goes_on_with_new_clock(piece)):
            hearing.doubtful.append(piece)
            hearing.shows_new_clock = True
        elif edge and edge.leads_to(piece) and not self._has_earlier_waiting(piece):
            self._settle_before(piece, hearing)
            if piece.stamps[0] > edge.next_until:
                self._note_gap_before(piece, is_next=True)
            self._pass_on(piece, hearing.edge)
        elif edge and piece.stamps[-1] <= edge.stamp:
            if hearing.is_of_same_clock(piece, self._history, edge, self._advanced, self._reached):
                self._settle_before(piece, hearing)
                self._take_passed(piece)
            else:
                hearing.doubtful.append(piece)
        else:
            self._settle_before(piece, hearing)
            insort(self._waiting, piece, key=_first_stamp)

    def _has_earlier_waiting(self, piece: Piece) -> bool:
        """If so, `piece` has the next number only by chance, as when a tag that sends UTC has rebooted."""
        return bool(self._waiting) and self._waiting[0].stamps[0] < piece.stamps[0]

    def take(self, now: float) -> list[Piece]:
        """The pieces that need wait no longer at `now`, by `time.monotonic()`. At infinity, all do."""
        if self._waiting:
            self._release_waiting(now)
        for hearing in self.hearings.values():
            if hearing.doubtful:
                self._decide_doubtful(hearing, now)
        ready = self._ready
        self._ready = []
        return ready

    def _release_waiting(self, now: float) -> None:
        if self._edge is None:
            self._drop_stray_dates()
            self._release_life_before_reboot()
        waiting = self._waiting
        while waiting:
            piece = waiting[0]
            edge = self._edge
            is_next = edge is not None and edge.leads_to(piece)
            passed_stamp = edge.stamp if edge else self._told_by_last_run(piece)
            if not is_next and piece.stamps[0] <= passed_stamp:
                del waiting[0]
                passed = bisect_right(piece.stamps, passed_stamp)
                self._take_passed(piece.part(0, passed))
                if passed < len(piece.stamps):
                    insort(waiting, piece.part(passed, len(piece.stamps)), key=_first_stamp)
            elif (is_next and not _may_hide_a_gap(piece)) or not self._is_worth_waiting(piece, now):
                del waiting[0]
                self._pass_over_gap(piece, is_next)
            else:
                return

    def _drop_stray_dates(self) -> None:
        """Where a tag's first pieces are of two kinds of clock, the commoner kind is the running one."""
        if len({piece.has_date for piece in self._waiting}) < 2:
            return
        votes = sum(piece.batch.frames * (1 if piece.has_date else -1) for piece in self._waiting)
        self._waiting = [piece for piece in self._waiting if piece.has_date == (votes >= 0)]

    def _release_life_before_reboot(self) -> None:
        """Where a tag reboots while its first pieces wait, those from before go out first, on their own clock."""
        if not self._waiting or self._waiting[0].has_date:
            return
        lowest = self._waiting[0]
        from_before = [
            piece.arrival < lowest.arrival and _outruns(piece, lowest.end + MOST_LAG_S, lowest.arrival)
            for piece in self._waiting
        ]
        if sum(from_before) < 2:  # One alone is more likely a stray, which nothing could time.
            return
        later = [piece for piece, is_before in zip(self._waiting, from_before) if not is_before]
        self._waiting = list(compress(self._waiting, from_before))
        self._release_waiting(math.inf)
        if self._edge:
            self._forget_clock(ended=lowest.arrival)
        self._waiting = later

    def _pass_over_gap(self, piece: Piece, is_next: bool) -> None:
        edge = self._edge
        if edge and not is_next and not piece.has_date and _outruns(piece, edge.stamp + MOST_LAG_S, self._advanced):
            # If the clock has run on as before, or nothing follows this, it is a stray from before a reboot.
            is_lone = piece.fresh and piece.arrival - self._advanced < MOST_LAG_S and piece.batch.frames == 1
            is_lone &= not any(piece.edge().leads_to(waiting) for waiting in self._waiting)
            if is_lone or self._advanced > piece.arrival or self._start.was_had(piece.stamps[-1], piece.arrival):
                self._count_repeats(piece, piece.batch.frames)
                return
            self._forget_clock(ended=piece.arrival)
        self._note_gap_before(piece, is_next)
        self._pass_on(piece, piece.edge())

    def _told_by_last_run(self, piece: Piece) -> float:
        if self._former:
            return -math.inf
        return self._start.had_up_to(piece, self._waiting if len(self.hearings) > 1 else [])

    def _is_worth_waiting(self, piece: Piece, now: float) -> bool:
        """Whether what is missing before `piece` may still come."""
        waited = now - min(waiting.arrival for waiting in self._waiting)
        if waited >= LONGEST_WAIT_S or len(self._waiting) > _MOST_WAITING:
            return False
        needs_quickest = not piece.has_date or self._start.was_killed
        if self._edge is None and needs_quickest and now - self._start.opened < LONGEST_WAIT_S:
            # The port that is first to be read may be one that lags, which would set the tag's clock wrong.
            unheard = [port for port in piece.port.peers if port.connected and port not in self.hearings]
            if unheard:
                return True
        may_be_overtaken = self._edge is not None and piece.batch.sequence is not None
        if waited < _BRIEF_WAIT_S and (may_be_overtaken or piece.port.peers):
            return True
        if may_be_overtaken and now - self._had_late < _IN_RANGE_S:
            return True
        for port, hearing in self.hearings.items():
            has_passed = hearing.edge and hearing.edge.stamp >= piece.stamps[0] and not hearing.is_in_former_life
            if not has_passed and port is not piece.port and port.connected and now - hearing.heard < _IN_RANGE_S:
                return True
        return False

    def _note_gap_before(self, piece: Piece, is_next: bool) -> None:
        edge = self._edge
        if edge is None:
            piece.new_clock = True
            self._has_date = piece.has_date
            self._open_first_holes(piece)
        elif not is_next or piece.stamps[0] > edge.next_until + _STRAY_STAMP_S:
            self._history.open_hole(Hole.up_to(piece, edge.stamp, edge))

    def _open_first_holes(self, piece: Piece) -> None:
        """Make room for what was sent before `piece`, which is the first of its clock to come out."""
        recent = piece.stamps[0] - MOST_LAG_S
        if piece.has_date and not self._former:  # Stored samples may come in any order.
            self._history.open_hole(Hole(0, recent, edge=None, number=None, rate_hz=0))
        has_just_opened = piece.arrival - self._start.opened < MOST_LAG_S and not self._former
        if not (has_just_opened and self._start.was_killed):
            self._history.open_hole(Hole.up_to(piece, max(recent, self._told_by_last_run(piece)), edge=None))

    def _pass_on(self, piece: Piece, edge: Edge) -> None:
        piece.fresh = self._edge is None or not self._edge.shares_stretch_with(piece)
        elapsed = (edge.stamp - self._edge.stamp) * (1 + MOST_DRIFT) if self._edge else math.inf
        self._reached = min(piece.arrival, self._reached + elapsed) if 0 <= elapsed < math.inf else piece.arrival
        self._edge = edge
        self._advanced = max(self._advanced, piece.arrival)
        self._history.note(piece)
        self._reception.count(piece.batch)
        self._ready.append(piece)

    def _settle_before(self, piece: Piece, hearing: Hearing) -> None:
        """`piece` is of the running clock. One stray from before a reboot does not disprove that reboot."""
        if hearing.doubtful and not (hearing.shows_new_clock and piece.fresh and piece.batch.frames == 1):
            self._settle(hearing)

    def _settle(self, hearing: Hearing) -> None:
        """A port's doubtful pieces have turned out to be of the running clock."""
        may_be_of_another_clock = hearing.shows_new_clock
        for piece in hearing.take_doubtful():
            # Its stamps could fill an old hole, and would then be timed far too early.
            is_misleading = may_be_of_another_clock and could_be_after_reboot(piece, self._reached)
            if piece.has_date == self._has_date and not is_misleading:
                self._take_passed(piece)
            else:
                self._count_repeats(piece, piece.batch.frames)

    def _take_passed(self, piece: Piece) -> None:
        """Of a piece whose stamps the stream has passed, let out what fills holes and drop the rest."""
        is_stalled = piece.arrival - self._advanced > _STRAY_STAMP_S
        if is_stalled and self._history.rewind_into_last_hole(piece, _STRAY_STAMP_S):
            self._pass_on(piece, piece.edge())  # What lay beyond the hole was a stray stamp.
            return
        new_frames = 0
        is_stale = self._edge is not None and is_too_old(piece, self._edge, self._reached)
        for part in [] if is_stale else self._history.fill(piece):
            part.late = True
            part.fresh = self._late_edge is None or not self._late_edge.shares_stretch_with(part)
            self._late_edge = part.edge()
            self._had_late = part.arrival
            self._reception.count_late(part.batch.frames)
            self._ready.append(part)
            new_frames += part.batch.frames
        self._count_repeats(piece, piece.batch.frames - new_frames)

    def _count_repeats(self, piece: Piece, frames: int) -> None:
        piece.port.repeated += frames
        self._reception.repeated += frames

    def _decide_doubtful(self, hearing: Hearing, now: float) -> None:
        since = hearing.doubtful[0].arrival
        # While any port brings newer stamps, the clock is still running.
        is_latest = hearing.doubtful[-1].edge() == hearing.edge
        is_too_many = len(hearing.doubtful) > _MOST_WAITING
        has_stalled = now - max(since, self._advanced) >= _BRIEF_WAIT_S
        if hearing.shows_new_clock and is_latest and (has_stalled or is_too_many):
            self._begin_new_life(now)
        elif now - since >= LONGEST_WAIT_S or is_too_many:
            self._settle(hearing)

    def _begin_new_life(self, now: float) -> None:
        """The tag has rebooted, or its clock has wrapped or been set."""
        self._release_waiting(math.inf)
        pieces = []
        for hearing in self.hearings.values():
            hearing.is_copying = False
            hearing.is_in_former_life = not hearing.shows_new_clock
            if hearing.shows_new_clock:
                pieces += hearing.take_doubtful()
            else:
                self._settle(hearing)
        self._forget_clock(ended=max(piece.arrival for piece in pieces))
        # Repeats from before the reboot may be among them.
        earliest = min(pieces, key=lambda piece: (piece.has_date == self._has_date, piece.stamps[0]))
        for piece in pieces:
            is_from_before = not piece.has_date and _outruns(piece, earliest.end, earliest.arrival)
            if piece.has_date == earliest.has_date and not is_from_before:
                insort(self._waiting, piece, key=_first_stamp)
            else:
                self._count_repeats(piece, piece.batch.frames)
        self._note_gap_before(earliest, is_next=False)
        self._waiting = [piece for piece in self._waiting if piece is not earliest]
        self._pass_on(earliest, earliest.edge())
        self._release_waiting(now)

    def _forget_clock(self, ended: float) -> None:
        assert self._edge
        self._former = _FormerLife(self._edge.stamp, self._has_date, ended)
        self._history = History(self._reception)
        self._edge = None
        self._late_edge = None

    def _is_of_former_life(self, piece: Piece) -> bool:
        former = self._former
        assert former and self._edge
        if piece.has_date != former.has_date or piece.stamps[0] > former.last_stamp + _STRAY_STAMP_S:
            return False
        if piece.has_date != self._has_date:
            is_old = piece.stamps[0] <= former.last_stamp and piece.arrival - former.ended < MOST_LAG_S
            return is_old and not could_be_after_reboot(piece, self._reached)
        return not self._edge.leads_to(piece) and _outruns(piece, self._edge.next_until, self._advanced)


def _may_hide_a_gap(piece: Piece) -> bool:
    """Lines have no numbers, and uneven stamps cannot show that the last one missing on their port has come."""
    return piece.fresh and piece.batch.sequence is None


def _first_stamp(piece: Piece) -> float:
    return piece.stamps[0]


def _outruns(piece: Piece, stamp: float, arrival: float) -> bool:
    """Whether a clock that showed `stamp` at `arrival` cannot yet have reached `piece`."""
    return piece.stamps[0] > stamp + max(0, piece.arrival - arrival) * (1 + MOST_DRIFT) + SIDE_BY_SIDE_S

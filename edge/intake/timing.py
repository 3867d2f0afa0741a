"""When a tag's samples were taken: by its own clock where it has one, and otherwise by when they came."""

import math
import time
from typing import NamedTuple

import numpy as np

from ethoedge.edge.intake.pieces import Piece
from ethoedge.edge.intake.tag_clock import TagClock
from ethoedge.edge.intake.timeline import SteadyClock, Timeline

_MOST_AHEAD_S = 1.0  # UTC that is further ahead of the gateway's is not believed.
_MOST_AHEAD_OF_UNSET_S = 20 * 365 * 86400.0  # Such a gateway starts from when its system was built.
_JITTER_S = 0.25  # of arrivals
_NOT_REAL_TIME_S = 5.0  # Untimed samples this far ahead of their arrival are a replay.
_SETTLED_S = 0.5  # with no further jump of the clock, after which a backlog has all come
_LONGEST_HOLD_S = 10.0
_MOST_HELD_SAMPLES = 1 << 16


class SampleTimes(NamedTuple):
    """Times that are evenly spaced, so that windows can be cut, and what makes them UTC."""

    times: np.ndarray  # (samples,)
    shift: float  # seconds to add. It changes when a clock is set, which therefore breaks no stretch.
    may_lead: bool  # whether they may rightly be ahead of the gateway's clock, as in a sped-up replay


class TimingByClock:
    """For samples with stamps.

    Attributes:
        problem: Why the tag's UTC is not believed; None while it is, or it sends none.
        held: Pieces that are coming faster than real time. Only the last of a backlog shows when they were taken.
    """

    __slots__ = ("_fit", "_gained", "_gateway", "_is_replay", "_jumped", "_late_line", "_line", "held", "problem")

    def __init__(self, gateway: SteadyClock) -> None:
        self.problem: str | None = None
        self.held: list[Piece] = []
        self._gateway = gateway
        self._fit = TagClock()
        self._line = Timeline()
        self._late_line = Timeline()
        self._jumped = -math.inf  # when the fit was last set anew
        self._gained = 0.0  # seconds by which the latest run of samples has outrun real time
        self._is_replay = False

    def lateness_of(self, piece: Piece) -> float | None:
        """How long `piece` took to come, beyond the quickest deliveries. None if that is not known."""
        end = piece.end
        return piece.arrival - self._fit.time_of(end) if self._fit.is_sure_of(end) else None

    def learn(self, piece: Piece) -> None:
        """Fit the clock to `piece`, and hold it. What was held for an earlier clock must have been taken."""
        self.held.append(piece)
        if piece.new_clock:
            self._fit.forget_offset()
        self.fit(piece)

    def fit(self, piece: Piece) -> None:
        """Fit the clock to `piece`."""
        piece.is_believed = self._is_believed(piece)
        if piece.late or piece.is_believed:
            return
        jump = self._fit.observe(piece.end, piece.arrival - piece.port.delay)
        if jump:
            self._jumped = piece.arrival
            self._gained = max(0, self._gained - jump)
        elif piece.arrival - self._jumped > (_LONGEST_HOLD_S if self._is_replay else _SETTLED_S):
            self._gained = 0.0
            self._is_replay = False

    def take(self, now: float) -> list[Piece]:
        """The held pieces, unless more of a backlog may follow at `now`."""
        held = self.held
        if held and not self._is_replay and now - self._jumped < _SETTLED_S:
            is_too_much = sum(len(piece.batch.values) for piece in held) > _MOST_HELD_SAMPLES
            if now - held[0].arrival < _LONGEST_HOLD_S and not is_too_much:
                return []
            # So long a run is a replay, whose times must go on from those that it has been given.
            self._is_replay = True
        self.held = []
        return held

    def _is_believed(self, piece: Piece) -> bool:
        if not piece.batch.utc:
            return False
        ahead = piece.end - time.time()
        is_recent = piece.claims_recent_date
        if is_recent and (ahead <= _MOST_AHEAD_S or (ahead < _MOST_AHEAD_OF_UNSET_S and self._gateway.is_unset())):
            return True
        fault = f"is {ahead:,.0f} s ahead of the gateway's" if is_recent else "gives a date before 2008"
        self.problem = f"its clock {fault}, so its samples are timed by their arrival; set the clock that is wrong"
        return False

    def times_of(self, piece: Piece, rate_hz: float, fresh: bool) -> SampleTimes:
        """The times of a piece's samples.

        Args:
            piece: It has at least one.
            rate_hz: Their rate.
            fresh: Whether they open a stretch.
        """
        start = piece.stamps[0]
        end = piece.end
        if piece.is_believed:
            self.problem = None
            shift = 0.0
            may_lead = end > time.time() + _MOST_AHEAD_S
        else:
            start = self._fit.time_of(start)
            end = self._fit.time_of(end)
            shift = self._gateway.at(self._gained if self._is_replay else 0.0) + self._gateway.step()
            may_lead = self._is_replay
        line = self._late_line if piece.late else self._line
        if fresh:
            line.open_stretch(start)
        count = len(piece.batch.values)
        error = start - line.next
        if abs(error) > _JITTER_S:
            shift += error
            end -= error
        times = line.stamp(count, rate_hz, error=end - line.next - count / rate_hz)
        return SampleTimes(times, shift, may_lead)


class TimingByArrival:
    """For samples with no stamps."""

    __slots__ = ("_gateway", "_line")

    def __init__(self, gateway: SteadyClock) -> None:
        self._gateway = gateway
        self._line = Timeline()

    def is_ahead(self, arrival: float) -> bool:
        """Whether the times given so far reach well past `arrival`."""
        return self._line.next > arrival + _MOST_AHEAD_S

    def start_again(self) -> None:
        """Owe nothing to the times given so far. The next samples must open a stretch."""
        self._line = Timeline()

    def times_of(self, count: int, rate_hz: float, arrival: float, fresh: bool) -> SampleTimes:
        """The times of the next samples.

        Args:
            count: How many there are, at least one.
            rate_hz: Their rate.
            arrival: When the last of them came, by `time.monotonic()`.
            fresh: Whether they open a stretch.
        """
        line = self._line
        start = arrival - count / rate_hz
        if fresh:
            line.open_stretch(max(start, line.next + 1 / rate_hz))  # The break must show, however soon these came.
        error = start - line.next
        shows_drift = abs(error) > _JITTER_S and error > -_NOT_REAL_TIME_S and not fresh
        times = line.stamp(count, rate_hz, error if shows_drift else 0.0)
        return SampleTimes(times, self._gateway.at(0) + self._gateway.step(), may_lead=error < -_MOST_AHEAD_S)

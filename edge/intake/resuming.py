"""What one run of the gateway tells the next, so that a port that lags does not give the same samples to both."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.edge.intake.hearing import could_be_after_reboot
from ethoedge.edge.intake.pieces import Piece
from ethoedge.edge.intake.port import Port

MOST_LAG_S = 120.0  # of one port behind another, and so the longest stop after which old samples may still come
SIDE_BY_SIDE_S = 15.0  # Stamps further ahead of real time than this are not from the same run of the clock.
_LEAST_RESTART_S = 1.5


class LastRun(msgspec.Struct):
    """It is only a help, so a file that cannot be written or read is no fault."""

    stopped: float | None = None  # UTC seconds; None if it was killed
    last_stamps: dict[str, float] = {}  # by tag, on its own clock
    delays: dict[str, float] = {}  # by the port's url


class TagStart(NamedTuple):
    """How this run began, for one tag."""

    opened: float  # when the ports were, by `time.monotonic()`
    was_killed: bool = False  # If so, it is not known how far the last run came.
    last_stamp: float | None = None  # that the last run had, if it stopped just now

    def was_had(self, stamp: float, arrival: float) -> bool:
        """Whether what came at `arrival` with this `stamp` is among the last samples that the last run had."""
        is_soon = arrival - self.opened < MOST_LAG_S
        return is_soon and self.last_stamp is not None and 0 <= self.last_stamp - stamp < MOST_LAG_S

    def had_up_to(self, piece: Piece, from_all_ports: list[Piece]) -> float:
        """The stamp up to which the last run has had the samples around a piece, or minus infinity.

        Args:
            piece: One of the tag's first in this run.
            from_all_ports: All of those, where several ports have heard it; otherwise none.
        """
        if piece.arrival - self.opened > MOST_LAG_S:
            return -math.inf
        if self.was_killed and from_all_ports:
            last_stamp = _stamp_at(self.opened, from_all_ports) - (piece.end - piece.stamps[-1]) - _LEAST_RESTART_S
        elif self.last_stamp is not None:
            last_stamp = self.last_stamp
        else:
            return -math.inf
        behind = last_stamp - piece.stamps[0]
        has_rebooted = behind > SIDE_BY_SIDE_S and could_be_after_reboot(piece, self.opened - SIDE_BY_SIDE_S)
        return -math.inf if behind > MOST_LAG_S or has_rebooted else last_stamp


def _stamp_at(moment: float, pieces: list[Piece]) -> float:
    """Where a tag's clock stood at `moment`, by the quickest port. Minus infinity if it is sending stored samples."""
    stamps: dict[Port, list[float]] = {}
    for piece in pieces:
        stamps.setdefault(piece.port, []).extend(at - (piece.arrival - moment) for at in (piece.stamps[0], piece.end))
    if any(max(own) - min(own) > SIDE_BY_SIDE_S for own in stamps.values()):
        return -math.inf
    return max(max(own) for own in stamps.values())


def take_last_run(path: Path) -> LastRun:
    """Read the file at `path`, and leave in its place what a kill should leave."""
    try:
        last_run = msgspec.json.decode(path.read_bytes(), type=LastRun)
    except FileNotFoundError:
        last_run = LastRun(stopped=0.0)
    except (OSError, msgspec.MsgspecError):
        last_run = LastRun()
    save_run(path, LastRun())
    if last_run.stopped is not None and abs(time.time() - last_run.stopped) > MOST_LAG_S:
        return LastRun(stopped=last_run.stopped)
    return last_run


def save_run(path: Path, run: LastRun) -> None:
    """Write `run` to `path`."""
    with suppress(OSError):
        path.write_bytes(msgspec.json.encode(run))

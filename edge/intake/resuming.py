"""What one run of the gateway tells the next, so that a port that lags does not give the same samples to both."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

MOST_LAG_S = 120.0  # of one port behind another, and so the longest stop after which old samples may still come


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

"""The binary file that a WitMotion sensor writes to its SD card: a run of frames, each one sample with its time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.layouts import Layout
from ethoedge.recordings.rows import Block
from ethoedge.signals import witmotion
from ethoedge.signals.sensors import ACCELERATION, ROTATION

_CHANNELS = (*ACCELERATION.channels, *ROTATION.channels)
_FRAME_BYTES = witmotion.TIMED_BYTES
# The parts of a frame. Between the readings and the time lie three angles, which are not used.
_HEADER = slice(0, 2)
_READINGS = slice(2, 14)
_TIME = slice(20, 28)
_FIRST_YEAR = 2000


def sd_card_plan() -> TablePlan:
    """The plan that every such file has."""
    return TablePlan(
        layout=Layout(name="WitMotion SD card", columns={}),
        columns={role: position for position, role in enumerate(("time", *_CHANNELS))},
        header=[],
    )


def sd_card_blocks(path: Path, block_bytes: int) -> Iterator[Block]:
    """The file at `path` in blocks of about `block_bytes`. A frame that is cut short at the end is left out."""
    frames_before = 0
    with path.open("rb") as file:
        while True:
            data = file.read(block_bytes // _FRAME_BYTES * _FRAME_BYTES)
            count = len(data) // _FRAME_BYTES
            if not count:
                return
            frames = np.frombuffer(data[: count * _FRAME_BYTES], np.uint8).reshape(count, _FRAME_BYTES)
            _require_headers(frames, frames_before)
            yield Block(frame=_decode(frames), first_line=frames_before + 1, progress=file.tell() / path.stat().st_size)
            frames_before += count


def _require_headers(frames: np.ndarray, frames_before: int) -> None:
    damaged = np.flatnonzero((frames[:, _HEADER] != list(witmotion.COMBINED_HEADER)).any(axis=1))
    if len(damaged):
        offset = (frames_before + damaged[0]) * _FRAME_BYTES
        raise UserError(f"byte {offset} does not start a {_FRAME_BYTES}-byte WitMotion frame")


def _decode(frames: np.ndarray) -> pl.DataFrame:
    """The samples in `frames`, which is (frames, bytes)."""
    year, month, day, hour, minute, second, low_millis, high_millis = frames[:, _TIME].astype(np.int32).T
    time = pl.datetime(
        year=pl.Series(_FIRST_YEAR + year),
        month=pl.Series(month),
        day=pl.Series(day),
        hour=pl.Series(hour),
        minute=pl.Series(minute),
        second=pl.Series(second),
        microsecond=pl.Series((low_millis + 256 * high_millis) * 1000),
    )
    readings = witmotion.scaled(frames[:, _READINGS].tobytes())
    return pl.from_numpy(readings, list(_CHANNELS), orient="row").with_columns(time=time)

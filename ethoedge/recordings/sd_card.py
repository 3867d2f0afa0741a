"""The binary files that WitMotion sensors write to an SD card: the frames that they would send, end to end."""

from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.recordings.rows import BinaryTable
from ethoedge.signals import witmotion
from ethoedge.signals.sensors import ACCELERATION, ROTATION

_NAME = "WitMotion SD card"
_CHANNELS = (*ACCELERATION.channels, *ROTATION.channels)
_TIME_FRAME = 0x50
# The parts of a combined frame. Between the readings and the time lie three angles, which are not used.
_READINGS = slice(2, 14)
_TIME = slice(20, 28)
# And those of a short one.
_AXES = slice(2, 8)
_SHORT_TIME = slice(2, 10)
_FIRST_YEAR = 2000
_FRAMES_TO_JUDGE_BY = 20


def open_sd_card(path: Path) -> BinaryTable:
    """The samples in the file at `path`. A frame that is cut short at the end is left out."""
    data = np.memmap(path, np.uint8, "r")
    if data[1] != witmotion.COMBINED_FRAME:
        return _from_short_frames(_as_frames(data, witmotion.SHORT_BYTES))
    starts = {
        size: (_as_frames(data, size)[:_FRAMES_TO_JUDGE_BY, :2] == list(witmotion.COMBINED_HEADER)).all(axis=1).sum()
        for size in (witmotion.TIMED_BYTES, witmotion.COMBINED_BYTES)
    }
    return _from_combined_frames(_as_frames(data, max(starts, key=lambda size: starts[size])))


def _as_frames(data: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(data[: len(data) // size * size]).reshape(-1, size)


def _refuse_damage(is_sound: np.ndarray, size: int) -> None:
    if not is_sound.all():
        raise UserError(
            f"byte {is_sound.argmin() * size} does not start a sound {size}-byte WitMotion frame; "
            "export the file as CSV with WitMotion's own program"
        )


def _from_combined_frames(frames: np.ndarray) -> BinaryTable:
    _refuse_damage((frames[:, :2] == list(witmotion.COMBINED_HEADER)).all(axis=1), frames.shape[1])
    has_times = frames.shape[1] == witmotion.TIMED_BYTES

    def read(start: int, end: int) -> pl.LazyFrame:
        own = frames[start:end]
        table = pl.from_numpy(witmotion.scaled(own[:, _READINGS].tobytes()), list(_CHANNELS), orient="row").lazy()
        return table.with_columns(time=_as_datetime(own[:, _TIME])) if has_times else table

    return BinaryTable(_NAME, header=[*_CHANNELS, *["time"] * has_times], rows=len(frames), read=read)


def _from_short_frames(frames: np.ndarray) -> BinaryTable:
    """A sample is an acceleration frame, with the rotation frame after it and the time frame before it, if any."""
    is_sound = (frames[:, 0] == witmotion.SYNC) & (frames[:, :-1].sum(axis=1, dtype=np.uint8) == frames[:, -1])
    _refuse_damage(is_sound, witmotion.SHORT_BYTES)
    types = frames[:, 1]
    has_rotation = bool((types == witmotion.ROTATION_FRAME).any())
    has_times = bool((types == _TIME_FRAME).any())
    samples = np.flatnonzero(types == witmotion.ACCELERATION_FRAME)
    if has_times:
        samples = samples[(samples > 0) & (types[samples - 1] == _TIME_FRAME)]
    if has_rotation:
        samples = samples[samples < len(frames) - 1]
    channels = _CHANNELS if has_rotation else ACCELERATION.channels

    def read(start: int, end: int) -> pl.LazyFrame:
        own = samples[start:end]
        after = own + has_rotation
        values = witmotion.scaled(np.hstack([frames[own, _AXES], frames[after, _AXES]]).tobytes())
        values[types[after] != witmotion.ROTATION_FRAME, len(ACCELERATION.channels) :] = np.nan
        table = pl.from_numpy(values, list(_CHANNELS), orient="row").lazy().select(channels)
        return table.with_columns(time=_as_datetime(frames[own - 1, _SHORT_TIME])) if has_times else table

    return BinaryTable(_NAME, header=[*channels, *["time"] * has_times], rows=len(samples), read=read)


def _as_datetime(fields: np.ndarray) -> pl.Expr:
    """From (frames, 8) bytes of the chip's clock."""
    year, month, day, hour, minute, second, low_millis, high_millis = fields.astype(np.int32).T
    return pl.datetime(
        year=pl.Series(_FIRST_YEAR + year),
        month=pl.Series(month),
        day=pl.Series(day),
        hour=pl.Series(hour),
        minute=pl.Series(minute),
        second=pl.Series(second),
        microsecond=pl.Series((low_millis + 256 * high_millis) * 1000),
    )

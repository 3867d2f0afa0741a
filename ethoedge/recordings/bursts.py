"""Rows that each hold a whole burst, as e-obs tags send them, spread out to a row a sample."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ethoedge.recordings import cells
from ethoedge.recordings.rows import NumberedRows
from ethoedge.signals.sensors import ACCELERATION

_AXIS_OF = dict(zip(ACCELERATION.channels, "xyz"))


class BurstSamples(NamedTuple):
    """The samples of some bursts."""

    rows: NumberedRows  # each burst's row, once for each of its samples
    times: np.ndarray  # (samples,)
    values: np.ndarray  # (samples, channels), in raw counts


def burst_channels(frame: pl.DataFrame) -> tuple[str, ...]:
    """The channels that the first burst of `frame` says that it has."""
    axes = _stated_axes(frame)[0]
    return tuple(channel for channel, axis in _AXIS_OF.items() if axis in axes)


def unpack_bursts(bursts: NumberedRows, starts: np.ndarray, channels: tuple[str, ...]) -> BurstSamples:
    """Spread bursts out. A burst's cell holds its counts with spaces between them, as in x y z x y z.

    Args:
        bursts: Rows with the columns `BURST_ROLES`.
        starts: (bursts,): the time of each one's first sample.
        channels: Those that every burst must have.
    """
    frame = bursts.frame
    counts = cells.text(frame["burst"]).str.extract_all(r"\S+")
    width = max(len(channels), 1)  # counts in a sample
    with cells.naming_lines(bursts.lines):
        axes = _stated_axes(frame)
        has_other_axes = axes != "".join(_AXIS_OF[channel] for channel in channels)
        misfits = has_other_axes | (counts.list.len() % width != 0)
        if misfits.any():
            raise cells.BadCell(axes, misfits, "which does not fit the other bursts or this one's length")
        rates = cells.numbers(frame["burst_rate"]).to_numpy()
        if not (rates > 0).all():
            raise cells.BadCell(frame["burst_rate"], pl.Series(~(rates > 0)), "and every burst needs its rate")

    lengths = counts.list.len().to_numpy().astype(np.int64) // width
    burst_of_sample = np.repeat(np.arange(len(frame)), lengths)
    first_sample = np.cumsum(lengths) - lengths
    place_in_burst = np.arange(len(burst_of_sample)) - first_sample[burst_of_sample]

    with cells.naming_lines(np.repeat(bursts.lines, lengths * width)):
        values = cells.numbers(counts.explode()).to_numpy().astype(np.float32).reshape(-1, width)
    return BurstSamples(
        rows=NumberedRows(frame=frame.drop("burst")[burst_of_sample], lines=bursts.lines[burst_of_sample]),
        times=starts[burst_of_sample] + place_in_burst / rates[burst_of_sample],
        values=values,
    )


def _stated_axes(frame: pl.DataFrame) -> pl.Series:
    return cells.text(frame["burst_axes"]).fill_null("").str.to_lowercase()

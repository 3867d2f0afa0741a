"""The one table reader: any layout in, a Series for each animal and recording out."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.recordings import cells
from ethoedge.recordings.blocks import open_blocks
from ethoedge.recordings.decoding import BlockDecoder, SeriesKey
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.rows import Block
from ethoedge.recordings.samples import Spool
from ethoedge.recordings.series import Series
from ethoedge.recordings.series_builder import SeriesBuilder
from ethoedge.signals.spec import check_rate

_LOWEST_RATE_HZ = 0.95  # 1 Hz, on a clock that runs slow
_SHOWN_ERROR_CHARACTERS = 120


@dataclass
class Table:
    """What one file holds."""

    layout: str  # its name
    series: list[Series]
    notes: list[str]  # for the user, on what was left out or assumed


def read_table(path: Path, options: ReadOptions, progress: Callable[[float], None]) -> Table:
    """Read one file, a block at a time.

    Args:
        path: The file. Every error names it.
        options: What the file does not say itself.
        progress: Called after each block with the share of the file read so far.
    """
    try:
        plan, blocks = open_blocks(path, options)
        decoder = BlockDecoder(path, plan, options)
        builders = _gather(blocks, decoder, progress)
        series = _finish_series(path, builders, decoder, options)
    except (UserError, cells.BadCell) as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0][:_SHOWN_ERROR_CHARACTERS]
        raise UserError(f"{path} is damaged or cut short: {cause}") from None

    notes = _notes_on_rows_left_out(list(builders.values()))
    if "animal" not in plan.columns:
        notes.append(f"no animal column, so the animal is called {series[0].animal}")
    return Table(layout=plan.layout.name, series=series, notes=[f"{path.name}: {note}" for note in notes])


def _gather(
    blocks: Iterator[Block], decoder: BlockDecoder, progress: Callable[[float], None]
) -> dict[SeriesKey, SeriesBuilder]:
    """Deal a file's samples out to their series."""
    builders: dict[SeriesKey, SeriesBuilder] = {}
    spool = None
    for block in blocks:
        for key, samples in decoder.decode(block):
            if spool is None:
                spool = Spool(len(decoder.channels))  # not sooner, since bursts tell their channels only when read
            if key not in builders:
                builders[key] = SeriesBuilder(decoder.channels, spool)
            if decoder.stated_rate_hz:
                builders[key].add_untimed(samples, decoder.stated_start, decoder.stated_rate_hz)
            else:
                builders[key].add_timed(samples)
        progress(block.progress)
    return builders


def _finish_series(
    path: Path, builders: dict[SeriesKey, SeriesBuilder], decoder: BlockDecoder, options: ReadOptions
) -> list[Series]:
    with_samples = {key: builder for key, builder in builders.items() if builder.rows}
    if not with_samples:
        raise UserError("it has a header and no samples")
    for builder in with_samples.values():
        builder.settle(relative=decoder.clock == "relative")
    usual_rate_hz = _usual_rate(list(with_samples.values()), options)

    all_series = []
    for key, builder in with_samples.items():
        # A series of a few stray rows cannot tell its rate.
        rate_hz = builder.rate_hz if builder.rate_hz and builder.rate_hz >= _LOWEST_RATE_HZ else usual_rate_hz
        check_rate(rate_hz)
        all_series.append(
            Series(
                path=path,
                animal=key.animal,
                recording=key.recording,
                tag=key.animal,
                clock=decoder.clock,
                rate_hz=rate_hz,
                rows=builder.rows,
                start=builder.start,
                end=builder.end,
                channels=decoder.channels,
                label_names=decoder.label_names,
                store=builder.store,
                summary=builder.summary,
            )
        )
    return all_series


def _usual_rate(builders: list[SeriesBuilder], options: ReadOptions) -> float:
    """The rate of the longest series that has one, or else the user's."""
    shortest_first = sorted(builders, key=lambda builder: builder.rows)
    measured = [builder.rate_hz for builder in shortest_first if builder.rate_hz]
    rate_hz = measured[-1] if measured else options.rate
    if not rate_hz:
        raise UserError("its times never advance, so it has no rate; mend the time column")
    if rate_hz < _LOWEST_RATE_HZ:
        raise UserError(
            f"its rows are {1 / rate_hz:.4g} s apart, so they are activity summaries and not raw samples; export "
            "the raw acceleration, or if the times are in milliseconds give --columns millis=NAME"
        )
    return rate_hz


def _notes_on_rows_left_out(builders: list[SeriesBuilder]) -> list[str]:
    notes = []
    repeated_rows = sum(builder.repeated_rows for builder in builders)
    if repeated_rows:
        notes.append(f"{repeated_rows:,} rows repeat others exactly, and count once")
    empty_rows = sum(builder.empty_rows for builder in builders)
    if empty_rows:
        notes.append(f"{empty_rows:,} rows hold no acceleration")
    return notes

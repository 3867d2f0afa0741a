"""The one table reader: any layout in, a piece for each animal and recording out."""

import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.recordings import cells
from ethoedge.recordings.blocks import open_blocks
from ethoedge.recordings.decoding import BlockDecoder
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.notes import FileNote
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.pieces import Piece, PieceForm, SeriesKey
from ethoedge.recordings.spool import Spool

_SHOWN_ERROR_CHARACTERS = 120


@dataclass
class Table:
    """What one file holds."""

    path: Path
    plan: TablePlan
    pieces: list[Piece]
    label_names: list[str]  # by the pieces' codes
    guessed_animal: str  # "" where something names the animal
    ticks_per_second: float | None  # of times that are plain numbers
    notes: list[FileNote]


def read_table(path: Path, options: ReadOptions, spool: Spool, progress: Callable[[float], None]) -> Table:
    """Read one file, a block at a time.

    Args:
        path: The file. Every error names it.
        options: What the file does not say itself.
        spool: Takes the samples.
        progress: Called after each block with the share of the file read so far.
    """
    pieces: dict[SeriesKey, Piece] = {}
    try:
        plan, blocks = open_blocks(path, options)
        decoder = BlockDecoder(path, plan, options)
        for block in blocks:
            for key, samples in decoder.decode(block):
                if key not in pieces:
                    form = PieceForm(path, decoder.clock, decoder.channels, decoder.units, decoder.untimed_hz)
                    pieces[key] = Piece(key, form)
                if decoder.untimed_hz:
                    pieces[key].add_untimed(samples, spool, decoder.origin)
                elif decoder.time_reader.are_times_of_day:
                    pieces[key].add_timed(samples._replace(times=pieces[key].over_midnight(samples.times)), spool)
                else:
                    pieces[key].add_timed(samples, spool)
            progress(block.progress)
        if not any(piece.rows for piece in pieces.values()):
            raise UserError("it has a header and no samples")
    except (UserError, cells.BadCell) as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, UnicodeError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0][:_SHOWN_ERROR_CHARACTERS]
        raise UserError(f"{path} is damaged or cut short: {cause}") from None

    return Table(
        path=path,
        plan=plan,
        pieces=[piece for piece in pieces.values() if piece.rows],
        label_names=decoder.label_names,
        guessed_animal=decoder.guessed_animal,
        ticks_per_second=decoder.time_reader.ticks_per_second,
        notes=_notes(path, plan, decoder, options, empty_rows=sum(piece.empty_rows for piece in pieces.values())),
    )


def _notes(path: Path, plan: TablePlan, decoder: BlockDecoder, options: ReadOptions, empty_rows: int) -> list[FileNote]:
    notes = []
    if empty_rows:
        notes.append(FileNote(path, "rows hold no acceleration", empty_rows))
    if decoder.guessed_animal:
        called_after = "its logger's serial number" if plan.serial_number else "its file"
        notes.append(FileNote(path, f"no animal column, so an animal is called after {called_after}; see --pattern"))
    if decoder.untimed_hz and not (plan.rate or options.rate or plan.layout.rate):
        text = f"no times, so the rows are taken to be at the model's {decoder.untimed_hz:g} Hz; see --file-rate"
        notes.append(FileNote(path, text))
    return notes

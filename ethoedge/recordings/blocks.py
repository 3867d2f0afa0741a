"""Open any kind of file as a plan and a run of bounded data frames."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from ethoedge.recordings.file_kinds import FileKind, kind_of, read_head
from ethoedge.recordings.headers import TablePlan, match_header, no_header_error
from ethoedge.recordings.layouts import Layout
from ethoedge.recordings.logger_files import open_logger_file
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.rows import BinaryTable, Block
from ethoedge.recordings.sd_card import open_sd_card
from ethoedge.recordings.sniff import sniff
from ethoedge.recordings.text_blocks import text_blocks

BLOCK_BYTES = 8 << 20
_BYTES_IN_A_ROW = 16  # so that a binary table's blocks are about as large as a text's


def open_blocks(path: Path, options: ReadOptions) -> tuple[TablePlan, Iterator[Block]]:
    """A file's plan, and its blocks, which are read as they are asked for.

    Args:
        path: Any of `FileKind`.
        options: Its `columns` say what the file does not.
    """
    kind = kind_of(path)
    if kind is FileKind.TEXT:
        head = read_head(path)
        plan = sniff(head.lines, path, options)
        return plan, text_blocks(path, head, plan, BLOCK_BYTES)

    openers = {FileKind.PARQUET: _open_parquet, FileKind.SD_CARD: open_sd_card, FileKind.LOGGER: open_logger_file}
    table = openers[kind](path)
    matched = match_header(table.header, path, options, Layout(name=table.name, columns={}) if table.name else None)
    if not matched:
        raise no_header_error(table.header, options)
    plan = replace(matched, header=table.header, animal=table.animal or matched.animal)
    if table.seconds_ahead_of_utc is not None:
        plan.seconds_ahead_of_utc = table.seconds_ahead_of_utc
    return plan, _binary_blocks(table, plan)


def _open_parquet(path: Path) -> BinaryTable:
    table = pl.scan_parquet(path, glob=False)
    return BinaryTable(
        name="",
        header=table.collect_schema().names(),
        rows=table.select(pl.len()).collect().item(),
        read=lambda start, end: table.slice(start, end - start),
    )


def _binary_blocks(table: BinaryTable, plan: TablePlan) -> Iterator[Block]:
    by_role = [pl.nth(position).alias(role) for role, position in plan.columns.items()]
    block_rows = BLOCK_BYTES // _BYTES_IN_A_ROW
    for start in range(0, table.rows, block_rows):
        end = min(start + block_rows, table.rows)
        yield Block(table.read(start, end).select(by_role).collect(), first_line=start + 1, progress=end / table.rows)

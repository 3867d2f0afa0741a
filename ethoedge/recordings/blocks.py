"""Open any kind of file as a plan and a run of bounded data frames."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ethoedge.recordings.headers import TablePlan, match_header, no_header_error
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.rows import Block
from ethoedge.recordings.sd_card import sd_card_blocks, sd_card_plan
from ethoedge.recordings.sniff import sniff
from ethoedge.recordings.text_blocks import TextFile
from ethoedge.signals import witmotion

BLOCK_BYTES = 8 << 20
_PARQUET_BLOCK_ROWS = 500_000
_PARQUET_MAGIC = b"PAR1"
_GZIP_MAGIC = b"\x1f\x8b"


def open_blocks(path: Path, options: ReadOptions) -> tuple[TablePlan, Iterator[Block]]:
    """Tell a file's kind from its first bytes. Returns its plan, and its blocks, which are read as they are asked for.

    Args:
        path: Text, gzipped text, Parquet, or a WitMotion SD card's file.
        options: Its `columns` say what the file does not.
    """
    with path.open("rb") as file:
        magic = file.read(len(_PARQUET_MAGIC))

    if magic == _PARQUET_MAGIC:
        plan = _parquet_plan(path, options)
        return plan, _parquet_blocks(path, plan)

    # These two bytes are the letters "Ua", with which a CSV's header could start too.
    if magic.startswith(witmotion.COMBINED_HEADER) and not path.name.lower().endswith(".csv"):
        return sd_card_plan(), sd_card_blocks(path, BLOCK_BYTES)

    text_file = TextFile(path, zipped=magic.startswith(_GZIP_MAGIC))
    plan = sniff(text_file.first_lines, path, options)
    return plan, text_file.blocks(plan, BLOCK_BYTES)


def _parquet_plan(path: Path, options: ReadOptions) -> TablePlan:
    header = list(pl.read_parquet_schema(path))
    plan = match_header(header, path, options)
    if not plan:
        raise no_header_error(header, options)
    return plan


def _parquet_blocks(path: Path, plan: TablePlan) -> Iterator[Block]:
    by_role = [pl.nth(position).alias(role) for role, position in plan.columns.items()]
    table = pl.scan_parquet(path, glob=False).select(by_role)
    rows = table.select(pl.len()).collect().item()
    for start in range(0, rows, _PARQUET_BLOCK_ROWS):
        yield Block(
            frame=table.slice(start, _PARQUET_BLOCK_ROWS).collect(),
            first_line=start + 1,
            progress=min(1, (start + _PARQUET_BLOCK_ROWS) / rows),
        )

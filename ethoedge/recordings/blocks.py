"""A file as a run of bounded data frames, whose columns are named by role."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, split_line
from ethoedge.core.workers import map_ahead
from ethoedge.recordings.layouts import Layout
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.sniff import TablePlan, match_header, no_header, sniff
from ethoedge.signals import witmotion
from ethoedge.signals.sensors import ACCELERATION, CHANNELS, ROTATION

Types = dict[str, type[pl.DataType]]
BLOCK_BYTES = 8 << 20
_PARSERS = 2  # polars spreads a block over the cores; a second block fills the gaps between its phases.
_QUOTED_LINES = 50
_HEAD_BYTES = 1 << 20
_PARQUET_ROWS = 500_000


class Block(NamedTuple):
    frame: pl.DataFrame
    first_line: int
    progress: float  # the share of the file read so far


def open_blocks(path: Path, options: ReadOptions) -> tuple[TablePlan, Iterator[Block]]:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        names = list(pl.read_parquet_schema(path))
        if not (plan := match_header(names, path, options)):
            raise no_header(names, options)
        return plan, _parquet_blocks(path, plan)
    if magic[:2] == witmotion.COMBINED_HEADER and not path.name.lower().endswith(".csv"):
        roles = ("time", *ACCELERATION.channels, *ROTATION.channels)
        return TablePlan(Layout("WitMotion SD card", {}), {r: at for at, r in enumerate(roles)}, []), _sd_card_blocks(
            path
        )
    zipped = magic[:2] == b"\x1f\x8b"
    with gzip.open(path) if zipped else path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    end_of_line = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
    raw_lines = head.split(end_of_line)[: HEADER_SEARCH_LINES + 1]
    try:
        lines = [
            line.decode("utf-8-sig").rstrip("\r") for line in raw_lines[: -1 if len(head) == _HEAD_BYTES else None]
        ]
    except UnicodeDecodeError:
        raise UserError("it is not UTF-8 text; save it as CSV UTF-8") from None
    plan = sniff(lines, path, options)
    skip = sum(len(line) + 1 for line in raw_lines[: plan.skip_lines]) or 3 * head.startswith(b"\xef\xbb\xbf")
    return plan, _text_blocks(path, zipped, skip, end_of_line, plan, lines[plan.skip_lines :])


def _parquet_blocks(path: Path, plan: TablePlan) -> Iterator[Block]:
    table = pl.scan_parquet(path, glob=False).select(pl.nth(at).alias(role) for role, at in plan.columns.items())
    rows = table.select(pl.len()).collect().item()
    for at in range(0, rows, _PARQUET_ROWS):
        yield Block(table.slice(at, _PARQUET_ROWS).collect(), at + 1, min(1, (at + _PARQUET_ROWS) / rows))


def _sd_card_blocks(path: Path) -> Iterator[Block]:
    size, done = witmotion.TIMED_BYTES, 0
    with path.open("rb") as file:
        while len(data := file.read(BLOCK_BYTES // size * size)) >= size:
            frames = np.frombuffer(data[: len(data) // size * size], np.uint8).reshape(-1, size)
            if len(lost := np.flatnonzero((frames[:, :2] != list(witmotion.COMBINED_HEADER)).any(1))):
                raise UserError(f"byte {(done + lost[0]) * size} does not start a {size}-byte WitMotion frame")
            stamp = frames[:, 20:].astype(np.int32).T
            time = pl.datetime(*map(pl.Series, (2000 + stamp[0], *stamp[1:6], (stamp[6] + 256 * stamp[7]) * 1000)))
            values = pl.from_numpy(
                witmotion.scaled(frames[:, 2:14].tobytes()), [*ACCELERATION.channels, *ROTATION.channels], orient="row"
            )
            yield Block(values.with_columns(time=time), done + 1, file.tell() / path.stat().st_size)
            done += len(frames)


def _text_blocks(
    path: Path, zipped: bool, skip: int, end_of_line: bytes, plan: TablePlan, sample: list[str]
) -> Iterator[Block]:
    cells = next((row for line in sample if any(row := split_line(line, plan.separator))), [])
    first_row = {role: cells[at] if at < len(cells) else "" for role, at in plan.columns.items()}
    types: Types = {role: pl.Float32 for role in plan.columns if role in CHANNELS}
    types |= {r: pl.Float64 for r in ("time", "millis") if re.fullmatch(r"-?\d+([.,]\d*)?", first_row.get(r, ""))}
    commas = plan.separator != "," and any("," in first_row[role] for role in types)
    # One column more than the header has shows rows that a stray separator has shifted.
    names = {at: role for role, at in plan.columns.items()} | {len(plan.header): "overflow"}
    schema: Types = {names.get(at, str(at)): pl.String for at in range(len(plan.header) + 1)}
    heading, line = plan.separator.join(schema).encode() + b"\n", plan.skip_lines + 1

    def parse(part: tuple[bytes, float]) -> tuple[pl.DataFrame, float]:
        return _parse(part[0], plan.separator, schema, list(names.values()), types, commas), part[1]

    for frame, progress in map_ahead(parse, _whole_lines(path, zipped, skip, end_of_line, heading), _PARSERS):
        if frame["overflow"].null_count() < len(frame) and (extra := frame["overflow"].str.strip_chars() != "").any():
            raise UserError(
                f"line {line + extra.arg_true()[0]} has more cells than the header; "
                "numbers with decimal commas need quotes or another separator"
            )
        yield Block(frame.drop("overflow"), line, progress)
        line += len(frame)


def _whole_lines(
    path: Path, zipped: bool, skip: int, end_of_line: bytes, heading: bytes
) -> Iterator[tuple[bytes, float]]:
    """Blocks of text under `heading`, each with the share of the file read so far."""
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if zipped else raw
        stream.seek(skip)
        while data := stream.read(BLOCK_BYTES):
            if end_of_line == b"\r":
                rest = b"".join(iter(lambda: stream.read(1).strip(b"\r"), b""))
                data = b"".join([heading, data, rest]).replace(b"\r", b"\n")
            else:
                data = b"".join([heading, data, stream.readline(BLOCK_BYTES)])
            open_quote = b'"' in data and data.count(b'"') % 2
            for _ in range(_QUOTED_LINES if open_quote else 0):  # A quoted cell may hold line ends.
                data += (more := stream.readline(BLOCK_BYTES))
                if more.count(b'"') % 2 or not more:
                    break
            yield data, raw.tell() / path.stat().st_size


def _parse(data: bytes, separator: str, schema: Types, wanted: list[str], types: Types, commas: bool) -> pl.DataFrame:
    """Numbers are parsed at once where they all can be; otherwise `cells` tidies the text."""

    def read(typed: Types) -> pl.DataFrame:
        return pl.read_csv(
            data,
            separator=separator,
            schema=schema | typed,
            columns=wanted,
            decimal_comma=commas,
            null_values="NA" if b"N" in data else None,
            truncate_ragged_lines=True,
        ).rechunk()

    try:
        return read(types)
    except pl.exceptions.ComputeError:
        try:
            data.decode()
        except UnicodeDecodeError:
            raise UserError("it is not UTF-8 text; save it as CSV UTF-8") from None
        return read({})

"""A text table, gzipped or not, cut into blocks of whole lines and parsed."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import HEADER_SEARCH_LINES, split_line
from ethoedge.core.workers import map_ahead
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.rows import Block
from ethoedge.signals.sensors import CHANNELS

_HEAD_BYTES = 1 << 20  # in which the header is looked for
_PARSERS = 2  # polars spreads a block over the cores; a second block fills the gaps between its phases.
_MOST_LINES_IN_A_CELL = 50
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d*)?")
_OVERFLOW = "overflow"  # One column more than the header has shows rows that a stray separator has shifted.
_NOT_UTF8 = "it is not UTF-8 text; save it as CSV UTF-8"

_ColumnTypes = dict[str, type[pl.DataType]]


class _TextBlock(NamedTuple):
    text: bytes  # a heading, and then whole lines
    progress: float


class _ParsedBlock(NamedTuple):
    frame: pl.DataFrame
    progress: float


class TextFile:
    """A text table on disk.

    Attributes:
        first_lines: Those in which a header may be, without their line ends.
    """

    def __init__(self, path: Path, zipped: bool) -> None:
        self._path = path
        self._zipped = zipped
        with gzip.open(path) if zipped else path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        self._has_byte_order_mark = head.startswith(codecs.BOM_UTF8)
        self._lines_end_in_returns = b"\r" in head and b"\n" not in head  # as old Macs wrote them

        self._raw_lines = head.split(b"\r" if self._lines_end_in_returns else b"\n")[: HEADER_SEARCH_LINES + 1]
        if len(head) == _HEAD_BYTES:
            self._raw_lines.pop()  # It may be cut short.
        try:
            self.first_lines = [line.decode("utf-8-sig").rstrip("\r") for line in self._raw_lines]
        except UnicodeDecodeError:
            raise UserError(_NOT_UTF8) from None

    def blocks(self, plan: TablePlan, block_bytes: int) -> Iterator[Block]:
        """The rows that `plan` describes, parsed from about `block_bytes` of text at a time."""
        parser = _BlockParser(plan, self.first_lines[plan.skip_lines :])
        text_blocks = self._text_blocks(self._offset_after(plan.skip_lines), parser.heading, block_bytes)
        first_line = plan.skip_lines + 1
        for parsed in map_ahead(parser.parse, text_blocks, _PARSERS):
            _refuse_overflow(parsed.frame[_OVERFLOW], first_line)
            yield Block(frame=parsed.frame.drop(_OVERFLOW), first_line=first_line, progress=parsed.progress)
            first_line += len(parsed.frame)

    def _offset_after(self, lines: int) -> int:
        if lines:
            return sum(len(line) + 1 for line in self._raw_lines[:lines])
        return len(codecs.BOM_UTF8) if self._has_byte_order_mark else 0

    def _text_blocks(self, offset: int, heading: bytes, block_bytes: int) -> Iterator[_TextBlock]:
        with self._path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if self._zipped else file
            stream.seek(offset)
            while body := stream.read(block_bytes):
                if self._lines_end_in_returns:
                    text = b"".join([heading, body, _read_to_return(stream)]).replace(b"\r", b"\n")
                else:
                    text = b"".join([heading, body, stream.readline(block_bytes)])
                if _has_open_quote(text):
                    text += _read_to_closing_quote(stream, block_bytes)
                yield _TextBlock(text=text, progress=file.tell() / self._path.stat().st_size)


def _read_to_return(stream: io.BufferedIOBase) -> bytes:
    rest_of_line = bytearray()
    while True:
        byte = stream.read(1)
        if byte in (b"\r", b""):
            return bytes(rest_of_line)
        rest_of_line += byte


def _has_open_quote(text: bytes) -> bool:
    return b'"' in text and text.count(b'"') % 2 == 1  # Looking is much quicker than counting.


def _read_to_closing_quote(stream: io.BufferedIOBase, longest_line: int) -> bytes:
    """The remaining lines of a quoted cell that holds line ends."""
    lines = []
    for _ in range(_MOST_LINES_IN_A_CELL):
        line = stream.readline(longest_line)
        lines.append(line)
        if not line or _has_open_quote(line):
            break
    return b"".join(lines)


def _refuse_overflow(overflow: pl.Series, first_line: int) -> None:
    if overflow.null_count() == len(overflow):
        return
    filled = overflow.str.strip_chars() != ""
    if filled.any():
        raise UserError(
            f"line {first_line + filled.arg_true()[0]} has more cells than the header; "
            "numbers with decimal commas need quotes or another separator"
        )


class _BlockParser:
    """Parses one file's blocks. Its first row tells which columns are numbers, and whether they have decimal commas.

    Attributes:
        heading: The line that each block must start with. It names the columns by role.
    """

    def __init__(self, plan: TablePlan, lines_below_header: list[str]) -> None:
        self._separator = plan.separator
        names = {position: role for role, position in plan.columns.items()}
        names[len(plan.header)] = _OVERFLOW
        self._wanted = list(names.values())
        self._as_text: _ColumnTypes = {
            names.get(position, str(position)): pl.String for position in range(len(plan.header) + 1)
        }
        self.heading = plan.separator.join(self._as_text).encode() + b"\n"

        first_row = _first_row_by_role(plan, lines_below_header)
        numeric: _ColumnTypes = {role: pl.Float32 for role in plan.columns if role in CHANNELS}
        for role in ("time", "millis"):
            if _PLAIN_NUMBER.fullmatch(first_row.get(role, "")):
                numeric[role] = pl.Float64
        self._with_numbers = self._as_text | numeric
        self._decimal_commas = plan.separator != "," and any("," in first_row[role] for role in numeric)

    def parse(self, block: _TextBlock) -> _ParsedBlock:
        """Parse the numbers of `block` at once where they all can be. Otherwise they stay text, for `cells` to tidy."""
        try:
            frame = self._read(block.text, self._with_numbers)
        except pl.exceptions.ComputeError:
            _require_utf8(block.text)
            frame = self._read(block.text, self._as_text)
        return _ParsedBlock(frame=frame, progress=block.progress)

    def _read(self, text: bytes, schema: _ColumnTypes) -> pl.DataFrame:
        return pl.read_csv(
            text,
            separator=self._separator,
            schema=schema,
            columns=self._wanted,
            decimal_comma=self._decimal_commas,
            null_values="NA" if b"N" in text else None,  # Comparing every cell with it takes time.
            truncate_ragged_lines=True,
        ).rechunk()


def _first_row_by_role(plan: TablePlan, lines: list[str]) -> dict[str, str]:
    """The cells of the first of `lines` that is not empty."""
    rows = (split_line(line, plan.separator) for line in lines)
    cells = next((row for row in rows if any(row)), [])
    return {role: cells[position] if position < len(cells) else "" for role, position in plan.columns.items()}


def _require_utf8(text: bytes) -> None:
    try:
        text.decode()
    except UnicodeDecodeError:
        raise UserError(_NOT_UTF8) from None

"""A text table, gzipped or not, cut into blocks of whole lines and parsed."""

import gzip
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import decode, split_line
from ethoedge.core.workers import map_ahead
from ethoedge.recordings.file_kinds import TextHead
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.layouts import TIME_ROLES
from ethoedge.recordings.rows import Block
from ethoedge.recordings.sniff import NUMBER
from ethoedge.signals.sensors import CHANNELS

_NATIVE_ENCODINGS = ("ascii", "utf_8")  # polars takes these bytes as they are.
_COMMENT_MARKS = (b"#", b";", b"%")
_COMMENT = re.compile(rb'^"?[#;%].*', re.MULTILINE)
_PARSERS = 2  # polars spreads a block over the cores; a second block fills the gaps between its phases.
_MOST_LINES_IN_A_CELL = 50
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d*)?")
_OVERFLOW = "overflow"  # One column more than the header has shows rows that a stray separator has shifted.

_ColumnTypes = dict[str, type[pl.DataType]]


class _TextBlock(NamedTuple):
    text: bytes  # a heading, and then whole lines
    progress: float


class _ParsedBlock(NamedTuple):
    frame: pl.DataFrame
    progress: float


def text_blocks(path: Path, head: TextHead, plan: TablePlan, block_bytes: int) -> Iterator[Block]:
    """The rows that `plan` describes in the file at `path`, which begins as `head`, about `block_bytes` at a time."""
    parser = _BlockParser(plan, head.lines[plan.skip_lines :])
    texts = _texts(path, head, plan.skip_lines, parser.heading, block_bytes)
    is_one_block = not head.is_zipped and path.stat().st_size <= block_bytes  # Threads would cost more than it does.
    first_line = plan.skip_lines + 1
    for parsed in map(parser.parse, texts) if is_one_block else map_ahead(parser.parse, texts, _PARSERS):
        _refuse_overflow(parsed.frame[_OVERFLOW], first_line)
        yield Block(frame=parsed.frame.drop(_OVERFLOW), first_line=first_line, progress=parsed.progress)
        first_line += len(parsed.frame)


def _texts(path: Path, head: TextHead, skip_lines: int, heading: bytes, block_bytes: int) -> Iterator[_TextBlock]:
    with path.open("rb") as file:
        stream: IO = gzip.GzipFile(fileobj=file) if head.is_zipped else file  # type: ignore[assignment]
        if head.encoding not in _NATIVE_ENCODINGS or head.has_lone_returns:
            stream = io.TextIOWrapper(stream, head.encoding)
        for _ in range(skip_lines):
            stream.readline()
        while body := stream.read(block_bytes):
            text = b"".join([heading, _as_bytes(body).removeprefix(BOM_UTF8), _as_bytes(stream.readline(block_bytes))])
            if _has_open_quote(text):
                text += _read_to_closing_quote(stream, block_bytes)
            yield _TextBlock(text=text, progress=file.tell() / path.stat().st_size)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _has_open_quote(text: bytes) -> bool:
    return b'"' in text and text.count(b'"') % 2 == 1  # Looking is much quicker than counting.


def _read_to_closing_quote(stream: IO, longest_line: int) -> bytes:
    """The remaining lines of a quoted cell that holds line ends."""
    lines = []
    for _ in range(_MOST_LINES_IN_A_CELL):
        line = _as_bytes(stream.readline(longest_line))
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
        for role in TIME_ROLES:
            if _PLAIN_NUMBER.fullmatch(first_row.get(role, "")):
                numeric[role] = pl.Float64
        self._with_numbers = self._as_text | numeric
        self._decimal_commas = plan.separator != "," and any("," in first_row[role] for role in numeric)

    def parse(self, block: _TextBlock) -> _ParsedBlock:
        """Parse the numbers of `block` at once where they all can be. Otherwise they stay text, for `cells` to tidy."""
        text = block.text
        # Looking for a byte is much quicker than looking at each line.
        if any(mark in text for mark in _COMMENT_MARKS if mark != self._separator.encode()):
            text = _COMMENT.sub(self._unless_comment, text)
        try:
            frame = self._read(text, self._with_numbers)
        except pl.exceptions.ComputeError:
            frame = self._read(decode(text).text.encode(), self._as_text)
        return _ParsedBlock(frame=frame, progress=block.progress)

    def _unless_comment(self, line: re.Match[bytes]) -> bytes:
        """A comment becomes an empty line. One with readings is a row, for an animal may be called #7."""
        cells = line[0].decode("latin_1").split(self._separator)
        has_readings = sum(bool(NUMBER.fullmatch(cell.strip('" \r'))) for cell in cells[1:]) >= 2
        is_row = not cells[0] or (has_readings and not cells[0].startswith(";"))
        return line[0] if is_row else b""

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
    cells = next((row for row in rows if any(row) and not row[0].startswith(("#", ";", "%"))), [])
    return {role: cells[position] if position < len(cells) else "" for role, position in plan.columns.items()}

"""Reading the numbers in the `csv` protocol's lines, however a sketch has printed them."""

import math
import re
import struct
from collections.abc import Sequence

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import parse_time
from ethoedge.firmware_bridge.decoding import tag_name
from ethoedge.signals.sensors import CHANNELS, layout_of

MAX_LINE_BYTES = 1024
LARGEST_READING = 1e7  # Raw counts are far smaller, so a larger number is digits that have run together.
SKIPPED = ("", "-", "_", "skip")  # names for a column that is not read
_CLOCKS = ("time", "millis")  # by preference

_NUMBER_BYTES = b"0123456789.-+eE "
_CAPTIONS_AND_UNITS = re.compile(
    rb"(?:[A-Za-z][A-Za-z0-9_ ()]*?[:=]\s*)+"  # such as `Acceleration X: ` or `x = `
    rb"|(?<=[\d ])(?:m/s\^?2|deg/s|rad/s|dps|g)\b"  # a unit after a number
)
_read_json_numbers = msgspec.json.Decoder(list[float]).decode


class LineParser:
    """Reads lines, with commas for separators, as rows of numbers. Tags, skipped columns and blanks read as NaN.

    Args:
        columns: What each value in a line is.
        channels: The channels among `columns`, in the order of the table of sensors.

    Attributes:
        position: Where each named column is in a row.
        has_tags: Whether lines name their tags.
        clock: The column that times the samples, if any does.
    """

    def __init__(self, columns: Sequence[str], channels: tuple[str, ...]) -> None:
        self._columns = list(columns)
        self.position = {name: position for position, name in enumerate(columns) if name not in SKIPPED}
        self.has_tags = "tag" in self.position
        self.clock = next((name for name in _CLOCKS if name in self.position), None)
        # Tags and ISO times would be mistaken for captions.
        self._may_have_captions = not self.has_tags and not self.clock

        layout = layout_of(channels)
        self._continuous_positions = [self.position[name] for name in layout.continuous_channels]
        self._widths = {len(columns)}
        if columns[-1] in layout.intermittent_channels:  # A sketch for a tag with no GPS prints no speed.
            self._widths.add(len(columns) - 1)

    def starts_mid_line(self, text: bytes) -> bool:
        """Whether the first line of `text` looks cut, as when a port opens within `-0.25,…` and reads `25,…`."""
        first_line, _, _ = text.partition(b"\n")
        first_cell, *other_cells = first_line.split(b",")
        if self._columns[0] not in CHANNELS or not other_cells:
            return False
        # A bare 0 or 1 is a likely reading. Nine digits tell as much as all of them, which int() might refuse.
        looks_like_decimals = first_cell.startswith(b".") or (first_cell.isdigit() and int(first_cell[:9]) > 1)
        return looks_like_decimals and all(b"." in cell for cell in other_cells)

    def parse_plain(self, text: bytes) -> np.ndarray | None:
        """The quick way: all the whole lines in `text` as (lines, columns). None unless each is plain numbers."""
        if self.has_tags:
            return None
        separators = text.translate(None, _NUMBER_BYTES)
        width = separators.index(b"\n") + 1
        lines = len(separators) // width
        if width not in self._widths or separators != (b"," * (width - 1) + b"\n") * lines:
            return None
        try:
            numbers = _read_json_numbers(b"[" + text[:-1].replace(b"\n", b",") + b"]")
        except msgspec.MsgspecError:
            return None
        if not numbers:  # A lone line of spaces passes for a line of one value.
            return None
        packed = struct.pack(f"{len(numbers)}d", *numbers)  # thrice np.array's speed
        table = np.frombuffer(packed).reshape(lines, width)
        if width < len(self._columns):
            table = np.column_stack([table, np.full(lines, np.nan)])
        if not np.abs(table[:, self._continuous_positions]).max() < LARGEST_READING:
            return None
        return table

    def parse_line(self, line: bytes) -> tuple[str | None, list[float]]:
        """The tag that one `line` names, if lines name any, and its row.

        Raises:
            ValueError: The line is not a sample.
        """
        tag = None
        row = [math.nan] * len(self._columns)
        for position, (name, cell) in enumerate(zip(self._columns, self._cells(line))):
            if name == "tag":
                tag = tag_name(cell.strip())
                if tag is None:
                    raise ValueError("no tag")
            elif name == "time" and b":" in cell:
                row[position] = _iso_time(cell)
            elif name not in SKIPPED and cell.strip():
                row[position] = float(cell)
        for position in self._continuous_positions:
            if not abs(row[position]) < LARGEST_READING:  # NaN fails this too.
                raise ValueError("not a reading")
        if self.clock and not math.isfinite(row[self.position[self.clock]]):
            raise ValueError("no time")
        return tag, row

    def _cells(self, line: bytes) -> list[bytes]:
        if len(line) > MAX_LINE_BYTES:
            raise ValueError("too long")
        if self._may_have_captions:
            line = _CAPTIONS_AND_UNITS.sub(b" ", line)
        cells = line.split(b",")
        if len(cells) in self._widths:
            return cells
        # Spaces may separate the values, or a comma may trail.
        cells = line.replace(b",", b" ").split()
        if len(cells) == len(self._columns):
            return cells
        # Where a line is one short, a lost tag or time would shift the readings unseen.
        if len(cells) in self._widths and not self.has_tags and not self.clock:
            return cells
        raise ValueError("wrong number of values")


def _iso_time(cell: bytes) -> float:
    try:
        return parse_time(cell.decode())
    except UserError as error:
        raise ValueError("not a time") from error

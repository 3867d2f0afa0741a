"""Reading the numbers in the `csv` protocol's lines, however a sketch has printed them."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import parse_time
from ethoedge.firmware_bridge.captions import Quantity, quantities_named, read_wording, split_numbers
from ethoedge.firmware_bridge.decoding import tag_name
from ethoedge.firmware_bridge.line_forms import PLAIN, ColumnFitter, LineForm, LineRole
from ethoedge.signals.sensors import CHANNELS, layout_of

MAX_LINE_BYTES = 1024
LARGEST_READING = 1e7  # Raw counts are far smaller, so a larger number is digits that have run together.
SKIPPED = ("", "-", "_", "skip")  # names for a column that is not read
_CLOCKS = ("time", "millis")  # by preference

_NUMBER_BYTES = b"0123456789.-+eE "
_REMEMBERED_SHAPES = 1024  # Noise can invent them without end.
_REMEMBERED_NAMES = 8192
_read_json_numbers = msgspec.json.Decoder(list[float]).decode
_tag_name = lru_cache(_REMEMBERED_NAMES)(tag_name)

Row = list[float]


class LineParser:
    """Reads lines, with commas for separators, as rows of numbers. Tags, other words and blanks read as NaN.

    Args:
        columns: What each value in a line is.
        channels: The channels among `columns`, in the order of the table of sensors.

    Attributes:
        position: Where each named column is in a row.
        has_tags: Whether lines name their tags.
        tag_position: Where they do.
        clock: The column that times the samples, if any does.
        needed_positions: Where a row must have a number to be a sample, from left to right.
    """

    def __init__(self, columns: Sequence[str], channels: tuple[str, ...]) -> None:
        self._columns = list(columns)
        self.position = {name: position for position, name in enumerate(columns) if name not in SKIPPED}
        self.has_tags = "tag" in self.position
        self.clock = next((name for name in _CLOCKS if name in self.position), None)
        self.tag_position = self.position.get("tag")

        layout = layout_of(channels)
        self._continuous_positions = [self.position[name] for name in layout.continuous_channels]
        self._widths = {len(columns)}
        if columns[-1] in layout.intermittent_channels:  # A sketch for a tag with no GPS prints no speed.
            self._widths.add(len(columns) - 1)
        self._clock_positions = [self.position[self.clock]] if self.clock else []
        self.needed_positions = sorted(self._continuous_positions + self._clock_positions)

        self._fitter = ColumnFitter(columns, self.clock, self._widths)
        self._form_of_shape = lru_cache(_REMEMBERED_SHAPES)(self._find_form)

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
        if len(text) > MAX_LINE_BYTES and _may_have_overlong_line(text):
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

    def parse_line(self, line: bytes) -> tuple[LineForm, str | None, Row]:
        """The form of one `line`, the tag that it names, if any, and its row. Only a sample or a piece has a row."""
        # A last value with a caption shows at once that the line is not plain.
        if b":" not in line[line.rfind(b",") + 1 :] or self._columns[-1] not in CHANNELS:
            try:
                return PLAIN, *self._read_cells(line)
            except ValueError:
                pass
        shape, numbers = split_numbers(line)
        form = self._form_of_shape(shape)
        if not form.cells:
            return form, None, []
        try:
            return form, *self._read_captioned(form, numbers)
        except ValueError:
            return LineForm(LineRole.UNREADABLE, form.wording), None, []

    def is_sample(self, row: Row) -> bool:
        """Whether `row` has a believable number in each of `needed_positions`."""
        for position in self._continuous_positions:
            if not abs(row[position]) < LARGEST_READING:  # NaN fails this too.
                return False
        return not self._clock_positions or math.isfinite(row[self._clock_positions[0]])

    def opens_sample(self, positions: list[int]) -> bool:
        """Whether a piece with values at `positions` can be the first of a sample: they come in the columns' order."""
        return self.needed_positions[0] in positions or min(self._continuous_positions) in positions

    def ends_in_sample(self, shape: bytes) -> bool:
        """Whether a line of this `shape` ends as a sample does, in which case a remark may have run into one."""
        cells = shape.rstrip(b", ").split(b",")[-len(self._continuous_positions) :]
        return len(cells) == len(self._continuous_positions) and all(cell.endswith(b"0") for cell in cells)

    def _find_form(self, shape: bytes) -> LineForm:
        return self._fitter.form_of(read_wording(shape, self.tag_position))

    def _read_captioned(self, form: LineForm, numbers: list[bytes]) -> tuple[str | None, Row]:
        tag = None
        row = [math.nan] * len(self._columns)
        for position, value in form.cells:
            if value is form.wording.tag:
                tag = _checked_tag(value.filled(numbers))
            elif value.text == b"0":
                row[position] = self._number(numbers[value.first_number], position)
        if form.role is LineRole.SAMPLE and not self.is_sample(row):
            raise ValueError("not a sample")
        return tag, row

    def _read_cells(self, line: bytes) -> tuple[str | None, Row]:
        """Read a line without captions, whose tag and skipped columns may hold anything."""
        cells = self._cells(line)
        tag = None
        if self.tag_position is not None:
            tag = _checked_tag(cells[self.tag_position].strip())
            if tag.endswith(":"):
                self._refuse_other_caption(cells[self.tag_position])
            cells[self.tag_position] = b"nan"
        try:
            row = list(map(float, cells))
        except ValueError:
            row = [self._number(cell, position) for position, cell in enumerate(cells)]
        if len(row) < len(self._columns):
            row.append(math.nan)
        if not self.is_sample(row):
            raise ValueError("not a sample")
        return tag, row

    def _number(self, cell: bytes, position: int) -> float:
        name = self._columns[position]
        if name in SKIPPED:
            if position < self.needed_positions[0]:
                self._refuse_other_caption(cell)
            return math.nan
        if name == "time" and b":" in cell:
            return _iso_time(cell)
        return float(cell) if cell.strip() else math.nan

    def _refuse_other_caption(self, cell: bytes) -> None:
        """Refuse a line in which a `cell` that could hold anything holds a caption such as `Gyro:`."""
        word = cell.strip()
        if len(word) > 1 and word.rstrip(b":").isalpha():
            named = quantities_named(word.rstrip(b":"))
            if named - {Quantity.TIME} and not named & self._fitter.sensed:
                raise ValueError("another kind of line")

    def _cells(self, line: bytes) -> list[bytes]:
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


def _may_have_overlong_line(text: bytes) -> bool:
    """An overlong line spans one of these blocks, and looking there is far quicker than measuring each line."""
    block = MAX_LINE_BYTES // 2
    return any(text.find(b"\n", start, start + block) < 0 for start in range(0, len(text), block))


def _checked_tag(raw: bytes) -> str:
    tag = _tag_name(raw)
    if tag is None:
        raise ValueError("no tag")
    return tag


def _iso_time(cell: bytes) -> float:
    try:
        return parse_time(cell.decode())
    except UserError as error:
        raise ValueError("not a time") from error

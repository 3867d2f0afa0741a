"""The `csv` protocol: a sample a line, as Arduino sketches and base stations print them."""

import math
import re
import struct
from collections.abc import Sequence

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import EARLIEST_UNIX, parse_time
from ethoedge.firmware_bridge.decoding import Batch, Decoder, tag_name
from ethoedge.signals.sensors import CHANNELS, ordered_channels

MAX_LINE_BYTES = 1024
COLUMNS = ("tag", "time", "millis", *CHANNELS, "battery", "rssi")
SKIPPED = ("", "-", "_", "skip")
_LARGEST = 1e7
_TO_COMMAS = bytes.maketrans(b"\t;|", b",,,")
_CAPTIONS = re.compile(rb"(?:[A-Za-z][A-Za-z0-9_ ()]*?[:=]\s*)+|(?<=[\d ])(?:m/s\^?2|deg/s|rad/s|dps|g)\b")
_read_numbers = msgspec.json.Decoder(list[float]).decode


def check_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """The channels among a column list."""
    named = [name for name in columns if name not in SKIPPED]
    if unknown := set(named) - set(COLUMNS):
        raise UserError(f"unknown column {sorted(unknown)[0]!r}; choose from {', '.join(COLUMNS)}, or - to skip")
    if len(set(named)) < len(named):
        raise UserError("a column is listed twice")
    return ordered_channels(name for name in named if name in CHANNELS)


class LineDecoder(Decoder):
    scaled = False
    value_bytes = 8

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__()
        self._columns, self._channels = list(columns), check_columns(columns)
        self._at = {name: at for at, name in enumerate(columns) if name not in SKIPPED}
        self._order = [self._at[name] for name in self._channels]
        self._motion = len(self._order) - ("speed" in self._at)
        self._clock = next((name for name in ("time", "millis") if name in self._at), None)
        # A sketch for a tag with no GPS prints no speed.
        self._widths = {len(columns), len(columns) - (columns[-1] == "speed")}
        self._epoch = 0  # counts the breaks; a tag whose last line had another number starts afresh
        self._last_epoch: dict[str | None, int] = {}
        self._skipping, self._first = False, True

    def reset(self) -> None:
        super().reset()
        self._skipping, self._first = False, True
        self._epoch += 1

    def feed(self, data: bytes) -> list[Batch]:
        data = self.held + data.translate(_TO_COMMAS, b"\r")
        if self._skipping:
            _, found, data = data.partition(b"\n")
            self._skipping = not found
        cut = data.rfind(b"\n") + 1
        text, self.held = data[:cut], data[cut:]
        batches: list[Batch] = []
        if self._first and text:
            self._first = False
            if self._is_half_line(text):
                text, self.invalid = text.partition(b"\n")[2], self.invalid + 1
        at = 0
        while at < len(text):
            if text[at] == 10:
                self._epoch += 1
                if "tag" not in self._at:
                    batches.append(Batch(None, np.empty((0, len(self._order)), np.float32), self._channels, ends=True))
                at += 1
                continue
            end = text.find(b"\n\n", at) + 1 or len(text)
            batches += self._all_numbers(text[at:end]) or self._line_by_line(text[at:end])
            at = end
        if len(self.held) > MAX_LINE_BYTES:
            self.held, self._skipping = b"", True
            self._damaged()
        return batches

    def _is_half_line(self, text: bytes) -> bool:
        """A port may open in the middle of a line, where `-0.25,…` reads as `25,…`."""
        first, *rest = text.partition(b"\n")[0].split(b",")
        cut_number = first.startswith(b".") or (first.isdigit() and int(first[:9]) > 1)
        return self._columns[0] in CHANNELS and cut_number and bool(rest) and all(b"." in cell for cell in rest)

    def _damaged(self) -> None:
        self.invalid += 1
        self._epoch += not self._clock  # With times, the gap shows which tag lost a line.

    def _all_numbers(self, text: bytes) -> list[Batch] | None:
        """The quick way, for well-formed lines of nothing but numbers."""
        shape = text.translate(None, b"0123456789.-+eE ")
        width = shape.index(b"\n") + 1
        rows = len(shape) // width
        if "tag" in self._at or width not in self._widths or shape != (b"," * (width - 1) + b"\n") * rows:
            return None
        try:
            numbers = _read_numbers(b"[" + text[:-1].replace(b"\n", b",") + b"]")
        except msgspec.MsgspecError:
            return None
        table = np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers)).reshape(rows, width)  # thrice np.array's speed
        if width < len(self._columns):
            table = np.column_stack([table, np.full(rows, np.nan)])
        if not np.abs(table[:, self._order[: self._motion]]).max() < _LARGEST:
            return None
        return [self._batch(None, table, self._epoch)]

    def _line_by_line(self, text: bytes) -> list[Batch]:
        runs: dict[tuple[str | None, int], list[list[float]]] = {}
        for line in text.splitlines():
            try:
                tag, row = self._parse(line)
                runs.setdefault((tag, self._epoch), []).append(row)
            except (ValueError, UserError):
                self._damaged()
        return [self._batch(tag, np.array(rows), epoch) for (tag, epoch), rows in runs.items()]

    def _parse(self, line: bytes) -> tuple[str | None, list[float]]:
        if len(line) > MAX_LINE_BYTES:
            raise ValueError("too long")
        tag, cells = None, line.split(b",")
        if "tag" not in self._at and not self._clock:
            cells = _CAPTIONS.sub(b" ", line).split(b",")
        if len(cells) not in self._widths:
            cells = b" ".join(cells).split()
            if len(cells) not in self._widths or (
                (self._clock or "tag" in self._at) and len(cells) < len(self._columns)
            ):
                raise ValueError("wrong number of values")
        row = [math.nan] * len(self._columns)
        for at, (name, cell) in enumerate(zip(self._columns, cells)):
            if name == "tag":
                if (tag := tag_name(cell.strip())) is None:
                    raise ValueError("no tag")
            elif name == "time" and b":" in cell:
                row[at] = parse_time(cell.decode())
            elif name not in SKIPPED and cell.strip():
                row[at] = float(cell)
        if not all(abs(row[at]) < _LARGEST for at in self._order[: self._motion]):
            raise ValueError("not a reading")
        if self._clock and not math.isfinite(row[self._at[self._clock]]):
            raise ValueError("no time")
        return tag, row

    def _batch(self, tag: str | None, table: np.ndarray, epoch: int) -> Batch:
        self.valid += len(table)
        if len(self._last_epoch) > 100_000:
            self._last_epoch.clear()
        values = np.clip(table[:, self._order], -_LARGEST, _LARGEST).astype(np.float32)
        batch = Batch(tag, values, self._channels, self._last_epoch.get(tag) != epoch, frames=len(table))
        self._last_epoch[tag] = epoch
        if self._clock:
            batch.times = np.clip(table[:, self._at[self._clock]], 0, 1e14) / (1e3 if self._clock == "millis" else 1)
            batch.utc = bool(batch.times[0] >= EARLIEST_UNIX)
        for name in ("battery", "rssi"):
            if name in self._at and math.isfinite(last := table[-1, self._at[name]]):
                setattr(batch, name, float(last))
        return batch


def encode_lines(values: np.ndarray) -> bytes:
    return ((",".join(["%.7g"] * values.shape[1]) + "\n") * len(values) % tuple(values.ravel().tolist())).encode()

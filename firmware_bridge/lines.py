"""The `csv` protocol: a sample a line, as Arduino sketches and base stations print them."""

import math
from collections.abc import Sequence

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import EARLIEST_UNIX
from ethoedge.firmware_bridge.decoding import Batch, Decoder
from ethoedge.firmware_bridge.line_parser import LARGEST_READING, MAX_LINE_BYTES, SKIPPED, LineParser
from ethoedge.firmware_bridge.line_samples import SampleGatherer
from ethoedge.firmware_bridge.line_senders import LineRun
from ethoedge.signals.sensors import CHANNELS, layout_of, ordered_channels

COLUMNS = ("tag", "time", "millis", *CHANNELS, "battery", "rssi")

_SEPARATORS_TO_COMMAS = bytes.maketrans(b"\t;|", b",,,")
_LARGEST_TIME = 1e14  # A garbled time is clipped to this, so that arithmetic on it stays finite.


def check_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """Refuse `columns` that no line could have, and give the channels among them in the table's order."""
    named = [name for name in columns if name not in SKIPPED]
    unknown = sorted(set(named) - set(COLUMNS))
    if unknown:
        raise UserError(f"unknown column {unknown[0]!r}; choose from {', '.join(COLUMNS)}, or - to skip")
    if len(set(named)) < len(named):
        raise UserError("a column is listed twice")
    return ordered_channels(name for name in named if name in CHANNELS)


def encode_lines(values: np.ndarray) -> bytes:
    """A line for each sample of `values`, (samples, channels), with the seven digits that float32 holds."""
    samples, channels = values.shape
    line = ",".join(["%.7g"] * channels) + "\n"
    return ((line * samples) % tuple(values.ravel().tolist())).encode()


class LineDecoder(Decoder):
    """Decodes lines. An empty line ends a burst, and a damaged one breaks its tag's stretch unless lines have times.

    Args:
        columns: What each value in a line is: one of `COLUMNS`, or "-" to skip it.
    """

    scaled = False
    value_bytes = 8

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__()
        self._channels = check_columns(columns)
        self._parser = LineParser(columns, self._channels)
        self._channel_positions = [self._parser.position[name] for name in self._channels]
        self._has_unchecked_channels = bool(layout_of(self._channels).intermittent_channels)
        self._gatherer = SampleGatherer(self._parser, width=len(columns))
        self._in_overlong_line = False
        self._awaits_first_line = True

    def reset(self) -> None:
        """The link was lost: the stretch ends, and the next line may be half of one."""
        super().reset()
        self._gatherer.restart()
        self._in_overlong_line = False
        self._awaits_first_line = True

    def feed(self, data: bytes) -> list[Batch]:
        """Take the next bytes, `data`, and give the samples of the lines that they complete."""
        text = self._whole_lines(data)
        batches: list[Batch] = []
        start = 0
        while start < len(text):
            if text.startswith(b"\n", start):
                batches += self._take_empty_line()
                start += 1
            else:
                before_empty_line = text.find(b"\n\n", start)
                end = before_empty_line + 1 if before_empty_line >= 0 else len(text)
                batches += self._take_lines(text[start:end])
                start = end
        if len(self.held) > MAX_LINE_BYTES:
            self.held = b""
            self._in_overlong_line = True
            self._gatherer.take_damage()
        self.valid = self._gatherer.valid
        self.invalid = self._gatherer.invalid
        return batches + self._gathered()

    def _whole_lines(self, data: bytes) -> bytes:
        """The lines that are now complete, with commas for separators. What follows them is held."""
        data = self.held + data.translate(_SEPARATORS_TO_COMMAS, b"\r")
        if self._in_overlong_line:
            _, line_end, data = data.partition(b"\n")
            self._in_overlong_line = not line_end
        end = data.rfind(b"\n") + 1
        text = data[:end]
        self.held = data[end:]
        if self._awaits_first_line and text:
            self._awaits_first_line = False
            if self._parser.starts_mid_line(text):
                self._gatherer.take_damage()
                _, _, text = text.partition(b"\n")
        return text

    def _take_empty_line(self) -> list[Batch]:
        ends_burst = self._gatherer.take_empty_line()
        if not ends_burst or self._parser.has_tags:  # With tags, it does not say whose burst has ended.
            return []
        no_samples = np.empty((0, len(self._channels)), np.float32)
        return [*self._gathered(), Batch(tag=None, values=no_samples, channels=self._channels, ends=True)]

    def _take_lines(self, text: bytes) -> list[Batch]:
        """Decode whole lines, none of them empty. Samples that are not read in bulk stay with the gatherer."""
        table = self._parser.parse_plain(text) if self._gatherer.expects_plain else None
        if table is not None:
            return [*self._gathered(), self._as_batch(self._gatherer.take_plain(len(table)), table)]
        for line in text.splitlines():
            self._gatherer.take_line(line)
        return []

    def _gathered(self) -> list[Batch]:
        if not self._gatherer.runs:
            return []
        return [self._as_batch(run, np.array(run.rows)) for run in self._gatherer.take_runs()]

    def _as_batch(self, run: LineRun, table: np.ndarray) -> Batch:
        """The batch of a `run` whose (lines, columns) are in `table`."""
        values = table.take(self._channel_positions, axis=1)
        if self._has_unchecked_channels:
            values = values.clip(-LARGEST_READING, LARGEST_READING)
        batch = Batch(
            tag=run.tag,
            values=values.astype(np.float32),
            channels=self._channels,
            fresh=run.fresh,
            rate_hz=run.rate_hz,
            lost=run.lost,
            frames=len(table),
            battery=self._last_value(table, "battery"),
            rssi=self._last_value(table, "rssi"),
        )
        clock = self._parser.clock
        if clock:
            ticks_per_second = 1000 if clock == "millis" else 1
            batch.times = table[:, self._parser.position[clock]].clip(0, _LARGEST_TIME) / ticks_per_second
            batch.utc = bool(batch.times[0] >= EARLIEST_UNIX)
        return batch

    def _last_value(self, table: np.ndarray, column: str) -> float | None:
        """What the last line has in a column; None if lines have no such column, or this one leaves it blank."""
        if column not in self._parser.position:
            return None
        value = float(table[-1, self._parser.position[column]])
        return value if math.isfinite(value) else None

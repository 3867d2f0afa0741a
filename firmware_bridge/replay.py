"""Play recordings into a port as tags would."""

import errno
import heapq
import math
import os
import select
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.errors import UserError
from ..core.signal import CHANNELS
from ..core.windows import GAP_PERIODS, find_gaps
from .framed import BURST_END, MAX_SAMPLES, UTC_TIME, encode_frame
from .lines import encode_lines
from .link import open_port
from .witmotion import encode_witmotion

if TYPE_CHECKING:
    from ..recordings.series import Series

FRAME_SECONDS = 0.5
_PAUSE_S = 0.25  # between stretches: waiting out a logger's real gaps would take weeks
_WITMOTION_PAUSE_S = 1.5  # Only silence can end a stretch there, and that cannot be sped up.


class Transmission(NamedTuple):
    due: float  # seconds of playing time
    data: bytes
    samples: int
    silence: float = 0.0


class _Piece(NamedTuple):
    time: float
    values: np.ndarray
    ends: bool


def _pieces(series: "Series", channels: tuple[str, ...]) -> Iterator[_Piece]:
    """A frame's worth of unbroken samples at a time."""
    if missing := [name for name in channels if name not in series.channels]:
        raise UserError(f"{series.path} has no {', '.join(missing)} column")
    columns, motion = [series.channels.index(name) for name in channels], len(channels) - ("speed" in channels)
    size = min(MAX_SAMPLES, max(1, round(FRAME_SECONDS * series.rate_hz)))
    held: _Piece | None = None
    last = -math.inf
    for times, values, _ in series.chunks():
        values = values[:, columns]
        whole = np.isfinite(values[:, :motion]).all(1)
        if motion < len(channels):  # A fix in a row of its own rides on the next sample.
            fixes = np.flatnonzero(~whole[:-1] & np.isfinite(values[:-1, -1]))
            values[fixes + 1, -1] = np.where(np.isnan(values[fixes + 1, -1]), values[fixes, -1], values[fixes + 1, -1])
        times, values = times[whole], values[whole]
        for begin, end in pairwise([0, *find_gaps(times, series.rate_hz), len(times)]):
            for at in range(begin, end, size):
                if held:
                    yield held._replace(ends=not 0 < times[at] - last <= GAP_PERIODS / series.rate_hz)
                stop = min(at + size, end)
                held, last = _Piece(times[at], values[at:stop], True), times[stop - 1]
    if held:
        yield held


def _frame(series: "Series", piece: _Piece, channels: tuple[str, ...], sequence: int, shift: float) -> bytes:
    axes = tuple(name for name in channels if name != "speed")
    values, is_rotation = piece.values[:, : len(axes)], np.array([name[0] == "g" for name in axes])
    peaks = np.abs(values).max(0)
    # Ranges as a real chip has them, widened rather than clipped.
    ranges = [max(usual, float(peaks[mask].max(initial=0))) for usual, mask in ((4, ~is_rotation), (500, is_rotation))]
    scales = np.float32(ranges[0] / 32767), np.float32(ranges[1] / 32767)
    counts = np.rint(values / np.where(is_rotation, scales[1], scales[0]))
    fixes = piece.values[:, -1][np.isfinite(piece.values[:, -1])] if "speed" in channels else np.empty(0)
    return encode_frame(
        *(series.animal, sequence, piece.time + shift, series.rate_hz, counts, axes),
        scales=(float(scales[0]), float(scales[1])),
        flags=UTC_TIME | BURST_END * piece.ends,
        speed=float(fixes[-1]) if len(fixes) else math.nan,
    )


def time_shifts(own: Sequence["Series"], epoch: float) -> Iterator[float]:
    """What to add to the times of one animal's series: undated ones are played one after another, from `epoch`."""
    for series in own:
        yield epoch - series.start if series.clock == "relative" else 0.0
        epoch += math.ceil(series.end - series.start) + 1


def _one_tag(own: Sequence["Series"], protocol: str, channels: tuple[str, ...], epoch: float) -> Iterator[Transmission]:
    due, sequence = 0.0, 0
    for series, shift in zip(own, time_shifts(own, epoch)):
        for piece in _pieces(series, channels):
            due += len(piece.values) / series.rate_hz
            silence = 0.0
            if protocol == "framed":
                data, sequence = _frame(series, piece, channels, sequence, shift), sequence + 1
            elif protocol == "csv":
                data = encode_lines(piece.values) + b"\n" * piece.ends
            else:
                six = np.zeros((len(piece.values), 6), np.float32)
                for column, name in enumerate(channels[: len(channels) - ("speed" in channels)]):
                    six[:, CHANNELS.index(name)] = piece.values[:, column]
                data, silence = encode_witmotion(six), _WITMOTION_PAUSE_S * piece.ends
            yield Transmission(due, data, len(piece.values), silence)
            due += _PAUSE_S * piece.ends


def transmissions(
    all_series: Sequence["Series"], protocol: str, channels: tuple[str, ...], epoch: float | None = None
) -> Iterator[Transmission]:
    """`framed` plays every animal at once. The others carry no id, so animals follow one another."""
    epoch = float(int(time.time())) if epoch is None else epoch
    if protocol != "framed":
        return _one_tag(all_series, protocol, channels, epoch)
    by_animal: dict[str, list[Series]] = {}
    for series in all_series:
        by_animal.setdefault(series.animal, []).append(series)
    return heapq.merge(*(_one_tag(own, protocol, channels, epoch) for own in by_animal.values()), key=lambda t: t.due)


def play(stream: Iterator[Transmission], write: Callable[[bytes], object], speed: float) -> Iterator[int]:
    """Write each transmission when it is due, and yield its number of samples. Speed 0 is as fast as possible."""
    began = time.monotonic()
    for due, data, samples, silence in stream:
        if speed and (early := began + due / speed - time.monotonic()) > 0.002:
            time.sleep(early)
        write(data)
        if silence:
            time.sleep(silence)
            began += silence
        yield samples


class Pty:
    """A pseudo-terminal that stands in for a serial device, under a name of the caller's choice."""

    def __init__(self, link: Path) -> None:
        self.link = link
        self._master, slave = os.openpty()
        tty.setraw(slave)
        link.unlink(missing_ok=True) if link.is_symlink() else None
        link.symlink_to(os.ttyname(slave))
        os.close(slave)
        os.set_blocking(self._master, False)
        self._poller = select.poll()
        self._poller.register(self._master, select.POLLOUT)

    def has_reader(self) -> bool:
        return not any(events & select.POLLHUP for _, events in self._poller.poll(0))

    def wait_for_reader(self, timeout: float = math.inf) -> None:
        deadline = time.monotonic() + timeout
        while not self.has_reader():
            if time.monotonic() > deadline:
                raise UserError(f"nothing opened {self.link} within {timeout:g} s")
            time.sleep(0.01)
        time.sleep(0.1)  # pyserial empties the buffer just after it opens a port.

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            try:
                view = view[os.write(self._master, view) :]
            except BlockingIOError:
                if any(events & select.POLLHUP for _, events in self._poller.poll(1000)):
                    raise BrokenPipeError(errno.EPIPE, "the reader closed the port", str(self.link)) from None

    def close(self) -> None:
        self.link.unlink(missing_ok=True)
        os.close(self._master)


@contextmanager
def port_writer(url: str, baud: int, on_wait: Callable[[], None]) -> Iterator[Callable[[bytes], object]]:
    """Write to a port, or make a pty under that name if nothing is there."""
    if "://" in url or Path(url).exists():
        if Path(url).is_file() or Path(url).is_dir():
            raise UserError(f"{url} is not a serial port; name a device, or a new path for a pty")
        with open_port(url, baud) as port:
            yield port.write
            port.flush()
        return
    if Path(url).parent == Path("/dev") or url.startswith("/dev/serial"):
        raise UserError(f"{url} does not exist; is it plugged in?")
    pty = Pty(Path(url))
    try:
        on_wait()
        pty.wait_for_reader()
        yield pty.write
        time.sleep(1)  # Closing a pty discards what its reader has not yet taken.
    finally:
        pty.close()

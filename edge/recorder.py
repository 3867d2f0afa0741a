"""Writes the tags' samples as the plain table, in rotating files under a size cap."""

import csv
import io
import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.text_tables import spreadsheet_safe
from ethoedge.edge.config import RecordSettings, Sources
from ethoedge.edge.intake.receiving import Intake, TagSamples
from ethoedge.edge.loading import deployments_of
from ethoedge.edge.service import ProcessSignals
from ethoedge.recordings.deployments import Deployments, wearers
from ethoedge.signals.sensors import ACCELERATION, CHANNELS

log = logging.getLogger("ethoedge")
_HEADER = ",".join(("animal", "time", *CHANNELS, "label")).encode() + b"\n"
_SCALES = 10.0 ** np.array([4, 6, 6, 6, 3, 3, 3, 3])  # the decimals of time and CHANNELS
_OWN_FILE = re.compile(r"samples-(\d{6,})\.csv")
_FLUSH_S, _FLUSH_BYTES = 2.0, 1 << 20


class Recorder:
    def __init__(self, settings: RecordSettings, deployments: Deployments) -> None:
        self.folder, self.deployments = Path(settings.folder), deployments
        self.folder.mkdir(parents=True, exist_ok=True)
        self._max_bytes = settings.max_mb * 1e6
        self._file_bytes = min(settings.file_mb * 1e6, self._max_bytes / 4)
        self._file: BinaryIO | None = None
        self._held, self._flushed = bytearray(), time.monotonic()
        self.samples = self.deleted_files = 0
        self.problem = ""

    def add(self, piece: TagSamples, clock_step: float) -> None:
        if not len(piece.times):
            return
        tag, times = piece.source.name, piece.times + clock_step * (not piece.source.utc)
        table = np.full((len(times), len(_SCALES)), np.nan)
        table[:, 0], table[:, [1 + CHANNELS.index(name) for name in piece.channels]] = times, piece.values
        rows = (np.rint(table * _SCALES) / _SCALES).tolist()
        for animal, span in wearers(self.deployments, tag, times.tolist()):
            csv.writer(cell := io.StringIO(), lineterminator=",").writerow([spreadsheet_safe(animal or tag)])
            name = cell.getvalue().encode()
            # A JSON encoder writes numbers faster than % does.
            numbers = msgspec.json.encode(rows[span])[2:-2].replace(b"null", b"")
            self._held += name + numbers.replace(b"],[", b",\n" + name) + b",\n"
        self.samples += len(times)

    def flush(self, now: bool = False) -> None:
        if not (now or len(self._held) > _FLUSH_BYTES or time.monotonic() - self._flushed > _FLUSH_S):
            return
        data, self._held, self._flushed = bytes(self._held), bytearray(), time.monotonic()
        while data:
            whole_lines = 0
            try:
                file = self._file or self._next_file()
                whole_lines = file.tell()
                cut = data.rfind(b"\n", 0, max(0, int(self._file_bytes) - whole_lines)) + 1
                cut = cut or (data.index(b"\n") + 1) * (whole_lines == len(_HEADER))
                if file.write(data[:cut]) < cut:
                    raise OSError("no space left on the device")
                if data := data[cut:]:
                    self.close()
                self.problem = ""
            except OSError as error:
                if not self.problem:
                    log.error("cannot record: %s", error)
                self.problem = f"cannot record: {error}"
                if self._file:
                    with suppress(OSError):
                        self._file.truncate(self._file.seek(whole_lines))
                return

    def _next_file(self) -> BinaryIO:
        """Make room for one more file by deleting our oldest. No other file is touched."""
        own = sorted(
            (int(match[1]), path) for path in self.folder.iterdir() if (match := _OWN_FILE.fullmatch(path.name))
        )
        used = sum(path.stat().st_size for _, path in own)
        for _, oldest in own:
            if used + self._file_bytes <= self._max_bytes:
                break
            used -= oldest.stat().st_size
            oldest.unlink()
            self.deleted_files += 1
            log.warning("deleted %s to stay under %g MB", oldest, self._max_bytes / 1e6)
        path = self.folder / f"samples-{own[-1][0] + 1 if own else 1:06d}.csv"
        try:
            path.write_bytes(_HEADER)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self._file = path.open("ab", buffering=0)
        return self._file

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


def record(config: Sources, seconds: float | None, signals: ProcessSignals) -> Recorder:
    """Record with no bundle, until stopped."""
    assert config.record
    for port in config.ports:
        if port.protocol != "framed" and not (port.rate or {"time", "millis"} & set(port.columns)):
            raise UserError(f"{port.protocol} samples carry no time; give their rate with --rate")
    intake, recorder = Intake(config, ACCELERATION.channels, None), Recorder(config.record, deployments_of(config))
    intake.start()
    deadline = time.monotonic() + (seconds or float("inf"))
    stopping = False
    with task("Recording") as progress:
        while not stopping or intake.backlog:
            if stopping := signals.stop or time.monotonic() > deadline:
                intake.stop()
            time.sleep(0.02)
            for piece in intake.pieces():
                recorder.add(piece, intake.clock_step())
            recorder.flush()
            progress.rename(f"Recorded {recorder.samples:,} samples of {len(intake.sources):,} tags")
    recorder.flush(now=True)
    recorder.close()
    return recorder

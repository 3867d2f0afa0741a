"""A folder of numbered CSV files under a cap on their size."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ethoedge.edge.config import BYTES_PER_MB, RecordSettings

log = logging.getLogger("ethoedge")

_OWN_FILE = re.compile(r"samples-(?P<number>\d{6,})\.csv")
_LEAST_FILES = 4  # so that deleting one loses at most a quarter of the recording


class SampleFiles:
    """Appends whole lines. When a file is full the next one starts, and the oldest is deleted to make room.

    Attributes:
        deleted: How many files that has deleted.
        problem: Why the last lines were lost; empty if they were not.
    """

    def __init__(self, settings: RecordSettings, header: bytes) -> None:
        """`settings` has the folder and the sizes, and `header` is the first line of each file."""
        self._folder = Path(settings.folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._header = header
        self._max_bytes = settings.max_mb * BYTES_PER_MB
        self._file_bytes = min(settings.file_mb * BYTES_PER_MB, self._max_bytes / _LEAST_FILES)
        self._file: BinaryIO | None = None
        self.deleted = 0
        self.problem = ""

    def append(self, lines: bytes) -> None:
        """Write `lines`, each with its newline. If the disk fails they are lost, and nothing is raised."""
        try:
            while lines:
                lines = self._fill(self._file or self._next_file(), lines)
                if lines:
                    self.close()
                self.problem = ""
        except OSError as error:
            if not self.problem:
                log.error("cannot record: %s", error)
            self.problem = f"cannot record: {error}"

    def close(self) -> None:
        """Close the open file. Any more lines start the next one."""
        if self._file:
            self._file.close()
            self._file = None

    def _fill(self, file: BinaryIO, lines: bytes) -> bytes:
        """Write the lines that fit in the file, and return the rest."""
        size = file.tell()
        room = max(0, int(self._file_bytes) - size)
        fitting = lines.rfind(b"\n", 0, room) + 1
        if not fitting and size == len(self._header):  # A file takes one line, however small its cap.
            fitting = lines.index(b"\n") + 1
        try:
            if file.write(lines[:fitting]) < fitting:
                raise OSError("no space left on the device")
        except OSError:
            with suppress(OSError):  # Leave no half line.
                file.seek(size)
                file.truncate(size)
            raise
        return lines[fitting:]

    def _next_file(self) -> BinaryIO:
        earlier = self._own_files()
        self._make_room(list(earlier.values()))
        path = self._folder / f"samples-{max(earlier, default=0) + 1:06d}.csv"
        try:
            path.write_bytes(self._header)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self._file = path.open("ab", buffering=0)
        return self._file

    def _own_files(self) -> dict[int, Path]:
        """By number, oldest first. No other file in the folder is ever touched."""
        found = {}
        for path in self._folder.iterdir():
            match = _OWN_FILE.fullmatch(path.name)
            if match:
                found[int(match["number"])] = path
        return dict(sorted(found.items()))

    def _make_room(self, oldest_first: list[Path]) -> None:
        """Delete files until one more fits under the cap."""
        used = sum(path.stat().st_size for path in oldest_first)
        for oldest in oldest_first:
            if used + self._file_bytes <= self._max_bytes:
                return
            used -= oldest.stat().st_size
            oldest.unlink()
            self.deleted += 1
            log.warning("deleted %s to stay under %g MB", oldest, self._max_bytes / BYTES_PER_MB)

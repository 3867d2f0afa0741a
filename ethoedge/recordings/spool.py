"""The temporary file in which samples wait, so that memory stays bounded."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

_IN_MEMORY_BYTES = 32 << 20  # A larger spool moves to the disk.


class Spool:
    """Arrays at offsets. Threads may use it at once.

    Args:
        path: A new file that other machines can reach, so that the spool can be pickled; None for one of its own.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path:
            path.touch()
        else:
            self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - lives as long as its series
            weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        assert self._path
        return Spool, (self._path,)

    def append(self, *arrays: np.ndarray) -> int:
        """Write contiguous `arrays` end to end, and give the offset of the first."""
        with self._opened() as file:
            offset = file.seek(0, 2)
            for array in arrays:
                file.write(array.data)
        return offset

    def overwrite(self, offset: int, array: np.ndarray) -> None:
        """Put a contiguous `array` in place of what is at `offset`."""
        with self._opened() as file:
            file.seek(offset)
            file.write(array.data)

    def fill(self, *places: tuple[int, np.ndarray]) -> None:
        """Read into the contiguous array of each of `places`, from its offset."""
        with self._opened() as file:
            for offset, array in places:
                file.seek(offset)
                file.readinto(array.data)  # type: ignore[attr-defined]

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self._lock:
            if self._path is None:
                yield self._file
                return
            with self._path.open("r+b") as file:  # An archive has more files than a process may keep open.
                yield file

"""SQLite's write-ahead log, read as bytes. The layout is in https://sqlite.org/fileformat2.html.

SQLite stops at the first bad frame of a log, and does not say that it has given up the commits after it.
"""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

_HEADER = struct.Struct(">I4xI4x8s2I")  # magic, page size, salt, checksum
_FRAME_HEADER = struct.Struct(">2I8s2I")  # page number, the file's pages if this is a commit, salt, checksum
_SUMMED_HEADER_BYTES = 24
_SUMMED_FRAME_HEADER_BYTES = 8
_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}  # of the checksums, by magic
_WORD_MASK = 0xFFFFFFFF
PAGE_BYTES = 4096  # SQLite's default, which the gateway keeps


class LoggedPages(NamedTuple):
    """Where in a log the newest copy of each page starts, by page number."""

    committed: dict[int, int]  # up to the first bad frame
    stranded: dict[int, int]  # committed after it
    is_broken: bool  # whether commits are lost, and not merely unfinished


def log_of(database: Path) -> Path:
    """The path of the log that belongs to `database`."""
    return database.with_name(f"{database.name}-wal")


def logged_pages(database: Path) -> LoggedPages:
    """What the log of `database` holds; nothing if it has none."""
    log = log_of(database)
    if not log.exists() or log.stat().st_size < _HEADER.size + _FRAME_HEADER.size + PAGE_BYTES:
        return LoggedPages({}, {}, is_broken=False)
    with log.open("rb") as file:
        header = file.read(_HEADER.size)
        magic, page_bytes, salt, *checksum = _HEADER.unpack(header)
        order = _BYTE_ORDERS.get(magic)
        if not order or _checksum(header[:_SUMMED_HEADER_BYTES], order, [0, 0]) != checksum:
            return LoggedPages({}, {}, is_broken=True)
        return _read_frames(file, page_bytes, order, salt, checksum)


def _read_frames(file: BinaryIO, page_bytes: int, order: str, salt: bytes, checksum: list[int]) -> LoggedPages:
    committed: dict[int, int] = {}
    stranded: dict[int, int] = {}
    uncommitted: dict[int, int] = {}
    past_bad_frame = False
    frame_bytes = _FRAME_HEADER.size + page_bytes
    while len(frame := file.read(frame_bytes)) == frame_bytes:
        number, is_commit, frame_salt, *stated = _FRAME_HEADER.unpack_from(frame)
        summed = frame[:_SUMMED_FRAME_HEADER_BYTES] + frame[_FRAME_HEADER.size :]
        if frame_salt == salt and _checksum(summed, order, checksum) == stated:
            uncommitted[number] = file.tell() - page_bytes
            if is_commit:
                (stranded if past_bad_frame else committed).update(uncommitted)
                uncommitted.clear()
        else:
            past_bad_frame = True
        checksum = stated
    return LoggedPages(committed, stranded, is_broken=bool(stranded))


def _checksum(content: bytes, order: str, so_far: list[int]) -> list[int]:
    first, second = so_far
    for even, odd in struct.iter_unpack(f"{order}2I", content):
        first = (first + even + second) & _WORD_MASK
        second = (second + odd + first) & _WORD_MASK
    return [first, second]

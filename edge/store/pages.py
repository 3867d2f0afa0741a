"""The rows of an SQLite file, read from its bytes. The layout is in https://sqlite.org/fileformat2.html.

SQLite reads nothing of a file whose first page is bad, and no row below a bad page of a tree.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ethoedge.edge.store.write_ahead_log import PAGE_BYTES, log_of

SCHEMA_PAGE = 1
_MAGIC = b"SQLite format 3\0"
_FILE_HEADER = struct.Struct(">16s16x2I20xi36x")  # magic, first trunk of the free list, free pages, user version
_PAGE_HEADER = struct.Struct(">B2xH3x")  # type, cells
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_POINTER = struct.Struct(">I")  # to a page
_TRUNK_HEADER = struct.Struct(">2I")  # next trunk, free pages listed

# How much of a row stays on its page, before the rest goes to a chain of overflow pages.
_MOST_LOCAL_BYTES = PAGE_BYTES - 35
_LEAST_LOCAL_BYTES = (PAGE_BYTES - 12) * 32 // 255 - 23
_OVERFLOW_BYTES = PAGE_BYTES - _POINTER.size

# A value's serial type says how it is stored.
_CONSTANTS = {0: None, 8: 0, 9: 1}
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_FLOAT_TYPE = 7
_FLOAT = struct.Struct(">d")
_FIRST_STRING_TYPE = 12
_LONGEST_VARINT = 8  # A ninth byte is for numbers that no row of the gateway's has.

_MALFORMED = (ValueError, IndexError, struct.error)


class RawRow(NamedTuple):
    """A row of some table."""

    rowid: int
    values: tuple  # An INTEGER PRIMARY KEY is None here, since the rowid stands for it.


class _Branch(NamedTuple):
    """A page of a tree, and the rowids that its parent says it has."""

    number: int
    above: float = -math.inf
    up_to: float = math.inf


class PageTree(NamedTuple):
    """As much of a table or an index as can be reached from its root."""

    leaves: list[int]
    stale: list[int]  # leaves with rows that do not belong there, as when a write to them was lost
    bad: list[_Branch]
    entries: int | None  # None if some of its pages are stale or bad


class DatabasePages:
    """A database file that is only read. Close SQLite's connection to it first, since closing this drops its locks.

    Attributes:
        version: The file's user version; None if its header is bad.
    """

    def __init__(self, path: Path, logged: Mapping[int, int]) -> None:
        """Open the file at `path`. The `logged` pages come from these offsets in its write-ahead log instead."""
        self._file = path.open("rb", buffering=0)
        self._log = log_of(path).open("rb", buffering=0) if logged else self._file
        self._logged = logged
        self._numbers = sorted({*range(1, path.stat().st_size // PAGE_BYTES + 1), *logged})
        magic, self._first_trunk, self._free_count, version = _FILE_HEADER.unpack_from(self._page(SCHEMA_PAGE))
        self.version: int | None = version if magic == _MAGIC else None

    def close(self) -> None:
        """Close the files."""
        self._file.close()
        self._log.close()

    def _page(self, number: int) -> bytes:
        """Zeros stand for what is absent or cannot be read."""
        file = self._log if number in self._logged else self._file
        try:
            file.seek(self._logged.get(number, (number - 1) * PAGE_BYTES))
            return file.read(PAGE_BYTES).ljust(PAGE_BYTES, b"\0")
        except OSError:
            return bytes(PAGE_BYTES)

    def live_leaves(self, roots: Iterable[int]) -> Iterator[int]:
        """The leaves of the tables with these `roots`, and then the pages that may hang below a bad one of theirs."""
        trees = [self.tree(root) for root in roots]
        for tree in trees:
            yield from tree.leaves
        reached = {leaf for tree in trees for leaf in [*tree.leaves, *tree.stale]}
        bad = [branch for tree in trees for branch in tree.bad]
        for number in self._in_use():
            if number not in reached:
                page = self._page(number)
                with suppress(*_MALFORMED):
                    _, cells = _cells(page, number)
                    if not all(_is_stale(page, cells, branch) for branch in bad):
                        yield number

    def _in_use(self) -> list[int]:
        """The pages that are not free; none if that cannot be told. A free page may still show deleted rows."""
        if self.version is None:
            return []
        free: set[int] = set()
        trunk = self._first_trunk
        while trunk and trunk not in free:
            free.add(trunk)
            page = self._page(trunk)
            trunk, listed = _TRUNK_HEADER.unpack_from(page)
            try:
                free.update(struct.unpack_from(f">{listed}I", page, _TRUNK_HEADER.size))
            except struct.error:
                return []
        if trunk or len(free) != self._free_count or 0 in free:
            return []
        return [number for number in self._numbers if number not in free]

    def tree(self, root: int) -> PageTree:
        """The table or index whose first page is `root`."""
        leaves = []
        stale = []
        bad = []
        entries = 0
        waiting = [_Branch(root)]
        seen = set()
        while waiting:
            branch = waiting.pop()
            page = self._page(branch.number)
            try:
                page_type, cells = _cells(page, branch.number)
                if branch.number in seen:
                    raise ValueError("a loop")
                seen.add(branch.number)
                if page_type in (_TABLE_INTERIOR, _INDEX_INTERIOR):
                    waiting += reversed(_children(page, branch))
                elif page_type == _TABLE_LEAF and _is_stale(page, cells, branch):
                    stale.append(branch.number)
                else:
                    leaves.append(branch.number)
                if page_type != _TABLE_INTERIOR:
                    entries += len(cells)
            except _MALFORMED:
                bad.append(branch)
        return PageTree(leaves, stale, bad, None if stale or bad else entries)

    def rows(self, number: int) -> Iterator[RawRow]:
        """The rows that can be read on the page with this `number`; none unless it is a leaf of a table."""
        page = self._page(number)
        try:
            page_type, cells = _cells(page, number)
        except _MALFORMED:
            return
        if page_type == _TABLE_LEAF:
            for cell in cells:
                with suppress(*_MALFORMED):
                    yield self._row(page, cell)

    def _row(self, page: bytes, cell: int) -> RawRow:
        size, position = _varint(page, cell)
        rowid, position = _varint(page, position)
        if size <= _MOST_LOCAL_BYTES:
            return RawRow(rowid, _values(page[position : position + size]))
        local = _LEAST_LOCAL_BYTES + (size - _LEAST_LOCAL_BYTES) % _OVERFLOW_BYTES
        if local > _MOST_LOCAL_BYTES:
            local = _LEAST_LOCAL_BYTES
        record = bytearray(page[position : position + local])
        (following,) = _POINTER.unpack_from(page, position + local)
        seen = set()
        while following and following not in seen:
            seen.add(following)
            overflow = self._page(following)
            if not any(overflow):
                raise ValueError("a blank page")
            (following,) = _POINTER.unpack_from(overflow)
            record += overflow[_POINTER.size :]
        if following:
            raise ValueError("a loop")
        return RawRow(rowid, _values(bytes(record[:size])))


def _header_start(number: int) -> int:
    return _FILE_HEADER.size if number == SCHEMA_PAGE else 0


def _cells(page: bytes, number: int) -> tuple[int, tuple[int, ...]]:
    """A page's type, and where each of its cells starts."""
    start = _header_start(number)
    page_type, count = _PAGE_HEADER.unpack_from(page, start)
    if page_type in (_TABLE_INTERIOR, _INDEX_INTERIOR):
        start += _POINTER.size  # to the last child
    elif page_type not in (_TABLE_LEAF, _INDEX_LEAF):
        raise ValueError("no page of a tree")
    cells = struct.unpack_from(f">{count}H", page, start + _PAGE_HEADER.size)
    if max(cells, default=0) >= PAGE_BYTES:
        raise ValueError("a cell outside its page")
    return page_type, cells


def _children(page: bytes, parent: _Branch) -> list[_Branch]:
    page_type, cells = _cells(page, parent.number)
    pointers = [*cells, _header_start(parent.number) + _PAGE_HEADER.size]
    numbers = [_POINTER.unpack_from(page, pointer)[0] for pointer in pointers]
    if page_type == _INDEX_INTERIOR:
        return [_Branch(number) for number in numbers]
    bounds = [parent.above, *(_varint(page, cell + _POINTER.size)[0] for cell in cells), parent.up_to]
    if bounds != sorted(bounds):  # The page is partly garbled, so its keys prove nothing.
        return [parent._replace(number=number) for number in numbers]
    return [_Branch(number, above, up_to) for number, (above, up_to) in zip(numbers, pairwise(bounds))]


def _is_stale(page: bytes, cells: tuple[int, ...], leaf: _Branch) -> bool:
    """Whether none of its rows belongs in it. A bad sector garbles only some."""
    for cell in cells:
        with suppress(*_MALFORMED):
            _, after_size = _varint(page, cell)
            if leaf.above < _varint(page, after_size)[0] <= leaf.up_to:
                return False
    return bool(cells)


def _varint(content: bytes, start: int) -> tuple[int, int]:
    """A number of seven bits a byte, and the position after it."""
    value = 0
    for position in range(start, start + _LONGEST_VARINT):
        byte = content[position]
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, position + 1
    raise ValueError("too long a number")


def _values(record: bytes) -> tuple:
    header_bytes, in_header = _varint(record, 0)
    values: list[object] = []
    end = header_bytes
    while in_header < header_bytes:
        serial_type, in_header = _varint(record, in_header)
        start = end
        if serial_type >= _FIRST_STRING_TYPE:
            length, is_text = divmod(serial_type - _FIRST_STRING_TYPE, 2)
            end += length
            values.append(record[start:end].decode() if is_text else record[start:end])
        elif serial_type in _INTEGER_BYTES:
            end += _INTEGER_BYTES[serial_type]
            values.append(int.from_bytes(record[start:end], signed=True))
        elif serial_type == _FLOAT_TYPE:
            end += _FLOAT.size
            values.extend(_FLOAT.unpack_from(record, start))
        elif serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
        else:
            raise ValueError("no such serial type")
    if end != len(record):
        raise ValueError("a record of the wrong length")
    return tuple(values)

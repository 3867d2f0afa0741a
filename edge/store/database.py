"""SQLite as the gateway uses it: new files, older formats, and disks that fail."""

import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ethoedge.core.formats import StoredFormat
from ethoedge.edge.store.pages import RawRow
from ethoedge.edge.store.write_ahead_log import PAGE_BYTES, log_of

IN_MEMORY = ":memory:"
_EMPTY = 0  # the version that SQLite gives a new file
_LOCK_WAIT_S = 1
_JOURNAL_BYTES = 4 << 20
_CACHE_KIB = 256  # The kernel caches the files too.
_PRIMARY_CODE = 0xFF  # the part of an extended error code
_NO_ACCESS = {sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY}
_NOT_THE_FILES_FAULT = _NO_ACCESS | {
    sqlite3.SQLITE_AUTH,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
}
_BAD_SECTOR = {sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_SHORT_READ, sqlite3.SQLITE_IOERR_CORRUPTFS}


class SoundRow(NamedTuple):
    """A row of a damaged file that is fit to keep."""

    table: str
    values: tuple


@dataclass(frozen=True)
class DatabaseKind:
    """One of the gateway's databases."""

    file_name: str  # in the state folder
    stored_format: StoredFormat[sqlite3.Connection]
    tables: str  # the SQL that makes them, in this release's format
    synchronous: Literal["FULL", "NORMAL"]  # With FULL, a commit outlives a power cut.
    # Tells a row's table by its values alone, in any format that can be upgraded; None if the row is not sound.
    recognise: Callable[[RawRow], SoundRow | None]


def open_database(path: Path | str, kind: DatabaseKind) -> sqlite3.Connection:
    """Open a database for writing. A new one gets its tables, and an older one is upgraded.

    Args:
        path: The file, or IN_MEMORY.
        kind: What it holds.

    Raises:
        UserError: It is from a newer release.
        sqlite3.Error: It is damaged, or the disk does not allow it.
    """
    connection = sqlite3.connect(path, timeout=_LOCK_WAIT_S)
    try:
        _prepare(connection, kind, path)
    except BaseException:
        connection.close()
        raise
    return connection


def is_damage(error: Exception) -> bool:
    """Whether `error` comes of what a database holds, and not of a disk that is full, locked or read-only."""
    if isinstance(error, sqlite3.ProgrammingError):
        return False
    code = _error_code(error)
    return code in _BAD_SECTOR or code & _PRIMARY_CODE not in _NOT_THE_FILES_FAULT


def _error_code(error: Exception) -> int:
    """Python's own errors, as for text that is not UTF-8, have none."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)


@contextmanager
def read_database(path: Path, kind: DatabaseKind) -> Iterator[sqlite3.Connection]:
    """The database at `path`, in this release's format for its `kind`. The file is never written."""
    with _connect_read_only(path) as stored:
        if not _needs_upgrade(stored, kind, path):
            yield stored
            return
        with closing(sqlite3.connect(IN_MEMORY)) as copy:
            stored.backup(copy)
            _upgrade(copy, kind, path)
            yield copy


@contextmanager
def _connect_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """SQLite makes files beside a database that nobody has open. Where it may not, a copy is read."""
    with ExitStack() as stack:
        try:
            stored = stack.enter_context(closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)))
            read_pragma(stored, "user_version")
        except sqlite3.OperationalError as error:
            if _error_code(error) & _PRIMARY_CODE not in _NO_ACCESS:
                raise
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
            shutil.copyfile(path, copy)
            if log_of(path).exists():
                shutil.copyfile(log_of(path), log_of(copy))
            stored = stack.enter_context(closing(sqlite3.connect(copy)))
        yield stored


def read_pragma(connection: sqlite3.Connection, name: str) -> int:
    """The number that the pragma called `name` has on `connection`."""
    (value,) = connection.execute(f"PRAGMA {name}").fetchone()
    return value


def _prepare(connection: sqlite3.Connection, kind: DatabaseKind, path: Path | str) -> None:
    if _needs_upgrade(connection, kind, path):
        _upgrade(connection, kind, path)
    connection.executescript(
        f"PRAGMA page_size={PAGE_BYTES};"
        "PRAGMA journal_mode=WAL;"
        f"PRAGMA synchronous={kind.synchronous};"
        f"PRAGMA journal_size_limit={_JOURNAL_BYTES};"
        f"PRAGMA cache_size=-{_CACHE_KIB};"
    )
    if read_pragma(connection, "user_version") == _EMPTY:
        connection.executescript(f"BEGIN; {kind.tables}; PRAGMA user_version={kind.stored_format.version}; COMMIT;")


def _needs_upgrade(connection: sqlite3.Connection, kind: DatabaseKind, path: Path | str) -> bool:
    """Refuses a version that this release cannot read."""
    version = read_pragma(connection, "user_version")
    if version == _EMPTY:
        return False
    if version < _EMPTY:
        raise sqlite3.DatabaseError(f"no release wrote format {version}")
    kind.stored_format.require_readable(version, path)
    return version < kind.stored_format.version


def _upgrade(connection: sqlite3.Connection, kind: DatabaseKind, path: Path | str) -> None:
    """Run the migrations and set the new version, all or nothing."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.set_authorizer(_deny_commits)
        try:
            kind.stored_format.upgraded(connection, read_pragma(connection, "user_version"), path)
        finally:
            connection.set_authorizer(None)
        connection.execute(f"PRAGMA user_version={kind.stored_format.version}")


def _deny_commits(action: int, *_: str | None) -> int:
    """A migration that commits, as `executescript` does unasked, could leave a file between two versions."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK

"""SQLite as the gateway uses it: new files, older formats, and disks that fail."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.formats import StoredFormat

IN_MEMORY = ":memory:"
_EMPTY = 0  # the version that SQLite gives a new file
_LOCK_WAIT_S = 1
_JOURNAL_BYTES = 4 << 20
_CACHE_KIB = 256  # The kernel caches the files too.


@dataclass(frozen=True)
class DatabaseKind:
    """One of the gateway's databases."""

    file_name: str  # in the state folder
    stored_format: StoredFormat[sqlite3.Connection]
    tables: str  # the SQL that makes them, in this release's format
    synchronous: Literal["FULL", "NORMAL"]  # With FULL, a commit outlives a power cut.


class OpenedDatabase(NamedTuple):
    """A database on disk, or one in memory that stands in for it."""

    connection: sqlite3.Connection
    problem: str  # why memory stands in; empty if it does not


def open_database(path: Path | str, kind: DatabaseKind) -> sqlite3.Connection:
    """Open a database for writing. A new one gets its tables, and an older one is upgraded.

    Args:
        path: The file, or IN_MEMORY.
        kind: What it holds.

    Raises:
        UserError: It is damaged, or from a newer release.
        sqlite3.OperationalError: The disk does not allow it.
    """
    connection = sqlite3.connect(path, timeout=_LOCK_WAIT_S)
    try:
        _prepare(connection, kind, path)
    except BaseException:
        connection.close()
        raise
    return connection


def open_or_improvise(folder: Path, kind: DatabaseKind) -> OpenedDatabase:
    """Open the database of this `kind` in `folder`. A disk that is full at boot must not stop classification."""
    path = folder / kind.file_name
    try:
        return OpenedDatabase(open_database(path, kind), problem="")
    except sqlite3.OperationalError as error:
        problem = f"cannot open {path} ({error}); free space and restart"
        return OpenedDatabase(open_database(IN_MEMORY, kind), problem)


@contextmanager
def read_database(path: Path, kind: DatabaseKind) -> Iterator[sqlite3.Connection]:
    """The database at `path`, in this release's format for its `kind`. The file is never written."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as stored:
        if not _needs_upgrade(stored, kind, path):
            yield stored
            return
        with closing(sqlite3.connect(IN_MEMORY)) as copy:
            stored.backup(copy)
            _upgrade(copy, kind, path)
            yield copy


def read_pragma(connection: sqlite3.Connection, name: str) -> int:
    """The number that the pragma called `name` has on `connection`."""
    (value,) = connection.execute(f"PRAGMA {name}").fetchone()
    return value


def _prepare(connection: sqlite3.Connection, kind: DatabaseKind, path: Path | str) -> None:
    try:
        if _needs_upgrade(connection, kind, path):
            _upgrade(connection, kind, path)
        connection.executescript(
            "PRAGMA journal_mode=WAL;"
            f"PRAGMA synchronous={kind.synchronous};"
            f"PRAGMA journal_size_limit={_JOURNAL_BYTES};"
            f"PRAGMA cache_size=-{_CACHE_KIB};"
        )
        if read_pragma(connection, "user_version") == _EMPTY:
            connection.executescript(f"BEGIN; {kind.tables}; PRAGMA user_version={kind.stored_format.version}; COMMIT;")
    except sqlite3.OperationalError:
        raise  # the disk's fault, and not the file's
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path} is damaged ({error}); move it aside, and the gateway starts a new one") from None


def _needs_upgrade(connection: sqlite3.Connection, kind: DatabaseKind, path: Path | str) -> bool:
    """Refuses a version that this release cannot read."""
    version = read_pragma(connection, "user_version")
    if version == _EMPTY:
        return False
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

"""SQLite as the gateway uses it."""

import sqlite3
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.formats import refuse_newer

FORMAT = 1


def check_format(connection: sqlite3.Connection, path: Path | str) -> None:
    refuse_newer(path, "state", connection.execute("PRAGMA user_version").fetchone()[0], FORMAT)


def open_database(path: Path | str, tables: str, synchronous: str) -> sqlite3.Connection:
    try:
        connection = sqlite3.connect(path, timeout=1)
        check_format(connection, path)
        connection.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous}; PRAGMA journal_size_limit={4 << 20};"
            "PRAGMA cache_size=-256;"  # KiB; the kernel caches the files too
        )
        if not connection.execute("PRAGMA user_version").fetchone()[0]:
            connection.executescript(f"BEGIN; {tables}; PRAGMA user_version={FORMAT}; COMMIT;")
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path} is damaged ({error}); move it aside, and the gateway starts a new one") from None
    return connection


def open_or_improvise(path: Path, tables: str, synchronous: str) -> tuple[sqlite3.Connection, str]:
    """A disk that is full at boot must not stop classification. The text says why memory stands in, if it does."""
    try:
        return open_database(path, tables, synchronous), ""
    except sqlite3.OperationalError as error:
        return open_database(":memory:", tables, "OFF"), f"cannot open {path} ({error}); free space and restart"

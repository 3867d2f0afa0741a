"""A database that looks after itself: it is salvaged when it is damaged, and opened once the disk allows."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ethoedge.core.errors import UserError
from ethoedge.edge.store.database import IN_MEMORY, DatabaseKind, is_damage, open_database
from ethoedge.edge.store.salvage import Salvaged, finish_salvage, salvage, set_aside_path
from ethoedge.edge.store.write_ahead_log import logged_pages

log = logging.getLogger("ethoedge")

RETRY_S = 2.0  # between tries of a disk that has failed
_REST_RATIO = 30  # of the wait after a failed salvage to the time that it took
_CHECKED_BYTES = 64 << 20  # A larger file would delay the start, so its damage is left to be met.
_Result = TypeVar("_Result")


class StorageError(Exception):
    """The disk does not allow it for now."""


class MendingDatabase:
    """One of the gateway's databases. It is closed until `open` or `run`.

    Args:
        folder: The state folder; None for a database in memory.
        kind: What it holds.
        on_open: Called with each new connection, before anything else uses it.
        on_salvage: Called after each salvage.
    """

    def __init__(
        self,
        folder: Path | None,
        kind: DatabaseKind,
        on_open: Callable[[sqlite3.Connection], None],
        on_salvage: Callable[[Salvaged], None],
    ) -> None:
        self._path = folder / kind.file_name if folder else None
        self._kind = kind
        self._on_open = on_open
        self._on_salvage = on_salvage
        self._connection: sqlite3.Connection | None = None
        self._damage = ""  # that has been met, and not yet mended
        self._failure = ""  # of the last try to open it
        self._next_try = -math.inf  # by `time.monotonic()`

    def open(self) -> str:
        """Open it now unless it is open, and give the reason if the disk does not allow that.

        Raises:
            UserError: It is from a newer release.
        """
        if self._connection:
            return ""
        began = time.monotonic()
        try:
            self._connection = self._connect_or_salvage()
            self._failure = ""
        except (sqlite3.Error, OSError) as error:
            self._failure = f"cannot {'mend' if self._damage else 'open'} {self._path} ({error})"
            self._next_try = time.monotonic() + max(RETRY_S, _REST_RATIO * (time.monotonic() - began))
        return self._failure

    def hurry(self) -> None:
        """Have the next `run` try to open it, however lately that failed."""
        if self._next_try < math.inf:
            self._next_try = -math.inf

    def run(self, operation: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """The result of an `operation`, which is all or nothing. If it meets damage, it is run again after a salvage.

        Raises:
            StorageError: The disk does not allow it.
        """
        for _ in range(2):
            connection = self._opened()
            try:
                return operation(connection)
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not is_damage(error):
                    raise StorageError(str(error)) from error
                self._damage = str(error)
                self.disconnect()
        self._failure = f"{self._path} is damaged again ({self._damage})"
        self._next_try = time.monotonic() + RETRY_S * _REST_RATIO
        raise StorageError(self._failure)

    def close(self) -> None:
        """Close it for good. From now on, `run` fails."""
        self.disconnect()
        self._failure = "it is closed"
        self._next_try = math.inf

    def disconnect(self) -> None:
        """Close the connection until the next `run`."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def damage_report(self, lost: str) -> str:
        """What to tell the user after a salvage, given what was `lost` in words."""
        assert self._path
        return f"{self._path.name} was damaged, and is set aside as {set_aside_path(self._path).name}; lost: {lost}"

    def _opened(self) -> sqlite3.Connection:
        if not self._connection and time.monotonic() >= self._next_try:
            try:
                self.open()
            except UserError as error:  # The disk hid it at the start, and by now tags are being served.
                self._failure = str(error)
                self._next_try = math.inf
        if not self._connection:
            raise StorageError(self._failure)
        return self._connection

    def _connect_or_salvage(self) -> sqlite3.Connection:
        if self._path is None:
            return self._connect()
        finish_salvage(self._path)
        if not self._damage and self._path.exists() and logged_pages(self._path).is_broken:
            self._damage = "a bad frame in its log"
        if not self._damage:
            try:
                return self._connect()
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if not is_damage(error):
                    raise
                self._damage = str(error)
        if not self._failure:
            log.error("%s is damaged (%s); saving what can be read", self._path, self._damage)
        self._path.touch()  # What was deleted under a running gateway is salvaged as empty.
        salvaged = salvage(self._path, self._kind)
        self._damage = ""
        self._on_salvage(salvaged)
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = open_database(self._path or IN_MEMORY, self._kind)
        try:
            if self._path and self._path.stat().st_size <= _CHECKED_BYTES:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise sqlite3.DatabaseError(" ".join(verdict.split()))
            self._on_open(connection)
        except BaseException:
            connection.close()
            raise
        return connection

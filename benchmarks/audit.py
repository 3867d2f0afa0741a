"""An independent record of what a running daemon has stored in its outbox."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ethoedge.edge.events import MessageKind
from ethoedge.edge.store.outbox import OUTBOX_DATABASE

_IS_ROUTINE = f"kind < {MessageKind.RETAINED:d}"


class AuditedOutbox:
    """An outbox in which SQLite itself copies every routine event that the daemon stores, in the same transaction."""

    def __init__(self, state_folder: Path) -> None:
        self._path = state_folder / OUTBOX_DATABASE.file_name
        self._stored: dict[str, dict] = {}
        self._read_up_to = 0  # a rowid

    def _rows(self, statement: str) -> list[tuple]:
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True)) as connection:
            return connection.execute(statement).fetchall()

    def begin(self) -> None:
        """Start to copy, unless that goes on already. The daemon may have replaced a damaged file, or not yet."""
        with suppress(sqlite3.DatabaseError):
            if not self._rows("SELECT 1 FROM sqlite_master WHERE name = 'copy'"):
                self._read_up_to = 0
                self._rows("CREATE TABLE IF NOT EXISTS audit (payload BLOB)")
                self._rows(
                    f"CREATE TRIGGER copy AFTER INSERT ON events WHEN new.{_IS_ROUTINE} "
                    "BEGIN INSERT INTO audit VALUES (new.payload); END"
                )

    def end(self) -> None:
        """Leave the file of a stopped daemon with only its own pages, so that damage falls on those."""
        self.stored()
        for statement in ("DROP TRIGGER IF EXISTS copy", "DROP TABLE IF EXISTS audit", "VACUUM"):
            self._rows(statement)

    def is_empty(self) -> bool:
        """Whether no event of any kind waits."""
        return not self._rows("SELECT 1 FROM events LIMIT 1")

    def waiting_ids(self) -> set[str]:
        """The routine events that the broker has not accepted."""
        return {json.loads(row[0])["id"] for row in self._rows(f"SELECT payload FROM events WHERE {_IS_ROUTINE}")}

    def stored(self) -> dict[str, dict]:
        """Every routine event that was ever stored, by id."""
        with suppress(sqlite3.DatabaseError):
            for rowid, payload in self._rows(f"SELECT rowid, payload FROM audit WHERE rowid > {self._read_up_to}"):
                event = json.loads(payload)
                self._stored[event["id"]] = event
                self._read_up_to = rowid
        return self._stored

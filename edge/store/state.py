"""What the gateway has learnt: candidates and each tag's memory. Raw windows and features only, so any bundle fits."""

import logging
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.memory import TagMemory
from ethoedge.discovery.records import record_type
from ethoedge.edge.store.database import check_format, open_or_improvise
from ethoedge.signals.spec import SignalSpec

log = logging.getLogger("ethoedge")
FILE = "state.db"
_TABLES = """
CREATE TABLE identity (id TEXT);
CREATE TABLE candidates (id TEXT PRIMARY KEY, archived TEXT, body BLOB);
CREATE TABLE tags (tag TEXT PRIMARY KEY, animal TEXT, last_seen REAL);
CREATE TABLE memories (tag TEXT PRIMARY KEY, body BLOB)
"""


class _StoredMemory(msgspec.Struct):
    signal: SignalSpec
    seen: int
    unjudged: int
    recent: bytes
    opening: bytes
    unusual: bytes
    history: bytes


class StateStore:
    def __init__(self, folder: Path) -> None:
        import fcntl  # Windows lacks it, and a workstation there may still read a copied state folder.

        folder.mkdir(parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise UserError(f"another gateway is using {folder}; stop it, or give this one its own --state") from None
        self._db, self._improvised = open_or_improvise(folder / FILE, _TABLES, "FULL")
        self.problem = self._improvised
        known = self._db.execute("SELECT id FROM identity").fetchone()
        self.identity: str = known[0] if known else secrets.token_hex(4)
        if not known:
            self._write("INSERT INTO identity VALUES (?)", self.identity)

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def _write(self, statement: str, *values: object, durable: bool = True) -> bool:
        try:
            self._db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            with self._db:
                self._db.execute(statement, values)
        except sqlite3.Error as error:
            if not self.problem:
                log.error("cannot save state: %s", error)
            self.problem = f"cannot save state: {error}"
            return False
        self.problem = self._improvised
        return True

    def candidates(self) -> dict[str, tuple[Candidate, bool]]:
        """Each with whether it is open. Archived ones come back if a lesson is undone or their signal returns."""
        rows = self._db.execute("SELECT id, archived, body FROM candidates WHERE archived IS NOT 'displaced'")
        return {name: (msgspec.msgpack.decode(body, type=Candidate), not archived) for name, archived, body in rows}

    def save_candidate(self, candidate: Candidate, archived: str | None = None) -> bool:
        return self._write(
            "REPLACE INTO candidates VALUES (?, ?, ?)", candidate.id, archived, msgspec.msgpack.encode(candidate)
        )

    def tags(self) -> dict[str, tuple[str | None, float]]:
        return {tag: (animal, seen) for tag, animal, seen in self._db.execute("SELECT * FROM tags")}

    def note_tag(self, tag: str, animal: str | None, last_seen: float) -> bool:
        return self._write("REPLACE INTO tags VALUES (?, ?, ?)", tag, animal, last_seen, durable=False)

    def forget_tag(self, tag: str) -> None:
        for table in ("tags", "memories"):
            self._write(f"DELETE FROM {table} WHERE tag = ?", tag, durable=False)

    def save_memory(self, tag: str, signal: SignalSpec, memory: TagMemory) -> bool:
        arrays = (part.tobytes() for part in (memory.recent, memory.opening, memory.unusual, memory.history))
        body = msgspec.msgpack.encode(_StoredMemory(signal, memory.seen, memory.unjudged, *arrays))
        return self._write("REPLACE INTO memories VALUES (?, ?)", tag, body, durable=False)

    def memory(self, tag: str, signal: SignalSpec) -> TagMemory | None:
        row = self._db.execute("SELECT body FROM memories WHERE tag = ?", (tag,)).fetchone()
        if row is None or (stored := msgspec.msgpack.decode(row[0], type=_StoredMemory)).signal != signal:
            return None
        memory = TagMemory(kind := record_type(signal))
        recent, memory.opening, memory.unusual = (
            np.frombuffer(part, kind).copy() for part in (stored.recent, stored.opening, stored.unusual)
        )
        memory.restore(
            stored.seen, recent, np.frombuffer(stored.history, np.float16).reshape(-1, *kind["descriptors"].shape)
        )
        memory.unjudged = stored.unjudged
        return memory


def stored_candidates(folder: Path, archived: bool = False) -> list[Candidate]:
    """Read a gateway's candidates, whether or not it is running."""
    path = folder / FILE
    if not path.exists():
        raise UserError(f"{folder} is not a gateway's state folder: it has no {FILE}")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            check_format(connection, path)
            rows = connection.execute("SELECT body FROM candidates WHERE ? OR archived IS NULL", (archived,))
            return [msgspec.msgpack.decode(body, type=Candidate) for (body,) in rows]
    except (sqlite3.Error, msgspec.MsgspecError) as error:
        raise UserError(f"cannot read {path}: {error}") from None

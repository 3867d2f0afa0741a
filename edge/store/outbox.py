"""Events wait here, on disk, until the broker has accepted them."""

import sqlite3
from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.edge.events import Behaviour, Kind, Message, Window
from ethoedge.edge.store.database import open_database, open_or_improvise

FILE = "outbox.db"
_RETAINED = f"kind >= {Kind.RETAINED:d}"
_TABLES = f"""
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, kind INTEGER, topic TEXT, payload BLOB);
CREATE UNIQUE INDEX latest ON events (topic) WHERE {_RETAINED};
CREATE INDEX urgent ON events (seq) WHERE {_RETAINED}
"""
_ROW_OVERHEAD = 24
_FOLD_ROWS = 2000
_MEMORY_BYTES = 16 << 20


class Stored(NamedTuple):
    seq: int
    kind: int
    topic: str
    payload: bytes


def fold(windows: Iterable[Window]) -> list[Window]:
    """Join windows that touch and agree."""
    bouts: list[Window] = []
    for window in windows:
        last = bouts[-1] if bouts else None
        if (
            last
            and last.behaviour == window.behaviour
            and abs(window.start - last.end) < 0.1 * (window.end - window.start) / window.count
        ):
            total = last.count + window.count
            last.confidence = round((last.confidence * last.count + window.confidence * window.count) / total, 4)
            last.end, last.novelty, last.count = window.end, max(last.novelty, window.novelty), total
        else:
            bouts.append(window)
    return bouts


class Outbox:
    def __init__(self, connection: sqlite3.Connection, max_bytes: float, counts: Counter[str]) -> None:
        self._db, self._max_bytes, self._counts = connection, max_bytes, counts
        self._page_bytes = connection.execute("PRAGMA page_size").fetchone()[0]
        self._empty_bytes = 8 * self._page_bytes  # tables and indexes take this with nothing in them
        self._folded_to = 0
        self._unchecked = max_bytes
        self.pending: int = connection.execute("SELECT count(*) FROM events").fetchone()[0]
        self.accepted: set[int] = set()  # to delete with the next write

    @classmethod
    def on_disk(cls, folder: Path, max_bytes: float, counts: Counter[str]) -> tuple["Outbox", str]:
        connection, problem = open_or_improvise(folder / FILE, _TABLES, "NORMAL")
        return cls(connection, min(max_bytes, _MEMORY_BYTES) if problem else max_bytes, counts), problem

    @classmethod
    def in_memory(cls, counts: Counter[str]) -> "Outbox":
        return cls(open_database(":memory:", _TABLES, "OFF"), _MEMORY_BYTES, counts)

    def close(self) -> None:
        self._db.close()

    def write(self, messages: list[Message], in_flight: Container[int] = ()) -> None:
        """Store messages and delete the accepted ones, all or nothing."""
        if not (messages or self.accepted):
            return
        with self._db:
            gone = self._db.executemany("DELETE FROM events WHERE seq = ?", zip(self.accepted)).rowcount
            retained = {message.topic: message for message in messages if message.kind >= Kind.RETAINED}
            gone += self._db.executemany(f"DELETE FROM events WHERE topic = ? AND {_RETAINED}", zip(retained)).rowcount
            rows = [*(message for message in messages if message.kind < Kind.RETAINED), *retained.values()]
            self._db.executemany("INSERT INTO events (kind, topic, payload) VALUES (?, ?, ?)", rows)
        self.pending += len(rows) - gone
        self.accepted.clear()
        self._unchecked += sum(len(row.payload) + len(row.topic) + _ROW_OVERHEAD for row in rows)
        if self._unchecked > self._max_bytes / 200:
            self._unchecked = 0
            self._keep_under_cap(in_flight)

    def supersede(self, messages: list[Message]) -> None:
        """Give up retained messages whose successors are stored elsewhere."""
        for message in messages if self.pending else ():
            if message.kind >= Kind.RETAINED:
                older = self._db.execute(f"SELECT seq FROM events WHERE topic = ? AND {_RETAINED}", (message.topic,))
                self.accepted.update(seq for (seq,) in older)

    def after(self, seq: int, retained: bool, limit: int) -> list[Stored]:
        which = _RETAINED if retained else f"NOT {_RETAINED}"
        rows = self._db.execute(f"SELECT * FROM events WHERE seq > ? AND {which} ORDER BY seq LIMIT ?", (seq, limit))
        return list(map(Stored._make, rows))

    def used_bytes(self) -> int:
        pages, free = (self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count"))
        return max(0, (pages - free) * self._page_bytes - self._empty_bytes)

    def _keep_under_cap(self, in_flight: Container[int]) -> None:
        try:
            while self.used_bytes() > self._max_bytes and (self._fold_oldest(in_flight) or self._drop_oldest()):
                pass
        except sqlite3.Error:  # The messages are stored; trimming is tried again with the next ones.
            self._unchecked = self._max_bytes

    def _fold_oldest(self, in_flight: Container[int]) -> bool:
        query = "SELECT seq, topic, payload FROM events WHERE seq > ? AND kind = ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (self._folded_to, Kind.WINDOWS, _FOLD_ROWS)).fetchall()
        groups: dict[tuple, list[tuple[int, Behaviour]]] = {}
        for seq, topic, payload in rows:
            if seq not in in_flight:
                event = msgspec.json.decode(payload, type=Behaviour)
                groups.setdefault((topic, event.bundle, event.animal), []).append((seq, event))
        with self._db:
            for (topic, *_), events in groups.items():
                seq, last = events[-1]
                last.id, last.windows = f"{last.id}-bouts", fold(w for _, event in events for w in event.windows)
                self._db.executemany("DELETE FROM events WHERE seq = ?", [(old,) for old, _ in events])
                self._db.execute(
                    "INSERT INTO events VALUES (?, ?, ?, ?)", (seq, Kind.BOUTS, topic, msgspec.json.encode(last))
                )
        folded = sum(map(len, groups.values()))
        self.pending -= folded - len(groups)
        self._counts["folded"] += folded
        self._folded_to = rows[-1][0] if rows else self._folded_to
        return bool(rows)

    def _drop_oldest(self) -> bool:
        for kind in Kind:
            with self._db:
                oldest = "SELECT seq FROM events WHERE kind = ? ORDER BY seq LIMIT ?"
                count = 1 if kind >= Kind.RETAINED else max(1, self.pending // 100)
                dropped = self._db.execute(f"DELETE FROM events WHERE seq IN ({oldest})", (kind, count)).rowcount
            if dropped:
                self.pending -= dropped
                self._counts["dropped"] += dropped
                return True
        return False

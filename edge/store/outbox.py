"""Events wait here, on disk, until the broker has accepted them."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Container
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.core import formats
from ethoedge.edge.events import Behaviour, Message, MessageKind
from ethoedge.edge.store.database import IN_MEMORY, DatabaseKind, open_database, open_or_improvise, read_pragma
from ethoedge.edge.store.folding import fold

_IS_RETAINED = f"kind >= {MessageKind.RETAINED:d}"
OUTBOX_DATABASE = DatabaseKind(
    file_name="outbox.db",
    stored_format=formats.OUTBOX,
    tables=f"""
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, kind INTEGER, topic TEXT, payload BLOB);
CREATE UNIQUE INDEX latest ON events (topic) WHERE {_IS_RETAINED};
CREATE INDEX urgent ON events (seq) WHERE {_IS_RETAINED}
""",
    synchronous="NORMAL",
)
_ANY_SEQ = 1 << 62
_DELETE_BY_SEQ = "DELETE FROM events WHERE seq = ?"

_MEMORY_BYTES = 16 << 20  # the cap on an outbox in memory
_EMPTY_PAGES = 8  # The tables and indexes take this many with nothing in them.
_ROW_OVERHEAD_BYTES = 24
_CHECKS_PER_CAP = 200  # The size is checked each time that this fraction of the cap has been written.
_FOLDED_AT_ONCE = 2000  # rows
_DROPS_TO_EMPTY = 100  # Routine events are dropped in lots of this fraction of all that wait.


class OutboxRow(NamedTuple):
    """A stored message."""

    seq: int  # counts up in the order of storing
    kind: int  # a MessageKind
    topic: str
    payload: bytes


class OpenedOutbox(NamedTuple):
    """An outbox on disk, or one in memory that stands in for it."""

    outbox: "Outbox"
    problem: str  # why memory stands in; empty if it does not


class _FoldingKey(NamedTuple):
    """What the events that are folded into one must share."""

    topic: str
    bundle: str
    animal: str | None


class Outbox:
    """A queue of messages under a cap on its size. Get one from `on_disk` or `in_memory`.

    Attributes:
        pending: How many messages it holds, counting the accepted ones that the next write deletes.
    """

    def __init__(self, connection: sqlite3.Connection, max_bytes: float, counts: Counter[str]) -> None:
        self._db = connection
        self._max_bytes = max_bytes
        self._counts = counts
        self._page_bytes = read_pragma(connection, "page_size")
        self._accepted: set[int] = set()
        self._folded_up_to = 0  # a seq
        self._unchecked_bytes = max_bytes  # so that the first write checks the size
        self.pending: int
        (self.pending,) = connection.execute("SELECT count(*) FROM events").fetchone()

    @classmethod
    def on_disk(cls, folder: Path, max_bytes: float, counts: Counter[str]) -> OpenedOutbox:
        """Open a gateway's outbox.

        Args:
            folder: Its state folder.
            max_bytes: Past this, windows are folded into bouts, and then the oldest events are dropped.
            counts: Its "folded" and "dropped" are raised by the events that this happens to.
        """
        opened = open_or_improvise(folder, OUTBOX_DATABASE)
        if opened.problem:
            max_bytes = min(max_bytes, _MEMORY_BYTES)
        return OpenedOutbox(cls(opened.connection, max_bytes, counts), opened.problem)

    @classmethod
    def in_memory(cls, counts: Counter[str]) -> "Outbox":
        """A small outbox that needs no disk. `counts` is as for `on_disk`."""
        return cls(open_database(IN_MEMORY, OUTBOX_DATABASE), _MEMORY_BYTES, counts)

    def close(self) -> None:
        """Close the database. Accepted messages that no write has deleted stay, and are sent again."""
        self._db.close()

    @property
    def unaccepted(self) -> int:
        """How many messages the broker has yet to accept."""
        return self.pending - len(self._accepted)

    def accept(self, seq: int) -> None:
        """Have the next write delete the message numbered `seq`."""
        self._accepted.add(seq)

    def is_accepted(self, seq: int) -> bool:
        """Whether the message numbered `seq` only waits to be deleted."""
        return seq in self._accepted

    def write(self, messages: list[Message], in_flight: Container[int] = ()) -> None:
        """Store messages and delete the accepted ones, all or nothing.

        Args:
            messages: A retained one replaces any older one on its topic.
            in_flight: The seqs that await the broker's answer, and so must not be folded.
        """
        if not (messages or self._accepted):
            return
        routine = [message for message in messages if message.kind < MessageKind.RETAINED]
        latest = {message.topic: message for message in messages if message.kind >= MessageKind.RETAINED}
        added = [*routine, *latest.values()]
        with self._db:
            accepted = self._db.executemany(_DELETE_BY_SEQ, [(seq,) for seq in self._accepted]).rowcount
            replaced = self._db.executemany(
                f"DELETE FROM events WHERE topic = ? AND {_IS_RETAINED}", [(topic,) for topic in latest]
            ).rowcount
            self._db.executemany("INSERT INTO events (kind, topic, payload) VALUES (?, ?, ?)", added)
        self.pending += len(added) - accepted - replaced
        self._accepted.clear()

        self._unchecked_bytes += sum(len(new.payload) + len(new.topic) + _ROW_OVERHEAD_BYTES for new in added)
        if self._unchecked_bytes > self._max_bytes / _CHECKS_PER_CAP:
            self._unchecked_bytes = 0
            self._keep_under_cap(in_flight)

    def supersede(self, messages: list[Message]) -> None:
        """Give up the retained messages that these `messages`, which are stored elsewhere, replace."""
        if not self.pending:
            return
        for message in messages:
            if message.kind >= MessageKind.RETAINED:
                older = self._db.execute(f"SELECT seq FROM events WHERE topic = ? AND {_IS_RETAINED}", (message.topic,))
                self._accepted.update(seq for (seq,) in older)

    @property
    def last_seq(self) -> int:
        """The number of the newest message; 0 if there is none."""
        (seq,) = self._db.execute("SELECT max(seq) FROM events").fetchone()
        return seq or 0

    def after(
        self, seq: int, retained: bool, limit: int, *, up_to: int = _ANY_SEQ, barred: Collection[str] = ()
    ) -> list[OutboxRow]:
        """The next messages to send, oldest first.

        Args:
            seq: Only those after this one; 0 for all.
            retained: Whether to give the retained ones, or the others.
            limit: The most to give.
            up_to: The last seq to look at, which bounds the time spent passing over barred topics.
            barred: Topics to pass over.
        """
        wanted = _IS_RETAINED if retained else f"NOT {_IS_RETAINED}"
        query = f"""
            SELECT seq, kind, topic, payload FROM events
            WHERE seq > ? AND seq <= ? AND {wanted} AND topic NOT IN (SELECT value FROM json_each(?))
            ORDER BY seq LIMIT ?"""
        barred_json = msgspec.json.encode(list(barred)).decode()
        return list(map(OutboxRow._make, self._db.execute(query, (seq, up_to, barred_json, limit))))

    def used_bytes(self) -> int:
        """The space that the messages take."""
        pages = read_pragma(self._db, "page_count") - read_pragma(self._db, "freelist_count")
        return max(0, pages - _EMPTY_PAGES) * self._page_bytes

    def _keep_under_cap(self, in_flight: Container[int]) -> None:
        try:
            while self.used_bytes() > self._max_bytes:
                made_progress = self._fold_oldest(in_flight) or self._drop_oldest()
                if not made_progress:
                    return
        except sqlite3.Error:  # The messages are stored; trimming is tried again with the next ones.
            self._unchecked_bytes = self._max_bytes

    def _fold_oldest(self, in_flight: Container[int]) -> bool:
        """Replace the oldest events of windows by one of bouts for each tag. False if there are none left."""
        query = "SELECT seq, topic, payload FROM events WHERE seq > ? AND kind = ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (self._folded_up_to, MessageKind.WINDOWS, _FOLDED_AT_ONCE)).fetchall()
        if not rows:
            return False
        groups: dict[_FoldingKey, dict[int, Behaviour]] = {}  # each with its events by seq
        for seq, topic, payload in rows:
            if seq not in in_flight:
                event = msgspec.json.decode(payload, type=Behaviour)
                groups.setdefault(_FoldingKey(topic, event.bundle, event.animal), {})[seq] = event
        self._replace_with_bouts(groups)
        self._folded_up_to = max(seq for seq, _, _ in rows)
        return True

    def _replace_with_bouts(self, groups: dict[_FoldingKey, dict[int, Behaviour]]) -> None:
        """Each group's bouts take the place of its last event."""
        streams = [[window for event in events.values() for window in event.windows] for events in groups.values()]
        with self._db:
            for (key, events), bouts in zip(groups.items(), fold(streams)):
                last_seq = max(events)
                last = events[last_seq]
                payload = msgspec.json.encode(msgspec.structs.replace(last, id=f"{last.id}-bouts", windows=bouts))
                self._db.executemany(_DELETE_BY_SEQ, [(seq,) for seq in events])
                self._db.execute(
                    "INSERT INTO events VALUES (?, ?, ?, ?)", (last_seq, MessageKind.BOUTS, key.topic, payload)
                )
        folded = sum(len(events) for events in groups.values())
        self.pending -= folded - len(groups)
        self._counts["folded"] += folded

    def _drop_oldest(self) -> bool:
        """Delete some of the least valuable kind of message. False if there are none left."""
        statement = "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE kind = ? ORDER BY seq LIMIT ?)"
        for kind in MessageKind:
            lot = 1 if kind >= MessageKind.RETAINED else max(1, self.pending // _DROPS_TO_EMPTY)
            with self._db:
                dropped = self._db.execute(statement, (kind, lot)).rowcount
            if dropped:
                self.pending -= dropped
                self._counts["dropped"] += dropped
                return True
        return False

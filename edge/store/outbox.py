"""Events wait here, on disk, until the broker has accepted them."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Collection, Container
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.edge.events import Message, MessageKind
from ethoedge.edge.store.database import read_pragma
from ethoedge.edge.store.folding import fold_events
from ethoedge.edge.store.mending import MendingDatabase, StorageError
from ethoedge.edge.store.outbox_rows import (
    HELD,
    IS_RETAINED,
    OUTBOX_DATABASE,
    SENT_UP_TO,
    OutboxRow,
    checked_rows,
    read_counters,
    write_counters,
)
from ethoedge.edge.store.salvage import Salvaged
from ethoedge.edge.store.sent_marks import SentMarks
from ethoedge.edge.store.write_ahead_log import PAGE_BYTES

log = logging.getLogger("ethoedge")

_ANY_SEQ = 1 << 62
_DELETE_BY_SEQ = "DELETE FROM events WHERE seq = ?"
_INSERT = "INSERT INTO events VALUES (?, ?, ?, ?)"

_MEMORY_BYTES = 16 << 20  # the cap on an outbox in memory
_EMPTY_PAGES = 8  # The tables and indexes take this many with nothing in them.
_ROW_OVERHEAD_BYTES = 24
_CHECKS_PER_CAP = 200  # The size is checked each time that this fraction of the cap has been written.
_FOLDED_AT_ONCE = 2000  # rows
_DROPS_TO_EMPTY = 100  # Routine events are dropped in lots of this fraction of all that wait.
_MOVED_AT_ONCE = 200  # rows
_SENDING_AHEAD = 1000  # Seqs are noted as sent this far ahead, so that sending seldom waits for a write.


class OpenedOutbox(NamedTuple):
    """An outbox on disk."""

    outbox: "Outbox"
    problem: str  # why it cannot be used yet; empty if it can


class Outbox:
    """A queue of messages under a cap on its size. Get one from `on_disk` or `in_memory`.

    An event of windows that `after` has handed out may have reached a subscriber, so it is never folded under a new id.
    A salvage keeps every seq. While the disk keeps the database from opening, it gives no messages.

    Attributes:
        pending: How many messages it holds, counting the accepted ones that the next write deletes.
        damage: What damage to its file has cost in this run; empty if there has been none.
        has_withheld: Whether a read has failed, so that a sender may have passed over messages.
    """

    def __init__(self, folder: Path | None, max_bytes: float, counts: Counter[str]) -> None:
        self._database = MendingDatabase(folder, OUTBOX_DATABASE, self._take_stock, self._count_losses)
        self._folder = folder
        self._max_bytes = max_bytes
        self._counts = counts
        self._accepted: set[int] = set()
        self._superseded: set[str] = set()  # topics, whose rows are yet to be looked up
        self._newest_seq = 0
        self._folded_up_to = 0  # a seq
        self._unchecked_bytes = max_bytes  # so that the first write checks the size
        self._has_opened = False
        self._sent = SentMarks()
        self._noted_as_sent = 0  # the mark in the database
        self._lost = 0
        self._lost_is_known = True
        self.pending = 0
        self.damage = ""
        self.has_withheld = False

    @classmethod
    def on_disk(cls, folder: Path, max_bytes: float, counts: Counter[str]) -> OpenedOutbox:
        """Open a gateway's outbox.

        Args:
            folder: Its state folder.
            max_bytes: Past this, windows are folded into bouts, and then the oldest events are dropped.
            counts: Its "folded" and "dropped" are raised by the events that this happens to. Damaged ones are dropped.
        """
        outbox = cls(folder, max_bytes, counts)
        return OpenedOutbox(outbox, problem=outbox._database.open())

    @classmethod
    def in_memory(cls, counts: Counter[str]) -> "Outbox":
        """A small outbox that needs no disk. `counts` is as for `on_disk`."""
        return cls(None, _MEMORY_BYTES, counts)

    def _take_stock(self, db: sqlite3.Connection) -> None:
        (self.pending,) = db.execute("SELECT count(*) FROM events").fetchone()
        (last_seq,) = db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()
        counters = read_counters(db)
        self._newest_seq = max(self._newest_seq, last_seq, counters.get("events", 0))
        self._noted_as_sent = counters.get(SENT_UP_TO, 0)
        if not self._has_opened:
            (first_seq,) = db.execute("SELECT min(seq) FROM events WHERE kind = ?", (MessageKind.WINDOWS,)).fetchone()
            if_not_noted = (first_seq or 0) + _SENDING_AHEAD  # The oldest are sent first.
            self._sent.restore(min(counters.get(SENT_UP_TO, if_not_noted), last_seq))
        self._has_opened = True

    def _count_losses(self, salvaged: Salvaged) -> None:
        kept = salvaged.kept["events"]
        lost = salvaged.lost["events"]
        if self._has_opened:  # so its rows have been counted.
            lost = self.pending - kept
        elif lost is None and HELD in salvaged.counters:
            lost = salvaged.counters[HELD] - kept
        self._lost_is_known &= lost is not None
        lost = max(0, lost or 0)
        self.pending = kept
        self._lost += lost
        self._counts["dropped"] += lost
        in_words = f"{self._lost} events" if self._lost_is_known else "an unknown number of events"
        self.damage = self._database.damage_report(in_words)
        log.error("%s", self.damage)

    def hurry(self) -> None:
        """Have the next write try the disk, however lately that failed."""
        self._database.hurry()

    def close(self) -> None:
        """Close the database. Accepted messages that no write has deleted stay, and are sent again."""
        with suppress(StorageError):
            self._database.run(lambda db: self._note_sent(db, ahead=0))
        self._database.close()

    def reopened(self) -> "Outbox":
        """Close this outbox, and give its successor, which a sender goes through from the start."""
        self.close()
        successor = Outbox(self._folder, self._max_bytes, self._counts)
        successor._lost = self._lost
        successor._lost_is_known = self._lost_is_known
        successor.damage = self.damage
        successor.has_withheld = bool(successor._database.open())
        return successor

    @property
    def unaccepted(self) -> int:
        """How many messages the broker has yet to accept."""
        return max(0, self.pending - len(self._accepted))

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

        Raises:
            StorageError: The disk does not allow it.
        """
        if messages or self._accepted:
            self._database.run(lambda db: self._write(db, messages))
            self._keep_under_cap(in_flight)

    def _write(self, db: sqlite3.Connection, messages: list[Message], already_sent: Container[Message] = ()) -> None:
        self._accept_superseded(db)
        routine = [message for message in messages if message.kind < MessageKind.RETAINED]
        latest = {message.topic: message for message in messages if message.kind >= MessageKind.RETAINED}
        added = [(seq, *new) for seq, new in enumerate([*routine, *latest.values()], self._newest_seq + 1)]
        if already_sent:
            self._sent.mark(OutboxRow._make(row) for row, new in zip(added, routine) if new in already_sent)
        with db:
            accepted = db.executemany(_DELETE_BY_SEQ, [(seq,) for seq in self._accepted]).rowcount
            replaced = db.executemany(
                f"DELETE FROM events WHERE topic = ? AND {IS_RETAINED}", [(topic,) for topic in latest]
            ).rowcount
            db.executemany(_INSERT, added)
            self._commit(db, held=self.pending + len(added) - accepted - replaced)
        self._newest_seq += len(added)
        self._accepted.clear()
        self._unchecked_bytes += sum(len(payload) + len(topic) + _ROW_OVERHEAD_BYTES for _, _, topic, payload in added)

    def _commit(self, db: sqlite3.Connection, held: int, ahead: int = _SENDING_AHEAD) -> None:
        """End a transaction after which the outbox holds this many rows."""
        sent = self._sent.highest + (ahead if self._sent.has_sent else 0)
        write_counters(db, {HELD: held, SENT_UP_TO: sent})
        db.commit()
        self.pending = held
        self._noted_as_sent = sent

    def _note_sent(self, db: sqlite3.Connection, ahead: int = _SENDING_AHEAD) -> None:
        with db:
            self._commit(db, self.pending, ahead)

    def move_to(self, other: "Outbox", staying: Container[int], in_flight: Container[int]) -> None:
        """Hand the unaccepted messages over to another outbox, oldest first.

        Args:
            other: Takes them.
            staying: The seqs to keep here.
            in_flight: The seqs of `other` that await the broker's answer.

        Raises:
            StorageError: Its disk does not allow it. What it has not taken stays here.
        """
        query = "SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        last_seq = 0
        while rows := self._rows(query, (last_seq, _MOVED_AT_ONCE)):
            last_seq = rows[-1].seq
            moving = [row for row in rows if row.seq not in self._accepted and row.seq not in staying]
            messages = [Message(MessageKind(row.kind), row.topic, row.payload) for row in moving]
            if messages:
                sent = {message for message, row in zip(messages, moving) if self._sent.covers(row)}
                other._database.run(partial(other._write, messages=messages, already_sent=sent))
                other._keep_under_cap(in_flight)
                self._accepted.update(row.seq for row in moving)
        self.write([])

    def try_disk(self) -> None:
        """Delete the accepted messages, or write a little to no purpose. Raises StorageError if that fails."""
        self._database.run(self._try_disk)

    def _try_disk(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute(f"PRAGMA user_version={OUTBOX_DATABASE.stored_format.version}")
        self._write(db, [])

    def supersede(self, messages: list[Message]) -> None:
        """Give up the retained messages that these `messages`, which are stored elsewhere, replace."""
        if self.pending or not self._has_opened:
            self._superseded.update(message.topic for message in messages if message.kind >= MessageKind.RETAINED)
        if self._superseded:
            with suppress(StorageError):
                self._database.run(self._accept_superseded)

    def _accept_superseded(self, db: sqlite3.Connection) -> None:
        for topic in self._superseded:
            older = db.execute(f"SELECT seq FROM events WHERE topic = ? AND {IS_RETAINED}", (topic,))
            self._accepted.update(seq for (seq,) in older)
        self._superseded.clear()

    @property
    def last_seq(self) -> int:
        """The number of the newest message; 0 if there is none."""
        return self._seq("SELECT max(seq) FROM events")

    def next_seq(self, seq: int) -> int:
        """The number of the first message after `seq`, which is not handed out by this; 0 if there is none."""
        return self._seq("SELECT min(seq) FROM events WHERE seq > ?", seq)

    def _seq(self, query: str, *values: int) -> int:
        try:
            (seq,) = self._database.run(lambda db: db.execute(query, values).fetchone())
        except StorageError:
            self.has_withheld = True
            return 0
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
        # "IS NOT TRUE" lets a zeroed row through, whose values are all null, so that the damage is met.
        wanted = IS_RETAINED if retained else f"({IS_RETAINED}) IS NOT TRUE"
        query = f"""
            SELECT seq, kind, topic, payload FROM events
            WHERE seq > ? AND seq <= ? AND {wanted} AND (topic IN (SELECT value FROM json_each(?))) IS NOT TRUE
            ORDER BY seq LIMIT ?"""
        barred_json = msgspec.json.encode(list(barred)).decode()
        try:
            rows = self._rows(query, (seq, up_to, barred_json, limit))
        except StorageError:
            self.has_withheld = True
            return []
        self._sent.mark(rows)
        if rows and self._sent.highest > self._noted_as_sent:
            with suppress(StorageError):  # A full disk must not stop the sending.
                self._database.run(self._note_sent)
        return rows

    def _rows(self, query: str, values: tuple) -> list[OutboxRow]:
        def read(db: sqlite3.Connection) -> list[OutboxRow]:
            self._accept_superseded(db)
            return checked_rows(db.execute(query, values))

        return self._database.run(read)

    def used_bytes(self) -> int:
        """The space that the messages take."""
        pages = self._database.run(lambda db: read_pragma(db, "page_count") - read_pragma(db, "freelist_count"))
        return max(0, pages - _EMPTY_PAGES) * PAGE_BYTES

    def _keep_under_cap(self, in_flight: Container[int]) -> None:
        if self._unchecked_bytes <= self._max_bytes / _CHECKS_PER_CAP:
            return
        with suppress(StorageError):  # The messages are stored; trimming is tried again with the next ones.
            while self.used_bytes() > self._max_bytes:
                made_progress = self._database.run(lambda db: self._fold_oldest(db, in_flight) or self._drop_oldest(db))
                if not made_progress:
                    break
            self._unchecked_bytes = 0

    def _fold_oldest(self, db: sqlite3.Connection, in_flight: Container[int]) -> bool:
        """Replace the oldest events of windows by one of bouts for each tag. False if there are none left."""
        query = "SELECT * FROM events WHERE seq > ? AND kind = ? ORDER BY seq LIMIT ?"
        start = max(self._folded_up_to, self._sent.earlier)
        rows = checked_rows(db.execute(query, (start, MessageKind.WINDOWS, _FOLDED_AT_ONCE)))
        if not rows:
            return False
        folded = fold_events(row for row in rows if row.seq not in in_flight and not self._sent.covers(row))
        replaced = [(seq,) for event in folded for seq in event.replaces]
        with db:
            db.executemany(_DELETE_BY_SEQ, replaced)
            db.executemany(_INSERT, [event.row for event in folded])
            self._commit(db, held=self.pending - len(replaced) + len(folded))
        self._counts["folded"] += len(replaced)
        self._folded_up_to = max(row.seq for row in rows)
        return True

    def _drop_oldest(self, db: sqlite3.Connection) -> bool:
        """Delete some of the least valuable kind of message. False if there are none left."""
        statement = "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE kind = ? ORDER BY seq LIMIT ?)"
        for kind in MessageKind:
            lot = 1 if kind >= MessageKind.RETAINED else max(1, self.pending // _DROPS_TO_EMPTY)
            with db:
                dropped = db.execute(statement, (kind, lot)).rowcount
                self._commit(db, held=self.pending - dropped)
            if dropped:
                self._counts["dropped"] += dropped
                return True
        return False

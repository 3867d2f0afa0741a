"""What the outbox's database holds, and how to tell a sound row from a garbled one."""

import re
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ethoedge.core import formats
from ethoedge.edge.events import MessageKind
from ethoedge.edge.store.database import DatabaseKind, SoundRow
from ethoedge.edge.store.pages import RawRow
from ethoedge.edge.store.salvage import COUNTERS

IS_RETAINED = f"kind >= {MessageKind.RETAINED:d}"
# The outbox's counters share a page with SQLite's own, which each write changes anyway.
HELD = "held"  # how many rows there are, so that a salvage knows what it has lost
SENT_UP_TO = "sent up to"  # No event of windows after this seq has been handed out.

_KINDS = frozenset(MessageKind)
_TOPIC = re.compile(r"[^\x00+#]+")
_JSON = msgspec.json.Decoder(msgspec.Raw)  # checks the syntax, and builds nothing


class OutboxRow(NamedTuple):
    """A stored message."""

    seq: int  # counts up in the order of storing
    kind: int  # a MessageKind
    topic: str
    payload: bytes


def checked_rows(rows: Iterable[tuple]) -> list[OutboxRow]:
    """The `rows` of a query. SQLite has no checksums, so it gives what a bad sector has left of a row."""
    checked = list(map(OutboxRow._make, rows))
    if not all(map(_is_sound, checked)):
        raise sqlite3.DatabaseError("an event is garbled")
    return checked


def read_counters(connection: sqlite3.Connection) -> dict[str, int]:
    """The counters in the outbox that `connection` has open. An outbox of release 0.2.0 has only SQLite's."""
    return dict(connection.execute(f"SELECT name, seq FROM {COUNTERS} WHERE typeof(seq) = 'integer'"))


def write_counters(connection: sqlite3.Connection, counters: dict[str, int]) -> None:
    """Set these `counters`, in the transaction that `connection` has open."""
    for name, value in counters.items():
        if not connection.execute(f"UPDATE {COUNTERS} SET seq = ? WHERE name = ?", (value, name)).rowcount:
            connection.execute(f"INSERT INTO {COUNTERS} VALUES (?, ?)", (name, value))


def _is_sound(row: OutboxRow) -> bool:
    if not (row.kind in _KINDS and isinstance(row.topic, str) and isinstance(row.payload, bytes)):
        return False
    return _TOPIC.fullmatch(row.topic) is not None and _is_whole(row.payload, row.kind)


def _is_whole(payload: bytes, kind: int) -> bool:
    """A retained message may be plain text, or empty. Damage to JSON may have taken either of its ends."""
    if kind >= MessageKind.RETAINED and not (payload.startswith(b"{") or payload.endswith(b"}")):
        return payload.isascii()
    try:
        _JSON.decode(payload)
    except msgspec.DecodeError:
        return False
    return b"\0" not in payload


def _recognise(raw: RawRow) -> SoundRow | None:
    match raw.values:
        case (None, kind, topic, payload) if _is_sound(row := OutboxRow(raw.rowid, kind, topic, payload)):
            return SoundRow("events", row)
        case (name, int()) if name == SENT_UP_TO:
            return SoundRow(COUNTERS, raw.values)
    return None


OUTBOX_DATABASE = DatabaseKind(
    file_name="outbox.db",
    stored_format=formats.OUTBOX,
    tables=f"""
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, kind INTEGER, topic TEXT, payload BLOB);
CREATE UNIQUE INDEX latest ON events (topic) WHERE {IS_RETAINED};
CREATE INDEX urgent ON events (seq) WHERE {IS_RETAINED}
""",
    synchronous="NORMAL",
    recognise=_recognise,
)

"""What the gateway has learnt: candidates, each tag's memory and a sample of the herd.

It holds raw windows and features only, so any bundle fits.
"""

import logging
import math
import secrets
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

import msgspec
import numpy as np

from ethoedge.core import formats
from ethoedge.core.errors import UserError
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.memory import MemoryContents, TagMemory
from ethoedge.discovery.records import record_type
from ethoedge.discovery.sample import HerdSample, SampledBlock
from ethoedge.edge.store.database import IN_MEMORY, DatabaseKind, SoundRow, open_database, read_database
from ethoedge.edge.store.mending import RETRY_S, MendingDatabase, StorageError
from ethoedge.edge.store.pages import RawRow
from ethoedge.edge.store.salvage import Salvaged, copy_sound_rows
from ethoedge.signals.spec import SignalSpec

log = logging.getLogger("ethoedge")

_KEY_COLUMNS = {"identity": "id", "candidates": "id", "tags": "tag", "memories": "tag", "sample": "signal"}  # by table
# What to call a table's rows when they are lost. A new identity costs nothing.
_ROW_NAMES = {"candidates": "candidates", "tags": "tags", "memories": "tags' memories", "sample": "herd samples"}

# A user has named or dismissed it; the bundle has another signal; it made room for a newer one; or a survey dropped it.
ArchiveReason = Literal["settled", "other signal", "displaced", "unlisted"]


class KnownCandidate(NamedTuple):
    """A candidate that the gateway has found at some time."""

    candidate: Candidate
    is_open: bool  # and not archived


class KnownTag(NamedTuple):
    """A tag that the gateway has heard at some time."""

    animal: str | None
    last_seen: float  # UTC seconds


class _StoredMemory(msgspec.Struct):
    """A `TagMemory` as it is stored, with each array as its bytes."""

    signal: SignalSpec
    seen: int
    unjudged: int
    recent: bytes
    opening: bytes
    unusual: bytes
    history: bytes


class _StoredSample(msgspec.Struct):
    """A `HerdSample` as it is stored."""

    windows_by_tag: dict[str, int]
    blocks: list[tuple[int, str, int, bytes]]  # priority, tag, first serial, records


class _RowKey(NamedTuple):
    table: str
    key: str | bytes


def _recognise(raw: RawRow) -> SoundRow | None:
    with suppress(msgspec.DecodeError, ValueError, TypeError, KeyError, UserError):
        match raw.values:
            case (str(identity),) if identity.isalnum():
                return SoundRow("identity", raw.values)
            case (str(candidate_id), str() | None, bytes(body)):
                candidate = _decode_candidate(body)
                if candidate.id == candidate_id and candidate.exemplars is not None:
                    return SoundRow("candidates", raw.values)
            case (str(tag), str() | None as animal, int() | float() as last_seen):
                ends_in_zeros = last_seen == 0 and f"{tag}{animal or ''}".endswith("\0")
                if math.isfinite(last_seen) and not ends_in_zeros:
                    return SoundRow("tags", raw.values)
            case (str(), bytes(body)):
                _restored_memory(msgspec.msgpack.decode(body, type=_StoredMemory))
                return SoundRow("memories", raw.values)
            case (bytes(signal), bytes(body)):
                _restored_sample(msgspec.msgpack.decode(signal, type=SignalSpec), body)
                return SoundRow("sample", raw.values)
    return None


STATE_DATABASE = DatabaseKind(
    file_name="state.db",
    stored_format=formats.STATE,
    tables="""
CREATE TABLE identity (id TEXT);
CREATE TABLE candidates (id TEXT PRIMARY KEY, archived TEXT, body BLOB);
CREATE TABLE tags (tag TEXT PRIMARY KEY, animal TEXT, last_seen REAL);
CREATE TABLE memories (tag TEXT PRIMARY KEY, body BLOB);
CREATE TABLE sample (signal BLOB PRIMARY KEY, body BLOB)
""",
    synchronous="FULL",
    recognise=_recognise,
)


class StateStore:
    """The state database of a running gateway. A write that fails raises nothing: it waits in memory for `retry`.

    Attributes:
        identity: Random, and the same in every run, for the MQTT client id.
        salvages: How often the file has been salvaged in this run. What was saved before that may be gone.
    """

    def __init__(self, folder: Path) -> None:
        """Lock the state `folder`, which is made if it is absent."""
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = _lock_folder(folder)
        self._path = folder / STATE_DATABASE.file_name
        self._database = MendingDatabase(folder, STATE_DATABASE, self._drop_stand_in, self._note_salvage)
        self._stand_in: sqlite3.Connection | None = None  # to read from, while the disk keeps the file from opening
        self._unsaved: dict[_RowKey, tuple | None] = {}  # None for a row to delete
        self._next_try = -math.inf  # by `time.monotonic()`
        self._lost: dict[str, int | None] = dict.fromkeys(_ROW_NAMES, 0)
        self.salvages = 0
        self.identity = ""
        self._disk_problem = ""
        try:
            self._disk_problem = self._database.open()
            stored = self._read("identity")
        except UserError:
            self._lock.close()
            raise
        self.identity = stored[0][0] if stored else secrets.token_hex(4)
        if not stored:
            self._save("identity", (self.identity,), durable=True)

    @property
    def problem(self) -> str:
        """Why state is not being saved, and what damage to its file has cost; empty if all is well."""
        return "; ".join(filter(None, [self._disk_problem, self._damage()]))

    def _damage(self) -> str:
        if not self.salvages:
            return ""
        losses = [
            f"{'an unknown number of' if count is None else count} {_ROW_NAMES[table]}"
            for table, count in self._lost.items()
            if count != 0
        ]
        return self._database.damage_report(", ".join(losses) or "nothing")

    def _note_salvage(self, salvaged: Salvaged) -> None:
        self.salvages += 1
        for table, earlier in self._lost.items():
            lost = salvaged.lost[table]
            self._lost[table] = None if lost is None or earlier is None else earlier + lost
        if self.identity and not salvaged.kept["identity"]:
            self._unsaved[_RowKey("identity", self.identity)] = (self.identity,)
        log.error("%s", self._damage())

    def _drop_stand_in(self, _: sqlite3.Connection | None = None) -> None:
        if self._stand_in:
            self._stand_in.close()
            self._stand_in = None

    def retry(self, at_once: bool = False) -> None:
        """Try the writes that have failed, every few seconds or `at_once`."""
        if not (self._unsaved or self._disk_problem) or (time.monotonic() < self._next_try and not at_once):
            return
        self._next_try = time.monotonic() + RETRY_S
        if at_once:
            self._database.hurry()
        for row_key in list(self._unsaved) or [_RowKey("identity", self.identity)]:
            if not self._write(row_key, self._unsaved.get(row_key, (self.identity,)), durable=True):
                return

    def close(self) -> None:
        """Save what can be saved, close the database, and unlock the folder."""
        self.retry(at_once=True)
        if self._unsaved:
            log.error("%d changes to the state are lost: %s", len(self._unsaved), self._disk_problem)
        self._drop_stand_in()
        self._database.close()
        self._lock.close()

    def _save(self, table: str, row: tuple, durable: bool) -> bool:
        return self._write(_RowKey(table, row[0]), row, durable)

    def _write(self, row_key: _RowKey, row: tuple | None, durable: bool) -> bool:
        """Whether it succeeded. A durable write waits for the disk, and so outlives a power cut."""
        table, key = row_key

        def write(db: sqlite3.Connection) -> None:
            db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            with db:
                db.execute(f"DELETE FROM {table} WHERE {_KEY_COLUMNS[table]} = ?", (key,))
                if row:
                    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

        try:
            self._database.run(write)
        except StorageError as error:
            if not self._disk_problem:
                log.error("cannot save state: %s", error)
            self._disk_problem = f"cannot save state: {error}"
            self._unsaved[row_key] = row
            return False
        self._unsaved.pop(row_key, None)
        if not self._unsaved:
            self._disk_problem = ""
        return True

    def _read(self, table: str, condition: str = "TRUE", values: tuple = ()) -> list[tuple]:
        """The rows that meet a condition in SQL, and are on the disk. Each is known to decode."""

        def read(db: sqlite3.Connection) -> list[tuple]:
            rows = db.execute(f"SELECT * FROM {table} WHERE {condition}", values).fetchall()
            if any(_recognise(RawRow(0, row)) != (table, row) for row in rows):
                raise sqlite3.DatabaseError(f"a row of {table} is garbled")
            return rows

        try:
            return self._database.run(read)
        except StorageError:
            return read(self._readable_copy())

    def _readable_copy(self) -> sqlite3.Connection:
        if not self._stand_in:
            self._database.disconnect()  # so that opening it again drops the copy
            self._stand_in = open_database(IN_MEMORY, STATE_DATABASE)
            with suppress(OSError):
                copy_sound_rows(self._path, STATE_DATABASE, self._stand_in)
        return self._stand_in

    def _latest(self, table: str, condition: str = "TRUE") -> list[tuple]:
        """The rows on the disk that meet a condition in SQL, with every unsaved change to the table."""
        rows: dict[str | bytes, tuple | None] = {row[0]: row for row in self._read(table, condition)}
        rows |= {row_key.key: row for row_key, row in self._unsaved.items() if row_key.table == table}
        return [row for row in rows.values() if row]

    def _body(self, table: str, key: str | bytes) -> bytes | None:
        if _RowKey(table, key) in self._unsaved:
            row = self._unsaved[_RowKey(table, key)]
        else:
            row = next(iter(self._read(table, f"{_KEY_COLUMNS[table]} = ?", (key,))), None)
        return row[-1] if row else None

    def candidates(self) -> dict[str, KnownCandidate]:
        """By id. Archived ones are here too, since they come back if a lesson is undone or their signal returns."""
        rows = self._latest("candidates", "archived IS NOT 'displaced'")
        return {
            candidate_id: KnownCandidate(_decode_candidate(body), is_open=not archived)
            for candidate_id, archived, body in rows
            if archived != "displaced"
        }

    def save_candidate(self, candidate: Candidate, archived: ArchiveReason | None = None) -> bool:
        """Store `candidate`, as open unless `archived` says why not. Returns whether that succeeded."""
        body = msgspec.msgpack.encode(candidate)
        return self._save("candidates", (candidate.id, archived, body), durable=True)

    def tags(self) -> dict[str, KnownTag]:
        """By name."""
        rows = self._latest("tags")
        return {tag: KnownTag(animal, last_seen) for tag, animal, last_seen in rows}

    def note_tag(self, tag: str, animal: str | None, last_seen: float) -> bool:
        """Store that a tag exists, and say whether that succeeded.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            last_seen: In UTC seconds.
        """
        return self._save("tags", (tag, animal, last_seen), durable=False)

    def forget_tag(self, tag: str) -> None:
        """Delete `tag` and its memory."""
        for table in ("tags", "memories"):
            self._write(_RowKey(table, tag), None, durable=False)

    def save_memory(self, tag: str, signal: SignalSpec, memory: TagMemory) -> bool:
        """Store what discovery has learnt of a tag, and say whether that succeeded.

        Args:
            tag: The tag's name.
            signal: The signal of the windows in its memory.
            memory: Its memory.
        """
        stored = _StoredMemory(
            signal=signal,
            seen=memory.seen,
            unjudged=memory.unjudged,
            recent=memory.recent.tobytes(),
            opening=memory.opening.tobytes(),
            unusual=memory.unusual.tobytes(),
            history=memory.history.tobytes(),
        )
        return self._save("memories", (tag, msgspec.msgpack.encode(stored)), durable=False)

    def memory(self, tag: str, signal: SignalSpec) -> TagMemory | None:
        """What discovery has learnt of `tag`; None if nothing, or if it was learnt with another `signal`."""
        body = self._body("memories", tag)
        if body is None:
            return None
        stored = msgspec.msgpack.decode(body, type=_StoredMemory)
        return _restored_memory(stored) if stored.signal == signal else None

    def save_sample(self, signal: SignalSpec, sample: HerdSample) -> bool:
        """Store the herd's `sample` of windows in this `signal`, and say whether that succeeded."""
        blocks = [(block.priority, block.tag, block.first_serial, block.records) for block in sample.blocks]
        body = msgspec.msgpack.encode(_StoredSample(windows_by_tag=sample.windows_by_tag, blocks=blocks))
        return self._save("sample", (msgspec.msgpack.encode(signal), body), durable=False)

    def sample(self, signal: SignalSpec) -> HerdSample:
        """The herd's sample of windows in this `signal`; an empty one if none is stored."""
        body = self._body("sample", msgspec.msgpack.encode(signal))
        return HerdSample(record_type(signal)) if body is None else _restored_sample(signal, body)


def stored_candidates(folder: Path, archived: bool = False) -> list[Candidate]:
    """Read a gateway's candidates, whether or not it is running, and whichever release wrote them.

    Args:
        folder: Its state folder, which is left as it is.
        archived: Whether to give the archived ones too.
    """
    path = folder / STATE_DATABASE.file_name
    try:
        if not path.exists():
            raise UserError(f"{folder} is not a gateway's state folder: it has no {STATE_DATABASE.file_name}")
        with read_database(path, STATE_DATABASE) as connection:
            rows = connection.execute("SELECT body FROM candidates WHERE ? OR archived IS NULL", (archived,))
            return [_decode_candidate(body) for (body,) in rows]
    except (sqlite3.Error, msgspec.MsgspecError, UnicodeDecodeError, TypeError, OSError) as error:
        raise UserError(f"cannot read {path}: {error}") from None


def _lock_folder(folder: Path) -> TextIO:
    """The lock holds until the file is closed, or the process ends."""
    import fcntl  # Windows lacks it, and a workstation there may still read a copied state folder.

    lock = (folder / "lock").open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UserError(f"another gateway is using {folder}; stop it, or give this one its own --state") from None
    return lock


def _decode_candidate(body: bytes) -> Candidate:
    return msgspec.msgpack.decode(body, type=Candidate)


def _restored_sample(signal: SignalSpec, body: bytes) -> HerdSample:
    stored = msgspec.msgpack.decode(body, type=_StoredSample)
    return HerdSample(record_type(signal), map(SampledBlock._make, stored.blocks), stored.windows_by_tag)


def _restored_memory(stored: _StoredMemory) -> TagMemory:
    record = record_type(stored.signal)
    contents = MemoryContents(
        seen=stored.seen,
        unjudged=stored.unjudged,
        recent=np.frombuffer(stored.recent, record),
        opening=np.frombuffer(stored.opening, record),
        unusual=np.frombuffer(stored.unusual, record),
        history=np.frombuffer(stored.history, np.float16).reshape(-1, *record["descriptors"].shape),
    )
    return TagMemory.restored(contents)

"""What the gateway has learnt: candidates, each tag's memory and a sample of the herd.

It holds raw windows and features only, so any bundle fits.
"""

import logging
import secrets
import sqlite3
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
from ethoedge.edge.store.database import DatabaseKind, open_or_improvise, read_database
from ethoedge.signals.spec import SignalSpec

log = logging.getLogger("ethoedge")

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
)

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


class StateStore:
    """The state database of a running gateway. A write that fails shows in `problem`, and raises nothing.

    Attributes:
        identity: Random, and the same in every run, for the MQTT client id.
        problem: Why state is not being saved; empty while it is.
    """

    def __init__(self, folder: Path) -> None:
        """Lock the state `folder`, which is made if it is absent."""
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = _lock_folder(folder)
        opened = open_or_improvise(folder, STATE_DATABASE)
        self._db = opened.connection
        self._opening_problem = opened.problem
        self.problem = opened.problem
        self.identity = self._lasting_identity()

    def _lasting_identity(self) -> str:
        row = self._db.execute("SELECT id FROM identity").fetchone()
        if row:
            (identity,) = row
        else:
            identity = secrets.token_hex(4)
            self._write("INSERT INTO identity VALUES (?)", (identity,), durable=True)
        return identity

    def close(self) -> None:
        """Close the database, and unlock the folder."""
        self._db.close()
        self._lock.close()

    def _write(self, statement: str, values: tuple, durable: bool) -> bool:
        """Whether it succeeded. A durable write waits for the disk, and so outlives a power cut."""
        try:
            self._db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            with self._db:
                self._db.execute(statement, values)
        except sqlite3.Error as error:
            if not self.problem:
                log.error("cannot save state: %s", error)
            self.problem = f"cannot save state: {error}"
            return False
        self.problem = self._opening_problem
        return True

    def candidates(self) -> dict[str, KnownCandidate]:
        """By id. Archived ones are here too, since they come back if a lesson is undone or their signal returns."""
        rows = self._db.execute("SELECT id, archived, body FROM candidates WHERE archived IS NOT 'displaced'")
        return {
            candidate_id: KnownCandidate(_decode_candidate(body), is_open=not archived)
            for candidate_id, archived, body in rows
        }

    def save_candidate(self, candidate: Candidate, archived: ArchiveReason | None = None) -> bool:
        """Store `candidate`, as open unless `archived` says why not. Returns whether that succeeded."""
        body = msgspec.msgpack.encode(candidate)
        return self._write("REPLACE INTO candidates VALUES (?, ?, ?)", (candidate.id, archived, body), durable=True)

    def tags(self) -> dict[str, KnownTag]:
        """By name."""
        rows = self._db.execute("SELECT tag, animal, last_seen FROM tags")
        return {tag: KnownTag(animal, last_seen) for tag, animal, last_seen in rows}

    def note_tag(self, tag: str, animal: str | None, last_seen: float) -> bool:
        """Store that a tag exists, and say whether that succeeded.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            last_seen: In UTC seconds.
        """
        return self._write("REPLACE INTO tags VALUES (?, ?, ?)", (tag, animal, last_seen), durable=False)

    def forget_tag(self, tag: str) -> None:
        """Delete `tag` and its memory."""
        for table in ("tags", "memories"):
            self._write(f"DELETE FROM {table} WHERE tag = ?", (tag,), durable=False)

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
        return self._write("REPLACE INTO memories VALUES (?, ?)", (tag, msgspec.msgpack.encode(stored)), durable=False)

    def memory(self, tag: str, signal: SignalSpec) -> TagMemory | None:
        """What discovery has learnt of `tag`; None if nothing, or if it was learnt with another `signal`."""
        row = self._db.execute("SELECT body FROM memories WHERE tag = ?", (tag,)).fetchone()
        if row is None:
            return None
        (body,) = row
        stored = msgspec.msgpack.decode(body, type=_StoredMemory)
        return _restored_memory(stored) if stored.signal == signal else None

    def save_sample(self, signal: SignalSpec, sample: HerdSample) -> bool:
        """Store the herd's `sample` of windows in this `signal`, and say whether that succeeded."""
        blocks = [(block.priority, block.tag, block.first_serial, block.records) for block in sample.blocks]
        body = msgspec.msgpack.encode(_StoredSample(windows_by_tag=sample.windows_by_tag, blocks=blocks))
        return self._write("REPLACE INTO sample VALUES (?, ?)", (msgspec.msgpack.encode(signal), body), durable=False)

    def sample(self, signal: SignalSpec) -> HerdSample:
        """The herd's sample of windows in this `signal`; an empty one if none is stored."""
        query = "SELECT body FROM sample WHERE signal = ?"
        row = self._db.execute(query, (msgspec.msgpack.encode(signal),)).fetchone()
        if row is None:
            return HerdSample(record_type(signal))
        (body,) = row
        stored = msgspec.msgpack.decode(body, type=_StoredSample)
        return HerdSample(record_type(signal), map(SampledBlock._make, stored.blocks), stored.windows_by_tag)


def stored_candidates(folder: Path, archived: bool = False) -> list[Candidate]:
    """Read a gateway's candidates, whether or not it is running, and whichever release wrote them.

    Args:
        folder: Its state folder, which is left as it is.
        archived: Whether to give the archived ones too.
    """
    path = folder / STATE_DATABASE.file_name
    if not path.exists():
        raise UserError(f"{folder} is not a gateway's state folder: it has no {STATE_DATABASE.file_name}")
    try:
        with read_database(path, STATE_DATABASE) as connection:
            rows = connection.execute("SELECT body FROM candidates WHERE ? OR archived IS NULL", (archived,))
            return [_decode_candidate(body) for (body,) in rows]
    except (sqlite3.Error, msgspec.MsgspecError) as error:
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

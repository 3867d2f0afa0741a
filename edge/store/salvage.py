"""Saving what can be read of a damaged database, and setting the file aside."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ethoedge.edge.service import notify
from ethoedge.edge.store.database import DatabaseKind, open_database
from ethoedge.edge.store.pages import SCHEMA_PAGE, DatabasePages
from ethoedge.edge.store.write_ahead_log import log_of, logged_pages

_PAGES_PER_SIGN_OF_LIFE = 1000
_SIGN_OF_LIFE = "WATCHDOG=1\nEXTEND_TIMEOUT_USEC=60000000"  # A full outbox can take a Pi longer than systemd waits.
COUNTERS = "sqlite_sequence"  # SQLite's table of named numbers


class Salvaged(NamedTuple):
    """What became of a damaged database."""

    kept: dict[str, int]  # rows, by table
    lost: dict[str, int | None]  # likewise; None where the file no longer says how many it had
    counters: dict[str, int]  # the newest that can be read of those in COUNTERS


class _TreeRoot(NamedTuple):
    table: str
    page: int
    is_index: bool


def set_aside_path(path: Path) -> Path:
    """Where the database at `path` goes when it is damaged. Only the last one is kept, since each can be large."""
    return path.with_name(f"{path.name}.damaged")


def salvage(path: Path, kind: DatabaseKind) -> Salvaged:
    """Replace the database of this `kind` at `path` by one of its sound rows. It stays as it is if that fails."""
    scratch = path.with_name(f"{path.name}.salvaging")
    _delete(scratch)
    _delete(set_aside_path(path))
    try:
        with closing(open_database(scratch, kind)) as copy:
            copy.executescript(
                "PRAGMA journal_mode=MEMORY; PRAGMA synchronous=FULL"
            )  # A log would take twice the room.
            salvaged = copy_sound_rows(path, kind, copy)
        scratch.replace(_replacement_path(path))
    finally:
        _delete(scratch)
    finish_salvage(path)
    return salvaged


def finish_salvage(path: Path) -> None:
    """Put the replacement for the database at `path` in its place, if one is ready. A kill may have come between."""
    if not _replacement_path(path).exists():
        return
    for damaged, aside in zip(_files_of(path), _files_of(set_aside_path(path))):
        if damaged.exists():
            damaged.replace(aside)
    _replacement_path(path).replace(path)


def copy_sound_rows(path: Path, kind: DatabaseKind, copy: sqlite3.Connection) -> Salvaged:
    """Read a database without SQLite's help, which needs no room on its disk.

    Args:
        path: The file, which is left as it is.
        kind: What it holds.
        copy: An empty database of that kind, which takes the rows.
    """
    log = logged_pages(path)
    with closing(DatabasePages(path, log.committed)) as pages, copy:
        if pages.version and pages.version > kind.stored_format.version:
            kind.stored_format.require_readable(pages.version, path)
        roots = _stated_roots(pages) or _usual_roots(copy)
        for done, number in enumerate(pages.live_leaves(root.page for root in roots if not root.is_index)):
            if not done % _PAGES_PER_SIGN_OF_LIFE:
                notify(_SIGN_OF_LIFE)
            for sound in filter(None, map(kind.recognise, pages.rows(number))):
                places = ", ".join("?" * len(sound.values))
                copy.execute(f"INSERT OR IGNORE INTO {sound.table} VALUES ({places})", sound.values)
        tables = [root.table for root in _usual_roots(copy) if not root.is_index and root.table != COUNTERS]
        kept = {table: copy.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}
        lost = {table: None if log.is_broken else _lost_rows(pages, roots, table, kept[table]) for table in tables}
    if log.is_broken and not log.stranded:  # The counters in the file itself are out of date.
        return Salvaged(kept, lost, counters={})
    with closing(DatabasePages(path, log.committed | log.stranded)) as newest:
        return Salvaged(kept, lost, _counters(newest, roots))


def _stated_roots(pages: DatabasePages) -> list[_TreeRoot]:
    """None at all unless the whole schema can be read."""
    schema = pages.tree(SCHEMA_PAGE)
    rows = [row.values for leaf in schema.leaves for row in pages.rows(leaf)]
    return _roots_in(rows) if len(rows) == schema.entries else []


def _usual_roots(new: sqlite3.Connection) -> list[_TreeRoot]:
    """A root never moves, so every file of one format has them where a new one does."""
    return _roots_in(new.execute("SELECT * FROM sqlite_master").fetchall())


def _roots_in(schema: list[tuple]) -> list[_TreeRoot]:
    """The tables, and the indexes of their primary keys, which have an entry for every row."""
    roots = []
    for row in schema:
        match row:
            case ("table", _, str(table), int(page), _):
                roots.append(_TreeRoot(table, page, is_index=False))
            case ("index", _, str(table), int(page), None):
                roots.append(_TreeRoot(table, page, is_index=True))
    return roots


def _lost_rows(pages: DatabasePages, roots: list[_TreeRoot], table: str, kept: int) -> int | None:
    for root in roots:
        if root.table == table and (held := pages.tree(root.page).entries) is not None:
            return max(0, held - kept)
    return None


def _counters(pages: DatabasePages, roots: list[_TreeRoot]) -> dict[str, int]:
    counters = {}
    for row in (row for root in roots if root.table == COUNTERS for row in pages.rows(root.page)):
        match row.values:
            case (str(name), int(value)):
                counters[name] = value
    return counters


def _replacement_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.salvaged")


def _files_of(database: Path) -> list[Path]:
    return [database, log_of(database), database.with_name(f"{database.name}-shm")]


def _delete(database: Path) -> None:
    for file in _files_of(database):
        file.unlink(missing_ok=True)

"""Databases of other releases. No format has a migration yet, so a made-up one stands for a later release's."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from kit import ROOT

from ethoedge import UserError
from ethoedge.core.formats import StoredFormat
from ethoedge.edge.store import state
from ethoedge.edge.store.database import DatabaseKind, open_database, read_database, read_pragma
from ethoedge.edge.store.outbox import Outbox


def add_weights(connection):
    connection.execute("ALTER TABLE cows ADD COLUMN kg REAL DEFAULT 500")
    return connection


def weigh_in_tonnes(connection):
    connection.execute("UPDATE cows SET kg = kg / 1000")
    connection.execute("ALTER TABLE cows RENAME COLUMN kg TO tonnes")
    return connection


def fail_halfway(connection):
    connection.execute("DELETE FROM cows")
    raise ValueError("a mistake in the migration")


def commit_halfway(connection):
    connection.executescript("DELETE FROM cows")
    return connection


FIRST = DatabaseKind(
    file_name="cows.db",
    stored_format=StoredFormat("cows", version=1),
    tables="CREATE TABLE cows (name TEXT)",
    synchronous="NORMAL",
    recognise=lambda row: None,
)


def third_format(second_migration=weigh_in_tonnes):
    stored_format = StoredFormat("cows", version=3, migrations={1: add_weights, 2: second_migration})
    return replace(FIRST, stored_format=stored_format, tables="CREATE TABLE cows (name TEXT, tonnes REAL)")


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / FIRST.file_name
    with closing(open_database(path, FIRST)) as connection, connection:
        connection.execute("INSERT INTO cows VALUES ('daisy')")
    return path


def test_an_older_database_is_upgraded_once(old_file):
    for _ in range(2):
        with closing(open_database(old_file, third_format())) as connection:
            assert connection.execute("SELECT name, tonnes FROM cows").fetchall() == [("daisy", 0.5)]
            assert read_pragma(connection, "user_version") == 3


def test_a_new_database_needs_no_migration(tmp_path):
    with closing(open_database(tmp_path / "new.db", third_format(fail_halfway))) as connection:
        assert read_pragma(connection, "user_version") == 3


@pytest.mark.parametrize(("migration", "error"), [(fail_halfway, ValueError), (commit_halfway, sqlite3.DatabaseError)])
def test_a_migration_that_fails_leaves_the_file_as_it_was(old_file, migration, error):
    before = old_file.read_bytes()
    with pytest.raises(error):
        open_database(old_file, third_format(migration))
    assert old_file.read_bytes() == before
    with closing(open_database(old_file, FIRST)) as connection:
        assert connection.execute("SELECT * FROM cows").fetchall() == [("daisy",)]


def test_an_older_database_is_read_while_its_gateway_runs_and_is_not_written(old_file):
    with closing(open_database(old_file, FIRST)) as running:
        with running:
            running.execute("INSERT INTO cows VALUES ('bella')")
        with read_database(old_file, third_format()) as connection:
            assert connection.execute("SELECT name, tonnes FROM cows").fetchall() == [("daisy", 0.5), ("bella", 0.5)]
        assert read_pragma(running, "user_version") == 1
        assert running.execute("SELECT * FROM cows").fetchall() == [("daisy",), ("bella",)]


def test_a_later_release_reads_the_candidates_of_a_format_1_state_folder(tmp_path, monkeypatch):
    def archive_all(connection):
        connection.execute("UPDATE candidates SET archived = 'settled'")
        return connection

    shutil.copytree(ROOT / "tests/stored/1/state", tmp_path, dirs_exist_ok=True)
    before = (tmp_path / "state.db").read_bytes()
    candidates = state.stored_candidates(tmp_path)
    assert candidates
    later_format = StoredFormat("state", version=2, migrations={1: archive_all})
    monkeypatch.setattr(state, "STATE_DATABASE", replace(state.STATE_DATABASE, stored_format=later_format))
    assert state.stored_candidates(tmp_path) == []
    assert state.stored_candidates(tmp_path, archived=True) == candidates
    assert (tmp_path / "state.db").read_bytes() == before


def test_a_newer_state_or_outbox_is_refused(tmp_path):
    for name in ("state.db", "outbox.db"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute("PRAGMA user_version=99")
    with pytest.raises(UserError, match="state format 99, newer"):
        state.stored_candidates(tmp_path)
    with pytest.raises(UserError, match="state format 99, newer"):
        state.StateStore(tmp_path)
    with pytest.raises(UserError, match="outbox format 99, newer"):
        Outbox.on_disk(tmp_path, 1e9, Counter())

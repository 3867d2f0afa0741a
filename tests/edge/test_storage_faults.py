"""The state folder when its files are damaged, its disk is full, or its reader is another user."""

import random
import re
import resource
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
from disk_faults import PAGE, damage_at_random, full_disk, halve, overwrite, read_only, zero_page
from kit import ROOT, XYZ
from rig import Mosquitto, wait_for

from ethoedge import UserError
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.records import record_type
from ethoedge.edge.events import Behaviour, Message, MessageKind, Window
from ethoedge.edge.store import mending
from ethoedge.edge.store.backlog import EventBacklog
from ethoedge.edge.store.state import StateStore, stored_candidates
from ethoedge.signals.spec import SignalSpec

SIGNAL = SignalSpec(XYZ, 25, 50)
CANDIDATES = 12
TAGS = 300


def routine(number):
    """One in fifty is larger than a page."""
    windows = [Window(start=number, end=number + 1, behaviour="grazing", confidence=1, novelty=0)]
    event = Behaviour(id=f"e{number}", bundle="b", tag="cow", animal=None, windows=windows * (1 if number % 50 else 99))
    return Message(MessageKind.WINDOWS, "ethoedge/test/tag/cow/behaviour", msgspec.json.encode(event))


def candidate(number):
    records = np.random.default_rng(number).bytes(8 * record_type(SIGNAL).itemsize)
    return Candidate(id=f"c{number}", signal=SIGNAL, size=8, records=records)


class Backlog(EventBacklog):
    """With no broker, so that nothing is in flight."""

    def __init__(self, folder, max_bytes=1e9):
        self.counts = Counter()
        super().__init__(folder, max_bytes, self.counts)

    def put(self, messages):
        self.store(list(messages), lambda _: set())

    def waiting(self, retained=False):
        rows = [(outbox, row) for outbox in self.outboxes for row in outbox.after(0, retained, limit=99_999)]
        return [Message(*row[1:]) for outbox, row in rows if not outbox.is_accepted(row.seq)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A stopped gateway's folder, and the events in it. Delivered events linger on its free pages."""
    folder = tmp_path_factory.mktemp("stored")
    with closing(Backlog(folder)) as backlog:
        backlog.put(map(routine, range(1, 1301)))
    with closing(sqlite3.connect(folder / "outbox.db")) as connection:
        connection.executescript("PRAGMA secure_delete=OFF; DELETE FROM events WHERE seq <= 300")
    Backlog(folder).close()
    with closing(StateStore(folder)) as state:
        for number in range(CANDIDATES):
            state.save_candidate(candidate(number))
        for number in range(TAGS):
            state.note_tag(f"tag{number}", f"animal{number}", number + 0.5)
    return folder, [routine(number) for number in range(301, 1301)]


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored[0], tmp_path / "state")


@pytest.fixture
def events(stored):
    return stored[1]


@pytest.fixture(params=["checked at the start", "too large to check"])
def either_size(request, monkeypatch):
    if request.param == "too large to check":
        monkeypatch.setattr(mending, "_CHECKED_BYTES", 0)


def reported(problem, what):
    """How many were lost, by the words in the status; None for an unknown number."""
    count = re.search(rf"(\d+|unknown number of) {what}(?!')", problem)
    return 0 if not count else int(count[1]) if count[1].isdigit() else None


def assert_accounts_for(backlog, events):
    """Gives the number lost."""
    survivors = backlog.waiting()
    kept = set(survivors)
    assert survivors == [event for event in events if event in kept]  # none invented, repeated or out of order
    lost = len(events) - len(survivors)
    if reported(backlog.problem, "events") is not None:
        assert reported(backlog.problem, "events") == backlog.counts["dropped"] == lost
    assert backlog.unaccepted == len(survivors)
    return lost


def test_any_one_zeroed_page_of_the_outbox_costs_only_its_own_events(stored, events, tmp_path):
    losses = []
    for page in range(1, (stored[0] / "outbox.db").stat().st_size // PAGE + 1):
        zero_page(Path(shutil.copy(stored[0] / "outbox.db", tmp_path)), page)
        with closing(Backlog(tmp_path)) as backlog:
            losses.append(assert_accounts_for(backlog, events))
            assert "unknown" not in backlog.problem
    assert losses[:5] == [0] * 5  # the schema, the roots and the counters
    assert 0 < max(losses) < 30
    assert sorted(file.name for file in tmp_path.iterdir()) == ["outbox.db", "outbox.db.damaged"]


def test_random_damage_to_the_outbox_invents_nothing_and_is_counted(stored, events, tmp_path, either_size):
    unknown = 0
    for seed in range(60):
        damage_at_random(Path(shutil.copy(stored[0] / "outbox.db", tmp_path)), random.Random(seed))
        with closing(Backlog(tmp_path)) as backlog:
            backlog.put([routine(2001)])
            assert_accounts_for(backlog, [*events, routine(2001)])
            assert backlog.waiting()[-1] == routine(2001)
            unknown += "unknown" in backlog.problem
    assert unknown <= 3


def test_random_damage_under_a_running_gateway_is_counted_and_keeps_the_seqs(stored, events, tmp_path):
    mended = 0
    for seed in range(40):
        folder = shutil.copytree(stored[0], tmp_path / str(seed))
        more = [routine(number) for number in range(2000, 2400)]
        with closing(Backlog(folder)) as backlog:
            backlog.put(more[:-1])
            disk = backlog.outboxes[0]
            seqs = {row.payload: row.seq for row in disk.after(0, False, 9999)}
            damage_at_random(folder / ("outbox.db" if seed % 4 else "outbox.db-wal"), random.Random(seed))
            backlog.waiting()
            backlog.put(more[-1:])
            assert_accounts_for(backlog, events + more)
            *older, newest = disk.after(0, False, 9999)
            assert all(seqs[row.payload] == row.seq for row in older)
            assert newest.seq > max(seqs.values())
            assert "unknown" not in backlog.problem
            mended += bool(backlog.problem)
    assert mended > 15


def test_random_damage_to_the_state_is_survived_and_counted(stored, tmp_path, either_size):
    unknown = 0
    for seed in range(60):
        damage_at_random(Path(shutil.copy(stored[0] / "state.db", tmp_path)), random.Random(seed))
        with closing(StateStore(tmp_path)) as state:
            assert state.save_candidate(candidate(CANDIDATES))
            state.candidates(), state.tags()  # Damage that one meets may cost the other.
            candidates, tags = state.candidates(), state.tags()
            assert set(candidates) <= {f"c{number}" for number in range(CANDIDATES + 1)}
            assert all(known.animal == tag.replace("tag", "animal") for tag, known in tags.items())
            assert reported(state.problem, "candidates") in (CANDIDATES + 1 - len(candidates), None)
            assert reported(state.problem, "tags") in (TAGS - len(tags), None)
            unknown += reported(state.problem, "candidates") is None
    assert unknown <= 6


@pytest.mark.parametrize("page", [1, 3, 5])  # the schema, and the roots of the candidates and the tags
def test_a_zeroed_root_of_the_state_costs_nothing(folder, page):
    with closing(StateStore(folder)) as state:
        before = state.identity, state.candidates(), state.tags()
    zero_page(folder / "state.db", page)
    with closing(StateStore(folder)) as state:
        assert (state.identity, state.candidates(), state.tags()) == before
        assert state.problem == "state.db was damaged, and is set aside as state.db.damaged; lost: nothing"


def test_a_file_of_garbage_is_set_aside_whole(folder):
    for name in ("outbox.db", "state.db"):
        (folder / name).write_bytes(b"no database" * 1000)
    with closing(Backlog(folder)) as backlog, closing(StateStore(folder)) as state:
        assert "lost: an unknown number of events" in backlog.problem
        assert "lost: an unknown number of candidates" in state.problem
        assert state.save_candidate(candidate(0))
    assert (folder / "outbox.db.damaged").read_bytes() == b"no database" * 1000


def test_a_row_that_does_not_decode_is_dropped_alone(folder):
    with closing(sqlite3.connect(folder / "state.db")) as connection, connection:
        connection.execute("UPDATE candidates SET body = zeroblob(100) WHERE id = 'c3'")
        connection.execute("INSERT INTO memories VALUES ('tag1', zeroblob(100))")
    with closing(StateStore(folder)) as state:
        assert state.memory("tag1", SIGNAL) is None
        assert len(state.candidates()) == CANDIDATES - 1
        assert state.problem.endswith("lost: 1 candidates, 1 tags' memories")


@pytest.mark.parametrize("garbled", [routine(555).payload[:50] + bytes(50), bytes(100), b"\x96P" * 50])
def test_folding_meets_a_garbled_event_and_the_cap_holds(folder, garbled):
    with closing(sqlite3.connect(folder / "outbox.db")) as connection, connection:
        connection.execute("UPDATE events SET payload = ? WHERE seq = 555", (garbled,))
    with closing(Backlog(folder, max_bytes=200_000)) as backlog:
        backlog.put([routine(1301)])
        assert reported(backlog.problem, "events") == 1
        assert (backlog.counts["dropped"], backlog.counts["folded"]) == (1, 1000)


def test_a_bad_frame_in_the_log_that_a_kill_left_is_reported(folder, events, tmp_path):
    more = [routine(number) for number in range(2001, 2041)]
    with closing(Backlog(folder)) as running:
        for event in more:
            running.put([event])
        for killed in ("whole", "frame", "header"):
            shutil.copytree(folder, tmp_path / killed)
    overwrite(tmp_path / "frame/outbox.db-wal", (tmp_path / "frame/outbox.db-wal").stat().st_size // 2, b"x" * 512)
    overwrite(tmp_path / "header/outbox.db-wal", 0, bytes(512))
    with closing(Backlog(tmp_path / "whole")) as backlog:
        assert (backlog.waiting(), backlog.problem) == (events + more, "")
    with closing(Backlog(tmp_path / "frame")) as backlog:
        assert 10 < assert_accounts_for(backlog, events + more) == backlog.counts["dropped"] < 30
    with closing(Backlog(tmp_path / "header")) as backlog:
        assert backlog.waiting() == events
        assert "an unknown number of events" in backlog.problem


def test_a_kill_between_the_renames_of_a_salvage_loses_nothing(folder, events):
    (folder / "outbox.db").rename(folder / "outbox.db.salvaged")
    with closing(Backlog(folder)) as backlog:
        assert backlog.waiting() == events


def test_a_damaged_file_of_a_newer_release_is_refused_and_left_alone(folder):
    with closing(sqlite3.connect(folder / "state.db")) as connection:
        connection.execute("PRAGMA user_version=99")
    halve(folder / "state.db")
    before = (folder / "state.db").read_bytes()
    with pytest.raises(UserError, match="state format 99, newer"):
        StateStore(folder)
    assert (folder / "state.db").read_bytes() == before


def test_the_files_of_release_0_2_0_are_salvaged_too(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/1/state", tmp_path / "state")
    before = stored_candidates(folder)
    zero_page(folder / "state.db", 1)
    StateStore(folder).close()
    assert before
    assert stored_candidates(folder) == before


@pytest.mark.parametrize("harm", [halve, lambda path: zero_page(path, 1)], ids=["halved", "zeroed"])
def test_the_daemon_starts_on_damaged_files_and_says_what_was_lost(rig, bundle_path, send_windows, folder, harm):
    harm(folder / "outbox.db")
    harm(folder / "state.db")
    rig.start(rig.config(bundle_path))
    send_windows(5)
    status = wait_for(lambda: rig.heard.last("/status"))
    problems = " ".join(status["problems"])
    assert "outbox.db was damaged" in problems and "state.db was damaged" in problems
    assert status["outbox"]["dropped"] == reported(problems, "events") < 900
    wait_for(
        lambda: len({event["id"] for event in rig.heard.events("/behaviour")}) > 1000 - reported(problems, "events")
    )


def test_damage_on_a_full_disk_is_mended_once_there_is_room(folder, events, clock):
    zero_page(folder / "outbox.db", 1)
    zero_page(folder / "state.db", 1)
    with full_disk():
        backlog, state = Backlog(folder), StateStore(folder)
        backlog.put([routine(2001)])
        assert backlog.waiting() == [routine(2001)]
        assert len(state.candidates()) == CANDIDATES
        assert "cannot mend" in backlog.problem and "cannot mend" in state.problem
    clock.now += 3
    backlog.put([])
    state.retry()
    assert backlog.waiting() == [*events, routine(2001)]
    assert "cannot" not in backlog.problem + state.problem
    backlog.close()
    state.close()


def test_a_sender_starts_again_on_an_outbox_that_it_could_not_read(folder, events, clock):
    with closing(Backlog(folder)) as backlog:
        unreadable, _ = backlog.outboxes
        halve(folder / "outbox.db")
        with full_disk():
            assert backlog.waiting() == []
            backlog.put([])
            assert "cannot mend" in backlog.problem
        clock.now += 3
        backlog.put([])
        assert unreadable not in backlog.outboxes
        unreadable.accept(400)
        assert unreadable.after(0, retained=False, limit=9) == []
        assert 0 < assert_accounts_for(backlog, events) < len(events)


@pytest.mark.parametrize("full_at_start", [False, True])
def test_events_in_memory_reach_the_disk_in_order_once_there_is_room(folder, events, tmp_path, clock, full_at_start):
    with closing(Backlog(folder)) as backlog:
        backlog.put([Message(MessageKind.RETAINED, "state", b"stale")])
    more = [routine(number) for number in range(2000, 2500)]
    backlog = None if full_at_start else Backlog(folder)
    with full_disk():
        backlog = backlog or Backlog(folder)
        backlog.put([*more[:-1], Message(MessageKind.RETAINED, "state", b"true")])
        clock.now += 3
        backlog.put([])
        assert "cannot write the outbox" in backlog.problem
    backlog.put(more[-1:])
    outboxes = backlog.outboxes
    clock.now += 3
    backlog.put([])
    assert backlog.problem == ""
    assert backlog.outboxes != outboxes  # which wakes the sender
    assert backlog.unaccepted == len(events + more) + 1
    with closing(Backlog(shutil.copytree(folder, tmp_path / "killed"))) as next_run:
        assert next_run.waiting() == events + more
        assert [message.payload for message in next_run.waiting(retained=True)] == [b"true"]
    backlog.close()


def test_a_state_sent_from_memory_is_not_followed_by_an_older_one_from_the_disk(tmp_path, clock):
    with closing(Backlog(tmp_path)) as backlog:
        backlog.put([Message(MessageKind.RETAINED, "state", b"stale")])
    with full_disk():
        backlog = Backlog(tmp_path)
        backlog.put([Message(MessageKind.RETAINED, "state", b"true")])
        _, memory = backlog.outboxes
        memory.accept(memory.after(0, True, 1)[0].seq)
    clock.now += 3
    assert backlog.waiting(retained=True) == []
    backlog.close()


def test_what_was_sent_from_memory_is_not_folded_on_the_disk(tmp_path, clock):
    with closing(Backlog(tmp_path, max_bytes=40_000)) as backlog:
        with full_disk():
            backlog.put(map(routine, range(1, 41)))
            sent = backlog.waiting()
            backlog.put(routine(number) for number in range(41, 400) if number % 50)
        clock.now += 3
        backlog.put([])
        assert backlog.counts["folded"] > 100
        assert backlog.waiting()[:40] == sent


def test_closing_saves_what_is_in_memory_or_says_that_it_is_lost(tmp_path, clock, caplog):
    with full_disk():
        backlog = Backlog(tmp_path)
        backlog.put(map(routine, range(7)))
    backlog.close()
    backlog = Backlog(tmp_path)
    assert backlog.waiting() == [routine(number) for number in range(7)]
    with full_disk():
        backlog.put(map(routine, range(7, 10)))
        backlog.close()
    assert "3 events are lost" in caplog.text


def test_broker_away_disk_full_disk_freed_and_sigterm_loses_no_window(rig, bundle_path, send_windows):
    def limit_files(size):
        resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Mosquitto(rig.folder) as away:
        away.close()
    rig.start(rig.config(bundle_path, broker=f'url = "{away.url}"'))
    send_windows(20)
    limit_files(2000)  # The log still fits.
    send_windows(100)
    wait_for(lambda: "events wait in memory" in rig.daemon.log.read_text())
    time.sleep(1)  # for the last bytes to leave the pty
    limit_files(resource.RLIM_INFINITY)
    rig.daemon.close()
    rig.start(rig.config(bundle_path))
    wait_for(lambda: len(rig.heard.windows()) == 120)


@pytest.mark.parametrize("full_at_start", [False, True])
def test_state_that_could_not_be_written_is_read_back_and_saved_later(folder, clock, full_at_start):
    with closing(StateStore(folder)) as first:
        tags = first.tags()
    state = None if full_at_start else StateStore(folder)
    with full_disk():
        state = state or StateStore(folder)
        assert state.identity == first.identity
        assert not state.save_candidate(candidate(0), archived="settled")
        state.forget_tag("tag0")
        del tags["tag0"]
        assert (state.tags(), state.candidates()["c0"].is_open) == (tags, False)
        assert "cannot save state" in state.problem
    state.close()
    with closing(StateStore(folder)) as last:
        assert (last.tags(), last.candidates()["c0"].is_open, last.problem) == (tags, False, "")


@pytest.mark.parametrize(
    "left", [["state.db"], ["state.db", "state.db-wal"], ["state.db", "state.db-wal", "state.db-shm"]]
)
def test_another_user_reads_the_folder_of_a_stopped_or_killed_daemon(folder, left):
    with tempfile.TemporaryDirectory() as name, closing(StateStore(folder)) as state:
        state.save_candidate(candidate(CANDIDATES))
        was_killed = len(left) > 1
        if not was_killed:
            state.close()
        for file in left:
            shutil.copy(folder / file, name)
        with read_only(Path(name)):
            found = stored_candidates(Path(name))
        assert found == [candidate(number) for number in range(CANDIDATES + 1)]
        assert sorted(file.name for file in Path(name).iterdir()) == sorted(left)

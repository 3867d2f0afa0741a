"""Discovery on the gateway: what it puts off, stores and announces."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from disk_faults import PAGE, full_disk, overwrite
from kit import XYZ

import ethoedge
from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.records import as_records
from ethoedge.edge.config import BrokerSettings, Config, PortSettings
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.state import StateStore, stored_candidates
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec

CONFIG = Config(bundle="b", broker=BrokerSettings("mqtt://127.0.0.1"), ports=[PortSettings(url="tty")])


class GatewayRun:
    def __init__(self, bundle, folder):
        self.state = StateStore(folder)
        self.announcer = Announcer(CONFIG, bundle)
        self.discovery = GatewayDiscovery(bundle, None, self.state, self.announcer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.state.close()


@pytest.fixture
def strange(bundle):
    """The records of 130 windows like no known behaviour."""
    windows = np.random.default_rng(0).normal(0, 1, (130, 3, 50)).astype(np.float32)
    return as_records(bundle.signal, bundle.reference, windows)


def test_a_search_is_put_off_and_its_candidate_is_stored_before_it_is_announced(bundle, strange, tmp_path):
    with GatewayRun(bundle, tmp_path) as run:
        run.discovery.offer("cow", None, strange[:1])
        assert not run.discovery.busy
        run.discovery.offer("cow", None, strange[1:129])
        run.discovery.offer("cow", None, strange[129:])
        assert run.discovery.busy
        assert run.announcer.drain() == []

        run.discovery.catch_up()
        announced = {message.topic.rpartition("/")[-1] for message in run.announcer.drain()}
        assert announced
        assert announced == {candidate.id for candidate in stored_candidates(tmp_path)}
        run.discovery.save_tag("cow", None, last_seen=0)
        remembered = run.state.memory("cow", bundle.signal).recent
        assert remembered["start"].tolist() == strange["start"][-len(remembered) :].tolist()  # still in order


def test_state_outlives_a_restart_and_a_change_of_signal_archives_it(bundle, strange, tmp_path):
    with GatewayRun(bundle, tmp_path) as first:
        first.discovery.offer("cow", None, strange)
        first.discovery.catch_up()
        first.discovery.save_tag("cow", None, last_seen=0)
    ids = list(first.discovery.candidates)
    assert ids

    other = replace(bundle, manifest=msgspec.structs.replace(bundle.manifest, signal=SignalSpec(XYZ, 50, 50)))
    with GatewayRun(other, tmp_path) as second:
        assert second.discovery.candidates == {}
        assert {message.payload for message in second.announcer.drain()} == {b""}
        assert second.state.memory("cow", other.signal) is None
    assert stored_candidates(tmp_path) == []
    assert [candidate.id for candidate in stored_candidates(tmp_path, archived=True)] == ids

    with GatewayRun(bundle, tmp_path) as third:
        assert list(third.discovery.candidates) == ids
        assert third.state.identity == first.state.identity


def announced_ids(run):
    return {message.topic.rpartition("/")[-1] for message in run.announcer.drain() if message.payload}


def test_a_candidate_that_opens_on_a_full_disk_is_announced_once_it_is_saved(bundle, strange, tmp_path, clock):
    with GatewayRun(bundle, tmp_path) as run:
        with full_disk():
            run.discovery.offer("cow", None, strange)
            run.discovery.catch_up()
            clock.now += 100
            run.discovery.work(1)
            assert run.discovery.candidates
            assert announced_ids(run) == set()
            assert "cannot save state" in run.state.problem
        clock.now += 3
        run.discovery.work(1)
        assert (
            announced_ids(run) == set(run.discovery.candidates) == {found.id for found in stored_candidates(tmp_path)}
        )
        assert run.state.problem == ""


def test_what_damage_takes_from_a_running_gateway_is_saved_again(bundle, strange, tmp_path):
    with GatewayRun(bundle, tmp_path) as first:
        first.discovery.offer("cow", None, strange)
        first.discovery.catch_up()
    with GatewayRun(bundle, tmp_path) as run:
        run.discovery.offer("cow", None, strange[:1])
        run.discovery.catch_up()
        announced = announced_ids(run)
        sampled = run.state.sample(bundle.signal).seen
        larger_than_the_cache = Candidate(id="c0", signal=bundle.signal, records=bytes(1 << 20))
        run.state.save_candidate(larger_than_the_cache, archived="displaced")
        for file in (tmp_path / "state.db", tmp_path / "state.db-wal"):
            overwrite(file, PAGE, bytes(file.stat().st_size - PAGE))
        run.discovery.note_tag("calf", None, last_seen=0)
        run.discovery.work(1)
        assert "state.db was damaged" in run.state.problem
    assert announced
    with GatewayRun(bundle, tmp_path) as last:
        assert set(last.discovery.candidates) == announced
        assert last.state.identity == first.state.identity
        assert last.state.sample(bundle.signal).seen == sampled > 0
        assert last.state.problem == ""


def test_a_tags_memory_is_restored_whole(bundle, strange, tmp_path):
    discovery = bundle.discovery().searches
    discovery.observe("cow", strange)
    memory = discovery.memories["cow"]
    with GatewayRun(bundle, tmp_path) as run:
        run.state.save_memory("cow", bundle.signal, memory)
        restored = run.state.memory("cow", bundle.signal)
    assert (restored.seen, restored.unjudged) == (130, 30)
    for part in ("recent", "opening", "unusual", "history"):
        assert getattr(restored, part).tobytes() == getattr(memory, part).tobytes()


@pytest.fixture
def herd_records(bundle, unseen_csv):
    data = cut_windows(read_study(unseen_csv), bundle.signal, overlap=1)
    return {
        name: as_records(bundle.signal, bundle.reference, data.values[data.animal == number])
        for number, name in enumerate(data.animals)
    }


def test_a_survey_runs_in_slices_and_its_list_and_sample_outlive_a_restart(bundle, unseen_csv, herd_records, tmp_path):
    with GatewayRun(bundle, tmp_path) as first:
        for tag, records in herd_records.items():
            first.discovery.offer(tag, tag, records)
            first.discovery.finish(tag)
        slices = 0
        while first.discovery.busy:
            first.discovery.work(1e-4)
            slices += 1
        assert slices > 50
        (candidate,) = first.discovery.candidates.values()
        first.discovery.catch_up()
        retained = {message.topic: message.payload for message in first.announcer.drain()}
    (event,) = [msgspec.json.decode(payload) for payload in retained.values() if payload]
    (in_files,) = ethoedge.discover(bundle, unseen_csv).candidates
    assert (event["id"], event["tag_count"]) == (candidate.id, 2)
    assert (event["size"], event["time_share"]) == pytest.approx((in_files.size, in_files.time_share), rel=0.05)

    with GatewayRun(bundle, tmp_path) as second:
        assert second.state.sample(bundle.signal).windows_by_tag == {tag: len(own) for tag, own in herd_records.items()}
        second.discovery.catch_up()
        assert {found.id: found.size for found in second.discovery.candidates.values()} == {
            candidate.id: candidate.size
        }


def test_a_lead_of_a_lone_tag_is_withdrawn_once_the_herd_shows_it_to_be_an_odd_animal(
    bundle, strange, herd_records, tmp_path
):
    with GatewayRun(bundle, tmp_path) as run:
        run.discovery.offer("odd", None, strange)
        run.discovery.catch_up()
        leads = set(run.discovery.candidates)
        assert leads
        for tag, records in herd_records.items():
            run.discovery.offer(tag, None, records[records["novelty"] < 1])
        run.discovery.catch_up()
        retained = {message.topic.rpartition("/")[-1]: message.payload for message in run.announcer.drain()}
    assert {retained[lead] for lead in leads} == {b""}
    assert leads <= {found.id for found in stored_candidates(tmp_path, archived=True)}
    assert not leads & {found.id for found in stored_candidates(tmp_path)}

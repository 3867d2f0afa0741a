import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.memory import TagMemory
from ethoedge.discovery.neighbours import Groups, shift
from ethoedge.discovery.records import as_records, record_type
from ethoedge.discovery.settings import SETTINGS
from ethoedge.recordings.study import read_study
from ethoedge.signals.faults import FAULTS, find_faults
from ethoedge.signals.features import ENERGY, describe
from ethoedge.signals.mounting import turn_windows

TURNED = Rotation.from_euler("xz", [70, 120], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def unseen(bundle, unseen_csv):
    data = cut_windows(read_study(unseen_csv), bundle.signal, overlap=1)
    return data[data.labelled]


def windows_of(data, animal, *names):
    rows = (data.animal == animal) & np.isin(data.labels, [data.classes.index(name) for name in names])
    return np.random.default_rng(0).permutation(data.values[rows])


def stream(discovery, tag, windows, chunk=10_000):
    """Each candidate's members, as positions in the stream."""
    records, members = as_records(discovery.spec, discovery.reference, windows), {}
    grown = [g for at in range(0, len(records), chunk) for g in discovery.observe(tag, records[at : at + chunk])]
    for growth in [*grown, *discovery.finish(tag)]:
        members.setdefault(growth.candidate.id, []).extend(growth.members["serial"].tolist())
    return members


def known(data, animal=0):
    return windows_of(data, animal, "resting", "grazing", "walking")


def test_descriptors_ignore_how_the_tag_is_worn(unseen):
    plain, turned = (
        describe(unseen.spec, w) for w in (unseen.values, turn_windows(unseen.spec, unseen.values, TURNED))
    )
    np.testing.assert_allclose(turned[:, ENERGY:], plain[:, ENERGY:], atol=0.02)


@pytest.mark.parametrize("change", ["none", "turned", "slipped half way", "bigger"])
def test_known_behaviour_raises_nothing(bundle, unseen, change):
    windows = known(unseen)
    if change == "bigger":
        windows = windows + 0.3 * (windows - windows.mean(2, keepdims=True))
    elif change != "none":
        since = 0 if change == "turned" else len(windows) // 2
        windows[since:] = turn_windows(bundle.signal, windows[since:], TURNED)
    assert stream(bundle.discovery(), "tag", windows) == {}


@pytest.mark.parametrize("place", ["first", "last", "rare", "alone"])
def test_a_new_behaviour_is_found_wherever_it_lies(bundle, unseen, place):
    old, new = known(unseen), windows_of(unseen, 0, "shaking")[:30]
    places = {
        "first": np.zeros(30, int),
        "last": np.full(30, len(old)),
        "rare": np.arange(30) * 12,
        "alone": np.zeros(30, int),
    }
    old = old[:0] if place == "alone" else old
    is_new = np.insert(np.zeros(len(old), bool), places[place], True)
    discovery = bundle.discovery()
    ((name, members),) = stream(discovery, "tag", np.insert(old, places[place], new, axis=0)).items()
    assert is_new[members].mean() > 0.9
    assert len(members) == len(set(members)) >= 15
    assert discovery.candidates[name].containment < 0.3


def test_a_candidate_keeps_its_id_over_tags_and_any_chunking(bundle, unseen):
    found = []
    for chunk in (1, 7, 10_000):
        discovery = bundle.discovery()
        streams = [windows_of(unseen, animal, *unseen.classes) for animal in (0, 1)]
        found.append([stream(discovery, f"tag{n}", windows, chunk) for n, windows in enumerate(streams)])
        (candidate,) = discovery.candidates.values()
        assert set(candidate.tags) == {"tag0", "tag1"}
    assert found[0] == found[1] == found[2]


def test_a_tag_that_fell_off_raises_nothing(bundle, unseen):
    fallen = np.random.default_rng(0).normal([[0.8], [0.6], [0]], 0.002, (150, 3, 50))
    assert stream(bundle.discovery(), "tag", np.concatenate([known(unseen), fallen])) == {}


def test_two_new_behaviours_are_two_candidates(bundle, unseen):
    rng = np.random.default_rng(0)
    rolling = np.sin(np.arange(50) * 0.2 + rng.uniform(0, 6, (30, 3, 1))) + rng.normal(0, 0.02, (30, 3, 50))
    windows = np.concatenate([known(unseen)[:240], windows_of(unseen, 0, "shaking")[:30], rolling])
    groups = sorted(map(sorted, stream(bundle.discovery(), "tag", windows).values()))
    assert [(min(group) >= 240, max(group) < 270) for group in groups] == [(True, True), (True, False)]
    assert min(groups[1]) >= 270


def test_memory_and_messages_level_off(bundle, unseen):
    discovery, windows, announced = bundle.discovery(), windows_of(unseen, 0, *unseen.classes), []
    for _ in range(16):
        stream(discovery, "tag", windows)
        announced.append(next(iter(discovery.candidates.values())).announce())
    memory, candidate = discovery.memories["tag"], max(discovery.candidates.values(), key=lambda c: c.size)
    assert candidate.size > 400 and len(discovery.candidates) <= 2
    assert max(len(candidate.exemplars), len(candidate.sightings), len(memory.unusual)) <= 100
    assert len(memory.history) < 500
    assert sum(announced[8:]) <= 2 < sum(announced[:8])


@given(st.lists(st.integers(1, 70), min_size=1, max_size=12), st.booleans())
def test_a_tags_memory_holds_each_window_once_and_restores_at_any_point(bundle, chunks, settled):
    records = np.zeros(min(sum(chunks), 590), record_type(bundle.signal))
    records["descriptors"][:, ENERGY] = records["start"] = np.arange(len(records)) / 256
    memory = TagMemory(records.dtype)
    for part in np.split(records, np.cumsum(chunks)):
        while len(part):
            added, part = np.split(part, [memory.room])
            memory.add(added)
        # Format 1 also has memories saved with the windows since the last look not yet moved to the history.
        moved = (
            len(memory.history)
            if settled
            else max(0, memory.seen // SETTINGS.stride * SETTINGS.stride - SETTINGS.focus)
        )
        recent = records[moved : memory.seen].copy()
        recent["serial"] = np.arange(moved, memory.seen)
        before, memory = memory, TagMemory(records.dtype)
        memory.restore(before.seen, recent, before.history[:moved])
        for held in (before, memory):
            everything = np.concatenate([held.history, held.recent["descriptors"]])
            np.testing.assert_array_equal(everything, records["descriptors"][: held.seen])
            assert len(held.recent) == min(held.seen, SETTINGS.focus)


def test_groups_of_any_size_are_measured_as_if_alone():
    rng = np.random.default_rng(0)
    points, *groups = (np.float32(rng.normal(size / 50, 1, (size, 30))) for size in (20, 96, 6, 40))
    np.testing.assert_allclose(Groups(groups).shifts(points, 8), [shift(points, g, 8) for g in groups], rtol=1e-4)


def test_a_tighter_budget_raises_the_thresholds(bundle):
    calibration = bundle.manifest.calibration
    assert calibration.windows > 1000
    assert (
        calibration.thresholds(0.1)["change"]
        > calibration.thresholds()["change"]
        > calibration.thresholds(50)["change"]
    )


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("", lambda w: w),
        ("stuck", lambda w: np.broadcast_to(w[:, :, :1], w.shape)),
        ("stuck", lambda w: np.concatenate([w[:, :2], np.full_like(w[:, 2:], 0.5)], 1)),
        ("saturated", lambda w: np.clip(w * 8, -2, 2)),
        ("saturated", lambda w: np.clip(w * 200, -16, 16)),
        ("dropout", lambda w: w * (np.arange(50) < 30)),
        ("units", lambda w: w * 9.81),
        ("units", lambda w: w * 2048),
    ],
)
def test_sensor_faults_are_named(unseen, fault, spoil):
    assert {FAULTS[code] for code in find_faults(unseen.spec, spoil(windows_of(unseen, 0, "walking")))} == {fault}

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.records import as_records
from ethoedge.discovery.settings import SETTINGS
from ethoedge.inference.lessons import Lesson
from ethoedge.recordings.study import read_study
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


@pytest.mark.parametrize("change", ["none", "turned", "slipped half way", "bigger"])
def test_known_behaviour_raises_nothing(bundle, unseen, change):
    windows = known(unseen)
    if change == "bigger":
        windows = windows + 0.3 * (windows - windows.mean(2, keepdims=True))
    elif change != "none":
        since = 0 if change == "turned" else len(windows) // 2
        windows[since:] = turn_windows(bundle.signal, windows[since:], TURNED)
    assert stream(bundle.discovery().searches, "tag", windows) == {}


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
    discovery = bundle.discovery().searches
    ((name, members),) = stream(discovery, "tag", np.insert(old, places[place], new, axis=0)).items()
    assert is_new[members].mean() > 0.9
    assert len(members) == len(set(members)) >= 15
    assert discovery.candidates[name].containment < 0.3


def test_a_candidate_keeps_its_id_over_tags_and_any_chunking(bundle, unseen):
    found = []
    for chunk in (1, 7, 10_000):
        discovery = bundle.discovery().searches
        streams = [windows_of(unseen, animal, *unseen.classes) for animal in (0, 1)]
        found.append([stream(discovery, f"tag{n}", windows, chunk) for n, windows in enumerate(streams)])
        (candidate,) = discovery.candidates.values()
        assert set(candidate.tags) == {"tag0", "tag1"}
    assert found[0] == found[1] == found[2]


def test_a_tag_that_fell_off_raises_nothing(bundle, unseen):
    fallen = np.random.default_rng(0).normal([[0.8], [0.6], [0]], 0.002, (150, 3, 50))
    assert stream(bundle.discovery().searches, "tag", np.concatenate([known(unseen), fallen])) == {}


def test_two_new_behaviours_are_two_candidates(bundle, unseen):
    rng = np.random.default_rng(0)
    rolling = np.sin(np.arange(50) * 0.2 + rng.uniform(0, 6, (30, 3, 1))) + rng.normal(0, 0.02, (30, 3, 50))
    windows = np.concatenate([known(unseen)[:240], windows_of(unseen, 0, "shaking")[:30], rolling])
    groups = sorted(map(sorted, stream(bundle.discovery().searches, "tag", windows).values()))
    assert [(min(group) >= 240, max(group) < 270) for group in groups] == [(True, True), (True, False)]
    assert min(groups[1]) >= 270


def test_memory_and_messages_level_off(bundle, unseen):
    discovery, windows, announced = bundle.discovery().searches, windows_of(unseen, 0, *unseen.classes), []
    for _ in range(16):
        stream(discovery, "tag", windows)
        announced.append(next(iter(discovery.candidates.values())).announce())
    memory, candidate = discovery.memories["tag"], max(discovery.candidates.values(), key=lambda c: c.size)
    assert candidate.size > 400 and len(discovery.candidates) <= 2
    assert max(len(candidate.exemplars), len(candidate.sightings), len(memory.unusual)) <= 100
    assert len(memory.history) < 500
    assert sum(announced[8:]) <= 2 < sum(announced[:8])


def test_lone_windows_join_a_candidate_that_another_tag_opened(bundle, unseen):
    discovery = bundle.discovery().searches
    (name,) = stream(discovery, "first", windows_of(unseen, 0, *unseen.classes))
    too_few_for_a_group = windows_of(unseen, 1, "shaking")[:4]
    windows = np.concatenate([known(unseen, 1)[:60], too_few_for_a_group])
    assert stream(discovery, "second", windows) == {name: [60, 61, 62, 63]}


def test_a_dismissed_candidate_stays_dismissed_on_another_animal(bundle, unseen):
    discovery = bundle.discovery().searches
    (name,) = stream(discovery, "first", windows_of(unseen, 0, *unseen.classes))
    dismissed = bundle.with_lessons([Lesson(name, "", discovery.candidates[name].exemplars)])
    other_animal = windows_of(unseen, 1, *unseen.classes)
    assert stream(bundle.discovery().searches, "second", other_animal)
    assert stream(dismissed.discovery().searches, "second", other_animal) == {}


def grazing_on_its_side(data):
    """Thirty windows that move just as known ones do, in a posture that the tag has never had."""
    on_its_side = Rotation.from_euler("x", 80, degrees=True).as_matrix()
    return turn_windows(data.spec, windows_of(data, 0, "grazing")[:30], on_its_side)


@pytest.mark.parametrize("begins", [20, 215])
def test_a_new_posture_is_found_though_it_is_near_the_reference(bundle, unseen, begins):
    """Only the change search can find this. In a tag's first windows it must wait for later ones."""
    windows = np.insert(known(unseen)[:290], begins, grazing_on_its_side(unseen), axis=0)
    (members,) = stream(bundle.discovery().searches, "tag", windows).values()
    assert len(members) >= 25
    assert set(members) <= set(range(begins, begins + 30))


def test_a_new_posture_that_never_ends_is_a_slipped_tag(bundle, unseen):
    windows = np.concatenate([known(unseen)[:270], grazing_on_its_side(unseen)])
    assert stream(bundle.discovery().searches, "tag", windows) == {}


def test_a_group_too_weak_to_open_a_candidate_confirms_one_from_another_tag(bundle, unseen):
    windows = np.insert(known(unseen)[:290], 215, grazing_on_its_side(unseen), axis=0)

    def found_by_second_tag(threshold, first_tag_showed_it):
        discovery = bundle.discovery().searches
        if first_tag_showed_it:
            stream(discovery, "first", windows)
        discovery.thresholds["change"] = threshold
        return bool(stream(discovery, "second", windows))

    just_too_high = next(level for level in np.arange(0, 9, 0.25) if not found_by_second_tag(level, False))
    assert found_by_second_tag(just_too_high, first_tag_showed_it=True)


def test_only_so_many_new_tags_keep_their_opening_at_once(bundle):
    searches = bundle.discovery().searches
    records = as_records(bundle.signal, bundle.reference, bundle.examples.take(range(SETTINGS.focus), 0, mode="wrap"))
    for tag in range(SETTINGS.large_herd + 5):
        searches.observe(str(tag), records)
    assert sum(len(memory.opening) > 0 for memory in searches.memories.values()) == SETTINGS.large_herd
    searches.forget("0")
    searches.observe("later", records)
    assert len(searches.memories["later"].opening) == SETTINGS.focus


def test_a_tag_in_a_large_herd_keeps_fewer_unusual_windows(bundle):
    searches = bundle.discovery().searches
    searches.thresholds = dict.fromkeys(searches.thresholds, np.inf)  # so that no candidate takes them
    records = as_records(bundle.signal, bundle.reference, bundle.examples.take(range(SETTINGS.stride), 0, mode="wrap"))
    records["novelty"] = 1
    for tag in range(SETTINGS.large_herd + 1):
        searches.observe(str(tag), records)
    first, *_, last = searches.memories.values()
    assert (len(first.unusual), len(last.unusual)) == (SETTINGS.unusual_kept, SETTINGS.unusual_kept_in_large_herd)

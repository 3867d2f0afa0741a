"""The whole method on a simulated herd that the bundle never saw. It knows all but shaking."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.transform import Rotation

import ethoedge
from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.batch import discover_all
from ethoedge.discovery.records import as_records
from ethoedge.discovery.steps import run_to_end
from ethoedge.inference.lessons import Lesson
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import read_study
from ethoedge.signals.mounting import turn_windows


@pytest.fixture(scope="module")
def ordinary_csv(once):
    """Five more animals that do only known things, changing from one to another in mid-window."""
    rows = simulated_herd(animals=5, minutes=20, seed=7).filter(pl.col("label") != "shaking")
    return once("ordinary.csv", rows.with_columns(time=pl.int_range(pl.len()).over("animal") / 25).write_csv)


@pytest.fixture(scope="module")
def ordinary(bundle, ordinary_csv):
    return cut_windows(read_study(ordinary_csv), bundle.signal, overlap=1)


@pytest.fixture(scope="module")
def unseen(bundle, unseen_csv):
    return cut_windows(read_study(unseen_csv), bundle.signal, overlap=1)


def of_class(data, name):
    return data.targets[:, data.classes.index(name)]


def by_animal(data, values=None):
    values = data.values if values is None else values
    return {data.animals[animal]: values[data.animal == animal] for animal in np.unique(data.animal)}


def discover(bundle, windows_by_tag):
    discovery = bundle.discovery()
    records = {tag: as_records(bundle.signal, bundle.reference, windows) for tag, windows in windows_by_tag.items()}
    return discover_all(discovery, {tag: [own].__iter__ for tag, own in records.items()}), discovery


def test_a_new_behaviour_is_one_candidate_with_most_of_its_windows(bundle, unseen, unseen_csv):
    (found,) = ethoedge.discover(bundle, unseen_csv).candidates
    shaking = unseen[of_class(unseen, "shaking")]
    true = {(shaking.animals[animal], start) for animal, start in zip(shaking.animal, shaking.start.round(2))}
    members = {(member.animal, member.start) for member in found.members}
    assert len(members & true) > 0.85 * max(len(true), len(members))
    assert (found.size, found.animals) == (len(found.members), ["sim4", "sim5"])
    assert found.time_share == pytest.approx(found.size / len(unseen), abs=1e-3)
    true_bouts = (np.diff(of_class(unseen, "shaking").astype(int), prepend=0) == 1).sum()
    assert found.bouts == pytest.approx(true_bouts, abs=2)


def test_single_bursts_in_no_order_are_found_too(bundle, unseen):
    shuffled = unseen[np.random.default_rng(0).permutation(len(unseen))]
    found, _ = discover(bundle, by_animal(shuffled))
    shaking = by_animal(shuffled, of_class(shuffled, "shaking"))
    members = np.concatenate([shaking[tag][own["serial"]] for tag, own in found[0].members.items()])
    assert members.mean() > 0.8
    assert members.sum() > 0.8 * of_class(unseen, "shaking").sum()


def test_a_common_posture_that_no_tag_would_find_alone_is_found(bundle, ordinary):
    """It moves as resting does, and each animal holds it from its first window."""
    on_its_side = Rotation.from_euler("x", 80, degrees=True).as_matrix()
    streams = {}
    for animal, windows in by_animal(ordinary).items():
        resting = windows[by_animal(ordinary, of_class(ordinary, "resting") & ordinary.labelled)[animal]]
        streams[animal] = np.concatenate([turn_windows(bundle.signal, resting[:100], on_its_side), windows])
    found, _ = discover(bundle, streams)
    serials = np.concatenate([members["serial"] for members in found[0].members.values()])
    assert (len(found), found[0].candidate.found_by, len(found[0].members)) == (1, "survey", 5)
    assert (serials < 100).mean() > 0.95 and len(serials) > 400


def test_changes_between_known_behaviours_are_not_new(bundle, ordinary):
    assert (ordinary.purity < 1).sum() > 150
    is_mixed = by_animal(ordinary, ordinary.purity < 1)
    streams = by_animal(ordinary)
    in_herd, discovery = discover(bundle, streams)
    assert in_herd == []
    assert discovery.drift.in_plain_words() is None

    # An animal's own gait may be raised; its changes of behaviour may not.
    alone = [lead for animal in streams for lead in discover(bundle, {animal: streams[animal]})[0]]
    for found in alone:
        assert np.concatenate([is_mixed[tag][own["serial"]] for tag, own in found.members.items()]).mean() < 0.5


def test_a_known_behaviour_that_the_herd_does_ten_times_as_much_is_not_new(known_csv, ordinary, tmp_path):
    rows = pl.read_csv(known_csv)
    in_first_bouts = pl.col("label").eq("walking").cum_sum().over("animal") < 900
    rows.filter(pl.col("label").ne("walking") | in_first_bouts).write_csv(tmp_path / "few.csv")
    model = ethoedge.train(tmp_path / "few.csv", steps=5, folds=0)
    bundle = ethoedge.export_bundle(model, precision="float32")
    others = np.flatnonzero(~of_class(ordinary, "walking"))
    herd = ordinary[np.union1d(np.flatnonzero(of_class(ordinary, "walking")), others[others // 20 % 12 == 0])]
    labelled_share = of_class(model.sample, "walking")[model.sample.labelled].mean()
    assert of_class(herd, "walking").mean() > 10 * labelled_share
    is_walking = by_animal(herd, of_class(herd, "walking"))
    found, _ = discover(bundle, by_animal(herd))
    assert not any(is_walking[tag][own["serial"]].any() for each in found for tag, own in each.members.items())


def test_one_odd_animal_is_not_a_new_behaviour(bundle, ordinary):
    streams = by_animal(ordinary)
    tremor = 0.15 * np.sin(2.3 * np.arange(50) + np.random.default_rng(0).uniform(0, 6, (len(streams["sim1"]), 3, 1)))
    streams["sim1"] = np.float32(streams["sim1"] + tremor)
    assert discover(bundle, {"sim1": streams["sim1"]})[0], "alone, nothing tells it from a new behaviour"
    assert discover(bundle, streams)[0] == []


def drifted(data, gain, degrees):
    tilt = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    return by_animal(data, turn_windows(data.spec, data.values, tilt) * gain)


@pytest.mark.parametrize(("gain", "degrees"), [(1.2, 0), (1, 15), (1.2, -15)])
def test_a_whole_herd_on_other_tags_is_drift_and_not_a_behaviour(bundle, ordinary, gain, degrees):
    found, discovery = discover(bundle, drifted(ordinary, gain, degrees))
    assert found == []
    assert discovery.drift.gain == pytest.approx(gain, abs=0.02)
    assert discovery.drift.tilt_degrees == pytest.approx(abs(degrees), abs=7)  # Each collar has a tilt of its own too.
    assert "drift" in discovery.drift.in_plain_words()


def test_one_collars_own_tilt_is_not_reported_as_drift(bundle, ordinary):
    _, discovery = discover(bundle, {"sim1": drifted(ordinary, 1, 25)["sim1"]})
    assert discovery.drift.in_plain_words() is None


def test_a_new_behaviour_is_found_in_spite_of_drift(bundle, unseen):
    (found,), _ = discover(bundle, drifted(unseen, 1.2, 15))
    shaking = by_animal(unseen, of_class(unseen, "shaking"))
    assert np.concatenate([shaking[tag][own["serial"]] for tag, own in found.members.items()]).mean() > 0.85


@pytest.mark.parametrize("name", ["shaking", ""])
def test_what_was_named_or_dismissed_is_not_raised_again(bundle, unseen, name):
    (found,), _ = discover(bundle, by_animal(unseen))
    taught = bundle.with_lessons([Lesson(found.candidate.id, name, found.candidate.exemplars)])
    assert discover(taught, by_animal(unseen))[0] == []


def test_an_id_lasts_from_one_tags_lead_through_every_survey(bundle, unseen):
    discovery = bundle.discovery()
    first, second = (as_records(bundle.signal, bundle.reference, own) for own in by_animal(unseen).values())
    discovery.observe("first", first)
    (lead,) = discovery.candidates
    for part in np.array_split(second, 3):
        discovery.observe("second", part)
        run_to_end(discovery.survey())
        assert [(found.id, found.found_by) for found in discovery.candidates] == [(lead.id, "survey")]

    before = discovery.candidates[0].size
    discovery.observe("third", second)
    discovery.finish("third")
    gained = discovery.candidates[0].size - before
    assert gained == pytest.approx(by_animal(unseen, of_class(unseen, "shaking"))["sim5"].sum(), rel=0.15)


@pytest.mark.parametrize(("share_left", "keeps_id"), [(0.35, True), (0.05, False)])
def test_a_candidate_keeps_its_id_while_its_group_holds_some_of_its_examples(bundle, unseen, share_left, keeps_id):
    (found,), discovery = discover(bundle, by_animal(unseen))
    earlier = discovery.surveyed.pop(found.candidate.id)
    moved = round((1 - share_left) * len(earlier.exemplars))
    resting = unseen.values[of_class(unseen, "resting") & unseen.labelled]
    ordinary = as_records(bundle.signal, bundle.reference, resting[:moved])
    earlier.records = ordinary.tobytes() + earlier.exemplars[moved:].tobytes()
    earlier.id = "earlier"
    discovery.adopt(earlier)
    run_to_end(discovery.survey())
    assert [candidate.id == "earlier" for candidate in discovery.candidates] == [keeps_id]


def test_too_little_data_is_said_and_is_not_no_candidates(bundle, ordinary_csv, tmp_path):
    pl.read_csv(ordinary_csv).head(2000).write_csv(tmp_path / "short.csv")
    assert ethoedge.discover(bundle, tmp_path / "short.csv").too_little_data
    assert not ethoedge.discover(bundle, ordinary_csv).too_little_data

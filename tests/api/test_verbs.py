"""What the public functions decide themselves. The parts below them have tests of their own."""

import json
import subprocess
from datetime import UTC, datetime

import polars as pl
import pytest

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.api.replaying import replay

RATE_HZ = 25


@pytest.fixture
def write_bouts(herd, bundle, tmp_path):
    """Write one animal's recording, from the number of whole windows that each behaviour lasts."""

    def write(windows_by_label, animal="sim4", start=None):
        own = herd.filter(animal=animal)
        bouts = [
            own.filter(label=label).head(count * bundle.signal.window) for label, count in windows_by_label.items()
        ]
        time = pl.int_range(pl.len()) / RATE_HZ
        if start:
            time = start + pl.duration(milliseconds=(time * 1000).round())
        path = tmp_path / f"{animal}.csv"
        pl.concat(bouts).with_columns(time=time).write_csv(path)
        return path

    return write


def windows_by_class(scores):
    return {name: own.windows for name, own in scores.classes.items() if own.windows}


def test_evaluate_scores_each_window_once_and_an_unknown_label_as_a_miss(bundle, write_bouts):
    scores = ethoedge.evaluate(bundle, write_bouts({"resting": 6, "walking": 4, "shaking": 2}))
    assert windows_by_class(scores) == {"resting": 6, "walking": 4, "shaking": 2}
    assert scores.classes["shaking"].recall == 0
    assert scores.accuracy == pytest.approx(10 / 12)
    assert scores.notes == ["the model does not know shaking, which score 0; --mapping can merge or drop them"]


def test_evaluate_merges_and_drops_labels_by_a_mapping(bundle, write_bouts, tmp_path):
    mapping = tmp_path / "mapping.csv"
    mapping.write_text("label,class\nshaking,walking\nresting,\n")
    scores = ethoedge.evaluate(bundle, write_bouts({"resting": 6, "walking": 4, "shaking": 2}), mapping=mapping)
    assert windows_by_class(scores) == {"walking": 6}


def test_evaluate_refuses_data_with_no_known_label(bundle, write_bouts):
    with pytest.raises(UserError, match="no window has a label that the model knows"):
        ethoedge.evaluate(bundle, write_bouts({"shaking": 4}))


def test_evaluate_warns_of_the_animals_that_a_model_was_fitted_on(model_path, write_bouts):
    data = [write_bouts({"resting": 2}, animal) for animal in ("sim2", "sim4")]
    assert ethoedge.evaluate(model_path, data).notes == ["the model was fitted on sim2, so their scores flatter it"]


@pytest.mark.parametrize(
    ("options", "day"),
    [
        ({}, "2024-05-13"),
        ({"read": ReadOptions(timezone="Asia/Tokyo")}, "2024-05-14"),
        ({"read": ReadOptions(timezone="Asia/Tokyo"), "local_time": "Europe/Lisbon"}, "2024-05-13"),
    ],
)
def test_a_budgets_days_are_local_or_else_in_the_readers_zone(bundle, write_bouts, tmp_path, options, day):
    data = write_bouts({"resting": 3}, start=datetime(2024, 5, 13, 20, tzinfo=UTC))
    ethoedge.classify(bundle, data, tmp_path / "windows.csv", budget=tmp_path / "budget.csv", **options)
    assert set(pl.read_csv(tmp_path / "budget.csv")["day"]) == {day}


@pytest.mark.parametrize(
    "call",
    [
        lambda bundle, data: ethoedge.classify(bundle, data, data.with_name("out.csv"), bouts=bundle),
        lambda bundle, data: ethoedge.discover(bundle, data, bundle),
        lambda bundle, data: ethoedge.discover(bundle, data.parent, data),
        lambda bundle, data: ethoedge.review(bundle, [data], data),
        lambda bundle, data: ethoedge.evaluate(bundle, data, report=data),
    ],
)
def test_an_input_is_not_written_over(bundle, write_bouts, tmp_path, call):
    bundle.save(tmp_path / "herd.eeb")
    with pytest.raises(UserError, match="is one of the inputs"):
        call(tmp_path / "herd.eeb", write_bouts({"resting": 2}))


def test_a_blank_name_does_not_dismiss_a_candidate(bundle):
    with pytest.raises(UserError, match="the name is empty"):
        ethoedge.teach(bundle, "c1", "found.json", "  ")


def replay_at_once(data, port, animals, on_new_pty):
    return replay(
        data,
        str(port),
        protocol="csv",
        baud=115200,
        speed=0,
        channels=["az", "ax"],
        animals=animals,
        on_new_pty=on_new_pty,
        read=ReadOptions(),
    )


def test_replay_sends_only_the_chosen_animals_and_channels(write_bouts, tmp_path):
    chosen = write_bouts({"walking": 1}, "sim5")
    port = tmp_path / "port"
    readers = []

    def start_reader():
        readers.append(subprocess.Popen(["cat", port], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))

    samples = replay_at_once([write_bouts({"resting": 2}, "sim4"), chosen], port, ["sim5"], start_reader)
    received, _ = readers[0].communicate()
    expected = pl.read_csv(chosen).select("ax", "az").rows()
    assert samples == len(expected)
    announcement, *lines = received.splitlines()
    assert announcement == b"# rate=25"
    assert [tuple(json.loads(b"[%b]" % line)) for line in lines if line] == [
        pytest.approx(row, abs=1e-4) for row in expected
    ]


def test_replay_names_an_animal_that_the_data_lack(write_bouts, tmp_path):
    with pytest.raises(UserError, match="there is no animal 'sim9'; the data have sim4"):
        replay_at_once(write_bouts({"resting": 2}), tmp_path / "port", ["sim4", "sim9"], pytest.fail)

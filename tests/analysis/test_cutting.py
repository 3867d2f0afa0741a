import numpy as np
import polars as pl
import pytest
from kit import XYZ, wobble

from ethoedge import UserError
from ethoedge.analysis import cutting
from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.default_signal import choose_signal
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec

RATE_HZ = 10
ONE_SECOND = SignalSpec(channels=XYZ, rate_hz=RATE_HZ, window=10)


def stretch(seconds, label="", start=0.0, animal="Ada", rate_hz=RATE_HZ):
    """An unbroken part of the plain table."""
    samples = round(seconds * rate_hz)
    columns = dict(zip(XYZ, wobble(samples).T))
    return pl.DataFrame({"animal": animal, "time": start + np.arange(samples) / rate_hz, **columns, "label": label})


@pytest.fixture
def study_of(tmp_path):
    def read(*stretches):
        pl.concat(stretches).write_parquet(tmp_path / "table.parquet")
        return read_study(tmp_path / "table.parquet")

    return read


def test_windows_overlap_by_half_and_tile_from_each_stretchs_start(study_of):
    study = study_of(stretch(2.7), stretch(2, start=10.5), stretch(1, animal="Bea"))
    windows = cut_windows(study, ONE_SECOND)
    assert windows.start == pytest.approx([0, 0.5, 1, 1.5, 10.5, 11, 11.5, 0])
    assert windows.start[windows.tiled] == pytest.approx([0, 1, 10.5, 11.5, 0])
    assert windows.start[windows.first] == pytest.approx([0, 10.5, 0])
    assert [windows.animals[animal] for animal in windows.animal] == ["Ada"] * 7 + ["Bea"]
    np.testing.assert_allclose(windows.values[1], wobble(27)[5:15].T)


@pytest.mark.parametrize(("overlap", "starts"), [(1, [0, 1]), (4, [0, 0.5, 1]), (5, [0, 0.2, 0.4, 0.6, 0.8, 1])])
def test_an_overlap_that_does_not_divide_the_window_is_lowered(study_of, overlap, starts):
    assert cut_windows(study_of(stretch(2)), ONE_SECOND, overlap=overlap).start == pytest.approx(starts)


def test_tiling_carries_on_where_a_long_series_is_read_in_batches(study_of):
    study = study_of(stretch(30_000))
    batch_sizes = [len(batch) for batch in study.series[0].windows(ONE_SECOND, hop=2)]
    assert len(batch_sizes) > 1
    assert batch_sizes[0] % 5, "the second batch must begin between two tiles"
    windows = cut_windows(study, ONE_SECOND, overlap=5)
    np.testing.assert_allclose(windows.start[windows.tiled], np.arange(30_000))


def test_a_window_across_two_labels_is_impure_and_not_labelled(study_of):
    study = study_of(stretch(1.2, "walk"), stretch(1.3, "rest", start=1.2), stretch(1, "", start=2.5))
    windows = cut_windows(study, ONE_SECOND)
    # The windows hold 10, 7, 2, 0, 0 and 0 samples of walking, and 0, 3, 8, 10, 5 and 0 of resting.
    assert windows.classes == ["rest", "walk"]
    assert windows.purity == pytest.approx([1, 0.7, 0.8, 1, 0.5, 1])
    assert windows.labels.tolist() == [1, -1, -1, 0, -1, -1]


def test_classes_take_their_commonest_spelling_and_may_be_renamed_or_dropped(study_of):
    study = study_of(
        stretch(1, "WALK"), stretch(2, "Walk|pant", start=1), stretch(1, "trot", start=3), stretch(1, "junk", start=4)
    )
    mapping = {"trot": "walk", "junk": ""}
    windows = cut_windows(study, ONE_SECOND, lambda label: mapping.get(label, label), overlap=1)
    assert windows.classes == ["pant", "Walk"]
    assert windows.targets.astype(int).tolist() == [[0, 1], [1, 1], [1, 1], [0, 1], [0, 0]]


def test_thinning_samples_a_common_label_and_keeps_a_rare_one_whole(study_of, monkeypatch):
    study = study_of(stretch(2000, "graze"), stretch(20, "shake", start=2000), stretch(20, "", start=2020))
    values_per_window = 3 * ONE_SECOND.window
    monkeypatch.setattr(cutting, "MAX_VALUES", 3 * 400 * values_per_window)  # 400 windows for each of three labels
    windows = cut_windows(study, ONE_SECOND, overlap=1)
    grazing, shaking = windows.targets.sum(axis=0)
    assert grazing == pytest.approx(400, abs=55)  # three standard deviations
    assert shaking == 20
    assert np.median(windows.start[windows.labels == 0]) == pytest.approx(1000, abs=150)
    assert "common labels are sampled" in study.notes[-1]


def test_windows_with_a_sensor_fault_are_left_out_and_noted(study_of):
    stuck = stretch(2, start=1).with_columns(pl.lit(0.7, pl.Float32).alias(axis) for axis in XYZ)
    study = study_of(stretch(1), stuck, stretch(1, start=3))
    assert cut_windows(study, ONE_SECOND, overlap=1).start == pytest.approx([0, 3])
    assert study.notes[-1] == "2 windows show a sensor fault and are left out"


def test_a_window_longer_than_every_stretch_is_refused(study_of):
    with pytest.raises(UserError, match=r"the longest is 0\.8 s"):
        cut_windows(study_of(stretch(0.8), stretch(0.5, start=5)), ONE_SECOND)


@pytest.mark.parametrize(
    ("rate_hz", "burst_seconds", "chosen_hz", "chosen_seconds"),
    [
        (100, 60, 50, 2),  # The rate is capped.
        (10, 60, 10, 5),  # A low rate needs longer for 50 samples.
        (20, 4.5, 20, 2),  # Two windows of whole seconds fit a burst.
        (10, 3, 10, 2),  # Half a burst would hold under 20 samples.
        (40, 1.5, 40, 1.5),  # A very short burst is one window.
    ],
)
def test_the_window_suits_the_rate_and_the_bursts(study_of, rate_hz, burst_seconds, chosen_hz, chosen_seconds):
    study = study_of(*(stretch(burst_seconds, start=start, rate_hz=rate_hz) for start in (0, 100, 200)))
    spec = choose_signal(study, window=None, rate=None, channels=None)
    assert (spec.rate_hz, spec.seconds) == (chosen_hz, chosen_seconds)


def test_a_few_short_stretches_do_not_shorten_the_window(study_of):
    study = study_of(stretch(100), *(stretch(1, start=start) for start in (200, 300, 400)))
    assert choose_signal(study, window=None, rate=None, channels=None).seconds == 5


def test_an_axis_that_never_changes_is_left_out_but_a_steady_speed_is_not(study_of):
    study = study_of(stretch(20).with_columns(ay=0.0, speed=0.0))
    assert choose_signal(study, window=None, rate=None, channels=None).channels == ("ax", "az", "speed")
    assert study.notes[-1] == "ay never changes, so it is left out"

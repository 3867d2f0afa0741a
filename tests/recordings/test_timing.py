import numpy as np
import pytest

from ethoedge.recordings.timing import regular_rate, retime, time_order
from ethoedge.signals.windows import find_gaps


def numbered_values(count):
    """Values that no two rows share."""
    return np.arange(count, dtype=np.float32)[:, None]


@pytest.mark.parametrize(("true_rate", "reported"), [(25, 25), (25.04, 25), (25.06, 25.06), (100 / 3, 33.33)])
def test_a_rate_is_whole_or_has_four_figures_and_gaps_do_not_count(true_rate, reported):
    times = np.r_[np.arange(300), 5000 + np.arange(300)] / true_rate
    assert regular_rate(times) == reported


def test_lost_samples_leave_times_regular_and_rounding_does_not():
    kept = np.random.default_rng(0).random(1000) > 0.1
    assert regular_rate(np.arange(1000)[kept] / 100) == 100
    assert regular_rate(np.round(np.arange(1000) / 90, 2)) is None


def test_whole_second_stamps_are_spread_from_the_first_full_second():
    true_times = 0.7 + np.arange(53) / 10
    even = retime(np.floor(true_times + 1e-9))
    assert even.rate_hz == 10
    np.testing.assert_allclose(even.times, true_times, atol=1e-9)


def test_a_second_that_lost_half_its_samples_is_a_gap_and_does_not_lower_the_rate():
    stamps = np.repeat(np.arange(8.0), [20, 20, 20, 10, 20, 20, 20, 20])
    even = retime(stamps)
    assert even.rate_hz == 20
    assert find_gaps(even.times, 20).tolist() == [70]


def test_even_times_follow_a_clock_that_drifts():
    # 50.05 Hz is reported as 50, so 20,000 samples at that rate would end 0.4 s late.
    true_times = np.arange(20_000) / 50.05
    even = retime(np.floor(true_times))
    assert even.rate_hz == 50
    np.testing.assert_allclose(even.times, true_times, atol=0.03)


def test_samples_stamped_in_bunches_have_no_gaps():
    bunch, place = np.divmod(np.arange(400), 4)
    even = retime(bunch * 0.16 + place * np.tile([0, 0.001, 0.005, 0.004], 100))
    assert even.rate_hz == pytest.approx(25, rel=0.01)
    assert find_gaps(even.times, even.rate_hz).tolist() == []


def test_times_that_never_advance_have_no_rate():
    assert retime(np.zeros(5)).rate_hz is None


def test_exact_repeats_are_dropped_but_a_still_animal_under_coarse_stamps_is_not():
    times = np.array([0.0, 1, 2, 1, 2, 3])
    assert time_order(times, times[:, None], relative=True).tolist() == [0, 1, 2, 5]

    coarse = np.array([0.0, 0, 0, 1, 1, 1])
    values = np.array([5.0, 5, 6, 7, 8, 9])[:, None]
    assert time_order(coarse, values, relative=True).tolist() == [0, 1, 2, 3, 4, 5]


def test_runs_that_overlap_stay_whole_and_only_dated_ones_are_sorted():
    times = np.r_[10.5 + np.arange(30), np.arange(30)]
    first_run = list(range(30))
    second_run = list(range(30, 60))
    assert time_order(times, numbered_values(60), relative=True).tolist() == first_run + second_run
    assert time_order(times, numbered_values(60), relative=False).tolist() == second_run + first_run

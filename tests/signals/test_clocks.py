import numpy as np
import pytest

from ethoedge.signals.cadence import tidy_rate
from ethoedge.signals.clocks import read_clock
from ethoedge.signals.live_clock import LiveClock
from ethoedge.signals.windows import find_gaps

RNG = np.random.default_rng


def reading(stamps, stated_hz=None):
    """Each span's first row and rate, the rows that follow a gap, and the times."""
    found = read_clock(stamps, stated_hz)
    times = stamps if found.times is None else found.times
    rates = [(span.first_row, span.cadence and tidy_rate(1 / span.cadence.period)) for span in found.spans]
    ends = [*(first for first, _ in rates[1:]), len(times)]
    gaps = [first + find_gaps(times[first:end], hz) for (first, hz), end in zip(rates, ends) if hz]
    return rates, np.concatenate([[], *gaps]).astype(int).tolist(), times


def floored(times, tick):
    return np.floor(times / tick + 1e-6) * tick


def stalling(times):
    """A card write holds up ten samples in each 200, which are then stamped at once."""
    place = np.arange(len(times)) % 200
    return times + np.where((place >= 40) & (place < 50), (50 - place) * 0.039, 0)


# From true times at 25 Hz to stamps.
STAMPS = {
    "exact": lambda times: times,
    "slight jitter": lambda times: times + RNG(0).normal(0, 0.004, len(times)),
    "heavy jitter": lambda times: times + RNG(0).uniform(-0.016, 0.016, len(times)),
    "tenths": lambda times: floored(times, 0.1),
    "rounded tenths": lambda times: np.round(times + 1e-6, 1),
    "whole seconds": lambda times: floored(times, 1),
    "packets": lambda times: floored(times, 0.2) + np.arange(len(times)) % 5 * 0.001,
    "stalls": stalling,
}


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize("style", STAMPS)
def test_uneven_stamps_are_no_gaps_and_a_hole_is_one(style, origin):
    true_times = np.r_[0:1500, 1550:3000] / 25
    rates, gaps, times = reading(STAMPS[style](true_times) + origin)
    assert (rates, gaps) == ([(0, 25)], [1500])
    np.testing.assert_allclose(times - origin, true_times, atol=0.1)


@pytest.mark.parametrize("style", ["exact", "slight jitter", "heavy jitter", "tenths"])
def test_one_lost_sample_is_a_gap(style):
    _, gaps, _ = reading(np.delete(STAMPS[style](np.arange(3000) / 25), [700, 2001]))
    assert gaps == pytest.approx([700, 2000], abs=0 if style != "tenths" else 3)


def test_a_loop_that_waits_unevenly_has_no_gaps_but_for_a_lost_line():
    stamps = np.cumsum(11 + np.minimum(RNG(0).exponential(2, 5000), 9).round()) / 1000
    assert reading(stamps)[:2] == ([(0, pytest.approx(77, abs=1))], [])
    assert reading(np.delete(stamps, [900, 901]))[1] == [900]


@pytest.mark.parametrize("lost", [0.01, 0.1, 0.2])
def test_many_lost_samples_do_not_lower_the_rate(lost):
    kept = np.flatnonzero(RNG(0).random(20_000) > lost)
    assert reading(kept / 100)[:2] == ([(0, 100)], (np.flatnonzero(np.diff(kept) > 1) + 1).tolist())


def test_a_logger_that_stamps_each_page_has_no_gap_between_pages():
    page, place = np.divmod(np.arange(2400), 120)
    assert reading(page * 120 / 98.8 + place / 100)[:2] == ([(0, pytest.approx(98.8, abs=0.3))], [])


def test_every_tenth_sample_lost_is_not_taken_for_rounding():
    kept = np.flatnonzero(np.arange(1000) % 10)
    rates, gaps, _ = reading(kept / 25)
    assert (rates, len(gaps)) == ([(0, 25)], 99)


@pytest.mark.parametrize(("rate", "decimals"), [(90, 2), (66, 2), (101, 2), (130, 2), (202, 3), (95, 3), (16.4, 2)])
def test_rounding_is_neither_a_gap_nor_a_change_of_rate(rate, decimals):
    assert reading(np.round(np.arange(20_000) / rate, decimals))[:2] == ([(0, rate)], [])


@pytest.mark.parametrize(("true_rate", "reported"), [(25.04, 25), (25.06, 25.06), (100 / 3, 33.33)])
def test_a_rate_is_whole_or_has_four_figures(true_rate, reported):
    assert reading(np.r_[0:300, 5000:5300] / true_rate)[0] == [(0, reported)]


@pytest.mark.parametrize("pause", [0, 1, 600])
@pytest.mark.parametrize("later_hz", [50, 10, 20])
@pytest.mark.parametrize("style", ["exact", "slight jitter", "whole seconds"])
def test_the_rate_belongs_to_a_stretch(style, later_hz, pause):
    true_times = np.r_[np.arange(3000) / 25, 120 + pause + np.arange(2000) / later_hz]
    stamps = STAMPS[style](true_times)
    assert reading(np.sort(stamps))[:2] == ([(0, 25), (3000, later_hz)], [])


def test_short_bursts_each_have_their_own_rate():
    rates = [10.54, 20, 20, 10, 10.54, 33.33, 20]
    stamps = np.concatenate([1.7e9 + 300 * burst + np.arange(24) / hz for burst, hz in enumerate(rates)])
    assert reading(stamps)[0] == [(0, 10.54), (24, 20), (72, 10), (96, 10.54), (120, 33.33), (144, 20)]


def test_whole_second_stamps_are_spread_from_the_first_full_second():
    true_times = 0.7 + np.arange(53) / 10
    rates, _, times = reading(floored(true_times, 1))
    assert rates == [(0, 10)]
    np.testing.assert_allclose(times, true_times, atol=1e-6)


def test_a_second_that_lost_samples_stands_alone_and_does_not_lower_the_rate():
    assert reading(np.repeat(np.arange(8.0), [20, 20, 20, 10, 20, 20, 20, 20]))[:2] == ([(0, 20)], [60, 70])
    assert reading(np.repeat(np.arange(13.0), [20, 20, 20, 10, 7, *[20] * 8]))[:2] == ([(0, 20)], [70])


@pytest.mark.parametrize("tick", [1, 0.1])
@pytest.mark.parametrize("true_rate", [50.05, 49.9])
def test_even_times_follow_a_clock_that_drifts(true_rate, tick):
    true_times = np.arange(20_000) / true_rate
    rates, gaps, times = reading(floored(true_times, tick))
    assert (rates, gaps) == ([(0, pytest.approx(50, abs=0.11))], [])
    np.testing.assert_allclose(times, true_times, atol=0.03)


def test_bursts_with_one_stamp_each_need_a_stated_rate():
    stamps = np.repeat([0.0, 600, 1200], 20)
    assert reading(stamps)[0] == [(0, None)]
    rates, gaps, times = reading(stamps, stated_hz=20)
    assert (rates, gaps) == ([(0, 20)], [20, 40])
    np.testing.assert_allclose(times, stamps + np.tile(np.arange(20) / 20, 3), atol=1e-9)


def test_stamps_of_whole_minutes_are_one_stretch_at_a_stated_rate():
    assert reading(floored(25 + np.arange(3000) / 10, 60), stated_hz=10)[:2] == ([(0, 10)], [])


def test_an_extra_sample_on_an_exact_clock_is_a_clash():
    stamps = np.arange(500) / 25
    assert read_clock(np.insert(stamps, 200, stamps[199])).clash == 200
    assert read_clock(np.where(np.arange(500) == 199, stamps[200], stamps)).clash is None  # only a late stamp


@pytest.mark.parametrize("style", ["exact", "heavy jitter", "tenths", "whole seconds", "packets"])
def test_a_live_clock_finds_the_same_rate_and_the_same_hole(style):
    stamps = STAMPS[style](np.r_[0:1500, 1550:3000] / 25)
    clock = LiveClock()
    gaps = []
    for start in range(0, len(stamps), 5):
        clock.learn(stamps[start : start + 5])
        if not clock.is_learning:
            gaps += (start + clock.gap_rows(stamps[start - 1 : start + 5])).tolist()
    assert (clock.rate_hz, gaps) == (pytest.approx(25, rel=0.02), [1500])


def test_a_live_clock_follows_a_change_of_rate():
    clock = LiveClock()
    for stamps, rate_hz in [(np.arange(1000) / 25, 25), (40 + np.arange(45) / 50, 50)]:
        for stamp in stamps:
            clock.learn(np.array([stamp]))
        assert clock.rate_hz == rate_hz

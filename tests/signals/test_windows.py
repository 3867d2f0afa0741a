from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import XYZ, wobble

from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower, Windows

SPEC = SignalSpec(XYZ, 20, 20)


def cut(spec, rate, times, values, cuts=(), hop=None, labels=None):
    windower = Windower(spec, rate, hop)
    spans = pairwise([0, *sorted(cuts), len(times)])
    parts = [windower.push(times[a:b], values[a:b], None if labels is None else labels[a:b]) for a, b in spans]
    parts = [part for part in [*parts, windower.end()] if part]
    return Windows.join(parts) if parts else None


@given(
    rate=st.sampled_from([7.0, 10.54, 20.0, 25.0, 100.0]),
    hop=st.sampled_from([5, 20]),
    cuts=st.lists(st.integers(0, 900), max_size=40) | st.just(list(range(900))),
    holes=st.lists(st.integers(0, 899), max_size=4),
    blanks=st.lists(st.integers(0, 899), max_size=3),
    fixes=st.lists(st.integers(0, 899), max_size=60),
)
def test_any_chunking_gives_the_same_windows(rate, hop, cuts, holes, blanks, fixes):
    spec = SignalSpec((*XYZ, "speed"), 20, 20)
    times, values, labels = np.arange(900) / rate, wobble(900, channels=4), np.arange(900, dtype=np.int32) // 70
    for hole in holes:
        times[hole:] += 3.21
    values[blanks, 1] = np.nan
    values[np.setdiff1d(np.arange(900), fixes), 3] = np.nan
    whole, pieces = (cut(spec, rate, times, values, parts, hop, labels) for parts in ((), cuts))
    np.testing.assert_allclose(pieces.values, whole.values, atol=1e-6)
    for field in ("start", "label", "first"):
        np.testing.assert_array_equal(getattr(pieces, field), getattr(whole, field))
    np.testing.assert_array_equal(pieces.purity == 1, whole.purity == 1)


def test_equal_rates_pass_samples_through_and_no_window_spans_a_hole():
    times, values = np.r_[np.arange(50) / 20, 122.5 + np.arange(45) / 20], wobble(95)
    windows = cut(SPEC, 20, times, values)
    assert windows.start.tolist() == [0, 1, 122.5, 123.5]
    np.testing.assert_array_equal(windows.values[2], values[50:70].T)


def test_a_missing_value_breaks_the_stretch():
    values = wobble(60)
    values[30, 0] = np.nan
    assert cut(SPEC, 20, np.arange(60) / 20, values).start.tolist() == [0, 1.55]


@pytest.mark.parametrize("rate", [10, 25, 100])
def test_a_still_burst_one_window_long_gives_one_still_window(rate):
    windows = cut(SPEC, rate, np.arange(rate) / rate, np.tile(np.float32([0.1, 0.2, 0.97]), (rate, 1)))
    assert len(windows) == 1
    assert np.ptp(windows.values, axis=2).max() < 1e-5


def test_resampling_keeps_slow_movement_and_removes_what_would_alias():
    times = np.arange(1000) / 100
    values = np.float32([np.sin(2 * np.pi * hertz * times) for hertz in (3, 17, 41)]).T
    window = cut(SPEC, 100, times, values).values[5]
    np.testing.assert_allclose(window[0], np.sin(2 * np.pi * 3 * np.arange(20) / 20), atol=0.01)
    assert np.abs(window[1:]).max() < 0.01


def test_speed_is_the_latest_fix_until_it_is_too_old():
    values = wobble(800, channels=4)
    values[:, 3] = np.nan
    values[30, 3] = 7
    speeds = cut(SignalSpec((*XYZ, "speed"), 20, 20), 20, np.arange(800) / 20, values).values[:, 3, 0]
    assert len(speeds) == 40
    assert np.flatnonzero(speeds == 7).tolist() == list(range(1, 31))


def test_a_windows_label_is_its_middle_samples_and_purity_is_that_labels_share():
    labels = np.repeat([1, 2, 3], [25, 27, 8]).astype(np.int32)
    windows = cut(SPEC, 20, np.arange(60) / 20, wobble(60), labels=labels)
    assert windows.label.tolist() == [1, 2, 2]
    assert windows.purity == pytest.approx([1, 0.75, 0.6])


def test_one_lost_sample_is_a_gap_and_jitter_is_not():
    times = np.arange(61) / 20
    lost = cut(SPEC, 20, np.delete(times, 10), wobble(60))
    assert lost.start.tolist() == [0.55, 1.55]
    times[10] += 0.02
    assert cut(SPEC, 20, times, wobble(61)).start.tolist() == [0, 1, 2]

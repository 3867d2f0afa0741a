"""Windows are stamped with when they happened, whatever the tag's clock and the link do."""

import numpy as np
import pytest
from intake_bench import FRAMED, LINE, OTHER_FRAMED, TEXT, TIMED_TEXT, Bench, frame
from rig import EPOCH

from ethoedge.edge.config import PortSettings
from ethoedge.edge.intake import timeline
from ethoedge.firmware_bridge.frames import BURST_END, UTC_TIME

YEAR_2000 = 946_684_800


def each_second(numbers, period=1.0, first_stamp=500, flags=0, port=0, lag=0.0):
    return [((n + 1) * period + lag, frame("cow", n, first_stamp + n, flags=flags), port) for n in numbers]


def errors(bench, period=1.0):
    """Of each window's start, where its samples read as its number."""
    return np.subtract(bench.starts["cow"], np.array(bench.first_axis_by_tag["cow"])[:, 0] * period)


def most_ahead(bench, name="cow"):
    return max(np.subtract(bench.starts[name], bench.completed[name])) + 1


@pytest.mark.parametrize("late", [0, 1, 30])
def test_a_link_that_stalls_moves_no_later_time(late):
    stream = [(max(at, late + 21 + at / 1000) if at > late else at, data, 0) for at, data, _ in each_second(range(90))]
    bench = Bench(FRAMED).play(stream)
    assert len(bench.starts["cow"]) == 90
    assert np.abs(errors(bench)[1:]).max() < (0.3 if late > 2 else 1)  # One frame says nothing of the drift.
    assert most_ahead(bench) < 1e-6


def test_one_late_burst_keeps_its_own_time():
    bursts = [(60 * n + 1 + 20 * (n == 6), frame("cow", n, 500 + 60 * n, flags=BURST_END), 0) for n in range(12)]
    assert np.abs(errors(Bench(FRAMED).play(bursts), period=60)).max() < 0.1


@pytest.mark.parametrize("wrong_by", [47_000, -47_000, 9e11])
def test_one_wrong_digit_in_a_lines_time_costs_only_that_line(wrong_by):
    stamps = [100_000 + number * 50 + wrong_by * (number == 300) for number in range(621)]
    bench = Bench(TIMED_TEXT).play([((n + 1) / 20, b"%d,%d,0,1\n" % (stamp, n), 0) for n, stamp in enumerate(stamps)])
    firsts = np.array(bench.first_axis_by_tag["p"])[:, 0]
    assert len(firsts) == 31
    assert bench.starts["p"] == pytest.approx(firsts / 20, abs=0.1)


@pytest.mark.parametrize("period", [0.95, 0.98, 1.02, 1.05])
def test_a_clock_that_is_off_is_followed_with_no_gap(period):
    delays = np.random.default_rng(0).exponential(0.05, 3600)
    bench = Bench(FRAMED).play(
        [(at + delays[n], data, 0) for n, (at, data, _) in enumerate(each_second(range(3600), period))]
    )
    assert sum(samples.fresh for samples in bench.samples) == 1
    assert np.abs(errors(bench, period)).max() < 0.3
    assert most_ahead(bench) < 1e-6


@pytest.mark.parametrize("drift", [0.95, 1.05])
def test_bursts_from_a_clock_that_is_off_keep_time(drift):
    bursts = [((600 * n + 1) * drift, frame("cow", n, 500 + 600 * n, flags=BURST_END), 0) for n in range(144)]
    assert np.abs(errors(Bench(FRAMED).play(bursts), period=600 * drift)).max() < 0.1


def test_a_clock_that_stands_still_while_its_tag_sleeps_is_timed_by_arrival():
    bursts = [(600 * n + 1, frame("cow", n, 500 + n, flags=BURST_END), 0) for n in range(10)]
    assert np.abs(errors(Bench(FRAMED).play(bursts), period=600)).max() < 0.1


def test_a_link_that_becomes_slower_for_good_is_taken_as_it_is():
    bench = Bench(FRAMED).play(each_second(range(100)) + each_second(range(100, 400), lag=5))
    assert np.abs(errors(bench)[:200]).max() < 0.1
    assert errors(bench)[-1] == pytest.approx(5, abs=0.1)


def test_times_hold_when_only_the_port_that_lags_is_left():
    bench = Bench(FRAMED, OTHER_FRAMED).play(each_second(range(100)) + each_second(range(900), port=1, lag=7))
    assert len(bench.starts["cow"]) == 900
    assert np.abs(errors(bench)).max() < 0.3


def test_a_sped_up_replay_keeps_its_windows_in_order():
    bench = Bench(FRAMED).play(each_second(range(3000), period=0.01))
    assert np.diff(bench.starts["cow"]) == pytest.approx(np.ones(2999), abs=0.5)


@pytest.mark.parametrize(("first_stamp", "cause"), [(YEAR_2000, "before 2008"), (EPOCH + 3600, "3,600 s ahead")])
def test_an_implausible_utc_is_not_believed(first_stamp, cause, monkeypatch, tmp_path):
    monkeypatch.setattr(timeline, "_TIMESYNC_FOLDER", tmp_path / "absent")
    bench = Bench(FRAMED).play(each_second(range(30), first_stamp=first_stamp, flags=UTC_TIME), linger=0)
    assert bench.starts["cow"] == pytest.approx(range(30), abs=0.01)
    assert cause in bench.problem("cow")


@pytest.mark.parametrize("ahead", [-86_400, 86_400])
def test_utc_is_believed_from_the_past_and_by_a_gateway_with_no_time_of_its_own(ahead, monkeypatch, tmp_path):
    monkeypatch.setattr(timeline, "_TIMESYNC_FOLDER", tmp_path)
    bench = Bench(FRAMED).play(each_second(range(30), first_stamp=EPOCH + ahead, flags=UTC_TIME))
    assert errors(bench) == pytest.approx([ahead] * 30, abs=0.01)
    assert bench.problem("cow") is None


def test_a_step_of_the_system_clock_moves_later_times_and_costs_no_window():
    bench = Bench(FRAMED).play(each_second(range(10)), linger=0)
    bench.clock_error = 40 * 86_400
    bench.play(each_second(range(10, 20)))
    assert errors(bench) == pytest.approx([0] * 10 + [bench.clock_error] * 10, abs=0.01)


def untimed(hz, seconds, every=0.1):
    """Lines that read as the moment at which they were taken."""
    moments = np.arange(hz * seconds) / hz
    blocks = np.split(moments, np.arange(round(hz * every), len(moments), round(hz * every)))
    return [(block[-1] + 1 / hz, b"".join(b"%.3f,0,1\n" % moment for moment in block), 0) for block in blocks]


@pytest.mark.parametrize("every", [0.1, 1])
@pytest.mark.parametrize("hz", [10, 20, 40, 80, 160])
def test_untimed_lines_are_cut_at_their_real_rate_from_the_start(hz, every):
    bench = Bench(TEXT).play(untimed(hz, 60, every))
    moments = np.array(bench.first_axis_by_tag["p"])
    assert bench.intake.sources["p"].rate.hz == hz
    assert 57 <= len(moments) <= 60
    assert moments[:, 15] - moments[:, 5] == pytest.approx(np.full(len(moments), 0.5), abs=0.03)
    assert bench.starts["p"] == pytest.approx(moments[:, 5] - 0.25, abs=0.3)
    assert most_ahead(bench, "p") < 1e-6


def test_untimed_lines_at_the_bundles_rate_wait_for_nothing():
    bench = Bench(TEXT).play(untimed(20, 60))
    assert bench.completed["p"] == pytest.approx(range(1, 61))


@pytest.mark.parametrize(
    ("port", "opening", "sent_hz"),
    [(PortSettings(url="p", rate=20), b"", 100), (TEXT, b"# rate=20\n", 100), (TEXT, b"", 2000)],
    ids=["fixed by the settings", "stated", "too fast for a sensor"],
)
def test_a_replay_of_untimed_lines_keeps_its_rate(port, opening, sent_hz):
    bench = Bench(port).play([(0, opening, 0)] + [(tenth / 10, LINE * (sent_hz // 10), 0) for tenth in range(200)])
    assert len(bench.starts["p"]) == sent_hz
    assert np.diff(bench.starts["p"]).min() > 0.9
    assert (bench.problem("p") is not None) == bool(port.rate)

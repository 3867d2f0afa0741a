"""More receivers never give less, and never give a sample twice."""

import numpy as np
import pytest
from intake_bench import FRAMED, LINE, NAMED_TEXT, OTHER_FRAMED, Bench, frame
from kit import XYZ
from rig import EPOCH

from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.intake.merging import LONGEST_WAIT_S
from ethoedge.firmware_bridge.frames import UTC_TIME

WHOLE = [number for number in range(120) for _ in range(5)]  # the samples of 30 windows


def heard(numbers, port=0, lag=0.0, booted=0.0, uptime=500, first_value=0):
    """Frames of a quarter of a window. Their samples read as their number, counted from `first_value`."""
    return [
        (
            booted + (number + 1) / 4 + lag,
            frame("cow", number, uptime + number / 4, 5, value=first_value + number),
            port,
        )
        for number in numbers
    ]


def heard_lines(numbers, port, lag, coarse):
    stamps = [number // 2 * 100 if coarse else number * 50 for number in numbers]
    return [(n / 20 + lag, b"%d,%d,0,1\n" % (500_000 + stamp, n), port) for n, stamp in zip(numbers, stamps)]


def samples_of(bench):
    return np.ravel(bench.first_axis_by_tag["cow"]).tolist()


def some_of(count, share, seed):
    return np.flatnonzero(np.random.default_rng(seed).random(count) < share).tolist()


@pytest.mark.parametrize("coarse", [False, True])
def test_timed_lines_from_one_tag_on_two_ports_count_once(coarse):
    ports = [PortSettings(url=url, tag="cow", columns=["millis", *XYZ]) for url in "pq"]
    with_a_gap = [*range(300), *range(340, 600)]
    bench = Bench(*ports).play(heard_lines(with_a_gap, 0, 0, coarse) + heard_lines(range(600), 1, 0.3, coarse))
    assert samples_of(bench) == list(range(600))


def test_two_ports_are_one_tag_only_if_that_is_said_and_their_lines_have_times():
    for settings in ({"columns": ["millis", *XYZ]}, {"tag": "cow"}):
        with pytest.raises(ValueError, match="the same name"):
            Sources([PortSettings(url=url, **settings) for url in ("/a/port0", "/b/port0")])


@pytest.mark.parametrize("lag", [0, 0.3, 7, 100])
def test_a_port_that_lags_changes_nothing(lag):
    alone = Bench(FRAMED).play(heard(range(120)))
    bench = Bench(FRAMED, OTHER_FRAMED).play(heard(range(120)) + heard(range(120), port=1, lag=lag))
    assert samples_of(bench) == WHOLE
    assert bench.starts["cow"] == pytest.approx(alone.starts["cow"], abs=0.01)
    assert sum(port.health().repeated for port in bench.intake.ports) == 120


@pytest.mark.parametrize("lag", [0.3, 7])
@pytest.mark.parametrize("seed", range(5))
def test_one_port_fills_the_gaps_of_another(lag, seed):
    bench = Bench(FRAMED, OTHER_FRAMED)
    bench.feed(0, b"", port=1)
    bench.play(heard(some_of(120, 0.9, seed)) + heard(range(120), port=1, lag=lag))
    assert samples_of(bench) == WHOLE
    assert bench.starts["cow"] == pytest.approx(range(30), abs=0.35)
    assert bench.intake.sources["cow"].reception.loss == 0


def test_a_whole_stream_waits_for_nothing_and_a_gap_for_a_bounded_time():
    bench = Bench(FRAMED, OTHER_FRAMED).play(heard([*range(40), *range(44, 120)]) + heard(range(4), port=1))
    waits = np.subtract(bench.completed["cow"], bench.starts["cow"]) - 1
    assert waits[2:10].max() < 0.01
    assert LONGEST_WAIT_S - 1 < waits.max() <= LONGEST_WAIT_S
    assert waits[-5:].max() < 0.01
    assert bench.intake.sources["cow"].reception.loss == 4 / 120


def test_samples_that_come_after_the_wait_still_give_their_windows():
    with_a_gap = [*range(40), *range(80, 120)]
    bench = Bench(FRAMED, OTHER_FRAMED).play(heard(with_a_gap) + heard(range(120), port=1, lag=40))
    assert sorted(samples_of(bench)) == WHOLE
    assert sorted(bench.starts["cow"]) == pytest.approx(range(30), abs=0.1)
    assert bench.intake.sources["cow"].reception.loss == 0


@pytest.mark.parametrize("uptime", [0, 500])
@pytest.mark.parametrize("later", [3, 3600])
def test_repeats_drop_out_however_late_they_come(uptime, later):
    first = heard(range(1200), uptime=uptime)
    sent_again = [(300 + later + place / 100, data, 0) for place, (_, data, _) in enumerate(first)]
    bench = Bench(FRAMED).play(first + (sent_again if later < uptime or not uptime else sent_again[-200:]))
    assert len(bench.starts["cow"]) == 300


def test_a_recording_that_is_played_again_with_other_numbers_is_no_repeat():
    deliveries = []
    for began, first in ((0, 100), (5, 9000)):
        stamps = [EPOCH - 9000 + number + 30 * (number // 10) for number in range(200)]
        frames = [frame("cow", first + n, stamp, flags=UTC_TIME, value=1) for n, stamp in enumerate(stamps)]
        deliveries += [(began + number / 1000, data, 0) for number, data in enumerate(frames)]
    assert len(Bench(FRAMED).play(deliveries).starts["cow"]) == 400


def test_a_frame_that_was_overtaken_costs_no_window():
    bench = Bench(FRAMED).play(heard([*range(50), *range(51, 120)]) + heard([50], lag=0.6))
    assert samples_of(bench) == WHOLE


@pytest.mark.parametrize("uptime", [0, 500])
@pytest.mark.parametrize("lags", [(0,), (0, 7)])
def test_a_reboot_is_no_repeat(uptime, lags):
    deliveries = []
    for port, lag in enumerate(lags):
        deliveries += heard(range(120), port, lag, uptime=uptime)
        deliveries += heard(range(120), port, lag, booted=32, uptime=0, first_value=120)
    bench = Bench(*(FRAMED, OTHER_FRAMED)[: len(lags)]).play(deliveries)
    assert samples_of(bench) == WHOLE + [120 + value for value in WHOLE]
    assert bench.starts["cow"] == pytest.approx([*range(30), *range(32, 62)], abs=0.1)


def test_a_new_clock_that_passes_the_old_one_at_once_gives_nothing_twice():
    deliveries = heard([0], uptime=6)
    for port, lag in enumerate((0, 7)):
        deliveries += heard(range(16), port, lag, booted=600, uptime=6, first_value=100)
    bench = Bench(FRAMED, OTHER_FRAMED).play(deliveries)
    assert samples_of(bench) == [100 + value for value in WHOLE[:80]]


def test_a_reboot_while_a_tags_first_samples_wait_loses_neither_side():
    bench = Bench(FRAMED, OTHER_FRAMED)
    bench.feed(0, b"", port=1)
    bench.play(heard(range(8)) + heard(range(8), booted=4, uptime=0, first_value=8))
    assert samples_of(bench) == WHOLE[:80]
    assert bench.starts["cow"] == pytest.approx([0, 1, 4, 5], abs=0.1)


def test_a_tag_that_sends_utc_loses_nothing_when_its_numbers_begin_again():
    numbers = [*range(5), *range(20)]
    frames = [frame("cow", number, EPOCH - 100 + place, flags=UTC_TIME) for place, number in enumerate(numbers)]
    bench = Bench(FRAMED).play([(place / 100, data, 0) for place, data in enumerate(frames)])
    assert bench.starts["cow"] == pytest.approx(range(-100, -75))
    assert bench.intake.sources["cow"].reception.lost == 0


def test_a_clock_that_is_set_back_is_followed():
    bench = Bench(FRAMED).play(
        heard(range(120), uptime=9000) + heard(range(120), booted=30, uptime=5000, first_value=120)
    )
    assert samples_of(bench) == WHOLE + [120 + value for value in WHOLE]
    assert bench.starts["cow"] == pytest.approx(range(60), abs=0.1)


@pytest.mark.parametrize("period", [1, 0.001, 0])
@pytest.mark.parametrize("stray", [946_684_800, EPOCH + 5000, 4_102_444_800])
def test_one_stray_date_costs_no_other_window(stray, period):
    stamps = [stray if number == 50 else EPOCH - 1000 + number for number in range(200)]
    stream = [(n * period, frame("cow", n, stamp, flags=UTC_TIME), 0) for n, stamp in enumerate(stamps)]
    joined = [(0, b"".join(data for _, data, _ in stream), 0)]
    bench = (
        Bench(FRAMED)
        .play(stream if period else joined)
        .play([(300, frame("cow", 200, EPOCH - 800, flags=UTC_TIME), 0)])
    )
    assert {start + 1000 for start in bench.starts["cow"]} >= set(range(201)) - {50}
    assert not bench.samples[-1].late


@pytest.mark.parametrize(
    ("numbers", "lost"),
    [([5, 6, 9], 2), ([65_400, 65_403], 2), ([65_200, 65_537], 336), ([65_535, 65_536], 0), ([0, 2, 1, 3], 0)],
)
def test_lost_frames_are_counted(numbers, lost):
    bench = Bench(FRAMED)
    arrivals = np.maximum.accumulate(numbers) - numbers[0]
    bench.play([(arrival, frame("cow", number, number, value=1), 0) for arrival, number in zip(arrivals, numbers)])
    assert bench.intake.sources["cow"].reception.lost == lost


@pytest.mark.parametrize("killed", [False, True])
def test_a_port_that_lags_gives_nothing_twice_across_a_restart(tmp_path, killed):
    deliveries = heard(range(240)) + heard(range(240), port=1, lag=7)
    before = Bench(FRAMED, OTHER_FRAMED, folder=tmp_path).play([sent for sent in deliveries if sent[0] <= 30], linger=0)
    if not killed:
        before.stop()
    after = Bench(FRAMED, OTHER_FRAMED, folder=tmp_path, now=32).play([sent for sent in deliveries if sent[0] > 32])
    assert samples_of(before) == WHOLE
    assert 120 <= samples_of(after)[0] <= (128 if killed else 120)
    assert after.starts["cow"][0] == pytest.approx(samples_of(after)[0] / 4, abs=0.1)


def test_stored_samples_on_two_ports_are_all_new_after_a_kill(tmp_path):
    Bench(FRAMED, OTHER_FRAMED, folder=tmp_path)
    frames = [frame("cow", number, EPOCH - 1000 + number, flags=UTC_TIME) for number in range(80)]
    deliveries = [(number / 100, data, 0) for number, data in enumerate(frames)]
    deliveries += [(0.5 + number / 100, data, 1) for number, data in enumerate(frames[40:])]
    assert len(Bench(FRAMED, OTHER_FRAMED, folder=tmp_path).play(deliveries).starts["cow"]) == 80


@pytest.mark.parametrize("seed", range(40))
def test_stored_samples_sent_at_speed_through_any_troubles_come_once_each(seed):
    rng = np.random.default_rng(seed)
    deliveries = []
    owed = []
    for number in range(400):
        moment = number * 0.002 + number // 80 * (seed % 5)
        luck = rng.random()
        start = EPOCH - 1000 + number
        if luck < 0.01:
            start = rng.choice([946_684_800, 4_102_444_800]) + number
        else:
            owed.append(number)
        data = frame("cow", number, start, flags=UTC_TIME)
        for port, lag in enumerate((0, 0.01)):
            if port == 1 and luck > 0.9:
                continue
            deliveries.append((moment + lag + (0.1 if 0.5 < luck < 0.52 else 0), data, port))
    bench = Bench(FRAMED, OTHER_FRAMED).play(deliveries)
    dated = [start for start in bench.starts["cow"] if start < -100]  # A stray at the very end is timed by arrival.
    assert sorted(dated) == pytest.approx([number - 1000 for number in owed])


def test_untimed_lines_keep_to_one_port_until_it_falls_silent():
    bench = Bench(NAMED_TEXT, PortSettings(url="q", columns=NAMED_TEXT.columns))
    lines = [(number / 20, b"cow," + LINE, 0) for number in range(200)]
    bench.play(lines + [(0.01 + number / 20, b"cow," + LINE, 1) for number in range(410)])
    assert len(bench.starts["cow"]) == 19

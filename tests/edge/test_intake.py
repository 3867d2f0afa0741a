"""From the ports' bytes to timed samples."""

import numpy as np
import pytest
from intake_bench import FRAMED, LINE, NAMED_TEXT, TEXT, TIMED_TEXT, Bench, frame
from kit import ROOT, XYZ

from ethoedge.edge.config import PortSettings, TagSettings
from ethoedge.edge.intake.arrivals import ChunkQueue
from ethoedge.firmware_bridge.frames import BURST_END
from ethoedge.firmware_bridge.link import Chunk


def test_bursts_from_three_birds_stay_apart():
    bench = Bench(FRAMED)
    for minute in range(4):
        for bird, length in {"a": 30, "b": 30, "too short": 10}.items():
            bench.feed(minute * 60, frame(bird, minute, minute * 60, length, BURST_END))
    a_window_a_burst = [[minute] * 20 for minute in range(4)]
    assert bench.first_axis_by_tag == {"a": a_window_a_burst, "b": a_window_a_burst}


def test_tags_over_the_limit_are_named_until_one_is_forgotten():
    bench = Bench(NAMED_TEXT, max_tags=2)
    bench.feed(0, (b"a," + LINE + b"b," + LINE + b"c," + LINE) * 8)
    assert list(bench.intake.sources) == ["a", "b"]
    assert bench.intake.ports[0].health().problem == "over 2 tags; raise max_tags"
    bench.intake.forget("a")
    bench.feed(1, (b"c," + LINE) * 8)
    assert list(bench.intake.sources) == ["b", "c"]
    bench.feed(700, b"")
    assert bench.intake.ports[0].health().problem is None


def test_ids_that_noise_makes_up_take_no_room_and_a_real_tag_loses_no_line():
    bench = Bench(PortSettings(url="p", columns=["tag", "millis", *XYZ]))
    for number in range(2100):
        bench.feed(number / 20, b"c%dw,%d,0,0,1\n" % (number, number * 50))
    assert bench.intake.sources == {}
    assert "names no tag" in bench.intake.ports[0].health().problem
    for number in range(40):
        bench.feed(105 + number / 20, b"cow,%d,%d,0,1\n" % (number * 50, number))
    assert list(bench.intake.sources) == ["cow"]
    assert np.ravel(bench.first_axis_by_tag["cow"]).tolist() == list(range(40))


def test_an_id_that_noise_makes_now_and_then_never_becomes_a_tag():
    bench = Bench(NAMED_TEXT)
    for number in range(50):
        bench.feed(number * 15, b"co," + LINE)
    assert bench.intake.sources == {}


@pytest.mark.parametrize(("pause", "windows"), [(0.5, 1), (3, 0)])
def test_silence_ends_a_stretch_of_untimed_lines(pause, windows):
    bench = Bench(TEXT)
    bench.feed(0, LINE * 15)
    bench.feed(pause, LINE * 15)
    bench.stop()
    assert len(bench.first_axis_by_tag.get("p", [])) == windows


def test_a_heartbeat_after_silence_or_a_lost_link_ends_the_stretch_at_once():
    bench = Bench(TEXT)
    bench.feed(0, LINE)
    bench.feed(0.9, b"")
    assert [samples.ends for samples in bench.samples] == [False]
    bench.feed(1.1, b"")
    bench.feed(1.2, LINE)
    bench.feed(1.21, b"", error="unplugged")
    assert [samples.ends for samples in bench.samples] == [False, True, False, True]
    health = bench.intake.ports[0].health()
    assert (health.connected, health.reconnects, health.problem) == (False, 1, "unplugged")


def test_timed_lines_show_their_rate_and_a_lost_one_ends_a_stretch():
    bench = Bench(TIMED_TEXT, assumed_hz=50)
    for number in range(70):
        if number != 30:
            bench.feed(number / 20, b"%d,%d,0,1\n" % (number * 50, number))
    assert bench.first_axis_by_tag["p"] == [list(range(20)), list(range(31, 51))]
    source = bench.intake.sources["p"]
    assert source.rate.hz == 20
    assert source.reception.loss == 1 / 70


@pytest.mark.parametrize("stamps", ["a loop that waits unevenly", "tenths of a second"])
def test_uneven_stamps_on_lines_are_no_gaps(stamps):
    waits = 43 + np.minimum(np.random.default_rng(0).exponential(7, 600), 30).round()
    millis = np.cumsum(waits) if "loop" in stamps else np.arange(600) // 2 * 100
    bench = Bench(TIMED_TEXT)
    for number, stamp in enumerate(millis):
        bench.feed(number / 20, b"%d,%d,0,1\n" % (stamp, number))
    assert np.ravel(bench.first_axis_by_tag["p"]).tolist() == list(range(600))


def test_milliseconds_in_the_time_column_are_named():
    bench = Bench(PortSettings(url="p", columns=["time", *XYZ]))
    bench.feed(0, b"".join(b"%d,0,0,1\n" % (number * 50) for number in range(20)))
    assert not any(len(samples.times) for samples in bench.samples)
    assert "not in seconds" in bench.problem("p")
    assert "not in seconds" in bench.intake.ports[0].health().problem


def test_a_tags_own_units_and_axes_win_over_its_ports():
    port = PortSettings(url="p", columns=["tag", *XYZ, "gx", "gy", "gz", "speed"], units="mg,km/h", axes="y,-x,z")
    bench = Bench(port, tags={"own": TagSettings(units="100/g", axes="z,y,-x"), "usual": TagSettings()})
    bench.feed(0, b"usual,100,200,300,1,2,3,36\nown,100,200,300,1,2,3,36\n")
    usual, own = bench.samples
    np.testing.assert_allclose(usual.values, [[0.2, -0.1, 0.3, 2, -1, 3, 10]], rtol=1e-6)
    np.testing.assert_allclose(own.values, [[3, 2, -1, 3, 2, -1, 10]], rtol=1e-6)


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (
            [frame("cow", number, number / 2, length=10) for number in range(0, 100, 2)],
            "of its frames or lines are lost",
        ),
        ([frame("cow", number, number * 3, 10, BURST_END) for number in range(50)], "ends its bursts too soon"),
        ([frame("cow", number, number * 0.7, length=10) for number in range(50)], "the rate it states"),
        ([frame("cow", number % 2, number % 2) for number in range(300)], "has come before"),
    ],
)
def test_a_tag_that_gives_too_few_windows_says_why(stream, cause):
    bench = Bench(FRAMED)
    for number, data in enumerate(stream):
        bench.feed(number * 3, data)
        problem = bench.problem("cow")
    assert cause in problem
    assert bench.tags["cow"].presence.published


def test_the_problem_goes_once_windows_come_again():
    bench = Bench(FRAMED)
    for number in [*range(0, 100, 2), *range(100, 150)]:
        bench.feed(number / 2, frame("cow", number, number / 2, length=10))
    assert bench.problem("cow") is None


def test_the_published_jittery_sketch_gives_its_windows():
    path = ROOT.parent / "shared/cases/arduino_jitter.csv"
    if not path.exists():
        pytest.skip("the shared cases are absent")
    lines = path.read_bytes().splitlines(keepends=True)[1:]
    bench = Bench(TIMED_TEXT)
    for line in lines:
        bench.feed(int(line.split(b",")[0]) / 1000, line)
    seconds = (int(lines[-1].split(b",")[0]) - int(lines[0].split(b",")[0])) / 1000
    assert len(bench.starts["p"]) >= seconds - 3
    assert np.diff(bench.starts["p"]).max() < 1.1


def test_close_chunks_of_a_port_are_joined_and_a_backlog_comes_in_parts():
    chunks = ChunkQueue(value_bytes=[1, 1])
    for port, data, moment in [(0, b"a", 0), (1, b"x", 0), (0, b"b", 0.01), (0, b"c", 0.2), (0, b"", 0.21)]:
        chunks.put(Chunk(port=port, data=data, arrival=moment, listened=moment))
    assert [(chunk.data, chunk.arrival) for chunk in chunks.take()] == [
        (b"ab", 0.01),
        (b"x", 0),
        (b"c", 0.2),
        (b"", 0.21),
    ]

    for moment in range(3):
        chunks.put(Chunk(port=0, data=bytes(100_000), arrival=moment, listened=moment))
    assert len(chunks.take()) == 2
    assert chunks.has_backlog

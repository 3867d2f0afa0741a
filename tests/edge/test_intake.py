"""From the ports' bytes to timed samples."""

import numpy as np
import pytest
from kit import XYZ

from ethoedge.edge.config import PortSettings, Sources, TagSettings
from ethoedge.edge.intake.arrivals import ChunkQueue
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.intake.timeline import Timeline
from ethoedge.edge.tags.tag import Tag
from ethoedge.firmware_bridge.framed import encode_frame
from ethoedge.firmware_bridge.frames import BURST_END
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.spec import SignalSpec

LINE = b"0.1,0.1,1\n"
TEXT = PortSettings(url="p")
TIMED_TEXT = PortSettings(url="p", columns=["millis", *XYZ])
FRAMED = PortSettings(url="p", protocol="framed")


class Bench:
    """An intake whose ports are fed by hand, and the windows of 20 samples at 20 Hz that its tags give."""

    def __init__(self, *ports, assumed_hz=20, **settings):
        self.intake = Intake(Sources(list(ports), **settings), XYZ, assumed_hz)
        self.samples = []
        self.first_axis_by_tag = {}
        self._tags = {}

    def feed(self, moment, data, port=0, error=""):
        self.intake.arrivals.put(Chunk(port=port, data=data, arrival=moment, listened=moment, error=error))
        for samples in self.intake.samples():
            self.samples.append(samples)
            name = samples.source.name
            tag = self._tags.setdefault(name, Tag(name, SignalSpec(XYZ, 20, 20), min_bout_seconds=0))
            for windows in tag.cut(samples):
                self.first_axis_by_tag.setdefault(name, []).extend(windows.values[:, 0].tolist())


def frame(tag, sequence, start, length=20, flags=0):
    """Every count is the sequence number, and is one g."""
    counts = np.full((length, 3), sequence)
    return encode_frame(
        tag=tag, sequence=sequence, time=start, rate_hz=20, counts=counts, channels=XYZ, scales=(1, 0), flags=flags
    )


def test_bursts_from_three_birds_stay_apart():
    bench = Bench(FRAMED)
    for minute in range(4):
        for bird, length in {"a": 30, "b": 30, "too short": 10}.items():
            bench.feed(minute * 60, frame(bird, minute, minute * 60, length, BURST_END))
    a_window_a_burst = [[minute] * 20 for minute in range(4)]
    assert bench.first_axis_by_tag == {"a": a_window_a_burst, "b": a_window_a_burst}


def test_tags_over_the_limit_are_named_until_one_is_forgotten():
    bench = Bench(PortSettings(url="p", columns=["tag", *XYZ]), max_tags=2)
    bench.feed(0, b"a," + LINE + b"b," + LINE + b"c," + LINE)
    assert list(bench.intake.sources) == ["a", "b"]
    assert bench.intake.ports[0].health().problem == "over 2 tags; raise max_tags"
    bench.intake.forget("a")
    bench.feed(1, b"c," + LINE)
    assert list(bench.intake.sources) == ["b", "c"]


@pytest.mark.parametrize(("pause", "windows"), [(0.5, 1), (3, 0)])
def test_silence_ends_a_stretch_of_untimed_lines(pause, windows):
    bench = Bench(TEXT)
    bench.feed(0, LINE * 15)
    bench.feed(pause, LINE * 15)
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
    assert bench.samples == []
    assert "not in seconds" in bench.intake.ports[0].health().problem


def test_loss_is_the_share_of_frames_that_never_came():
    bench = Bench(FRAMED)
    for sequence in (0, 1, 2, 5, 6, 7):
        bench.feed(sequence, frame("cow", sequence, start=sequence))
    assert bench.intake.sources["cow"].reception.loss == 2 / 8


def test_a_frame_heard_on_two_ports_counts_once():
    bench = Bench(FRAMED, PortSettings(url="q", protocol="framed"))
    for sequence in range(3):
        for port in (0, 1):
            bench.feed(sequence, frame("cow", sequence, start=sequence), port=port)
    assert bench.first_axis_by_tag["cow"] == [[sequence] * 20 for sequence in range(3)]


def test_a_tags_own_units_and_axes_win_over_its_ports():
    port = PortSettings(url="p", columns=["tag", *XYZ, "gx", "gy", "gz", "speed"], units="mg,km/h", axes="y,-x,z")
    bench = Bench(port, tags={"own": TagSettings(units="100/g", axes="z,y,-x")})
    bench.feed(0, b"usual,100,200,300,1,2,3,36\nown,100,200,300,1,2,3,36\n")
    usual, own = bench.samples
    np.testing.assert_allclose(usual.values, [[0.2, -0.1, 0.3, 2, -1, 3, 10]], rtol=1e-6)
    np.testing.assert_allclose(own.values, [[3, 2, -1, 3, 2, -1, 10]], rtol=1e-6)


@pytest.mark.parametrize(
    ("port", "sent_hz", "taken_hz"),
    [(TEXT, 10, 10), (PortSettings(url="p", rate=20), 10, 20), (TEXT, 200, 20)],
    ids=["adopted", "fixed by the settings", "a replay"],
)
def test_a_sensors_real_rate_is_measured_and_used(port, sent_hz, taken_hz):
    bench = Bench(port)
    for tenth in range(400):
        bench.feed(tenth / 10, LINE * (sent_hz // 10))
    rate = bench.intake.sources["p"].rate
    assert rate.measured_hz == pytest.approx(sent_hz)
    assert rate.hz == taken_hz


@pytest.mark.parametrize("drift", [0.99, 1.008])
@pytest.mark.parametrize("timed", [False, True])
def test_a_drifting_clock_is_followed_with_no_gap(drift, timed):
    timeline = Timeline()
    times = []
    for second in range(3600):
        arrival = 500 + (second + 1) * drift
        tag_time = second if timed else None
        times.append(timeline.stamp(10, 10, arrival=arrival, tag_time=tag_time, utc=False, fresh=second == 0))
    assert times[-1][0] == pytest.approx(500 + 3599 * drift, abs=0.5)
    assert np.abs(np.diff(np.concatenate(times)) / 0.1 - 1).max() < 0.04


def test_a_late_burst_keeps_its_own_time_and_a_rebooted_tag_is_timed_by_arrival():
    timeline = Timeline()

    def start_of_burst(arrival, tag_time):
        return timeline.stamp(10, 10, arrival=arrival, tag_time=tag_time, utc=False, fresh=True)[0]

    assert start_of_burst(arrival=1001, tag_time=50) == 1000
    assert start_of_burst(arrival=1131, tag_time=150) == 1101  # 30 s late, of which 1% of the 100 s is believed
    assert start_of_burst(arrival=1201, tag_time=5) == 1200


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

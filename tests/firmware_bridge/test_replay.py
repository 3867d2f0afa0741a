import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import XYZ, wobble

from ethoedge import UserError
from ethoedge.firmware_bridge import packets, replay
from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.firmware_bridge.replay import Transmission, play, time_shifts, transmissions
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder
from ethoedge.recordings.study import read_study
from ethoedge.signals.sensors import ROTATION, SENSOR_OF

EPOCH = 1.8e9


def resting(samples, **columns):
    """A table of an animal at rest, at 10 Hz."""
    return pl.DataFrame({"time": np.arange(samples) / 10, "ax": 0.0, "ay": 0.0, "az": 1.0} | columns)


def series_of(folder, table):
    table.write_parquet(folder / "tags.parquet")
    return read_study(folder / "tags.parquet").series


def wire_bytes(series, protocol, channels):
    return b"".join(sent.data for sent in transmissions(series, protocol, channels, EPOCH))


@pytest.mark.parametrize("protocol", ["framed", "csv"])
@given(lengths=st.lists(st.integers(5, 60), min_size=1, max_size=5), at_once=st.integers(1, 4))
def test_replay_keeps_every_sample_and_every_gap(tmp_path_factory, protocol, lengths, at_once):
    values = wobble(sum(lengths))
    values[-1, 0] = 30  # beyond a chip's usual range
    gaps_before = np.repeat(np.arange(len(lengths)), lengths)
    times = (np.arange(len(values)) + 100 * gaps_before) / 25
    table = pl.DataFrame(values, XYZ, orient="row").with_columns(time=times)
    series = series_of(tmp_path_factory.mktemp("replay"), table)
    sent = bytearray()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packets, "_PACKETS_AT_ONCE", at_once)
        played = sum(play(transmissions(series, protocol, XYZ, EPOCH), sent.extend, speed=0))

    decoder = FramedDecoder() if protocol == "framed" else LineDecoder(XYZ)
    batches = decoder.feed(bytes(sent))
    stretch_lengths = []
    for batch in batches:
        if batch.fresh:
            stretch_lengths.append(0)
        stretch_lengths[-1] += len(batch.values)
    assert (played, stretch_lengths) == (len(values), lengths)
    assert sum(batch.ends for batch in batches) == len(lengths)
    np.testing.assert_allclose(np.concatenate([batch.values[:, :3] for batch in batches]), values, atol=5e-4)


def test_frames_keep_fine_acceleration_beside_fast_rotation(tmp_path):
    series = series_of(tmp_path, resting(20, ax=0.001, gx=0.0, gy=1800.0, gz=0.0))
    (batch,) = FramedDecoder().feed(wire_bytes(series, "framed", ("ax", "gy")))
    np.testing.assert_allclose(batch.values[:, 0], 0.001, atol=1e-4)
    np.testing.assert_allclose(batch.values[:, 1], 1800, atol=0.1)


def test_a_fix_in_a_row_of_its_own_rides_on_the_next_sample(tmp_path):
    table = pl.concat([resting(20), pl.DataFrame({"time": [0.65], "speed": [2.5]})], how="diagonal").sort("time")
    series = series_of(tmp_path, table)
    channels = (*XYZ, "speed")
    assert wire_bytes(series, "csv", channels).splitlines()[6:9] == [b"0,0,1,nan", b"0,0,1,2.5", b"0,0,1,nan"]
    (batch,) = FramedDecoder().feed(wire_bytes(series, "framed", channels))
    speeds = batch.values[:, batch.channels.index("speed")]
    np.testing.assert_array_equal(speeds[::5], [math.nan, 2.5, math.nan, math.nan])  # A frame has five samples.


def test_witmotion_fills_absent_axes_and_says_that_it_leaves_out_speed(tmp_path, caplog):
    series = series_of(tmp_path, resting(20, gx=0.0, gy=125.0, gz=0.0, speed=2.5))
    (batch,) = WitMotionDecoder().feed(wire_bytes(series, "witmotion", ("az", "gy", "speed")))
    assert batch.values.tolist() == [[0, 0, 1, 0, 125, 0]] * 20
    assert caplog.messages == ["the witmotion protocol cannot carry speed, so that is left out"]


@pytest.mark.parametrize("protocol", ["framed", "witmotion"])
def test_a_sensor_that_a_protocol_has_no_field_for_is_refused_before_anything_plays(protocol, monkeypatch):
    magnetometer = replace(ROTATION, name="magnetic field", channels=("mx", "my", "mz"))
    monkeypatch.setitem(SENSOR_OF, "mx", magnetometer)
    with pytest.raises(
        UserError, match=f"{protocol} protocol cannot carry mx; use --protocol csv, or --channels ax,gx"
    ):
        transmissions([], protocol, ("ax", "gx", "mx"), EPOCH)


def test_a_channel_that_the_file_lacks_is_named(tmp_path):
    with pytest.raises(UserError, match="has no gx column"):
        wire_bytes(series_of(tmp_path, resting(20)), "csv", ("ax", "gx"))


@pytest.mark.parametrize(
    ("protocol", "due", "silences"),
    [
        ("framed", [0.5, 0.5, 0.8, 0.8], [0, 0, 0, 0]),
        ("csv", [0.5, 0.8, 1.55, 1.85], [0, 0, 0, 0]),
        ("witmotion", [0.5, 0.8, 1.55, 1.85], [0, 1.5, 0, 1.5]),
    ],
)
def test_animals_play_together_only_where_the_protocol_names_them(tmp_path, protocol, due, silences):
    series = series_of(tmp_path, pl.concat([resting(8, animal="cow"), resting(8, animal="ewe")]))
    sent = list(transmissions(series, protocol, XYZ, EPOCH))
    assert [packet.due for packet in sent] == pytest.approx(due)
    assert [packet.silence for packet in sent] == silences


def test_undated_recordings_follow_one_another_and_dated_ones_keep_their_times(tmp_path):
    undated = series_of(tmp_path, pl.concat([resting(25, recording="one"), resting(25, recording="two")]))
    assert list(time_shifts(undated, EPOCH)) == [EPOCH, EPOCH + 4]  # 2.4 s, rounded up, and a second between
    batches = FramedDecoder().feed(wire_bytes(undated, "framed", XYZ))
    assert [(batch.frame_times[0], batch.utc) for batch in batches] == [(EPOCH, True), (EPOCH + 4, True)]
    dated = series_of(tmp_path, resting(25, time=1.7e9 + np.arange(25) / 10))
    assert list(time_shifts(dated, EPOCH)) == [0]


class SleepersClock:
    """A clock on which time passes only in sleep, so that a schedule can be checked exactly."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize(
    ("speed", "expected"),
    [(2, [(0.5, b"ab"), (1.5, b"c"), (3.5, b"d")]), (0, [(0, b"abc"), (1.5, b"d")])],
)
def test_play_keeps_to_its_speed_and_never_hurries_a_silence(speed, expected, monkeypatch):
    clock = SleepersClock()
    monkeypatch.setattr(replay, "time", clock)
    stream = [
        Transmission(due=1, data=b"a", samples=5),
        Transmission(due=1, data=b"b", samples=5),
        Transmission(due=3, data=b"c", samples=5, silence=1.5),
        Transmission(due=4, data=b"d", samples=5),
    ]
    writes = []
    assert sum(play(iter(stream), lambda data: writes.append((clock.now, data)), speed)) == 20
    assert writes == expected

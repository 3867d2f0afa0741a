import math

import numpy as np
import pytest
from kit import XYZ

from ethoedge import UserError
from ethoedge.firmware_bridge.lines import LineDecoder, encode_lines


def stretches(batches):
    """The samples in each unbroken stretch."""
    found = []
    for batch in batches:
        if batch.fresh:
            found.append([])
        found[-1] += batch.values.tolist()
    return found


def test_lines_are_encoded_with_seven_digits():
    assert encode_lines(np.array([[1 / 3, -2], [0.5, math.nan]])) == b"0.3333333,-2\n0.5,nan\n"


@pytest.mark.parametrize(
    "line",
    [
        b"0.10\t-0.20\t9.81\r\n",
        b"0.10, -0.20, 9.81,\n",
        b"+.1 -0.2 9.81\n",
        b"0.1;-0.2;9.81\n",
        b"aX:0.10,aY:-0.20,aZ:9.81\n",
        b"Acceleration X: 0.10, Y: -0.20, Z: 9.81 m/s^2\r\n",
        b"x = 0.1 | y = -0.2 | z = 9.81\n",
    ],
)
def test_lines_as_sketches_print_them(line):
    decoder = LineDecoder(XYZ)
    assert decoder.feed(b"\xff\x00Edge Impulse data forwarder\r\nIMU at 62 Hz\r\n20,9.81\n") == []
    np.testing.assert_allclose(stretches(decoder.feed(line * 3)), [[[0.1, -0.2, 9.81]] * 3], rtol=1e-6)


def test_columns_come_out_in_the_tables_order():
    (batch,) = LineDecoder(["gx", "-", "az", "ax"]).feed(b"1,2,3,4\n")
    assert (batch.channels, batch.values.tolist()) == (("ax", "az", "gx"), [[4, 3, 1]])


@pytest.mark.parametrize("line", [b"1,2,3\n", b"1,2,3,\n", b"1 2 3\n", b"1,2,3,nan\n"])
def test_a_trailing_speed_may_be_left_off(line):
    (batch,) = LineDecoder([*XYZ, "speed"]).feed(line)
    np.testing.assert_array_equal(batch.values, [[1, 2, 3, math.nan]])


def test_half_a_first_line_is_dropped_each_time_the_port_opens():
    decoder = LineDecoder(XYZ)
    batches = decoder.feed(b"25,0.5,1.0\n0.5,0.5,1.0\n") + decoder.feed(b"25,0.5,1.0\n0.")
    decoder.reset()
    batches += decoder.feed(b".75,0.5,1.0\n0.25,0.5,1.0\n")
    assert stretches(batches) == [[[0.5, 0.5, 1], [25, 0.5, 1]], [[0.25, 0.5, 1]]]
    assert decoder.invalid == 2


def test_an_empty_line_ends_a_burst():
    batches = LineDecoder(XYZ).feed(b"1,2,3\n\n4,5,6\n")
    assert stretches(batches) == [[[1, 2, 3]], [[4, 5, 6]]]
    assert [batch.ends for batch in batches] == [False, True, False]


@pytest.mark.parametrize("damaged", [b"1,2", b"1,2,3,4", b"1,,3", b"1,nan,3", b"1,2#,3", b"1,20000000,3"])
def test_a_damaged_line_ends_a_stretch(damaged):
    decoder = LineDecoder(XYZ)
    assert stretches(decoder.feed(b"1,2,3\n" + damaged + b"\n4,5,6\n")) == [[[1, 2, 3]], [[4, 5, 6]]]
    assert (decoder.valid, decoder.invalid) == (2, 1)


def test_with_times_a_damaged_line_leaves_only_a_gap_in_them():
    lines = b"2024-01-01T00:00:00Z,1\n2024-01-01T00:00:?1Z,2\n2024-01-01T00:00:02Z,3\n"
    (batch,) = LineDecoder(["time", "ax"]).feed(lines)
    assert (batch.times.tolist(), batch.utc) == ([1_704_067_200, 1_704_067_202], True)


def test_a_megabyte_with_no_line_end():
    decoder = LineDecoder(XYZ)
    for _ in range(256):
        assert decoder.feed(b"1" * 4096) == []
        assert len(decoder.held) <= 1024
    assert stretches(decoder.feed(b"1,2,3\n4,5,6\n")) == [[[4, 5, 6]]]
    assert decoder.invalid == 1


def test_a_base_stations_interleaved_lines():
    decoder = LineDecoder(["tag", "millis", "ax", "ay", "az", "-", "battery", "rssi"])
    cow, ewe = decoder.feed(b"cow,100,1,2,3,x,3.7,-80\newe,100,4,5,6,y,,-90\ncow,200,7,8,9,x,3.6,-81\n")
    assert (cow.tag, cow.values.tolist(), cow.battery) == ("cow", [[1, 2, 3], [7, 8, 9]], 3.6)
    assert (cow.times.tolist(), cow.utc) == ([0.1, 0.2], False)
    assert (ewe.tag, ewe.battery, ewe.rssi) == ("ewe", None, -90)


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["ax", "depth"], "unknown column 'depth'"), (["ax", "ax"], "listed twice"), (["time", "gx"], "acceleration")],
)
def test_impossible_columns_are_refused(columns, message):
    with pytest.raises(UserError, match=message):
        LineDecoder(columns)


@pytest.mark.parametrize("columns", [["ax"], ["ax", "speed"]])
def test_a_line_of_spaces_is_damage_where_one_value_makes_a_sample(columns):
    decoder = LineDecoder(columns)
    assert decoder.feed(b" \n") == []
    assert decoder.invalid == 1

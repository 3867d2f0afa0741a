import math
import struct

import numpy as np
import pytest
from kit import samples_of, shared

from ethoedge.firmware_bridge.witmotion import WitMotionDecoder, encode_witmotion
from ethoedge.recordings.study import read_study

COUNTS_PER_G = 2048


def short_frame(frame_type, first_count):
    body = struct.pack("<BBh6x", 0x55, frame_type, first_count)
    return body + bytes([sum(body) % 256])


def short_sample(ax):
    """An acceleration frame, and a rotation frame that reads 125 deg/s about x."""
    return short_frame(0x51, ax * COUNTS_PER_G) + short_frame(0x52, 2048)


def long_sample(ax):
    return struct.pack("<BBh16x", 0x55, 0x61, ax * COUNTS_PER_G)


def decode(data):
    decoder = WitMotionDecoder()
    return decoder.feed(data) + decoder.idle()


def stretches(batches):
    """The values of ax in each unbroken stretch."""
    found = []
    for batch in batches:
        if batch.fresh:
            found.append([])
        found[-1] += batch.values[:, 0].tolist()
    return found


def test_a_sample_is_encoded_and_decoded_at_the_chips_scales():
    (batch,) = decode(short_sample(3))
    assert batch.channels == ("ax", "ay", "az", "gx", "gy", "gz")
    assert batch.values.tolist() == [[3, 0, 0, 125, 0, 0]]
    assert encode_witmotion(batch.values) == short_sample(3)


def test_a_reading_beyond_the_chips_range_is_clipped():
    assert encode_witmotion(np.array([[-20, 0, 0, 125, 0, 0]])) == short_sample(-16)


def test_a_sensor_that_sends_no_rotation():
    (batch,) = decode(bytes.fromhex("55 51 00 00 00 F8 00 08 C4 09 73"))
    np.testing.assert_array_equal(batch.values, [[0, -1, 1, math.nan, math.nan, math.nan]])


def test_a_real_capture_gives_the_samples_of_its_file():
    capture = shared("formats/witmotion_sdcard_binary.TXT")
    decoded = np.concatenate([batch.values for batch in decode(capture.read_bytes())])
    np.testing.assert_array_equal(decoded[:, :3], samples_of(read_study(capture).series[0]).values[:, :3])


@pytest.mark.parametrize("position", [3, 14], ids=["in acceleration", "in rotation"])
def test_a_wrong_checksum_drops_the_sample_and_ends_the_stretch(position):
    damaged = bytearray(short_sample(3))
    damaged[position] ^= 1
    decoder = WitMotionDecoder()
    batches = decoder.feed(short_sample(1) + short_sample(2) + damaged + short_sample(4) + short_sample(5))
    assert stretches(batches) == [[1, 2], [4, 5]]
    assert decoder.invalid == 1


def test_a_long_frame_counts_only_once_the_next_header_confirms_it():
    data = long_sample(1) + long_sample(2)[:-1] + long_sample(3) + long_sample(4)
    assert stretches(decode(data)) == [[1], [3, 4]]


def test_frames_without_readings_do_not_break_a_stretch():
    angles = short_frame(0x53, 99)
    assert stretches(decode(short_sample(1) + angles + short_sample(2))) == [[1, 2]]
    registers = b"\x55\x71" + bytes(18)
    assert stretches(decode(long_sample(1) + registers + long_sample(2))) == [[1, 2]]


def test_timed_frames_give_the_seconds_into_the_month():
    clock = struct.pack("<6BH", 24, 5, 2, 3, 4, 5, 250)  # 2 May 2024, 03:04:05.250
    first, _ = decode((long_sample(1) + clock) * 2)
    assert first.times.tolist() == [2 * 86_400 + 3 * 3600 + 4 * 60 + 5.25]


def test_another_kind_of_sensor_is_believed_only_after_much_noise():
    other_kind = long_sample(2) * 2
    assert stretches(decode(short_sample(1) + bytes(100) + other_kind)) == [[1]]
    assert stretches(decode(short_sample(1) + bytes(4096) + other_kind)) == [[1], [2, 2]]

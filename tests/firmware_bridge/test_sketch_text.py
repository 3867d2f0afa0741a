"""Lines as sketches really print them: captions, units, samples over several lines, and damage among many tags."""

import random
from collections import Counter

import numpy as np
import pytest
from kit import XYZ

from ethoedge.firmware_bridge import line_senders
from ethoedge.firmware_bridge.lines import LineDecoder
from ethoedge.firmware_bridge.protocols import diagnose

SIX = "ax,ay,az,gx,gy,gz"
ACCELERATION = "Acceleration X: {x}, Y: {y}, Z: {z} m/s^2\r\n"
ROTATION = "Rotation X: {p}, Y: {q}, Z: {r} rad/s\r\n"
MPU6050 = ACCELERATION + ROTATION + "Temperature: 24.10 degC\r\n\r\n"
LSM6DS = (
    "\t\tTemperature 24.1 deg C\r\n\t\tAccel X: {x} \tY: {y} \tZ: {z} m/s^2 \r\n"
    "\t\tGyro X: {p} \tY: {q} \tZ: {r} radians/s \r\n\r\n"
)
SPARKFUN = (
    "\nAccelerometer:\n X = {x}\r\n Y = {y}\r\n Z = {z}\r\n\nGyroscope:\n X = {p}\r\n Y = {q}\r\n Z = {r}\r\n"
    "\nThermometer:\n Degrees C = 24.1\r\n"
)
GYRO_FIRST = "G: {p}, {q}, {r} deg/s\nA: {x}, {y}, {z} g\nM: 0.2, 0.1, 0.4 gauss\nPitch, Roll: 1.5, 2.5\n\n"
NO_UNITS = "Accel: {x} {y} {z}\nGyro: {p} {q} {r}\n"
SKETCHES = [
    ("ax,ay,az", ACCELERATION + ROTATION),
    ("ax,ay,az", MPU6050),
    (SIX, MPU6050),
    ("ax,ay,az", LSM6DS),
    (SIX, LSM6DS),
    ("ax,ay,az", SPARKFUN),
    (SIX, SPARKFUN),
    ("ax,ay,az", GYRO_FIRST),
    ("gx,gy,gz,ax,ay,az", GYRO_FIRST),
    ("ax,ay,az", NO_UNITS),
    (SIX, NO_UNITS),
    (SIX, "a/g:\t{x}\t{y}\t{z}\t{p}\t{q}\t{r}\r\n"),
    ("-," + SIX, "a/g:\t{x}\t{y}\t{z}\t{p}\t{q}\t{r}\r\n"),
    (SIX, "AcX = {x} | AcY = {y} | AcZ = {z} | Tmp = 24.5 | GyX = {p} | GyY = {q} | GyZ = {r}\n"),
    (SIX, "gx:{p},gy:{q},gz:{r},ax:{x},ay:{y},az:{z}\n"),
    (SIX, "Accel m/s^2 X:{x} Y:{y} Z:{z} | Gyro dps X:{p} Y:{q} Z:{r}\n"),
    ("ax,ay,az", "acc-x (m/s^2): {x}, acc-y (m/s^2): {y}, acc-z (m/s^2): {z}\n"),
    (SIX, "X:{x},Y:{y},Z:{z},roll:{p},pitch:{q},yaw:{r}\n"),
    ("ax,ay,az", "Gx: {x} g, Gy: {y} g, Gz: {z} g\n"),
    ("ax,ay,az", "G force: {x}, {y}, {z}\n"),
    ("ax,ay,az", "Accel X-axis: {x}, Y-axis: {y}, Z-axis: {z}\nGyro X-axis: {p}, Y-axis: {q}, Z-axis: {r}\n"),
    ("ax,ay,az,battery,rssi", "x:{x},y:{y},z:{z},,-80\n"),
    ("ax,ay,az", "x [g]={x} y [g]={y} z [g]={z}\n"),
    ("ax,ay,az", "X: {x}g Y: {y}g Z: {z}g\n\n"),
    ("ax,ay,az", "X: {x} Y: {y} Z: {z}\n\n"),
    ("ax,ay,az", '{{"ax": {x}, "ay": {y}, "az": {z}}}\n'),
    ("ax,ay,az", ">ax:{x}\n>ay:{y}\n>az:{z}\n"),
    ("ax,ay,az", "Accel:\n{x},{y},{z}\nGyro:\n{p},{q},{r}\n"),
    ("-,ax,ay,az", "Accel,{x},{y},{z}\nGyro,{p},{q},{r}\n"),
    ("ax,ay,az,-", "X:{x},Y:{y},Z:{z},state:{state}\n"),
    ("millis,ax,ay,az", "t:{ms},X:{x},Y:{y},Z:{z}\r\n"),
    ("millis,ax,ay,az", "Time: {ms} ms\n" + MPU6050),
    ("millis," + SIX, "{ms} " + ACCELERATION + "{ms} " + ROTATION),
    ("time,ax,ay,az", "2024-01-01T00:00:{seconds:05.2f}Z,X: {x},Y: {y},Z: {z}\n"),
    ("time,ax,ay,az", "time=2024-01-01 01:00:{seconds:05.2f}+01:00 x={x} y={y} z={z}\n"),
    ("tag,ax,ay,az", "cowA,X: {x},Y: {y},Z: {z}\r\n"),
    ("tag,ax,ay,az", "cowA: X: {x} Y: {y} Z: {z}\n"),
    ("tag,millis,ax,ay,az", "id=cowA t={ms} x={x} y={y} z={z}\n"),
    ("millis,tag,ax,ay,az", "t:{ms},tag:cowA,X:{x},Y:{y},Z:{z}\n"),
    ("tag," + SIX, "cowA," + ACCELERATION + "cowA," + ROTATION),
    ("tag," + SIX, "cowA " + MPU6050),
]


def truth(count):
    """Rotation is over 100 and acceleration is not, so that neither can pass for the other."""
    values = np.random.default_rng(0).uniform(-12, 12, (count, 6)).round(2)
    return values + np.array([0, 0, 0, 200, 200, 200])


def printed(template, count):
    samples = []
    for number, row in enumerate(truth(count)):
        readings = {name: f"{value:.2f}" for name, value in zip("xyzpqr", row)}
        state = ["still", "moving"][number % 2]
        samples.append(template.format(**readings, ms=5000 + 40 * number, seconds=number / 25, state=state).encode())
    return samples


def decoded(columns, stream, chunk_bytes=None):
    decoder = LineDecoder(columns.split(","))
    step = chunk_bytes or len(stream)
    return decoder, [batch for at in range(0, len(stream), step) for batch in decoder.feed(stream[at : at + step])]


def stretches_by_tag(batches):
    found = {}
    for batch in batches:
        if batch.fresh:
            found.setdefault(batch.tag, []).append([])
        if len(batch.values):
            found[batch.tag][-1] += batch.values.tolist()
    return found


def lengths(batches, tag=None):
    return [len(stretch) for stretch in stretches_by_tag(batches)[tag]]


def lost_by_tag(batches):
    lost = Counter()
    for batch in batches:
        lost[batch.tag] += batch.lost
    return dict(+lost)


@pytest.mark.parametrize("chunk_bytes", [None, 7])
@pytest.mark.parametrize(("columns", "template"), SKETCHES)
def test_a_sketchs_samples_make_one_whole_stretch(columns, template, chunk_bytes):
    decoder, batches = decoded(columns, b"".join(printed(template, 50)), chunk_bytes)
    (stretch,) = stretches_by_tag(batches)["cowA" if "tag" in columns else None]
    np.testing.assert_allclose(stretch, truth(50)[:, : 6 if "gx" in columns else 3], atol=1e-4)
    assert (decoder.valid, decoder.invalid) == (50, 0)
    assert not any(batch.ends or batch.lost for batch in batches)
    if "millis" in columns or "time" in columns:
        start = 5 if "millis" in columns else 1_704_067_200
        times = np.concatenate([batch.times for batch in batches])
        np.testing.assert_allclose(times - start, np.arange(50) / 25, atol=1e-4)


@pytest.mark.parametrize("tag", ["A4:C1:38:0E:1E:5F", "ac:de:48:00:11:22", "cow-07", "cow 7", "12", "G", "Maggie"])
@pytest.mark.parametrize("template", ["{},X: 1,Y: 2,Z: 3\n", "mac={},x=1,y=2,z=3\n", "{},1,2,3\n"])
def test_a_tags_id_is_kept_whole(tag, template):
    _, batches = decoded("tag,ax,ay,az", template.format(tag).encode() * 4)
    assert stretches_by_tag(batches) == {tag: [[[1, 2, 3]] * 4]}


@pytest.mark.parametrize("columns", ["ax,ay,az", SIX])
@pytest.mark.parametrize("template", [MPU6050, LSM6DS, SPARKFUN, NO_UNITS])
def test_the_port_may_open_on_any_byte(columns, template):
    first, *rest = printed(template, 7)
    for start in range(len(first)):
        _, batches = decoded(columns, first[start:] + b"".join(rest))
        *earlier, last = stretches_by_tag(batches)[None]
        np.testing.assert_allclose(last[-6:], truth(7)[1:, : len(last[0])], atol=1e-4)
        assert np.abs(np.array(last)[:, :3]).max() < 100
        assert [len(stretch) for stretch in earlier] in ([], [1])  # What is left of a line may have no caption.


@pytest.mark.parametrize("template", [MPU6050, ACCELERATION + ROTATION, SPARKFUN, NO_UNITS])
def test_no_run_of_lost_bytes_turns_rotation_into_acceleration(template):
    samples = printed(template, 9)
    before, hit, after = b"".join(samples[:4]), samples[4], b"".join(samples[5:])
    for start in range(len(hit)):
        for count in (1, 3, 9):
            _, batches = decoded("ax,ay,az", before + hit[:start] + hit[start + count :] + after)
            found = np.concatenate([batch.values for batch in batches])
            assert not np.isclose(found[:, :, None], truth(9)[4, 3:]).any()
            assert len(found) >= 7


@pytest.mark.parametrize("columns", ["ax,ay,az", SIX])
@pytest.mark.parametrize(
    "damaged", [b"Accel", b"Acceleration X: 1.2", b"Acceleration X: 1, Y: 2", b"Acceleration X: 1, Y: 2, Z: 3 rad/s"]
)
def test_a_damaged_acceleration_line_breaks_the_stretch(columns, damaged):
    samples = printed(MPU6050, 11)
    samples[5] = damaged + samples[5][samples[5].index(b"\r") :]
    _, batches = decoded(columns, b"".join(samples))
    assert lengths(batches) == [5, 5]
    assert lost_by_tag(batches) == {None: 1}


@pytest.mark.parametrize("other", ["Drehung X: {p}, Y: {q}, Z: {r}\n", "Linear X: {p}, Y: {q}, Z: {r} m/s^2\n"])
def test_an_unknown_kind_of_line_beside_acceleration_is_passed_over(other):
    _, batches = decoded("ax,ay,az", b"".join(printed(other + ACCELERATION, 50)))
    np.testing.assert_allclose(stretches_by_tag(batches)[None][-1][-48:], truth(50)[2:, :3], atol=1e-4)
    assert sum(lengths(batches)) == 50


@pytest.mark.parametrize(
    ("columns", "template", "cause"),
    [
        ("ax,ay,az", ROTATION, "rotation and not of acceleration"),
        ("ax,ay,az", "Eins: {x},{y},{z}\nZwei: {p},{q},{r}\n", "none says that it is acceleration"),
        (SIX, ACCELERATION, "3 numbers a line"),
    ],
)
def test_lines_that_give_no_sample_are_explained(columns, template, cause):
    stream = b"".join(printed(template, 50))
    decoder, batches = decoded(columns, stream)
    assert batches == []
    assert decoder.invalid > 0
    assert cause in diagnose(stream, "csv", 9600)


def test_an_empty_line_after_each_sample_is_no_break_but_one_after_a_burst_is():
    _, batches = decoded("ax,ay,az", b"1,2,3\n\n" * 20 + b"1,2,3\n" + b"1,2,3\n\n" * 20)
    assert lengths(batches) == [1, 40]
    _, batches = decoded("ax,ay,az", (b"".join(printed(ACCELERATION + ROTATION, 5)) + b"\n") * 3)
    assert lengths(batches) == [5, 5, 5]
    assert sum(batch.ends for batch in batches) == 3
    _, batches = decoded("tag,ax,ay,az", b"a,1,2,3\nb,1,2,3\n\n" * 20)
    assert lengths(batches, "b") == [1, 19]


def test_a_remark_breaks_a_lone_tags_stretch_until_it_is_a_habit():
    _, batches = decoded("ax,ay,az", (b"1,2,3\n" * 10 + b"Link is good, 5 sent\n# a comment\n") * 6)
    assert lengths(batches) == [10, 10, 40]


def test_a_comment_announces_the_rate():
    decoder, batches = decoded("ax,ay,az", b"1,2,3\n# rate=25\n1,2,3\n# rate=0\n1,2,3\n# rate=12.5\r\n1,2,3\n")
    assert [(len(batch.values), batch.rate_hz, batch.fresh) for batch in batches] == [
        (1, None, True),
        (2, 25, False),
        (1, 12.5, False),
    ]
    assert (decoder.valid, decoder.invalid) == (4, 0)
    assert decoder.feed(b"1,2,3\n")[0].rate_hz == 12.5


HERD = [f"cow{number}" for number in range(20)]


@pytest.mark.parametrize(
    ("damaged", "owners"),
    [
        (b"cow3,0.1,0", ["cow3"]),
        (b"cow1,", ["cow1"]),
        (b"cow3,0.1,0\xff2,1", ["cow3"]),
        (b"cow3,0.1,0.cow4,0.1,0.2,1", ["cow3", "cow4"]),
        (b"cow3,0.1,0.2,1cow14,0.1,0.2,1", ["cow3", "cow14"]),
        (b"cow3cow4,0.1,0.2,1", ["cow3", "cow4"]),
        (b"w3,0.1,0.2,1", ["cow3"]),
        (b"cow1", ["cow1", *HERD[10:]]),
        (b"co", HERD),
        (b"1,0.2,1", HERD),
        (b"\xff\xfe\x00", HERD),
        (b"cow3,0.1,0.2,1.1,0.2,1", HERD),
        (b"LoRa receiver ready on 868 MHz", []),
        (b"rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)", []),
        (b"# tag,ax,ay,az", []),
    ],
)
def test_a_bad_line_costs_only_the_tags_that_it_may_belong_to(damaged, owners):
    rounds = "".join(f"{tag},0.1,0.2,1\n" for tag in HERD).encode() * 5
    _, batches = decoded("tag,ax,ay,az", rounds + damaged + b"\n" + rounds)
    assert {tag: lengths(batches, tag) for tag in HERD} == {tag: [5, 5] if tag in owners else [10] for tag in HERD}
    assert lost_by_tag(batches) == dict.fromkeys(owners, 1)


@pytest.mark.parametrize("template", ["{},1.5,2.5,3.5\n", "{} 1.5 2.5 3.5\n", "id:{},X: 1.5,Y: 2.5,Z: 3.5\n"])
@pytest.mark.parametrize("tags", [["1", "2", "5"], ["A4:C1:0E", "A4:C1:1E", "A4:C1:2E"]])
def test_a_cut_line_shows_its_tag_in_any_form(template, tags):
    lines = [template.format(tag).encode() for tag in tags]
    rounds = b"".join(lines) * 5
    _, batches = decoded("tag,ax,ay,az", rounds + lines[1][: lines[1].index(b"2.5") + 3] + b"\n" + rounds)
    assert lost_by_tag(batches) == {tags[1]: 1}


def test_twenty_tags_with_one_line_in_500_cut_keep_most_windows():
    rng = random.Random(0)
    lines = [f"{tag},{number},0.25,1\n".encode() for number in range(1500) for tag in HERD]
    for place in rng.sample(range(100, len(lines) - 100), len(lines) // 500):
        lines[place] = lines[place][: rng.randrange(1, len(lines[place]) - 2)] + b"\n"
    _, batches = decoded("tag,ax,ay,az", b"".join(lines), chunk_bytes=4096)
    stretches = [stretch for tag in HERD for stretch in stretches_by_tag(batches)[tag]]
    assert all((np.diff(np.array(stretch)[:, 0]) == 1).all() for stretch in stretches)
    assert sum(len(stretch) // 50 for stretch in stretches) > 530  # of 600; each of 60 cuts may cost one
    assert sum(lost_by_tag(batches).values()) >= len(stretches) - len(HERD)


@pytest.mark.parametrize(("shuffled", "owners"), [(False, ["cow0"]), (True, HERD)])
def test_tags_that_keep_to_turns_show_whose_line_was_cut_within_its_id(shuffled, owners):
    rng = random.Random(0)
    turns = [tag for _ in range(30) for tag in (rng.sample(HERD, len(HERD)) if shuffled else HERD)]
    rounds = "".join(f"{tag},0.1,0.2,1\n" for tag in turns).encode()
    _, batches = decoded("tag,ax,ay,az", rounds + b"co\n" + rounds)
    assert lost_by_tag(batches) == dict.fromkeys(owners, 1)


def test_noise_takes_bounded_memory_and_leaves_real_tags_unbroken(monkeypatch):
    monkeypatch.setattr(line_senders, "_MOST_SENDERS", 100)
    stream = b"".join(b"cow,1,2,3\nn%d-,1,2,3\n" % number for number in range(1000))
    decoder, batches = decoded("tag,ax,ay,az", stream)
    assert lengths(batches, "cow") == [1000]
    assert len(decoder._gatherer._senders.by_name) <= 100


def outcome(decoder, batches):
    ends = sum(batch.ends for batch in batches)
    return repr(sorted(stretches_by_tag(batches).items())), lost_by_tag(batches), ends, decoder.valid, decoder.invalid


@pytest.mark.parametrize(
    ("columns", "template"), [*SKETCHES, (",".join(XYZ), "{x},{y},{z}\n"), ("tag,ax,ay", "a,{x},{y}\nb,{x},{y}\n")]
)
def test_damaged_text_decodes_the_same_in_any_chunking(columns, template):
    rng = random.Random(template)
    for _ in range(5):
        stream = bytearray(b"".join(printed(template, 30)))
        for _ in range(6):
            at = rng.randrange(len(stream))
            noise = rng.choice([b"", b"\n", b"\n\n", b" " * 1100, b"\nGyro:\n", rng.randbytes(2)])
            stream[at : at + rng.randrange(12)] = noise
        whole = outcome(*decoded(columns, bytes(stream) + b"\n"))
        for chunk_bytes in (1, rng.randrange(2, 200)):
            assert outcome(*decoded(columns, bytes(stream) + b"\n", chunk_bytes)) == whole

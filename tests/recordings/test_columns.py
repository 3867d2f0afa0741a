"""A column is taken for something only on evidence, and an option is obeyed or refused."""

import struct
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from kit import XYZ, samples_of, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.recordings.study import read_study

ROWS = 200
TEN = datetime(2024, 5, 14, 10, tzinfo=UTC).timestamp()
TURNS = wobble(ROWS, seed=1) * 100 - [0, 0, 100]
SIX = (*XYZ, "gx", "gy", "gz")


def table(header, row, scale=1.0, turn_scale=1.0, rate=25, above="", below=""):
    """`row` may use a, g, n, t (seconds), ms, unix and face (from 10:00:00.000)."""
    lines = [header] if header else []
    for n, (values, turns) in enumerate(zip(wobble(ROWS) * scale, TURNS * turn_scale)):
        t = n / rate
        readings = {name: ",".join(f"{value:.5f}" for value in own) for name, own in (("a", values), ("g", turns))}
        face = f"10:{int(t // 60):02}:{t % 60:06.3f}"
        lines.append(row.format(n=n, t=t, ms=round(t * 1000), unix=TEN + t, face=face, **readings))
    return above + "\n".join(lines) + "\n" + below


def read(folder, content, name="ann.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_study(folder / name, ReadOptions(**options))


def assert_read(study, channels=XYZ, start=0.0, rate=25):
    study.require_units()
    (series,) = study.series
    assert (study.channels, series.rate_hz, series.rows) == (channels, rate, ROWS)
    assert series.start == pytest.approx(start, abs=1e-3)
    expected = np.hstack([wobble(ROWS), TURNS])[:, : len(channels)]
    np.testing.assert_allclose(samples_of(series).values, expected, atol=2e-3)


GULF_COAST = ";Title, logger\n;Start_time, 2024-05-14, 10:00:00.000\n;SampleRate, 25,Hz\n"
GENEACTIV = "Device Type,GENEActiv\nTime Zone,GMT +05:30\nSubject Code,ewe7\nRange,-8 to 8\n\n"
G = 9.80665
# By what they stand for: the text, the channels that it has, and its first time.
TABLES = {
    "acc_x": (table("time,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z", "{t},{a},{g}"), SIX, 0),
    "accel_x in mg": (table("t,accel_x_mg,accel_y_mg,accel_z_mg", "{t},{a}", 1000), XYZ, 0),
    "bare": (table("time_ms,x,y,z", "{ms},{a}"), XYZ, 0),
    "bare beside named": (table("time,x,y,z,AccX_Neck,AccY_Neck,AccZ_Neck", "{t},{g},{a}"), XYZ, 0),
    "derived beside raw": (table("time,accX,accY,accZ,staticAccX,staticAccY,staticAccZ", "{t},{a},{g}"), XYZ, 0),
    "a compass": (table("time,ax,ay,az,mag_x,mag_y,mag_z", "{t},{a},{g}"), XYZ, 0),
    "phyphox": (table("Time (s)," + ",".join(f"Acceleration {x} (m/s^2)" for x in "xyz"), "{t:E},{a}", G), XYZ, 0),
    "mHealth": (table("HEADER_TIME_STAMP,X,Y,Z", "2024-05-14 {face},{a}"), XYZ, TEN),
    "MbientLab": (
        table(
            "epoc (ms),timestamp (-0700),elapsed (s),x-axis (g),y-axis (g),z-axis (g)",
            f"{TEN:.0f}{{ms:03}},2024-05-14T03.00.00.000,{{t}},{{a}}",
            rate=200,
        ),
        XYZ,
        TEN,
    ),
    "CATS": (
        table(
            "Date (UTC),Time (UTC),Date (local),Time (local),"
            + ",".join(
                f"{name} {x} [{unit}]"
                for name, unit in [("Accelerometer", "m/s²"), ("Gyroscope", "mrad/s")]
                for x in "XYZ"
            ),
            "14.05.2024,{face},14.05.2024,03:00:00,{a},{g}",
            G,
            np.radians(1000),
        ).encode("cp1252"),
        SIX,
        TEN,
    ),
    "SensorLog": (
        table(
            "loggingTime(txt),loggingSample(N)," + ",".join(f"accelerometerAcceleration{x}(G)" for x in "XYZ"),
            "2024-05-14 {face} +0000,{n},{a}",
        ),
        XYZ,
        TEN,
    ),
    "Shimmer": (
        table(
            "S_1_Timestamp_Unix_CAL,"
            + ",".join(f"S_1_Accel_LN_{x}_CAL" for x in "XYZ")
            + ",\nms,m/(s^2),m/(s^2),m/(s^2),",
            "{ms},{a},",
            G,
            above='"sep=,"\n',
        ),
        XYZ,
        0,
    ),
    "HOBO": (
        table(
            '"#","Date Time, GMT-04:00",' + ",".join(f'"{x} Accel, g (LGR S/N: 1)"' for x in "XYZ"),
            "{n},05/14/2024 {face} AM,{a}",
            above='"Plot Title: ann"\n',
        ),
        XYZ,
        TEN + 4 * 3600,
    ),
    "GENEActiv": (table("", "2024-05-14 {face},{a},380,0,24.5", above=GENEACTIV), XYZ, TEN - 5.5 * 3600),
    "Gulf Coast": (
        table(
            ";Time, Ax, Ay, Az", "{t},{a}", 2048, above=GULF_COAST + ";Accel, 25, 2048, 16, g\n", below="; 8 stopped\n"
        ),
        XYZ,
        TEN,
    ),
    "a header in a comment": (table("# columns:,time,ax,ay,az", "{t},{a}"), XYZ, 0),
    "a table of offsets above": (table("time,ax,ay,az", "{t},{a}", above="axis,x,y,z\noffset,1,2,3\n\n"), XYZ, 0),
    "Axivity with a gyroscope": (table("", "{unix},{a},{g}"), SIX, TEN),
    "Axy": (table("TagID,Timestamp,accX,accY,accZ,gyroX,gyroY,gyroZ", "ann,14/05/2024 {face},{a},{g}"), SIX, TEN),
    "a subject and segments in g": (table("time,ax,ay,az,gx,gy,gz,subject,segment", "{t},{a},{g},1,1"), SIX, 0),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_whose_headers_say_what_they_hold(tmp_path, name):
    content, channels, start = TABLES[name]
    assert_read(read(tmp_path, content), channels, start, rate=200 if name == "MbientLab" else 25)


def test_a_shifted_header_is_fitted_and_its_counts_need_a_scale(tmp_path):
    content = table(";Headers, time,Ax,Ay,Az", "{t},{a}", 13_000, above=GULF_COAST, below="; 5 logging stopped\n")
    with pytest.raises(UserError, match=r"raw counts.*--units"):
        read(tmp_path, content).require_units()
    assert_read(read(tmp_path, content, units="13000/g"), start=TEN)


def test_dates_and_times_in_twin_columns(tmp_path):
    content = table("rtcDate,rtcTime,aX,aY,aZ,gX,gY,gZ,output_Hz,", "05/14/2024,{face},{a},{g},25,", 1000)
    assert_read(read(tmp_path, content, "log.TXT", units="mg"), SIX, TEN)


TWO_SENSORS = table(
    "time,"
    + ",".join(f"{sensor}{x}_{place}" for place in ("Back", "Neck") for sensor in ("Acc", "Gyr") for x in "XYZ"),
    "{t},0,0,1,9,9,9,{a},{g}",
)


@pytest.mark.parametrize(
    ("content", "cause", "options", "channels"),
    [
        (
            TWO_SENSORS,
            "2 accelerometers.*ax=AccX_Back.*ax=AccX_Neck",
            {"columns": "ax=AccX_Neck,ay=AccY_Neck,az=AccZ_Neck"},
            SIX,
        ),
        (
            table("", "{unix},{a},{n},0,24.5"),
            "nothing shows.*--columns time,ax,ay,az",
            {"columns": "time,ax,ay,az"},
            XYZ,
        ),
        (table("Headers,time,ax,ay,az", "{t},{a}"), "5 cells.*rows have 4", {"columns": "time,ax,ay,az"}, XYZ),
        (
            table("when,U,V,W," + "Other," * 40 + "Last", "{t},{a}" + ",0" * 41),
            "'Last'",
            {"columns": "time=when,ax=U,ay=V,az=W"},
            XYZ,
        ),
        (table("time,ax,ay,az", "{ms},{a}"), "milliseconds, at 25 Hz.*millis=time", {"columns": "millis=time"}, XYZ),
        (
            table("time,ax,ay,az", "328{ms:06}000000,{a}"),
            "nanoseconds, at 25 Hz.*nanos=time",
            {"columns": "nanos=time"},
            XYZ,
        ),
        (
            table("PacketCounter,SampleTimeFine,Acc_X,Acc_Y,Acc_Z", "{n},{ms}000,{a}"),
            "micros=SampleTimeFine",
            {"columns": "micros=SampleTimeFine"},
            XYZ,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_what_could_be_read_two_ways_names_the_option_that_settles_it(tmp_path, content, cause, options, channels):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)
    study = read(tmp_path, content, **options)
    assert_read(study, channels, start=study.series[0].start)


def test_columns_may_be_negated_left_out_or_hold_a_comma(tmp_path):
    axy = TABLES["Axy"][0]
    values = samples_of(read(tmp_path, axy, columns="ax=-accX,gy=-").series[0]).values
    np.testing.assert_allclose(values, np.hstack([wobble(ROWS) * [-1, 1, 1], TURNS[:, [0, 2]]]), atol=1e-4)
    by_position = read(tmp_path, table("", "{t},{a}", 512), columns="time,ax,-ay,az", units="512/g@0")
    np.testing.assert_allclose(samples_of(by_position.series[0]).values, wobble(ROWS) * [1, -1, 1], atol=1e-4)
    hobo = TABLES["HOBO"][0]
    assert_read(
        read(tmp_path, hobo, columns="time=Date Time, GMT-04:00,ax=X Accel, g (LGR S/N: 1)"), start=TEN + 4 * 3600
    )
    with pytest.raises(UserError, match="a column 'Nowhere'"):
        read(tmp_path, axy, columns="ax=Nowhere")


def test_inspect_says_which_columns_it_used_and_left(tmp_path):
    (tmp_path / "a.csv").write_text(table("TagID,Timestamp,X,Y,Z,ground-speed,hdop", "t1,14/05/2024 {face},{a},36,1"))
    found = ethoedge.inspect(tmp_path)
    assert found.used == {"animal": ["TagID"], "time": ["Timestamp"], "speed": ["ground-speed"]} | {
        f"a{axis}": [axis.upper()] for axis in "xyz"
    }
    assert found.unused == ["hdop"]
    assert samples_of(read_study(tmp_path).series[0]).values[0, 3] == pytest.approx(10)


def test_sixty_files_give_one_note(tmp_path):
    for number in range(60):
        (tmp_path / f"cow{number}.csv").write_text(table("time,ax,ay,az", "{t},{a}"))
    (note,) = ethoedge.inspect(tmp_path).notes
    assert note.startswith("cow0.csv, cow1.csv and 58 more: no animal column")


def test_a_stated_rate_is_obeyed_or_refused(tmp_path):
    timed = table("time,ax,ay,az", "{t},{a}")
    assert_read(read(tmp_path, timed, rate=25))
    with pytest.raises(UserError, match="25 Hz by its own times, and --rate says 20"):
        read(tmp_path, timed, rate=20)
    assert_read(read(tmp_path, timed, rate=20, columns="time=-"), rate=20)
    (tmp_path / "bob.csv").write_text(table("ax,ay,az", "{a}"))
    assert [series.rate_hz for series in read_study(tmp_path, ReadOptions(rate=20)).series] == [25, 20]


def test_bursts_under_one_stamp_need_a_rate_and_a_fix_is_no_burst(tmp_path):
    lines = ["device_id,UTC_datetime,datatype,speed_km_h,acc_x,acc_y,acc_z"]
    for minute in range(3):
        lines += [
            f"7,2024-05-14 10:0{minute}:00,GPSS,36,1,2,990",
            *[f"7,2024-05-14 10:0{minute}:01,SENSORS,,{n},0,990" for n in range(10)],
        ]
    with pytest.raises(UserError, match="give --rate"):
        read(tmp_path, "\n".join(lines))
    study = read(tmp_path, "\n".join(lines), rate=10, timezone="Asia/Tokyo")
    assert (study.stretch_seconds().tolist(), study.series[0].start) == ([1, 1, 1], TEN + 1)
    assert "speed" in study.channels


@pytest.mark.parametrize(
    ("header", "row", "start"),
    [
        ("time,ax,ay,az", "2024-05-14 {face},{a}", TEN - 7200),
        ("time,ax,ay,az", "2024-05-14T{face}-01:00,{a}", TEN + 3600),
        ("time (UTC),ax,ay,az", "2024-05-14 {face},{a}", TEN),
        ("utc_time,ax,ay,az", "14 May 2024 {face},{a}", TEN),
        ("timestamp,tilt-x,tilt-y,tilt-z,tag-local-identifier", "2024-05-14 {face},{a},7", TEN),
        ("time,ax,ay,az", "{unix},{a}", TEN),
    ],
)
def test_a_files_own_zone_wins(tmp_path, header, row, start):
    assert_read(read(tmp_path, table(header, row), timezone="Europe/Amsterdam"), start=start)


@pytest.mark.parametrize("day_of_1970", [25_569, 719_529])
def test_days_from_a_spreadsheet_or_matlab_are_on_the_wall_clock(tmp_path, day_of_1970):
    frame = pl.DataFrame(wobble(ROWS), XYZ).with_columns(time=day_of_1970 + (TEN + np.arange(ROWS) / 25) / 86400)
    assert_read(read(tmp_path, frame.write_csv(float_precision=10), timezone="Europe/Amsterdam"), start=TEN - 7200)


def over_midnight(first_day, second_day):
    faces = [f"{first_day}23:59:{56 + n / 25:06.3f}" for n in range(100)] + [
        f"{second_day}00:00:{n / 25:06.3f}" for n in range(100)
    ]
    return pl.DataFrame(wobble(ROWS), XYZ).with_columns(time=pl.Series(faces)).write_csv()


@pytest.mark.parametrize("mark", ["/", "-"])
def test_a_date_that_jumps_a_month_at_midnight_is_asked_about(tmp_path, mark):
    content = over_midnight("2024/07/02 ".replace("/", mark), "2024/08/02 ".replace("/", mark))
    with pytest.raises(UserError, match="--date-order ydm"):
        read(tmp_path, content)
    assert_read(
        read(tmp_path, content, date_order="ydm"), start=datetime(2024, 2, 7, 23, 59, 56, tzinfo=UTC).timestamp()
    )
    assert len(read(tmp_path, content, date_order="ymd").stretch_seconds()) == 2


def test_times_of_day_run_on_over_midnight(tmp_path):
    study = read(tmp_path, over_midnight("", ""))
    assert_read(study, start=86_396)
    assert study.stretch_seconds().tolist() == [8]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("time,ax,ay,az", "{t},{a}", 2), "gravity reads 2 .*2/g"),
        (table("time,ax,ay,az", "{t},{a}", 0.5), r"gravity reads 0\.5"),
        (
            pl.DataFrame((wobble(ROWS) - [0, 0, 1]) * 4, XYZ).with_columns(time=np.arange(ROWS) / 25).write_csv(),
            "gravity is missing",
        ),
        (table("time,ax,ay,az,gx,gy,gz", "{t},{a},380,0,24.5"), "rotation stays near 381"),
        (table("time,ax,ay,az,gx,gy,gz", "{t},{a},{g}", turn_scale=131), "16.4/dps"),
    ],
    ids=["twice", "half", "no gravity", "light", "counts"],
)
def test_what_was_read_is_held_against_physics(tmp_path, bundle, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content).require_units()
    if "gravity" in cause:
        with pytest.raises(UserError, match=cause):
            ethoedge.classify(bundle, tmp_path / "ann.csv", tmp_path / "out.csv")
    else:  # This bundle has no use for the gyroscope.
        assert ethoedge.classify(bundle, tmp_path / "ann.csv", tmp_path / "out.csv").windows == 4


@pytest.mark.parametrize(("step", "zero", "stuck"), [(0.0625, 0, 0), (0.032, 0.007, 0), (0.001, 0, 10)])
def test_a_still_animal_on_a_coarse_sensor_is_not_stuck(tmp_path, bundle, step, zero, stuck):
    values = np.vstack([np.tile([0.123, -0.211, 0.966], (500, 1)), wobble(500)])
    frame = pl.DataFrame((values / step).round() * step + zero, XYZ).with_columns(time=np.arange(1000) / 25)
    frame.write_csv(tmp_path / "ann.csv")
    assert ethoedge.classify(bundle, tmp_path / "ann.csv", tmp_path / "out.csv").faults.get("stuck", 0) == stuck


def short_frame(kind, payload):
    frame = bytes([0x55, kind]) + payload.ljust(8, b"\0")
    return frame + bytes([sum(frame) % 256])


@pytest.mark.parametrize("timed", [False, True])
def test_an_sd_card_of_short_frames(tmp_path, timed):
    frames = b""
    for n, (values, turns) in enumerate(zip(wobble(ROWS), TURNS)):
        frames += short_frame(0x50, struct.pack("<6BH", 24, 5, 14, 10, 0, n // 25, n % 25 * 40)) * timed
        frames += short_frame(0x51, (values * 2048).round().astype("<i2").tobytes())
        frames += short_frame(0x52, (turns * 16.384).round().astype("<i2").tobytes()) + short_frame(0x53, b"")
    (series,) = read(tmp_path, frames, "WIT1.TXT", rate=None if timed else 25).series
    assert (series.rate_hz, series.start) == (25, TEN if timed else 0)
    np.testing.assert_allclose(samples_of(series).values, np.hstack([wobble(ROWS), TURNS]), atol=0.04)
    with pytest.raises(UserError, match=r"byte 33 .*export"):
        read(tmp_path, frames[:35] + b"?" + frames[36:], "WIT1.TXT", rate=25)


def cwa_file(counts, true_rate):
    """An Axivity file at a nominal 100 Hz, of blocks that each hold 80 samples and the time of the first."""
    header = bytearray(b"MD\xfc\x03".ljust(1024, b"\0"))
    header[36] = 0x4A
    header[42:44] = b"\xff\xff"
    header[64:512] = b" " * 448
    blocks = []
    for number, block in enumerate(counts.reshape(-1, 80, 3)):
        second, fraction = divmod(number * 80 / true_rate, 1)
        stamp = 24 << 26 | 5 << 22 | 14 << 17 | 10 << 12 | int(second)
        fraction = int(fraction * 32768)
        fields = struct.pack(
            "<HIIIHHBBBBhH", 0x8000 | fraction, 0, number, stamp, 0, 0, 0, 0, 0x4A, 0x32, -(fraction * 200 >> 16), 80
        )
        body = b"AX\xfc\x01" + fields + block.astype("<i2").tobytes()
        blocks.append(body + struct.pack("<H", -int(np.frombuffer(body, "<u2").sum()) % 65536))
    return bytes(header) + b"".join(blocks)


def test_an_axivity_file_has_no_gap_between_its_blocks(tmp_path):
    counts = (wobble(800) * 256).round()
    (tmp_path / "ann.cwa").write_bytes(cwa_file(counts, true_rate=98))
    (tmp_path / "firmware.bin").write_bytes(bytes(range(256)))
    study = read_study(tmp_path, ReadOptions(timezone="Europe/Amsterdam"))
    (series,) = study.series
    assert (series.rate_hz, series.start, len(study.stretch_seconds())) == (pytest.approx(98, abs=0.3), TEN - 7200, 1)
    np.testing.assert_array_equal(samples_of(series).values, counts / 256)


def test_a_geneactiv_file_has_its_own_zone_and_subject(tmp_path):
    counts = (wobble(600) * 256).round().astype(int)
    sections = {
        "Device Identity": ["Device Unique Serial Code:1", "Device Type:GENEActiv", *["Other:"] * 3],
        "Configuration Info": ["Measurement Frequency:50 Hz", "Time Zone:GMT -05:00"],
        "Subject Info": ["Subject Code:ewe7   "],
        "Calibration Data": [f"{x} {key}" for x in "xyz" for key in ("gain:25600", "offset:0")]
        + ["Volts:54", "Lux:997"],
        "Memory Status": ["Number of Pages:2"],
    }
    lines = [line for name, own in sections.items() for line in (name, *own, "")]
    lines += [""] * (59 - len(lines))
    for page, block in enumerate(counts.reshape(2, 300, 3)):
        lines += ["Recorded Data", "Device Unique Serial Code:1", f"Sequence Number:{page}"]
        lines += [
            f"Page Time:2024-05-14 10:00:{6 * page:02}:000",
            "Unassigned:",
            "Temperature:20.0",
            "Battery voltage:4.0",
        ]
        lines += ["Device Status:Recording", "Measurement Frequency:50.0"]
        lines.append("".join("".join(f"{count & 0xFFF:03X}" for count in sample) + "000" for sample in block))
    (series,) = read(tmp_path, "\r\n".join(lines) + "\r\n", "left.bin").series
    assert (series.animal, series.rate_hz, series.start) == ("ewe7", 50, TEN + 5 * 3600)
    np.testing.assert_allclose(samples_of(series).values, counts / 256, atol=1e-5)

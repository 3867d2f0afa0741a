"""One known recording, written in random forms. None of them is ambiguous, so each must give the same windows."""

import gzip
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from kit import XYZ

from ethoedge import ReadOptions
from ethoedge.recordings import blocks, retiming
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows

START = datetime(2024, 5, 13, 23, 59, tzinfo=UTC)  # It runs over midnight.
SPEC = SignalSpec(XYZ, 25, 50)
ZONE = "Europe/Amsterdam"
AMSTERDAM = timezone(timedelta(hours=2))
SEEDS = range(150)


class Form(NamedTuple):
    header: list[str]
    row: object  # from a moment and the text of three readings to a row's cells
    scale: float = 1
    options: tuple = ()
    preamble: str = ""


def on_the_wall(moment, zone, pattern="%Y-%m-%d %H:%M:%S.%f"):
    return moment.astimezone(zone).strftime(pattern)[:-3]


BY_PATH = (("pattern", "{animal}/*"),)
FORMS = [
    Form(["animal", "time", *XYZ], lambda at, xyz: ["Zoë", at.isoformat(timespec="milliseconds"), *xyz]),
    Form(["Animal", "Timestamp", "acc_x", "acc_y", "acc_z"], lambda at, xyz: ["Zoë", on_the_wall(at, AMSTERDAM), *xyz]),
    Form(
        ["time_ms", "x (m/s²)", "y (m/s²)", "z (m/s²)"],
        lambda at, xyz: [f"{at.timestamp() * 1000:.0f}", *xyz],
        scale=9.80665,
        options=BY_PATH,
    ),
    Form(
        ["event-id", "timestamp", "tilt-x", "tilt-y", "tilt-z", "tag-local-identifier", "individual-local-identifier"],
        lambda at, xyz: ["1", on_the_wall(at, UTC), *xyz, "600", "Zoë"],
    ),
    Form(
        ["TagID", "Date", "Time", "X", "Y", "Z", "Temp. (°C)"],
        lambda at, xyz: ["Zoë", *on_the_wall(at, AMSTERDAM, "%d/%m/%Y %H:%M:%S.%f").split(), *xyz, "20"],
    ),
    Form(
        ["Date Time GMT-04:00", "X Accel (mg)", "Y Accel (mg)", "Z Accel (mg)"],
        lambda at, xyz: [on_the_wall(at, timezone(timedelta(hours=-4)), "%m/%d/%Y %H:%M:%S.%f"), *xyz],
        scale=1000,
        options=BY_PATH,
        preamble="Plot Title: trial 4\n",
    ),
    Form([], lambda at, xyz: [on_the_wall(at, AMSTERDAM), *xyz], options=BY_PATH),
]


def known_times(later_hz):
    """80 s at 25 Hz with a hole of 4 s, and then 40 s at another rate."""
    return np.r_[np.r_[0:750, 850:2000] / 25, 80 + np.arange(40 * later_hz) / later_hz]


def known_values(times):
    waves = 0.3 * np.sin(times[:, None] * [7.1, 3.3, 11.7]) + np.random.default_rng(0).normal(0, 0.05, (len(times), 3))
    return (waves + np.array([0, 0, 1])).round(3)


def stamped(times, rng):
    period = np.diff(times).min()
    return [
        times,
        times + rng.uniform(-0.3, 0.3, len(times)) * period,
        times + np.abs(rng.normal(0, 0.1, len(times))) * period,
        np.floor(times * 10 + 1e-6) / 10,
        np.floor(times + 1e-6),
    ][rng.integers(5)]


def write(folder, stamps, values, rng):
    form = FORMS[rng.integers(len(FORMS))]
    separator = rng.choice([",", ";", "\t"])
    point = "," if separator == ";" and rng.random() < 0.5 else "."
    rows = [
        form.row(START + timedelta(seconds=round(stamp, 3)), [f"{value:.5f}".replace(".", point) for value in sample])
        for stamp, sample in zip(stamps.tolist(), values * form.scale)
    ]
    cuts = [0, *np.sort(rng.choice(np.arange(30, len(rows) - 30), rng.integers(4), replace=False)), len(rows)]
    parts = [rows[max(start - rng.choice([0, 1, 7, 400]), 0) : end] for start, end in pairwise(cuts)]
    if rng.random() < 0.3:
        parts.append(rows[: rng.integers(50, len(rows))])  # a second download
    (folder / "Zoë").mkdir()
    for name, part in zip(rng.permutation(len(parts)), parts):
        text = form.preamble + "".join(separator.join(row) + "\n" for row in [form.header, *part] if row)
        data = text.replace("\n", rng.choice(["\n", "\r\n"])).encode(
            rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        )
        is_zipped = rng.random() < 0.2
        (folder / "Zoë" / f"part{name}.csv{'.gz' * is_zipped}").write_bytes(gzip.compress(data) if is_zipped else data)
    return ReadOptions(timezone=ZONE, **dict(form.options))


def windows_of(study):
    return Windows.join([windows for series in study.series for windows in series.windows(SPEC)])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    by_rate = {}
    for later_hz in (25, 50, 10):
        times = known_times(later_hz)
        path = tmp_path_factory.mktemp("clean") / "clean.csv"
        np.savetxt(path, np.c_[times, known_values(times)], "%.3f", ",", header="time,ax,ay,az", comments="")
        by_rate[later_hz] = windows_of(read_study(path))
        assert by_rate[later_hz].start.round(3).tolist() == [*range(0, 30, 2), *range(34, 120, 2)]
    return by_rate


@pytest.mark.parametrize("seed", SEEDS)
def test_any_form_gives_the_same_windows(tmp_path, monkeypatch, expected, seed):
    rng = np.random.default_rng(seed)
    if seed % 3 == 0:
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(retiming, "CHUNK_ROWS", 700)
        monkeypatch.setattr(retiming, "CONTEXT_ROWS", 700)
    later_hz = int(rng.choice([25, 50, 10]))
    times = known_times(later_hz)
    options = write(tmp_path, stamped(times, rng), known_values(times), rng)
    study = read_study(tmp_path, options)
    study.require_units()
    assert study.animals == ["Zoë"]
    assert sum(series.rows for series in study.series) == len(times)
    found = windows_of(study)
    np.testing.assert_allclose(found.start - START.timestamp(), expected[later_hz].start, atol=0.03)
    np.testing.assert_allclose(found.values, expected[later_hz].values, atol=1e-4)

"""Small files after real ones, each of which can be misread in silence."""

from datetime import datetime

import pytest
from kit import shared

import ethoedge
from ethoedge import ReadOptions, UserError


def inspect(name, **options):
    return ethoedge.inspect(shared(f"cases/{name}"), read=ReadOptions(**options))


@pytest.mark.parametrize(
    ("name", "options", "rate", "samples", "channels", "gaps", "first"),
    [
        ("gcdc_shifted_header.csv", {"units": "13200/g"}, 64, 320, 3, 0, "2024-05-14T10:00:00.25"),
        ("geneactiv_lux_as_gyro.csv", {}, 50, 200, 3, 0, "2024-05-14T08:00"),
        ("axy_gyroscope.csv", {}, 25, 200, 6, 0, "2024-05-13T12:00"),
        ("axy_speed.csv", {}, 25, 200, 4, 0, "2024-05-13T13:00"),
        ("hobo_pendant_g.csv", {"date_order": "mdy"}, 1, 100, 3, 0, "2024-05-14T14:00"),
        ("ornitela_one_second.csv", {"rate": 20}, 20, 120, 4, 5, "2024-05-14T10:00:01"),
        ("arduino_jitter.csv", {}, 77.23, 2300, 3, 0, None),
        ("movebank_rows.csv", {"timezone": "Europe/Amsterdam"}, 20, 60, 3, 0, "2024-05-14T10:00"),
        ("axy_year_day_month.csv", {"date_order": "ydm"}, 25, 200, 3, 0, "2024-05-03T23:59:56"),
        ("excel_serial_days.csv", {"columns": "time,ax,ay,az", "units": "64/g@127"}, 20, 200, 3, 0, "2024-05-14T10:00"),
        ("boot_nanoseconds.csv", {"columns": "nanos=time"}, 100, 200, 3, 0, None),
        ("movebank_undeployed.csv", {"units": "512/g@2048"}, 20, 672, 3, 7, "2024-05-13T07:40"),
        ("axytrek_cp1252.csv", {}, 25, 200, 4, 0, "2024-05-14T10:00"),
        ("movebank_plain_bursts.csv", {"units": "mg"}, 20, 120, 3, 2, "2024-05-14T10:00"),
        ("witmotion_sd_11byte.TXT", {"rate": 10}, 10, 100, 6, 0, None),
    ],
)
def test_read(name, options, rate, samples, channels, gaps, first):
    found = inspect(name, **options)
    assert (found.rate_hz, found.samples, len(found.channels), found.gaps) == (rate, samples, channels, gaps)
    assert found.units_problem is None
    (animal,) = found.by_animal.values()
    assert first is None or datetime.fromisoformat(animal.first) == datetime.fromisoformat(first + "Z")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ornitela_one_second.csv", "--rate"),
        ("axy_year_day_month.csv", "--date-order ydm"),
        ("boot_nanoseconds.csv", "nanoseconds, at 100 Hz"),
    ],
)
def test_asked_about(name, cause):
    with pytest.raises(UserError, match=cause):
        inspect(name)


def test_units_that_physics_rules_out():
    assert "raw counts" in inspect("gcdc_shifted_header.csv").units_problem
    assert "gravity is missing" in inspect("sensorlogger_no_gravity.csv", columns="ax=x,ay=y,az=z").units_problem


THREE = {"graze": 100, "walk": 65, "rest": 200}


@pytest.mark.parametrize(
    ("name", "options", "labels"),
    [
        *((f"elan_{form}.txt", {}, THREE) for form in ("no_participant", "tier_is_label", "two_time_formats")),
        ("elan_tier_columns.csv", {}, THREE),
        ("boris9_offset.csv", {"offset": "0"}, {"groom": 100}),
        ("boris9_modifiers.csv", {"modifiers": True}, {"groom:head": 51, "groom:leg": 50}),
        ("ann_dmy.csv", {"date_order": "dmy"}, THREE | {"walk": 60}),
    ],
)
def test_annotations(name, options, labels):
    data = "dated60s.csv" if "dmy" in name else "data60s.csv"
    assert inspect(data, annotations=(shared(f"cases/{name}"),), **options).labels == labels

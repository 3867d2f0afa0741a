from datetime import UTC, datetime

import polars as pl
import pytest

from ethoedge import UserError
from ethoedge.recordings import cells
from ethoedge.recordings.time_cells import TimeReader


def column(*written):
    return pl.Series("time", written)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,5", "−2", " NA "], [1.5, -2, None]),
        (["1,234.5", "2.5"], [1234.5, 2.5]),
        (["1.234,5", "2,5"], [1234.5, 2.5]),
        (["1'234.5", "1 000"], [1234.5, 1000]),
    ],
)
def test_numbers_as_spreadsheets_write_them(written, expected):
    assert cells.numbers(column(*written)).to_list() == expected


def test_decimal_commas_among_decimal_points_are_refused():
    with pytest.raises(cells.BadCell, match="'1,5', which is not a number"):
        cells.numbers(column("2.5", "1,5"))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("5/13/2024 12:30:00 AM", utc(2024, 5, 13, 0, 30)),
        ("5/13/2024 12:30:00 PM", utc(2024, 5, 13, 12, 30)),
        ("5/13/2024 1:30 pm", utc(2024, 5, 13, 13, 30)),
        ("13-May-24 01:02:03:250", utc(2024, 5, 13, 1, 2, 3, 250_000)),
        ("March 4, 2024 10:00:00", utc(2024, 3, 4, 10)),
        ("2024/05/13 10:00:00 -0330", utc(2024, 5, 13, 13, 30)),
        ("2024-05-13T10:00:00+05:45", utc(2024, 5, 13, 4, 15)),
    ],
)
def test_written_times(written, expected):
    reader = TimeReader(date_order="", zone="UTC")
    assert reader.seconds(column(written)).to_list() == [expected]
    assert reader.clock == "date"


@pytest.mark.parametrize(
    ("written", "role", "seconds", "clock"),
    [
        ("1500", "time", 1500, "relative"),
        ("1500", "millis", 1.5, "relative"),
        ("01:02:03.5", "time", 3723.5, "relative"),
        ("1715611440000000000", "time", 1_715_611_440, "unix"),
        ("719530.5", "datenum", 1.5 * 86400, "date"),
    ],
)
def test_the_first_time_tells_the_clock(written, role, seconds, clock):
    reader = TimeReader(date_order="", zone="UTC")
    assert reader.seconds(column(written), role).to_list() == [pytest.approx(seconds, abs=1e-6)]
    assert reader.clock == clock


def test_the_users_zone_is_only_for_times_that_name_none():
    reader = TimeReader(date_order="", zone="Europe/Amsterdam")
    seconds = reader.seconds(column("2024-05-13 12:00", "2024-05-13 12:00 UTC", "2024-01-13 12:00"))
    assert seconds.to_list() == [utc(2024, 5, 13, 10), utc(2024, 5, 13, 12), utc(2024, 1, 13, 11)]
    with pytest.raises(cells.BadCell, match="clock change"):
        reader.seconds(column("2024-10-27 02:30:00"))


def test_a_date_order_that_one_block_shows_holds_for_the_next():
    reader = TimeReader(date_order="", zone="UTC")
    assert reader.seconds(column("05/05/2024 00:00"))[0] == utc(2024, 5, 5)
    assert reader.seconds(column("05/31/2024 00:00"))[0] == utc(2024, 5, 31)
    assert reader.seconds(column("06/01/2024 00:00"))[0] == utc(2024, 6, 1)


@pytest.mark.parametrize(("written", "cause"), [("13/05/24 10:00", "swapped"), ("31/02/2024 10:00", "not a date")])
def test_a_date_that_is_unclear_or_impossible_is_refused(written, cause):
    with pytest.raises(cells.BadCell, match=cause):
        TimeReader(date_order="", zone="UTC").seconds(column(written))


def test_an_unknown_date_order_is_refused():
    with pytest.raises(UserError, match="--date-order"):
        TimeReader(date_order="myd", zone="UTC")

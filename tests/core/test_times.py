import pytest

from ethoedge import UserError
from ethoedge.core.times import in_own_form, parse_time

HOUR = 3600
NOON = 19_856 * 24 * HOUR + 12 * HOUR  # UTC on 2024-05-13, which is 19,856 days after 1970 began


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("12,5", 12.5),
        ("2024-05-13T12:00:00Z", NOON),
        ("2024-05-13T12:00:00-01:00", NOON + HOUR),
        ("2024/05/13 12:00:00.25", NOON - 2 * HOUR + 0.25),
    ],
)
def test_a_time_is_in_the_given_zone_unless_it_names_its_own(text, seconds):
    assert parse_time(text, "Europe/Amsterdam") == seconds


@pytest.mark.parametrize("text", ["", "nan", "inf", "teatime"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UserError, match="is not a time"):
        parse_time(text)


def test_an_unknown_zone_is_refused():
    with pytest.raises(UserError, match="unknown time zone 'Amsterdam'"):
        parse_time("2024-05-13 12:00", "Amsterdam")


def test_times_go_back_in_the_form_that_they_came_in():
    assert in_own_form(NOON + 0.9996, "date") == "2024-05-13T12:00:01.000Z"
    assert in_own_form(NOON + 0.5, "unix") == NOON + 0.5
    assert in_own_form(1 / 3, "relative") == 0.3333

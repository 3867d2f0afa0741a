from datetime import date, datetime

import polars as pl
import pytest

from ethoedge.analysis.budgets import budget_by_day, budget_by_recording

HOUR = 3600


def dated_windows(rows):
    """From rows of an animal, an ISO time and a behaviour."""
    dated = [(animal, datetime.fromisoformat(start), behaviour) for animal, start, behaviour in rows]
    return pl.LazyFrame(dated, ["animal", "start", "behaviour"], orient="row")


def test_shares_are_of_each_animals_own_recording():
    rows = [
        ("Bea", "first", "rest"),
        ("Ada", "first", "walk"),
        ("Ada", "first", "rest"),
        ("Ada", "second", "walk"),
        ("Ada", "first", "rest"),
    ]
    windows = pl.LazyFrame(rows, ["animal", "recording", "behaviour"], orient="row")
    budget = budget_by_recording(windows, window_seconds=2.5).collect()
    assert budget.columns == ["animal", "recording", "behaviour", "seconds", "share", "observed_seconds"]
    assert budget.rows() == [
        ("Ada", "first", "rest", 5.0, 0.6667, 7.5),
        ("Ada", "first", "walk", 2.5, 0.3333, 7.5),
        ("Ada", "second", "walk", 2.5, 1.0, 2.5),
        ("Bea", "first", "rest", 2.5, 1.0, 2.5),
    ]


def test_days_end_at_local_midnight():
    windows = dated_windows(
        [
            ("Ada", "2024-05-13T21:59:00Z", "rest"),  # a minute before midnight in Amsterdam
            ("Ada", "2024-05-13T22:00:00Z", "rest"),
            ("Ada", "2024-05-14T08:00:00Z", "walk"),
            ("Ada", "2024-05-14T09:00:00Z", "walk"),
            ("Ada", "2024-05-14T10:00:00Z", "walk"),
        ]
    )
    budget = budget_by_day(windows, window_seconds=54.0, zone="Europe/Amsterdam").collect()
    assert budget.columns == ["animal", "day", "behaviour", "seconds", "share", "observed_seconds", "coverage"]
    # 54 s is a 1600th of a day.
    assert budget.rows() == [
        ("Ada", date(2024, 5, 13), "rest", 54, 1.0, 54, 0.000625),
        ("Ada", date(2024, 5, 14), "rest", 54, 0.25, 216, 0.0025),
        ("Ada", date(2024, 5, 14), "walk", 162, 0.75, 216, 0.0025),
    ]


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-04-01", 24), ("2024-10-27", 25)])
def test_coverage_is_of_the_days_real_length_when_the_clocks_change(day, hours):
    windows = dated_windows([("Ada", f"{day}T12:00:00Z", "rest")])
    budget = budget_by_day(windows, window_seconds=HOUR, zone="Europe/Amsterdam").collect()
    assert budget["coverage"].item() == round(1 / hours, 6)

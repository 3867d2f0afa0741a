"""Time budgets: how long each animal spent on each behaviour."""

import polars as pl

_DURATION_DECIMALS = 3
_SHARE_DECIMALS = 4
_COVERAGE_DECIMALS = 6  # One short window is about a hundred-thousandth of a day.


def budget_by_recording(windows: pl.LazyFrame, window_seconds: float) -> pl.LazyFrame:
    """The budget of data that have no dates: animal, recording, behaviour, seconds, share, observed_seconds.

    Args:
        windows: A row for each window that has a behaviour, with `animal`, `recording` and `behaviour`.
        window_seconds: The length of a window.
    """
    budget = _seconds_and_shares(windows, window_seconds, period="recording")
    return _rounded_and_sorted(budget, period="recording")


def budget_by_day(windows: pl.LazyFrame, window_seconds: float, zone: str) -> pl.LazyFrame:
    """The budget by local day: animal, day, behaviour, seconds, share, observed_seconds, coverage.

    A share is of the time observed, and coverage is the share of the day that was observed.

    Args:
        windows: A row for each window that has a behaviour, with `animal`, `behaviour` and `start` as a datetime.
        window_seconds: The length of a window, all of which counts towards the day in which it starts.
        zone: The time zone whose midnights divide the days.
    """
    midnight = pl.col("start").dt.convert_time_zone(zone).dt.truncate("1d")
    budget = _seconds_and_shares(windows.with_columns(day=midnight), window_seconds, period="day")
    # A day on which the clocks change has 23 or 25 hours.
    day_seconds = (pl.col("day").dt.offset_by("1d") - pl.col("day")).dt.total_seconds()
    coverage = pl.col("observed_seconds") / day_seconds
    budget = budget.with_columns(coverage=coverage.round(_COVERAGE_DECIMALS), day=pl.col("day").dt.date())
    return _rounded_and_sorted(budget, period="day")


def _seconds_and_shares(windows: pl.LazyFrame, window_seconds: float, period: str) -> pl.LazyFrame:
    budget = windows.group_by("animal", period, "behaviour").agg(seconds=pl.len() * window_seconds)
    observed = pl.col("seconds").sum().over("animal", period)
    return budget.with_columns(share=(pl.col("seconds") / observed).round(_SHARE_DECIMALS), observed_seconds=observed)


def _rounded_and_sorted(budget: pl.LazyFrame, period: str) -> pl.LazyFrame:
    rounded = budget.with_columns(pl.col("seconds", "observed_seconds").round(_DURATION_DECIMALS))
    return rounded.sort("animal", period, "behaviour")

"""The significance tests, on a table small enough to rank by hand."""

from math import exp

import polars as pl
import pytest

from ethoedge.training.papers.adaptation.significance import significance

# DANN always wins, and D-PST comes second in all but the first pair: the rank sums are 6, 15 and 9.
SCORES = {
    "transfer": [0.40, 0.30, 0.50, 0.20, 0.45],
    "dann": [0.50, 0.55, 0.70, 0.60, 0.75],
    "dpst": [0.39, 0.32, 0.53, 0.24, 0.50],
}


def runs_of(scores):
    rows = [
        {"pair": f"pair {number}", "encoder": "cnn1d", "stage": stage, "seed": 0, "macro_f1": f1}
        for stage, column in scores.items()
        for number, f1 in enumerate(column)
    ]
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def found():
    return {row["comparison"]: row for row in significance(runs_of(SCORES), "stage")}


def test_friedman_and_kendalls_w(found):
    chi_squared = 12 / (5 * 3 * 4) * (6**2 + 15**2 + 9**2) - 3 * 5 * 4
    assert found["all stages"]["statistic"] == pytest.approx(chi_squared)
    assert found["all stages"]["p"] == pytest.approx(exp(-chi_squared / 2))  # with two degrees of freedom
    assert found["all stages"]["effect size"] == pytest.approx(0.84)


def test_wilcoxon_where_one_stage_always_wins(found):
    row = found["dann - transfer"]
    assert row["p"] == pytest.approx(2 / 2**5)
    assert row["effect size"] == 1
    assert row["difference"] == pytest.approx(0.25)
    assert found["dpst - dann"]["effect size"] == -1
    low, high = map(float, row["95% interval"].split(" to "))
    assert 0.1 < low < 0.25 < high < 0.4


def test_wilcoxon_where_the_smallest_difference_goes_the_other_way(found):
    row = found["dpst - transfer"]
    assert row["statistic"] == 1
    assert row["p"] == pytest.approx(4 / 2**5)
    assert row["effect size"] == pytest.approx((14 - 1) / 15)


def test_nemenyi_follows_the_critical_difference(found):
    # For three levels and five matches it is 2.343 * sqrt(12 / 30) = 1.48 mean ranks, at p = 0.05.
    assert found["dann - transfer"]["Nemenyi p"] < 0.05  # 1.8 apart
    assert 0.05 < found["dpst - dann"]["Nemenyi p"] < found["dpst - transfer"]["Nemenyi p"]  # 1.2 and 0.6


def test_equal_stages_are_not_tested():
    assert significance(runs_of({"transfer": [0.4, 0.5], "dann": [0.4, 0.5]}), "stage") == []

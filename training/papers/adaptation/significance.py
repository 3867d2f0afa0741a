"""Whether stages or encoders really differ, by the tests of the adaptation paper's Table 17."""

from itertools import combinations
from typing import Any

import msgspec
import numpy as np
import polars as pl
import scikit_posthocs
from scipy import stats

RUN_KEYS = ("pair", "encoder", "stage", "seed")  # Together they name one run.


class _Comparison(msgspec.Struct, kw_only=True):
    """A row of the table."""

    comparison: str
    test: str
    statistic: float
    p: float
    effect_size: float = msgspec.field(name="effect size")  # Kendall's W for Friedman, rank-biserial r for Wilcoxon
    difference: float | None = None  # the mean, in macro-F1
    interval: str | None = msgspec.field(default=None, name="95% interval")  # of the difference, by bootstrap
    nemenyi_p: float | None = msgspec.field(default=None, name="Nemenyi p")


def _friedman(scores: np.ndarray, factor: str) -> _Comparison:
    matches, levels = scores.shape
    result = stats.friedmanchisquare(*scores.T)
    chi_squared = float(result.statistic)
    return _Comparison(
        comparison=f"all {factor}s",
        test="Friedman",
        statistic=chi_squared,
        p=float(result.pvalue),
        effect_size=chi_squared / (matches * (levels - 1)),
    )


def _wilcoxon(differences: np.ndarray, title: str, nemenyi_p: float | None) -> _Comparison:
    result = stats.wilcoxon(differences)
    moved = differences[differences != 0]
    ranks = stats.rankdata(np.abs(moved))
    interval = stats.bootstrap((differences,), np.mean, method="percentile", random_state=0).confidence_interval
    return _Comparison(
        comparison=title,
        test="Wilcoxon",
        statistic=float(result.statistic),
        p=float(result.pvalue),
        effect_size=float(ranks @ np.sign(moved) / ranks.sum()),
        difference=float(differences.mean()),
        interval=f"{interval.low:+.3f} to {interval.high:+.3f}",
        nemenyi_p=nemenyi_p,
    )


def significance(runs: pl.DataFrame, factor: str) -> list[dict[str, Any]]:
    """Friedman over all levels of a factor, then Wilcoxon and Nemenyi for each two.

    Args:
        runs: A row a run, with `RUN_KEYS` and `macro_f1`.
        factor: One of `RUN_KEYS`. Runs that agree in all the others are matched.
    """
    levels = runs[factor].unique(maintain_order=True).to_list()
    matched = runs.pivot(factor, index=[key for key in RUN_KEYS if key != factor], values="macro_f1")
    scores = matched.select(levels).to_numpy()  # (matches, levels)
    if len(scores) < 2 or np.ptp(scores, axis=1).max() == 0:
        return []

    rows = []
    nemenyi = None
    if len(levels) > 2:
        rows.append(_friedman(scores, factor))
        nemenyi = scikit_posthocs.posthoc_nemenyi_friedman(scores).to_numpy()
    for first, second in combinations(range(len(levels)), 2):
        differences = scores[:, second] - scores[:, first]
        if np.ptp(differences) == 0:  # There is no spread to test against.
            continue
        nemenyi_p = None if nemenyi is None else float(nemenyi[first, second])
        rows.append(_wilcoxon(differences, f"{levels[second]} - {levels[first]}", nemenyi_p))
    return msgspec.to_builtins(rows)

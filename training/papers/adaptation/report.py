"""The tables, plots and significance tests of `experiment transfer`."""

from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
import scikit_posthocs
from scipy import stats

from ethoedge.reports.charts import COLOURS, figure, inline, render
from ethoedge.reports.scores_page import confusion_image

Row = dict[str, Any]
_KEYS = ("pair", "encoder", "stage", "seed")
_METRICS = ("macro_f1", "micro_f1", "weighted_f1", "accuracy", "precision", "recall", "pr_auc", "roc_auc")


def significance(runs: pl.DataFrame, factor: str) -> list[Row]:
    """Friedman over all levels of a factor, then Wilcoxon and Nemenyi for each two, on matched runs."""
    matched = runs.pivot(factor, index=[key for key in _KEYS if key != factor], values="macro_f1")
    levels = runs[factor].unique(maintain_order=True).to_list()
    scores, rows = matched.select(levels).to_numpy(), list[Row]()
    if len(scores) < 2 or np.ptp(scores, axis=1).max() == 0:
        return rows
    blank = dict.fromkeys(
        ("comparison", "test", "statistic", "p", "effect size", "difference", "95% interval", "Nemenyi p")
    )
    nemenyi = scikit_posthocs.posthoc_nemenyi_friedman(scores).to_numpy() if len(levels) > 2 else None
    if nemenyi is not None:
        chi2, p = map(float, stats.friedmanchisquare(*scores.T))
        kendall = chi2 / (len(scores) * (len(levels) - 1))
        rows.append(
            blank
            | {"comparison": f"all {factor}s", "test": "Friedman", "statistic": chi2, "p": p, "effect size": kendall}
        )
    for first, second in combinations(range(len(levels)), 2):
        if np.ptp(differences := scores[:, second] - scores[:, first]) == 0:
            continue
        test, moved = stats.wilcoxon(differences), differences[differences != 0]
        ranks = stats.rankdata(np.abs(moved))
        interval = stats.bootstrap((differences,), np.mean, method="percentile", random_state=0).confidence_interval
        values = f"{levels[second]} - {levels[first]}", "Wilcoxon", float(test.statistic), float(test.pvalue)
        sizes = (
            float(ranks @ np.sign(moved) / ranks.sum()),
            float(differences.mean()),
            f"{interval.low:+.3f} to {interval.high:+.3f}",
        )
        rows.append(dict(zip(blank, (*values, *sizes, None if nemenyi is None else float(nemenyi[first, second])))))
    return rows


def _runs(rows: list[Row], table: str, keys: tuple[str, ...] = _KEYS) -> list[Row]:
    return [{key: row[key] for key in (*keys, *_METRICS)} for row in rows if row["table"] == table]


def headline(rows: list[Row]) -> dict[str, list[Row]]:
    runs = pl.DataFrame(_runs(rows, "matrix"), infer_schema_length=None)
    tables = {"stages": runs.group_by("stage", maintain_order=True).agg(pl.col(_METRICS).mean()).to_dicts()}
    for name, keys in (("pairs", ["pair"]), ("encoders", ["encoder"])):
        tables[name] = runs.pivot("stage", index=keys, values="macro_f1", aggregate_function="mean").to_dicts()
    adapted = runs.filter(stage="dann") if "dann" in runs["stage"] else runs
    tables["tests"] = significance(runs, "stage") + significance(adapted, "encoder")
    for table in ("sweep", "ablations", "baselines"):
        tables[table] = [
            {key: row[key] for key in ("pair", "setting", "stage", "macro_f1", "accuracy")}
            for row in rows
            if row["table"] == table
        ]
    tables["runs"] = runs.to_dicts()
    return {name: table for name, table in tables.items() if table}


def _bars(table: list[Row], key: str) -> tuple[str, str]:
    stages = [name for name in table[0] if name != key]
    with figure(8, 1 + 0.2 * len(table) * len(stages)) as page:
        axes = page.subplots()
        for at, stage in enumerate(stages):
            places = np.arange(len(table)) + (at - (len(stages) - 1) / 2) * 0.8 / len(stages)
            axes.barh(
                places, [row[stage] for row in table], 0.8 / len(stages), color=COLOURS[at % len(COLOURS)], label=stage
            )
        axes.set_yticks(range(len(table)), [row[key] for row in table])
        axes.set(xlabel="macro-F1 on test animals", xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
        page.legend(loc="outside right upper", frameon=False)
        return f"Macro-F1 by {key} and stage", inline(page)


def report_page(rows: list[Row]) -> str:
    tables = headline(rows)
    headings = {
        "stages": "By stage",
        "pairs": "By pair",
        "encoders": "By encoder",
        "tests": "Significance (effect sizes: Kendall's W, rank-biserial r)",
        "sweep": "Target weight",
        "ablations": "Ablations",
        "baselines": "Baselines (setting 0 gives the target's labels no weight)",
        "runs": "Every run",
    }
    sections: list[dict[str, Any]] = [
        {
            "heading": heading,
            "table": tables[name],
            "images": [_bars(tables[name], name[:-1])] if name in ("pairs", "encoders") else [],
        }
        for name, heading in headings.items()
        if name in tables
    ]
    matrix = [row for row in rows if row["table"] == "matrix"]
    for pair in dict.fromkeys(row["pair"] for row in matrix):
        own = [row for row in matrix if row["pair"] == pair]
        first = [row for row in own if (row["encoder"], row["seed"]) == (own[0]["encoder"], own[0]["seed"])]
        names = list(own[0]["classes"])
        images = [
            confusion_image(np.array(row["confusion"]), names, names, f"{row['encoder']}, {row['stage']}")
            for row in first
        ]
        by_class = [
            {"encoder": r["encoder"], "stage": r["stage"]} | {n: s["f1"] for n, s in r["classes"].items()} for r in own
        ]
        sections.append({"heading": pair, "text": ["F1 by class."], "images": images, "table": by_class})
        counts = [{"windows after": side} | steps for side, steps in own[0]["counts"].items()]
        sections.append({"text": ["Training windows after each step."], "table": counts})
        captions = {
            "jsd": "JSD between classes; BTSS is one less the diagonal.",
            "pca": "PCA screening.",
            "silhouettes": "Silhouettes.",
            "shap": "SHAP.",
        }
        for row in (row for row in rows if row["table"] == "diagnostics" and row["pair"] == pair):
            sections += [{"text": [caption], "table": row[key]} for key, caption in captions.items()]
    return render("Transfer experiment", sections)

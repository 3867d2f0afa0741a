"""The tables and plots of `experiment transfer`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ethoedge.reports.charts import PageImage, PageSection, colour_of, figure, inline, render
from ethoedge.reports.scores_page import confusion_image
from ethoedge.training.papers.adaptation.significance import RUN_KEYS, significance

Row = dict[str, Any]

_METRICS = ("macro_f1", "micro_f1", "weighted_f1", "accuracy", "precision", "recall", "pr_auc", "roc_auc")
_VARIATION_COLUMNS = ("pair", "setting", "stage", "macro_f1", "accuracy")
_HEADINGS = {
    "stages": "By stage",
    "pairs": "By pair",
    "encoders": "By encoder",
    "tests": "Significance (effect sizes: Kendall's W, rank-biserial r)",
    "sweep": "Target weight",
    "ablations": "Ablations",
    "baselines": "Baselines (setting 0 gives the target's labels no weight)",
    "runs": "Every run",
}
_BY_STAGE = {"pairs": "pair", "encoders": "encoder"}  # tables with a column a stage, and the key of their rows
_DIAGNOSTIC_CAPTIONS = {
    "jsd": "JSD between classes; BTSS is one less the diagonal.",
    "pca": "PCA screening.",
    "silhouettes": "Silhouettes.",
    "shap": "SHAP.",
}
_CHART_INCHES = 8  # wide
_BAR_INCHES = 0.2
_BARS_SHARE = 0.8  # of the room that a row of the table has in its chart


def _in_table(rows: list[Row], table: str) -> list[Row]:
    return [row for row in rows if row["table"] == table]


def _with_columns(rows: list[Row], columns: Sequence[str]) -> list[Row]:
    return [{column: row[column] for column in columns} for row in rows]


def headline(rows: list[Row]) -> dict[str, list[Row]]:
    """The summary tables that `rows`, from `run_plan`, have anything for."""
    runs = pl.DataFrame(_with_columns(_in_table(rows, "matrix"), (*RUN_KEYS, *_METRICS)), infer_schema_length=None)
    tables = {"stages": runs.group_by("stage", maintain_order=True).agg(pl.col(_METRICS).mean()).to_dicts()}
    for name, key in _BY_STAGE.items():
        tables[name] = runs.pivot("stage", index=[key], values="macro_f1", aggregate_function="mean").to_dicts()
    adapted = runs.filter(stage="dann") if "dann" in runs["stage"] else runs  # The paper compares encoders after DANN.
    tables["tests"] = significance(runs, "stage") + significance(adapted, "encoder")
    for name in ("sweep", "ablations", "baselines"):
        tables[name] = _with_columns(_in_table(rows, name), _VARIATION_COLUMNS)
    tables["runs"] = runs.to_dicts()
    return {name: table for name, table in tables.items() if table}


def _bars(table: list[Row], key: str) -> PageImage:
    """A chart with a group of bars for each row of a table by stage."""
    stages = [name for name in table[0] if name != key]
    thickness = _BARS_SHARE / len(stages)
    with figure(_CHART_INCHES, 1 + _BAR_INCHES * len(table) * len(stages)) as page:
        axes = page.subplots()
        for number, stage in enumerate(stages):
            from_middle = number - (len(stages) - 1) / 2
            places = np.arange(len(table)) + from_middle * _BARS_SHARE / len(stages)
            scores = [row[stage] for row in table]
            axes.barh(places, scores, height=thickness, color=colour_of(number), label=stage)
        axes.set_yticks(range(len(table)), [row[key] for row in table])
        axes.set(xlabel="macro-F1 on test animals", xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
        page.legend(loc="outside right upper", frameon=False)
        return PageImage(description=f"Macro-F1 by {key} and stage", source=inline(page))


def _summary_sections(tables: dict[str, list[Row]]) -> list[PageSection]:
    sections = []
    for name, heading in _HEADINGS.items():
        if name in tables:
            images = [_bars(tables[name], _BY_STAGE[name])] if name in _BY_STAGE else []
            sections.append(PageSection(heading=heading, images=images, table=tables[name]))
    return sections


def _pair_sections(pair: str, rows: list[Row]) -> list[PageSection]:
    """One pair's scores by class, window counts and diagnostics."""
    own_rows = [row for row in rows if row["pair"] == pair]
    runs = _in_table(own_rows, "matrix")
    first = runs[0]
    classes = list(first["classes"])
    confusions = [
        confusion_image(np.array(run["confusion"]), classes, classes, f"{run['encoder']}, {run['stage']}")
        for run in runs
        if run["encoder"] == first["encoder"] and run["seed"] == first["seed"]
    ]
    by_class = [
        {"encoder": run["encoder"], "stage": run["stage"]} | {name: run["classes"][name]["f1"] for name in classes}
        for run in runs
    ]
    counts = [{"windows after": side} | steps for side, steps in first["counts"].items()]
    sections = [
        PageSection(heading=pair, text=["F1 by class."], images=confusions, table=by_class),
        PageSection(text=["Training windows after each step."], table=counts),
    ]
    for found in _in_table(own_rows, "diagnostics"):
        sections += [PageSection(text=[caption], table=found[name]) for name, caption in _DIAGNOSTIC_CAPTIONS.items()]
    return sections


def report_page(rows: list[Row]) -> str:
    """The HTML of report.html, for `rows` from `run_plan`."""
    sections = _summary_sections(headline(rows))
    for pair in dict.fromkeys(row["pair"] for row in rows):
        sections += _pair_sections(pair, rows)
    return render("Transfer experiment", sections)

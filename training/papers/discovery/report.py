"""The tables and pictures of `experiment discovery`."""

from typing import Any

import numpy as np

from ethoedge.reports.charts import COLOURS, figure, inline, render
from ethoedge.reports.scores_page import confusion_image
from ethoedge.training.papers.discovery.field_protocol import Row, summarise


def _withheld_table(results: Row) -> list[Row]:
    def flagged(outcome: Row) -> bool:
        return bool(outcome["flagged"] if "flagged" in outcome else outcome["containment"] < results["threshold"])

    return [
        {
            "method": row["method"],
            "withheld": row["behaviour"],
            "flagged": flagged(row["trial"]),
            "share": row["trial"]["share"],
            "purity": row["trial"]["purity"],
            "containment": row["trial"]["containment"],
            "control_flagged": flagged(row["control"]),
            "control_containment": row["control"]["containment"],
        }
        for row in results["withheld"]
    ]


def _field_table(rows: list[Row]) -> list[Row]:
    groups: dict[tuple[str, str], list[Row]] = {}
    sampled = {(row["animal"], row["behaviour"]) for row in rows if row["method"] == "paper"}
    for row in rows:
        groups.setdefault((row["method"], row["variant"]), []).append(row)
        if row["method"] == "ours" and row["variant"] == "30 in 100" and (row["animal"], row["behaviour"]) in sampled:
            groups.setdefault(("ours", "30 in 100, the paper's folds"), []).append(row)
    return [
        {
            "method": method,
            "variant": variant,
            **summarise(own),
            "decision_seconds": float(np.median([r["seconds"] for r in own])),
        }
        for (method, variant), own in sorted(groups.items())
    ]


def headline(results: Row) -> Row:
    """The figures without the points behind the pictures."""
    summary: Row = {"design": results["design"], "paper_threshold": results["threshold"]}
    if "withheld" in results:
        summary["withheld"] = _withheld_table(results)
    if "field" in results:
        summary["field"] = _field_table(results["field"])
    if rows := results.get("replay"):
        summary["replay"] = [
            {
                "candidates_per_animal": float(np.mean([row["candidates"] for row in rows])),
                "share_of_known_windows": sum(row["held"] for row in rows) / sum(row["known"] for row in rows),
                "unlabelled_candidates": sum(len(row["unlabelled_candidates"]) for row in rows),
            }
        ]
    if rows := results.get("pairs"):
        raised = [row for row in rows if row["both_raised"]]
        summary["pairs"] = [
            {"trials": len(rows), "both_raised": len(raised), "as_two_candidates": sum(r["separate"] for r in raised)}
        ]
    return summary


def _planes(outcome: Row, classes: list[str], title: str) -> tuple[str, str]:
    plane, labelled = np.array(outcome["plane"]), outcome["labelled"]
    panels = [("labels", "truth", slice(None)), ("clusters", "clusters", slice(None))]
    panels += [
        ("clusters, labelled half", "clusters", slice(labelled)),
        ("clusters, pool", "clusters", slice(labelled, None)),
    ]
    with figure(11.5, 2.9) as page:
        for axes, (name, key, rows) in zip(page.subplots(1, 4, sharex=True, sharey=True), panels):
            for label, behaviour in enumerate(classes):
                points = plane[rows][np.array(outcome[key])[rows] == label]
                axes.scatter(*points.T, s=3, lw=0, color=COLOURS[label % len(COLOURS)], label=f" {behaviour}")
            axes.set(title=name, xticks=[], yticks=[])
        page.legend(*axes.get_legend_handles_labels(), loc="outside right upper", markerscale=4, frameon=False)
        page.suptitle(title)
        return title, inline(page)


def _herd_image(curves: Row) -> tuple[str, str]:
    with figure(9, 3) as page:
        for axes, along in zip(page.subplots(1, 2, sharey=True), ("hours", "tags")):
            for name, colour in zip(("candidates", "messages"), COLOURS):
                axes.step(curves[along], curves[name], where="post", color=colour, label=name)
            axes.set(xlabel=f"{along} replayed", ylim=(0, None))
        axes.legend(frameon=False)
        return "Candidates and messages against hours and tags", inline(page)


def report_page(results: Row) -> str:
    summary, classes = headline(results), results["classes"]
    sections: list[dict[str, Any]] = [{"table": [results["design"] | {"paper threshold": results["threshold"]}]}]
    if "field" in summary:
        blank = dict.fromkeys(classes)
        table = [
            {key: v for key, v in row.items() if key != "behaviours"} | blank | row["behaviours"]
            for row in summary["field"]
        ]
        text = "Blocks of 100 windows from an animal that neither method saw. Last: each behaviour's share found."
        sections.append({"heading": "Field protocol", "text": [text], "table": table})
    if "replay" in summary:
        table = [
            {key: row[key] for key in ("animal", "candidates", "held", "known", "unlabelled_candidates")}
            for row in results["replay"]
        ]
        text = "Nothing is withheld. Candidates made mostly of unlabelled windows are listed by size, and not counted."
        sections.append({"heading": "Whole recordings", "text": [text], "table": table})
        text = "The animals outside the reference are replayed five times, as new tags from other starting points."
        sections.append({"heading": "A growing herd", "text": [text], "images": [_herd_image(results["herd"])]})
    if "pairs" in summary:
        sections.append({"heading": "Two behaviours withheld at once", "table": summary["pairs"]})
    if "withheld" in summary:
        sections.append(
            {"heading": "The paper's protocol: withheld class and negative control", "table": summary["withheld"]}
        )
        for row in (row for row in results["withheld"] if row["method"] == "paper"):
            trial, name = row["trial"], row["behaviour"]
            counts = np.zeros((len(classes), len(classes)), int)
            np.add.at(counts, (trial["truth"][trial["labelled"] :], trial["clusters"][trial["labelled"] :]), 1)
            images = [
                _planes(trial, classes, f"{name} withheld"),
                _planes(row["control"], classes, f"control without {name}"),
            ]
            columns = ["free cluster" if other == name else other for other in classes]
            text = f"t-SNE of the embeddings. In the cluster panels the free cluster has the colour of {name}."
            images.append(confusion_image(counts, classes, columns, "on the pool"))
            sections.append({"heading": f"The paper's method without {name}", "text": [text], "images": images})
    return render("Discovery experiment", sections)

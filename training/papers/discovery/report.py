"""The tables and the page of `experiment discovery`. The tables' columns are the keys of its `--json`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ethoedge.reports.charts import PageSection, render
from ethoedge.training.papers.discovery.field_protocol import summarise
from ethoedge.training.papers.discovery.herd_scores import HerdResult, summarise_herd
from ethoedge.training.papers.discovery.herd_variants import WHOLE
from ethoedge.training.papers.discovery.pictures import herd_image, planes_image, pool_confusion_image
from ethoedge.training.papers.discovery.results import (
    ExperimentResults,
    FieldResult,
    OurOutcome,
    PairResult,
    PaperOutcome,
    ReplayResult,
    WithheldResult,
)
from ethoedge.training.papers.discovery.streams import USUAL_VARIANT

_Table = list[dict[str, Any]]  # each row by its columns' names


def headline(results: ExperimentResults) -> dict[str, Any]:
    """The design, the threshold, and a table for each protocol that has `results`."""
    summary: dict[str, Any] = {"design": asdict(results.design), "paper_threshold": results.threshold}
    if results.herd:
        summary["herd"] = _herd_table(results.herd)
    if results.withheld:
        summary["withheld"] = _withheld_table(results.withheld, results.threshold)
    if results.field:
        summary["field"] = _field_table(results.field)
    if results.replay:
        summary["replay"] = _replay_table(results.replay)
    if results.pairs:
        summary["pairs"] = _pairs_table(results.pairs)
    return summary


def _herd_table(results: list[HerdResult]) -> _Table:
    """A row for each method and variant. Ours has one more, of only the trials that the paper's method ran on."""
    groups: dict[tuple[str, str], list[HerdResult]] = {}
    for result in results:
        groups.setdefault((result.method, result.variant), []).append(result)
    paper_trials = {(result.half, result.behaviour) for result in results if result.method == "paper"}
    alike = [result for result in groups.get(("ours", WHOLE), []) if (result.half, result.behaviour) in paper_trials]
    if alike:
        groups["ours", f"{WHOLE}, the paper's trials"] = alike
    return [
        {"method": method, "variant": variant} | summarise_herd(group) for (method, variant), group in groups.items()
    ]


def _withheld_table(results: list[WithheldResult], threshold: float) -> _Table:
    def is_flagged(outcome: OurOutcome | PaperOutcome) -> bool:
        if isinstance(outcome, PaperOutcome):
            return outcome.containment < threshold
        return outcome.flagged

    return [
        {
            "method": result.method,
            "withheld": result.behaviour,
            "flagged": is_flagged(result.outcomes.trial),
            "share": result.outcomes.trial.share,
            "purity": result.outcomes.trial.purity,
            "containment": result.outcomes.trial.containment,
            "control_flagged": is_flagged(result.outcomes.control),
            "control_containment": result.outcomes.control.containment,
        }
        for result in results
    ]


def _field_table(trials: list[FieldResult]) -> _Table:
    """A row for each method and variant. Ours has one more, of only the folds that the paper's method ran on."""
    paper_folds = {(trial["animal"], trial["behaviour"]) for trial in trials if trial["method"] == "paper"}
    groups: dict[tuple[str, str], list[FieldResult]] = {}
    for trial in trials:
        groups.setdefault((trial["method"], trial["variant"]), []).append(trial)
        is_on_paper_fold = (trial["animal"], trial["behaviour"]) in paper_folds
        if trial["method"] == "ours" and trial["variant"] == USUAL_VARIANT and is_on_paper_fold:
            groups.setdefault(("ours", f"{USUAL_VARIANT}, the paper's folds"), []).append(trial)
    return [
        {
            "method": method,
            "variant": variant,
            **summarise(group),
            "decision_seconds": float(np.median([trial["seconds"] for trial in group])),
        }
        for (method, variant), group in sorted(groups.items())
    ]


def _replay_table(replays: list[ReplayResult]) -> _Table:
    held = sum(replay.held for replay in replays)
    known = sum(replay.known for replay in replays)
    row = {
        "candidates_per_animal": float(np.mean([replay.candidates for replay in replays])),
        "share_of_known_windows": held / known,
        "unlabelled_candidates": sum(len(replay.unlabelled_candidates) for replay in replays),
    }
    return [row]


def _pairs_table(pairs: list[PairResult]) -> _Table:
    raised = [pair for pair in pairs if pair.both_raised]
    separate = [pair for pair in raised if pair.separate]
    return [{"trials": len(pairs), "both_raised": len(raised), "as_two_candidates": len(separate)}]


def report_page(results: ExperimentResults) -> str:
    """An HTML page of `results`, with its pictures inside it."""
    sections = [PageSection(table=[asdict(results.design) | {"paper threshold": results.threshold}])]
    if results.herd:
        sections.append(_herd_section(results))
    if results.field:
        sections.append(_field_section(results))
    if results.replay:
        sections += _replay_sections(results)
    if results.pairs:
        sections.append(PageSection(heading="Two behaviours withheld at once", table=_pairs_table(results.pairs)))
    if results.withheld:
        sections += _withheld_sections(results)
    return render("Discovery experiment", sections)


def _with_a_column_a_behaviour(table: _Table, classes: list[str]) -> _Table:
    for row in table:
        found_by_behaviour = row.pop("behaviours")
        row.update({name: found_by_behaviour.get(name) for name in classes})
    return table


def _herd_section(results: ExperimentResults) -> PageSection:
    text = [
        "Each method is fitted on half of the individuals with one behaviour unlabelled, and searches the whole "
        "recordings of the others. A hit is one of the first five candidates, with ten windows of the behaviour and "
        "over half of its labelled windows from it. A false candidate is mostly labelled, and not over half the "
        "behaviour.",
        "Rare: the behaviour is thinned, by whole bouts, to 2% of the herd's windows. One animal: a herd of one, with "
        "30 consecutive windows of it. The paper's method is slow, so it gets some blocks of 100 windows, half of them "
        "chosen for showing the behaviour, and is scored on those alone.",
        "Controls withhold nothing or, for one animal, lack the behaviour. The rates per 10,000 windows are theirs. "
        "Last: each behaviour's share found.",
    ]
    table = _with_a_column_a_behaviour(_herd_table(results.herd), results.classes)
    return PageSection(heading="Herd protocol", text=text, table=table)


def _field_section(results: ExperimentResults) -> PageSection:
    table = _with_a_column_a_behaviour(_field_table(results.field), results.classes)
    text = "Blocks of 100 windows from an animal that neither method saw. Last: each behaviour's share found."
    return PageSection(heading="Field protocol", text=[text], table=table)


def _replay_sections(results: ExperimentResults) -> list[PageSection]:
    recordings = PageSection(
        heading="Whole recordings",
        text=["Nothing is withheld. Candidates made mostly of unlabelled windows are listed by size, and not counted."],
        table=[asdict(replay) for replay in results.replay],
    )
    herd = PageSection(
        heading="A growing herd",
        text=["The animals outside the reference are replayed five times, as new tags from other starting points."],
        images=[herd_image(results.growth)],
    )
    return [recordings, herd]


def _withheld_sections(results: ExperimentResults) -> list[PageSection]:
    table = _withheld_table(results.withheld, results.threshold)
    sections = [PageSection(heading="The paper's protocol: withheld class and negative control", table=table)]
    for result in results.withheld:
        trial = result.outcomes.trial
        control = result.outcomes.control
        if isinstance(trial, PaperOutcome) and isinstance(control, PaperOutcome):
            name = result.behaviour
            images = [
                planes_image(trial, results.classes, title=f"{name} withheld"),
                planes_image(control, results.classes, title=f"control without {name}"),
                pool_confusion_image(trial, results.classes, withheld=name),
            ]
            text = f"t-SNE of the embeddings. In the cluster panels the free cluster has the colour of {name}."
            sections.append(PageSection(heading=f"The paper's method without {name}", text=[text], images=images))
    return sections

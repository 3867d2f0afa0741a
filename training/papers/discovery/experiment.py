"""`experiment discovery`: the paper's three protocols and the field protocol, for its method and for ours."""

import hashlib
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.workers import run_jobs
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.memory import STRIDE
from ethoedge.discovery.records import as_records
from ethoedge.training.fitting import seeded
from ethoedge.training.papers.cache import remembered
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.field_protocol import Row
from ethoedge.training.papers.discovery.method import BLOCK, THRESHOLD, BlockwiseDiscovery, halves
from ethoedge.training.papers.discovery.withheld_protocol import our_withheld, paper_withheld


def _decision_seconds(fold: field.Fold) -> float:
    """One block of 100, for a tag with 200 windows behind it. Ours looks twice in that time."""
    records = np.resize(fold.records, field.HISTORY + BLOCK)
    times = []
    for _ in range(9):
        method = fold.start()
        method.observe("tag", records[: field.HISTORY])
        began = time.process_time()
        for at in range(field.HISTORY, len(records), STRIDE):
            method.observe("tag", records[at : at + STRIDE])
        times.append(time.process_time() - began)
    return float(np.median(times))


def _paper_field(data: WindowSet, design: Design, animal: int, label: int, threshold: float) -> list[Row]:
    """The paper keeps no state, so only the block matters: one with the behaviour, and one control."""
    known = field.without(data, animal, [label])
    known = known[known.labelled]
    labelled = halves(known.labels, np.random.default_rng(design.seed))
    method = BlockwiseDiscovery(data.spec, design.paper_embedding(known[labelled]), known, labelled, threshold)
    fold = replace(field.our_fold(data, animal, [label], design.budget), start=lambda: method)
    stream, control = (field.splice(fold, [label], field.Variant(), kind, 1) for kind in (False, True))
    assert stream is not None and control is not None
    began = time.process_time()
    hit = any(field.is_hit(members, label) for members in fold.candidates(stream[:BLOCK]))
    seconds = time.process_time() - began
    false = len(fold.candidates(control[:BLOCK]))
    return [
        {
            "variant": "30 in 100",
            "trial": 1,
            "hit": hit,
            "false": false,
            "windows": len(control[:BLOCK]),
            "seconds": seconds,
        }
    ]


def _run(job: tuple, data: WindowSet, design: Design, folder: Path, source: object, threshold: float) -> Any:
    protocol, method, animal, withheld = job

    def compute() -> Any:
        if protocol == "withheld":
            return (paper_withheld if method == "paper" else our_withheld)(data, design, withheld[0])
        if method == "paper":
            return _paper_field(data, design, animal, withheld[0], threshold)
        fold, trials = field.our_fold(data, animal, withheld, design.budget), range(design.trials)
        if protocol == "field":
            seconds = _decision_seconds(fold)
            rows = field.field_trials(fold, withheld[0], list(field.VARIANTS), trials)
            return [row | {"seconds": seconds} for row in [*rows, field.whole_recording(fold, withheld[0])]]
        return field.replay(fold) if protocol == "replay" else field.pair_trials(fold, withheld, range(2))

    with seeded(design.seed):
        if method == "ours":
            return compute()
        settings = design.encoder, design.embedding, design.epochs, design.seed, threshold
        return remembered(folder, [source, data.spec, data.classes, job, settings], compute)


def herd_curves(data: WindowSet, budget: float, passes: int = 5) -> Row:
    """Half the animals make the reference. The others are replayed again and again, each time as a new tag."""
    animals, rng = np.unique(data.animal), np.random.default_rng(0)
    known = data[np.isin(data.animal, animals[::2])]
    reference, calibration = fit_novelty(data.spec, known.values, known.labels, known.animal, len(data.classes), budget)
    discovery = HerdDiscovery(data.spec, reference, data.classes, calibration.thresholds())
    points, messages, hours = [], 0, 0.0
    for tag, animal in enumerate(np.tile(animals[1::2], passes), 1):
        records = as_records(data.spec, reference, data.values[data.animal == animal])
        for part in np.array_split(np.roll(records, rng.integers(len(records))), max(1, len(records) // STRIDE)):
            grown = {growth.candidate.id: growth.candidate for growth in discovery.observe(str(tag), part)}
            messages += sum(candidate.announce() for candidate in grown.values())
            hours += len(part) * data.spec.seconds / 3600
            points.append((round(hours, 3), tag, len(discovery.candidates), messages))
    return dict(zip(("hours", "tags", "candidates", "messages"), map(list, zip(*points))))


def run_experiment(data: WindowSet, design: Design, folder: Path, cluster: str | None = None) -> Row:
    """The paper's folds are kept in `folder`, and not trained again while the data and settings stay the same."""
    data = data[data.tiled].with_shown_classes()
    source = hashlib.sha256(data.values.tobytes() + data.labels.tobytes() + data.animal.tobytes()).hexdigest()
    if len(data.classes) < 3 or len(np.unique(data.animal[data.labelled])) < 2 or data.multi_label:
        raise UserError("the experiment needs three behaviours, one label a window, and two labelled animals")

    def run(jobs: list[tuple], threshold: float = THRESHOLD) -> list[tuple[tuple, Any]]:
        work = partial(_run, data=data, design=design, folder=folder / "folds", source=source, threshold=threshold)
        return list(zip(jobs, run_jobs("Folds", work, jobs, cluster, processes=True)))

    results: Row = {"design": asdict(design), "classes": data.classes, "threshold": THRESHOLD}
    if "withheld" in design.protocols or design.calibrate:
        done = run(
            [
                ("withheld", method, None, (label,))
                for method in design.methods
                for label in design.withhold or range(len(data.classes))
            ]
        )
        results["withheld"] = [{"method": job[1], "behaviour": data.classes[job[3][0]], **row} for job, row in done]
        if design.calibrate and (controls := [row["control"]["containment"] for job, row in done if job[1] == "paper"]):
            results["threshold"] = 0.9 * min(controls)

    folds, jobs = list(field.eligible(data)), list[tuple]()
    if "field" in design.protocols:
        order = [folds[at] for at in np.random.default_rng(design.seed).permutation(len(folds))]
        turns = [sum(other[1] == fold[1] for other in order[:at]) for at, fold in enumerate(order)]
        sampled = [order[at] for at in np.argsort(turns, kind="stable")[: design.paper_folds]]  # each behaviour in turn
        jobs += [
            ("field", method, *fold) for method in design.methods for fold in (sampled if method == "paper" else folds)
        ]
    if "ours" in design.methods:
        jobs += [("replay", "ours", a, ()) for a in np.unique(data.animal).tolist() if "replay" in design.protocols]
        jobs += [("pairs", "ours", *fold) for fold in field.eligible(data, 2) if "pairs" in design.protocols]
    for (protocol, method, animal, withheld), outcome in run(jobs, results["threshold"]):
        about = {
            "method": method,
            "animal": data.animals[animal],
            "behaviour": " + ".join(data.classes[c] for c in withheld),
        }
        results.setdefault(protocol, []).extend(
            about | row for row in (outcome if isinstance(outcome, list) else [outcome])
        )
    if "replay" in results:
        with seeded(design.seed):
            results["herd"] = herd_curves(data, design.budget)
    return results

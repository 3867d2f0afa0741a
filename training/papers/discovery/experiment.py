"""`experiment discovery`: the herd protocol, the field protocols and the paper's own, for its method and for ours."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.workers import run_jobs
from ethoedge.training.fitting import seeded
from ethoedge.training.papers.discovery.design import PROTOCOLS, Design
from ethoedge.training.papers.discovery.field_protocol import LeftOut, eligible
from ethoedge.training.papers.discovery.growing_herd import grow_herd
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, herd_folds
from ethoedge.training.papers.discovery.jobs import FoldJob, FoldRunner, HerdJob
from ethoedge.training.papers.discovery.method import THRESHOLD
from ethoedge.training.papers.discovery.our_method import LEAST_KNOWN_CLASSES
from ethoedge.training.papers.discovery.results import ExperimentResults, PaperOutcome, WithheldResult

_CALIBRATION_MARGIN = 0.9  # A calibrated threshold is this share of the lowest containment of any negative control.

_Fold = TypeVar("_Fold", LeftOut, HerdFold)


def run_experiment(data: WindowSet, design: Design, folder: Path, cluster: str | None = None) -> ExperimentResults:
    """Run every fold that a design asks for.

    Args:
        data: The windows of all the animals.
        design: The protocols, the methods and their settings.
        folder: Keeps the paper's folds, which are not trained again while the data and settings stay the same.
        cluster: The address of a Dask scheduler, or None to use this machine's cores.
    """
    data = data[data.tiled].with_shown_classes()
    labelled_animals = np.unique(data.animal[data.labelled])
    if len(data.classes) <= LEAST_KNOWN_CLASSES or len(labelled_animals) < 2 or data.multi_label:
        raise UserError("the experiment needs three behaviours, one label a window, and two labelled animals")
    digest = hashlib.sha256(data.values.tobytes() + data.labels.tobytes() + data.animal.tobytes()).hexdigest()
    runner = FoldRunner(data=data, design=design, folder=folder / "folds", data_digest=digest, threshold=THRESHOLD)

    # The paper's protocol runs first, since its controls may set the threshold for the others.
    withheld = []
    if "withheld" in design.protocols or design.calibrate:
        withheld = _results_by_protocol(runner, _withheld_jobs(data, design), cluster)["withheld"]
    if design.calibrate:
        runner = replace(runner, threshold=calibrated_threshold(withheld))
    results = _results_by_protocol(runner, [*_herd_jobs(data, design), *_left_out_animal_jobs(data, design)], cluster)

    growth = []
    if results["replay"]:
        with seeded(design.seed):
            growth = grow_herd(data, design.budget)
    return ExperimentResults(
        design=design,
        classes=data.classes,
        threshold=runner.threshold,
        herd=results["herd"],
        withheld=withheld,
        field=results["field"],
        replay=results["replay"],
        pairs=results["pairs"],
        growth=growth,
    )


def _results_by_protocol(
    runner: FoldRunner, jobs: Sequence[FoldJob | HerdJob], cluster: str | None
) -> dict[str, list[Any]]:
    """Run jobs of any protocols on one pool of workers."""
    results: dict[str, list[Any]] = {protocol: [] for protocol in PROTOCOLS}
    finished = list(run_jobs("Folds", runner.run, jobs, cluster, processes=True))
    for job, own_results in zip(jobs, finished):
        results[job.protocol] += own_results
    return results


def calibrated_threshold(withheld: list[WithheldResult]) -> float:
    """A threshold that flags none of the paper's controls in `withheld`, or the paper's own if there are none."""
    controls = [result.outcomes.control for result in withheld]
    containments = [control.containment for control in controls if isinstance(control, PaperOutcome)]
    if not containments:
        return THRESHOLD
    return _CALIBRATION_MARGIN * min(containments)


def _herd_jobs(data: WindowSet, design: Design) -> list[HerdJob]:
    """The paper's method gets a sample of the trials that withhold something, and one that does not."""
    if "herd" not in design.protocols:
        return []
    folds = list(herd_folds(data, design.withhold))
    withholding = [fold for fold in folds if fold.withheld is not None]
    controls = [fold for fold in folds if fold.withheld is None]
    folds_by_method = {
        "ours": folds,
        "paper": sample_folds(withholding, design.paper_folds, design.seed) + controls[:1],
    }
    return [HerdJob(method, fold) for method in design.methods for fold in folds_by_method[method]]


def _withheld_jobs(data: WindowSet, design: Design) -> list[FoldJob]:
    labels = design.withhold or range(len(data.classes))
    return [
        FoldJob(protocol="withheld", method=method, animal=None, withheld=(label,))
        for method in design.methods
        for label in labels
    ]


def _left_out_animal_jobs(data: WindowSet, design: Design) -> list[FoldJob]:
    jobs = []

    def add(protocol: str, method: str, folds: list[LeftOut]) -> None:
        for fold in folds:
            jobs.append(FoldJob(protocol=protocol, method=method, animal=fold.animal, withheld=fold.withheld))

    if "field" in design.protocols:
        folds = list(eligible(data))
        for method in design.methods:
            if method == "paper":
                add("field", method, sample_folds(folds, design.paper_folds, design.seed))
            else:
                add("field", method, folds)
    if "replay" in design.protocols and "ours" in design.methods:
        add("replay", "ours", [LeftOut(animal=animal, withheld=()) for animal in np.unique(data.animal).tolist()])
    if "pairs" in design.protocols and "ours" in design.methods:
        add("pairs", "ours", list(eligible(data, count=2)))
    return jobs


def sample_folds(folds: list[_Fold], count: int, seed: int) -> list[_Fold]:
    """Choose folds at random, one for each behaviour before a second for any.

    Args:
        folds: To choose from.
        count: The most to choose.
        seed: For the draw.
    """
    shuffled = [folds[position] for position in np.random.default_rng(seed).permutation(len(folds))]
    drawn: Counter[object] = Counter()
    turns = {}
    for fold in shuffled:
        turns[fold] = drawn[fold.withheld]
        drawn[fold.withheld] += 1
    return sorted(shuffled, key=lambda fold: turns[fold])[:count]

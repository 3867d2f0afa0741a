"""Withhold a behaviour, discover it in a herd, teach the hit with no other labels, and score it on other individuals.

Every third individual by name is kept for scoring. The rest are halved as in the herd protocol.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import CACHE, load, parser, show
from herd import TUNING_SETS

from ethoedge import Bundle
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.workers import run_jobs
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.labels import decide
from ethoedge.inference.teaching import teach
from ethoedge.training.model import load_model
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, herd_folds
from ethoedge.training.papers.discovery.herd_scores import hit_places, majority_labels
from ethoedge.training.papers.discovery.our_method import search_herd
from ethoedge.training.supervised import Recipe, fit_model

STEPS = 300
SCORED_INDIVIDUALS = slice(2, None, 3)  # in the order of their names
LEAST_WINDOWS = 10  # of the behaviour, both to train on and to score
AVERAGED_COLUMNS = ("taught F1", "trained F1", "others, mean change")


class TeachingJob(NamedTuple):
    """One behaviour and one herd."""

    folder: Path
    name: str  # of the set
    fold: HerdFold
    steps: int  # of training


class ScoringSplit(NamedTuple):
    """A set, divided by individual."""

    scored: WindowSet  # only the labelled windows that `classify` would cut
    rest: WindowSet


def split_for_scoring(folder: Path, name: str) -> ScoringSplit:
    """Keep apart some individuals of the set `name` in `folder`."""
    data = load(folder, name)
    is_scored = np.isin(data.animal, np.argsort(data.animals)[SCORED_INDIVIDUALS])
    return ScoringSplit(scored=data[is_scored & data.tiled & data.labelled], rest=data[~is_scored])


def class_f1(bundle: Bundle, test: WindowSet) -> dict[str, float]:
    """The F1 of `bundle` for each of its classes that `test` shows."""
    chosen = decide(Classifier(bundle)(test.values).chances, multi_label=False)
    targets = test.with_classes(bundle.names).targets
    scores = 2 * (chosen & targets).sum(axis=0) / np.maximum(chosen.sum(axis=0) + targets.sum(axis=0), 1)
    return {name: float(f1) for name, f1, is_shown in zip(bundle.names, scores, targets.any(axis=0)) if is_shown}


def trained(job: TeachingJob, data: WindowSet, withheld: int | None) -> Bundle:
    """A bundle of a training half. Its model is kept between runs, and exported anew.

    Args:
        job: Says which half.
        data: Both halves.
        withheld: The class that is left unlabelled, or None.
    """
    folder = CACHE / f"teaching-{job.name}-{job.fold.half}-{withheld}-{job.steps}"
    if not folder.exists():
        known = HerdFold(job.fold.half, withheld).training_half(data)
        fit_model(known, Recipe(steps=job.steps)).save(folder)
    return export_bundle(load_model(folder))


def trial(job: TeachingJob) -> dict[str, Any]:
    """The row of one `job`: the taught behaviour's F1 beside what training on it gives, and the cost to the others."""
    scored, rest = split_for_scoring(job.folder, job.name)
    behaviour = rest.classes[job.fold.withheld]
    row = {"set": job.name, "half": job.fold.half, "behaviour": behaviour}

    untaught = trained(job, rest, job.fold.withheld)
    herd = rest[job.fold.is_herd(rest) & rest.tiled]
    found = search_herd(untaught.discovery(), herd)
    hits = hit_places([traced.rows for traced in found], majority_labels(herd), job.fold.withheld)
    if not hits:
        return row | {"candidate's windows": 0}
    candidate = found[hits[0]].candidate
    taught = teach(untaught, candidate.id, [SourcedCandidate(candidate, source="")], behaviour)

    before = class_f1(untaught, scored)
    after = class_f1(taught, scored)
    changes = [after[other] - f1 for other, f1 in before.items()]
    return row | {
        "candidate's windows": candidate.size,
        "taught F1": after[behaviour],
        "trained F1": class_f1(trained(job, rest, withheld=None), scored)[behaviour],
        "others, mean change": float(np.mean(changes)),
        "worst": min(changes),
    }


def jobs_for(folder: Path, name: str, steps: int) -> list[TeachingJob]:
    """The herd protocol's trials whose behaviour can also be trained on and scored.

    Args:
        folder: Where the data are.
        name: The set.
        steps: Of each training run.
    """
    scored, rest = split_for_scoring(folder, name)
    rest = rest[rest.tiled]
    jobs = []
    for fold in herd_folds(rest):
        to_train_on = np.count_nonzero(rest.labels[~fold.is_herd(rest)] == fold.withheld)
        to_score = np.count_nonzero(scored.labels == fold.withheld)
        if min(to_train_on, to_score) >= LEAST_WINDOWS:
            jobs.append(TeachingJob(folder=folder, name=name, fold=fold, steps=steps))
    return jobs


def mean_row(name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The means, called `name`, over those of `rows` in which the behaviour was found."""
    taught = [row for row in rows if "taught F1" in row]
    counts = {"set": name, "trials": len(rows), "found": len(taught)}
    if not taught:
        return counts
    means = {column: float(np.mean([row[column] for row in taught])) for column in AVERAGED_COLUMNS}
    return counts | means | {"taught / trained": means["taught F1"] / means["trained F1"]}


def main() -> None:
    """Print every trial, then the means of each set and of all trials."""
    arguments = parser(__doc__)
    arguments.add_argument("--set", action="append", choices=TUNING_SETS, help="may be repeated")
    arguments.add_argument("--steps", type=int, default=STEPS, help="of each training run")
    options = arguments.parse_args()
    names = options.set or TUNING_SETS
    jobs = [job for name in names for job in jobs_for(options.data, name, options.steps)]
    rows = list(run_jobs("Trials", trial, jobs, processes=True))
    show(rows)
    show([*(mean_row(name, [row for row in rows if row["set"] == name]) for name in names), mean_row("all", rows)])


if __name__ == "__main__":
    main()

"""Withhold a behaviour, discover it on one unseen animal, teach it, and score it on another unseen animal."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import CACHE, load, parser, show

from ethoedge import Bundle, load_bundle
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.workers import run_jobs
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.labels import decide
from ethoedge.inference.teaching import teach
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.papers.discovery.streams import TAG, USUAL_VARIANT, VARIANTS, splice
from ethoedge.training.supervised import Recipe, fit_model

SPECIES = ("gulls", "cattle")
RECIPE = Recipe(steps=600)
LEAST_ANIMALS = 3  # that show a behaviour: one to find it on, one to score it on, and one to train on
AVERAGED_COLUMNS = ("taught F1", "trained F1", "others, mean change")


class TeachingJob(NamedTuple):
    """One behaviour, and the two animals that training does not see."""

    folder: Path
    species: str
    label: int
    found_on: int
    scored_on: int


def class_f1(bundle: Bundle, test: WindowSet) -> dict[str, float]:
    """The F1 of `bundle` for each of its classes that `test` shows."""
    chosen = decide(Classifier(bundle)(test.values).chances, multi_label=False)
    targets = test.with_classes(bundle.names).targets
    scores = 2 * (chosen & targets).sum(axis=0) / np.maximum(chosen.sum(axis=0) + targets.sum(axis=0), 1)
    return {name: float(f1) for name, f1, is_shown in zip(bundle.names, scores, targets.any(axis=0)) if is_shown}


def trained(data: WindowSet, name: str) -> Bundle:
    """A bundle of `data`, kept between runs under this `name`."""
    path = CACHE / f"teaching-{name}.eeb"
    if not path.exists():
        export_bundle(fit_model(data, RECIPE)).save(path)
    return load_bundle(path)


def largest_hit(bundle: Bundle, data: WindowSet, job: TeachingJob) -> Candidate | None:
    """The largest candidate of the behaviour of `job` that `bundle` finds in a stream spliced from `data`."""
    fold = field.fold_for(data[data.tiled], job.found_on, bundle.discovery)
    stream = splice(fold, [job.label], VARIANTS[USUAL_VARIANT], trial=0)
    discovery = bundle.discovery()
    discovery.observe(TAG, fold.records[stream])
    discovery.release(TAG)
    labels_by_serial = fold.labels[stream]
    hits = [
        candidate
        for candidate in discovery.candidates.values()
        if field.is_hit(labels_by_serial[candidate.exemplars["serial"]], job.label)
    ]
    return max(hits, key=lambda hit: hit.size, default=None)


def trial(job: TeachingJob) -> dict:
    """The row of one `job`: the taught behaviour's F1 beside what training on it gives, and the cost to the others."""
    data = load(job.folder, job.species)
    behaviour = data.classes[job.label]
    unseen = sorted([job.found_on, job.scored_on])
    rest = data[~np.isin(data.animal, unseen)]
    name = f"{job.species}-without-{'-'.join(map(str, unseen))}"
    trained_on_it = trained(rest, name)
    untaught = trained(rest.without_class(behaviour), f"{name}-{behaviour}")
    row = {
        "species": job.species,
        "behaviour": behaviour,
        "found on": data.animals[job.found_on],
        "scored on": data.animals[job.scored_on],
    }

    candidate = largest_hit(untaught, data, job)
    if candidate is None:
        return row | {"windows taught": 0}
    taught = teach(untaught, candidate.id, [SourcedCandidate(candidate, source="")], behaviour)

    test = data[(data.animal == job.scored_on) & data.tiled & data.labelled]
    before = class_f1(untaught, test)
    after = class_f1(taught, test)
    trained_f1 = class_f1(trained_on_it, test)[behaviour]
    changes = [after[other] - f1 for other, f1 in before.items()]
    return row | {
        "windows taught": candidate.size,
        "taught F1": after[behaviour],
        "trained F1": trained_f1,
        "share": after[behaviour] / max(trained_f1, 1e-9),
        "others, mean change": np.mean(changes),
        "worst": min(changes),
    }


def jobs_for(folder: Path, species: str) -> list[TeachingJob]:
    """For each behaviour of `species` in `folder`, the first and last animals that show it, both ways round."""
    data = load(folder, species)
    folds = list(field.eligible(data[data.tiled]))
    jobs = []
    for label in range(len(data.classes)):
        animals = [fold.animal for fold in folds if fold.withheld == (label,)]
        if len(animals) >= LEAST_ANIMALS:
            jobs.append(TeachingJob(folder, species, label, found_on=animals[0], scored_on=animals[-1]))
            jobs.append(TeachingJob(folder, species, label, found_on=animals[-1], scored_on=animals[0]))
    return jobs


def main() -> None:
    """Print every trial, then each species' means over the trials in which the behaviour was found."""
    folder = parser(__doc__).parse_args().data
    jobs = [job for species in SPECIES for job in jobs_for(folder, species)]
    rows = list(run_jobs("Trials", trial, jobs, processes=True))
    show(rows)

    mean_rows = []
    for species in SPECIES:
        taught = [row for row in rows if row["species"] == species and row["windows taught"]]
        means = {column: float(np.mean([row[column] for row in taught])) for column in AVERAGED_COLUMNS}
        mean_rows.append({"species": species} | means)
    show(mean_rows)


if __name__ == "__main__":
    main()

"""Withhold a behaviour, discover it on one unseen animal, teach it, and score it on another unseen animal."""

from pathlib import Path

import numpy as np
from common import CACHE, load, parser, show

from ethoedge import Bundle, load_bundle
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.workers import run_jobs
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.discovery.records import as_records
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.labels import decide
from ethoedge.inference.teaching import teach
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.supervised import Recipe, fit_model

RECIPE = Recipe(steps=600)


def class_f1(bundle: Bundle, test: WindowSet) -> dict[str, float]:
    chosen, targets = decide(Classifier(bundle)(test.values).chances, False), test.with_classes(bundle.names).targets
    scores = 2 * (chosen & targets).sum(0) / np.maximum(chosen.sum(0) + targets.sum(0), 1)
    return {name: float(f1) for name, f1, present in zip(bundle.names, scores, targets.any(0)) if present}


def trained(data: WindowSet, name: str) -> Bundle:
    if not (path := CACHE / f"teaching-{name}.eeb").exists():
        export_bundle(fit_model(data, RECIPE)).save(path)
    return load_bundle(path)


def trial(job: tuple[Path, str, int, int, int]) -> dict:
    folder, species, label, finder, judge = job
    data = load(folder, species)
    name, rest = data.classes[label], data[~np.isin(data.animal, [finder, judge])]
    key = f"{species}-without-{min(finder, judge)}-{max(finder, judge)}"
    full, bundle = trained(rest, key), trained(rest.without_class(name), f"{key}-{name}")
    own, test = data[(data.animal == finder) & data.tiled], data[(data.animal == judge) & data.tiled & data.labelled]
    row = {"species": species, "behaviour": name, "found on": data.animals[finder], "scored on": data.animals[judge]}

    discovery, records = bundle.discovery(), as_records(data.spec, bundle.reference, own.values)
    records["recording"] = own.labels
    fold = field.Fold(bundle.discovery, records, own.labels, own.first)
    discovery.observe("tag", records[field.splice(fold, [label], field.Variant(), False, 0)])
    discovery.release("tag")
    hits = [c for c in discovery.candidates.values() if field.is_hit(c.exemplars["recording"], label)]
    if not hits:
        return row | {"windows taught": 0}
    candidate = max(hits, key=lambda hit: hit.size)
    before, after = (
        class_f1(bundle, test),
        class_f1(teach(bundle, candidate.id, [SourcedCandidate(candidate, "")], name), test),
    )
    reached, possible = after[name], class_f1(full, test)[name]
    changes = [after[other] - f1 for other, f1 in before.items()]
    scores = {"taught F1": reached, "trained F1": possible, "share": reached / max(possible, 1e-9)}
    return (
        row
        | {"windows taught": candidate.size}
        | scores
        | {"others, mean change": np.mean(changes), "worst": min(changes)}
    )


def main() -> None:
    folder, jobs = parser(__doc__).parse_args().data, []
    for species in ("gulls", "cattle"):
        data = load(folder, species)
        folds = list(field.eligible(data[data.tiled]))
        for label in range(len(data.classes)):
            # The first and last animals that show it, so that at least one more is left to train on.
            if len(animals := [animal for animal, withheld in folds if withheld == (label,)]) >= 3:
                jobs += [
                    (folder, species, label, animals[0], animals[-1]),
                    (folder, species, label, animals[-1], animals[0]),
                ]
    rows = list(run_jobs("Trials", trial, jobs, processes=True))
    show(rows)
    done = {species: [r for r in rows if r["species"] == species and "share" in r] for species in ("gulls", "cattle")}
    keys = ("taught F1", "trained F1", "others, mean change")
    show(
        [
            {"species": species} | {key: float(np.mean([r[key] for r in own])) for key in keys}
            for species, own in done.items()
        ]
    )


if __name__ == "__main__":
    main()

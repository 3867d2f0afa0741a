"""Adapting with ten labelled windows a class, each target animal left out in turn; then the chain on to discovery."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from common import load, parser, show

from ethoedge.analysis.scores import macro_f1
from ethoedge.core.workers import run_jobs
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.labels import decide
from ethoedge.training.adaptation.adapting import adapt_model, source_windows
from ethoedge.training.adaptation.forest import Forest
from ethoedge.training.adaptation.methods import run_method
from ethoedge.training.adaptation.pipelines import GivenModelPipeline, PaperPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair, draw_labels
from ethoedge.training.adaptation.stage_cache import StageCache
from ethoedge.training.model import Model
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP
from ethoedge.training.papers.adaptation.splits import all_for_training, split_by_animal
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.supervised import Recipe, fit_model

PAIRS = (("gulls", "storks"), ("storks", "gulls"), ("sea_lions", "fur_seals"), ("fur_seals", "sea_lions"))
CHAINS = (("sea_lions", "fur_seals"), ("gulls", "storks"))
LABELS, PEER_STEPS = 10, 300


@cache
def source_model(folder: Path, name: str, withheld: str | None = None, steps: int = Recipe.steps) -> Model:
    data = load(folder, name, as_bird=True)
    return fit_model(data.without_class(withheld) if withheld else data, Recipe(steps=steps))


def compare(job: tuple[Path, tuple[str, str], int]) -> dict[str, float]:
    folder, (source_name, target_name), seed = job
    start, data = source_model(folder, source_name), load(folder, target_name, as_bird=True)
    source, settings = source_windows(start, data.spec, str), AdaptationSettings(seed=seed, step_cap=PEER_STEPS)
    paper_source = split_by_animal(load(folder, source_name, True, OVERLAP), np.random.default_rng(seed))
    scored, chances, shared = data.labelled & data.tiled, dict[str, np.ndarray](), StageCache()
    for animal in range(len(data.animals)):
        pool, rows = data[data.animal != animal], scored & (data.animal == animal)
        few = draw_labels(pool, LABELS, np.random.default_rng([seed, animal]))
        task = GivenModelPipeline(
            pair=SpeciesPair(all_for_training(source), all_for_training(few)),
            settings=settings,
            source_model=start,
            cache=shared,
        )
        paper = PaperPipeline(
            pair=SpeciesPair(paper_source, all_for_training(few)),
            settings=AdaptationSettings(encoder="gru-attention", seed=seed, step_cap=2 * PEER_STEPS, paper=True),
            cache=shared,
        )
        fitted = {
            "ethoedge adapt": adapt_model(start, source, few, "auto", AdaptationSettings(seed=seed)),
            "source model as it is": start,
            "DANN from our source model": run_method("dann", task),
            "DANN by the paper's recipe": run_method("dann", paper),
            "fine-tuning": run_method("fine-tune", task),
            "forest on the few labels": run_method("forest", task),
            "forest on every label": Forest(pool, seed),
        }
        for name, model in fitted.items():
            columns = (
                [data.classes.index(c) for c in model.description.classes] if isinstance(model, Model) else slice(None)
            )
            found = np.zeros((rows.sum(), len(data.classes)))
            found[:, columns] = model.chances(data.values[rows])
            chances.setdefault(name, np.zeros(data.targets.shape))[rows] = found
    return {name: macro_f1(data.targets[scored], decide(found[scored], False)) for name, found in chances.items()}


def chain(job: tuple[Path, tuple[str, str], int, int]) -> list[dict]:
    """The behaviour is in neither model's labels. Its windows stay in the unlabelled pool, as in the field."""
    folder, (source_name, target_name), animal, label = job
    data = load(folder, target_name, as_bird=True)
    start = source_model(folder, source_name, data.classes[label], steps=PEER_STEPS)
    pool = data[data.animal != animal].with_classes(start.description.classes)
    few = draw_labels(pool, LABELS, np.random.default_rng(animal))
    bundle = export_bundle(
        adapt_model(start, source_windows(start, data.spec, str), few, "aligned", AdaptationSettings())
    )
    trials = field.field_trials(
        field.fold_for(data[data.tiled], animal, bundle.discovery), label, ["30 in 100"], range(6)
    )
    return [
        {"pair": f"{source_name} to {target_name}", "animal": animal, "behaviour": data.classes[label]} | row
        for row in trials
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    if options.seeds:
        results = list(
            run_jobs("Pairs", compare, list(product([options.data], PAIRS, range(options.seeds))), processes=True)
        )
        rows = []
        for method in results[0]:
            means = np.reshape([result[method] for result in results], (len(PAIRS), -1)).mean(1).tolist()
            rows.append(
                {"method": method, **{" to ".join(p): f1 for p, f1 in zip(PAIRS, means)}, "mean": np.mean(means)}
            )
        show(rows)

    jobs = [
        (options.data, pair, animal, withheld[0])
        for pair in CHAINS
        for animal, withheld in sorted(field.eligible(load(options.data, pair[1], True, 1)), key=lambda fold: fold[1])
    ]
    trials = [row for rows in run_jobs("Chain", chain, jobs, processes=True) for row in rows]
    pairs = dict.fromkeys(row["pair"] for row in trials)
    rows = [{"pair": pair} | field.summarise([row for row in trials if row["pair"] == pair]) for pair in pairs]
    show(rows)


if __name__ == "__main__":
    main()

"""`experiment transfer`: pairs x encoders x stages x seeds, each run kept on disk as it ends."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ethoedge.analysis.scores import score
from ethoedge.core.text_tables import read_text
from ethoedge.core.workers import run_jobs
from ethoedge.training.adaptation.methods import Settings, Task, draw_labels
from ethoedge.training.papers.adaptation import diagnostics
from ethoedge.training.papers.adaptation.plan import Pair, Plan
from ethoedge.training.papers.adaptation.preprocessing import skipped_steps, split_by_animal
from ethoedge.training.papers.cache import fingerprint, remembered

Row = dict[str, Any]
TARGET_WEIGHTS = (0.0, 0.01, 0.1, 0.2, 1.0)
ABLATIONS = {"S0": [], "S1": ["balancing"], "S2": ["pca"], "S3": ["cleaning"], "S4": ["boosting"]}
BASELINES = ("centroid", "kmeans", "coral", "cdan", "pseudo-dann", "entropy")


def build_task(plan: Plan, pair: Pair, seed: int) -> Task:
    sets = [plan.windows(name, pair.signal) for name in (pair.source, pair.target)]
    classes = sorted({name for data in sets for name in data.classes})
    source, target = (split_by_animal(data.with_classes(classes), np.random.default_rng(seed)) for data in sets)
    if not len(target.test):  # With two labelled animals, the one held out must be the test.
        target = target._replace(validation=target.test, test=target.validation)
    if plan.labels_per_class:
        few = draw_labels(target.train, plan.labels_per_class, np.random.default_rng(seed))
        target = target._replace(train=few, validation=target.validation[np.zeros(len(target.validation), bool)])
    third = None
    if pair.pca_on in plan.sets:
        third = split_by_animal(plan.windows(pair.pca_on, pair.signal), np.random.default_rng(seed)).train
    skip = skipped_steps(plan.skip)
    settings = Settings(plan.encoders[0], seed, plan.target_weight, plan.step_cap, True, skip, pair.pca_on)
    return Task(source, target, settings, third=third)


def _scored(task: Task, method: str) -> Row:
    test = task.target.test
    scores = score(test, task.run(method).chances(test.values), task.multi_label)
    return {
        **msgspec.to_builtins(scores),
        "counts": {"source": task.prepared_source.counts, "target": task.prepared_target.counts},
    }


def _run_pair(job: tuple[Pair, int], plan: Plan, folder: Path) -> list[Row]:
    """One pair and seed. Its runs share preprocessing, which is only done if one of them is still missing."""
    pair, seed = job
    sources = [
        (
            msgspec.structs.replace(chosen, data=[], mapping=None),
            fingerprint(chosen.data),
            _mapping_text(chosen.mapping),
        )
        for chosen in (plan.sets[name] for name in (pair.source, pair.target, pair.pca_on) if name in plan.sets)
    ]
    common = [
        sources,
        pair.name,
        pair.signal,
        pair.pca_on,
        seed,
        plan.skip,
        plan.target_weight,
        plan.labels_per_class,
        plan.step_cap,
    ]
    base = cache(lambda: build_task(plan, pair, seed))
    varied = cache(lambda **changes: base().with_settings(**changes))
    rows = []

    def run(table: str, setting: object, method: str, **changes: object) -> None:
        changes = {
            "encoder": plan.encoders[0],
            "target_weight": plan.target_weight,
            "skip": skipped_steps(plan.skip),
        } | changes
        result = remembered(folder, [common, method, changes], lambda: _scored(varied(**changes), method))
        rows.append(
            {
                "table": table,
                "pair": pair.name,
                "seed": seed,
                "setting": setting,
                "encoder": changes["encoder"],
                "stage": method,
            }
            | result
        )

    for encoder in plan.encoders:
        for stage in plan.stages:
            run("matrix", None, stage, encoder=encoder)
    if pair.diagnose and seed == plan.seeds[0]:
        for weight in TARGET_WEIGHTS:
            run("sweep", weight, "dann", target_weight=weight)
        for name, steps in ABLATIONS.items():
            run("ablations", " ".join([name, *steps]), "dann", skip=skipped_steps([*plan.skip, *steps]))
        for method in BASELINES:
            run("baselines", 0.0, method, target_weight=0.0)
        for method in ("fine-tune", "forest"):
            run("baselines", None, method)
        found = remembered(folder, [common, "diagnostics", plan.encoders[0]], lambda: diagnostics.diagnose(base()))
        rows.append({"table": "diagnostics", "pair": pair.name, **found})
    return rows


def _mapping_text(mapping: str | None) -> str | None:
    return read_text(Path(mapping)) if mapping and mapping != "paper" else mapping


def run_plan(plan: Plan, folder: Path, cluster: str | None = None) -> list[Row]:
    for chosen in plan.sets.values():
        fingerprint(chosen.data)  # A missing file should stop the run now, not in an hour.
    jobs = [(pair, seed) for pair in sorted(plan.pairs, key=lambda pair: not pair.diagnose) for seed in plan.seeds]
    work = partial(_run_pair, plan=plan, folder=folder.resolve() / "runs")
    return [row for rows in run_jobs("Pairs", work, jobs, cluster, processes=True) for row in rows]

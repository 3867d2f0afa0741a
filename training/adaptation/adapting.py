"""`adapt`: settle the signal and classes, choose a method from the given labels, and check what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ethoedge.analysis.scores import Scores, macro_f1, score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.labels import decide
from ethoedge.recordings.study import Study
from ethoedge.signals.sensors import ordered_channels
from ethoedge.signals.spec import MIN_WINDOW, SignalSpec
from ethoedge.training.adaptation.aligned import converted
from ethoedge.training.adaptation.methods import exportable_model, run_method
from ethoedge.training.adaptation.pipelines import AdaptationPipeline, GivenModelPipeline, PaperPipeline
from ethoedge.training.adaptation.self_labelling import label_own_sample
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair
from ethoedge.training.fitting import side_by_side
from ethoedge.training.model import Model
from ethoedge.training.papers.adaptation.splits import all_for_training, split_by_animal
from ethoedge.training.supervised import animal_folds, assemble, trainable

_RIVALS = ("aligned", "target-only", "forest")
_FOLDS, _COMPARISON_STEPS = 3, 250


def target_signal(
    source: SignalSpec, study: Study, window: float | None, rate: float | None, channels: Sequence[str] | None
) -> SignalSpec:
    """The source's, less the channels that the target lacks, and slower if its tags are much slower."""
    shared = channels or [name for name in source.channels if name in study.channels]
    if lacking := [name for name in ordered_channels(shared) if name not in source.channels]:
        raise UserError(
            f"the source model has no {', '.join(lacking)}; choose --channels among {','.join(source.channels)}"
        )
    rate = rate or (float(max(1, int(study.rate_hz))) if study.rate_hz < 0.75 * source.rate_hz else source.rate_hz)
    samples = round(window * rate) if window else max(MIN_WINDOW, round(source.seconds * rate))
    return SignalSpec(ordered_channels(shared), rate, samples)


def source_windows(model: Model, spec: SignalSpec, rename: Callable[[str], str]) -> WindowSet:
    sample = model.sample[model.seen] if model.seen.any() else model.sample
    names = [rename(name) for name in sample.classes]
    classes = sorted(set(names) - {""})
    targets = sample.targets @ np.array([[name == merged for merged in classes] for name in names], bool)
    return replace(
        sample, spec=spec, values=converted(sample.spec, sample.values, spec), classes=classes, targets=targets
    )


def cross_validate(task: AdaptationPipeline, methods: Sequence[str]) -> dict[str, Scores]:
    """Score on the given labels, by methods that did not see them: whole animals, where two or more have labels."""
    pool = task.pair.target.train
    scored, folds = pool.labelled & pool.tiled, animal_folds(pool, _FOLDS)
    if len(folds) < 2:
        turn = np.zeros(len(pool), int)
        for rows in pool.targets.T & scored:
            turn[rows] = np.arange(rows.sum()) * _FOLDS // max(rows.sum(), 1)
        folds = [scored & (turn == fold) for fold in range(_FOLDS)]
        pool = pool.labelled_only_at(np.flatnonzero(scored))
    quick = replace(task.settings, step_cap=min(_COMPARISON_STEPS, task.settings.step_cap or _COMPARISON_STEPS))
    chances = {method: np.zeros(pool.targets.shape) for method in methods}

    def leave_out(held_out: np.ndarray, method: str) -> None:
        if (rows := held_out & scored).any() and pool.labelled[~held_out].any():
            fold = replace(task, pair=replace(task.pair, target=all_for_training(pool[~held_out])), settings=quick)
            chances[method][rows] = run_method(method, fold).chances(pool.values[rows])

    side_by_side(
        "Comparing methods", [partial(leave_out, held_out, method) for method in methods for held_out in folds]
    )
    return {method: score(pool[scored], chances[method][scored], task.pair.multi_label) for method in methods}


def collapse(model: Model, pool: WindowSet) -> str | None:
    chosen = decide(model.chances(pool.values), model.description.multi_label)
    if pool.labelled.any():
        targets, given = pool.targets[pool.labelled], chosen[pool.labelled]
        found, shown, f1 = (targets & given).any(0).sum(), targets.any(0).sum(), macro_f1(targets, given)
        if found < min(2, shown) or f1 < 0.8 / shown:
            return f"it recognises {found} of the {shown} behaviours, with a macro-F1 of {f1:.2f} on its own labels"
    elif (share := chosen.mean(0).max()) > 0.97:
        return f"it calls {share:.0%} of all windows {pool.classes[chosen.mean(0).argmax()]}"
    return None


def _classes(source: WindowSet, target: WindowSet) -> tuple[list[str], list[str]]:
    known, shown = {name.casefold() for name in source.classes}, target.with_shown_classes().classes
    if len(shown) < 2:
        classes = [*source.classes, *(name for name in shown if name.casefold() not in known)]
        return classes, []
    notes = trainable(target)[1]
    if absent := [name for name in source.classes if name.casefold() not in map(str.casefold, shown)]:
        notes.append(f"the target has no labels for {', '.join(absent)}, so the adapted model leaves them out")
    if new := [name for name in shown if name.casefold() not in known]:
        notes.append(f"the source lacks {', '.join(new)}: learnt from the target's labels alone (see --mapping)")
    return shown, notes


def _paper_recipe(pair: SpeciesPair, settings: AdaptationSettings, method: str) -> Model:
    rng, hold_out = np.random.default_rng(settings.seed), "split" not in settings.skip
    pool = pair.target.train
    pair = replace(
        pair, source=split_by_animal(pair.source.train, rng, hold_out), target=split_by_animal(pool, rng, hold_out)
    )
    task = PaperPipeline(pair=pair, settings=settings)
    fitted = exportable_model(method, task)
    model = assemble(pool, fitted.network, fitted.description.inputs, task.pair.multi_label, seed=task.settings.seed)
    if len(test := task.pair.target.test):
        model.description.scores = score(test, model.chances(test.values), task.pair.multi_label)
    for side, prepared in (("source", task.source_examples), ("target", task.target_examples)):
        model.description.training |= {f"{side} windows after {step}": count for step, count in prepared.counts.items()}
    return model


def adapt_model(
    start: Model,
    source: WindowSet,
    target: WindowSet,
    method: str,
    settings: AdaptationSettings,
    third: WindowSet | None = None,
) -> Model:
    classes, notes = _classes(source, target)
    reusable = start.description.signal == target.spec and start.description.architecture.encoder == settings.encoder
    reusable &= source.classes == start.description.classes
    source, target = source.with_classes(classes), target.with_classes(classes)
    if not source.labelled.any():
        if method not in ("auto", "target-only", "forest"):
            raise UserError(
                f"the target shares no label with the source ({', '.join(start.description.classes)}); give --mapping"
            )
        method = method.replace("auto", "target-only")
    pair = SpeciesPair(all_for_training(source), all_for_training(target), third)
    task = GivenModelPipeline(pair=pair, settings=settings, source_model=start if reusable else None)
    compared: dict[str, Scores] = {}
    if settings.paper:
        method = method.replace("auto", "dann")
        model = _paper_recipe(pair, settings, method)
    else:
        if (target.labelled & target.tiled).sum() >= 2 * _FOLDS:
            rivals = [
                *(_RIVALS if method == "auto" else (method, "forest")),
                *["transfer"] * bool(source.labelled.any()),
            ]
            compared = cross_validate(task, list(dict.fromkeys(rivals)))
        if method == "auto":
            method = _choose(compared)
        model = exportable_model(method, task)
        model.description.scores = compared.get(method)
    if problem := collapse(model, target[target.tiled | target.labelled]):
        raise UserError(f"{method} collapsed: {problem}; label more windows (see --suggest), or try another --method")
    if not target.labelled.any():
        notes.append(
            "with no target labels nothing can be checked, and accuracy may be no better than chance; "
            "label ten windows a behaviour (see --suggest) before relying on this model"
        )
    elif len(np.unique(target.animal[target.labelled])) < 2:
        notes.append("all labels come from one animal, so the scores say little about others")
    model.description.training |= {"method": method, "labelled windows": int((target.labelled & target.tiled).sum())}
    model.description.comparison = {name.replace("transfer", "unadapted"): s.macro_f1 for name, s in compared.items()}
    model.description.notes = notes
    label_own_sample(model)
    return model


def _choose(compared: dict[str, Scores]) -> str:
    """Few labels make scores noisy, so a rival must lead by about two standard errors."""
    if not compared:
        return "aligned"
    margin = max(0.02, 1 / np.sqrt(compared["aligned"].windows))
    return max(_RIVALS, key=lambda method: compared[method].macro_f1 + margin * (method == "aligned"))


def train_paper_recipe(data: WindowSet, settings: AdaptationSettings) -> Model:
    """`train --recipe paper`: the paper's preprocessing and transfer stage on one species."""
    data, notes = trainable(data)
    split = split_by_animal(data, np.random.default_rng(settings.seed), "split" not in settings.skip)
    task = PaperPipeline(pair=SpeciesPair(split, split), settings=settings)
    model = assemble(data, task.source_network, task.inputs, data.multi_label, method="paper", seed=settings.seed)
    model.seen = model.seen & np.isin(model.sample.animal, split.train.animal)
    model.description.training |= {
        f"windows after {step}": count for step, count in task.source_examples.counts.items()
    }
    if len(held_out := split.test if len(split.test) else split.validation):
        model.description.scores = score(held_out, model.chances(held_out.values), data.multi_label)
    model.description.notes = notes
    return model

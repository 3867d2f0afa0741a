"""`adapt`: settle the classes, choose a method from the given labels, and check what comes out."""

import numpy as np

from ethoedge.analysis.scores import Scores, macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.labels import decide
from ethoedge.training.adaptation.comparison import LEAST_LABELS, RIVALS, choose_method, cross_validate
from ethoedge.training.adaptation.methods import exportable_model
from ethoedge.training.adaptation.paper_recipe import adapt_by_paper
from ethoedge.training.adaptation.pipelines import GivenModelPipeline
from ethoedge.training.adaptation.self_labelling import label_own_sample
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair
from ethoedge.training.model import Model
from ethoedge.training.papers.adaptation.splits import all_for_training
from ethoedge.training.supervised import trainable

_AUTO = "auto"
_PAPER_METHOD = "dann"  # what auto means under the paper's recipe
_NEED_NO_SOURCE = ("target-only", "forest")
_LEAST_SHARE_OF_CHANCE = 0.8  # A model whose macro-F1 on its own labels is below this share of a guess's has collapsed,
_MOST_SHARE_OF_ONE_CLASS = 0.97  # and so has one that, with no labels, gives this share of windows one class.


def adapt_model(
    start: Model,
    source: WindowSet,
    target: WindowSet,
    method: str,
    settings: AdaptationSettings,
    third: WindowSet | None = None,
) -> Model:
    """A model for the target species, ready to export.

    Args:
        start: The source model.
        source: The source's windows, in the target's signal.
        target: All the target's windows, with few labels or none.
        method: `auto`, or a key of `METHODS`.
        settings: What every method is run with.
        third: Another species' windows, where the paper's PCA is to be fitted on them.
    """
    source_model = start if _fits_as_it_is(start, source, settings) else None
    classes, notes = _settle_classes(source, target)
    source = source.with_classes(classes)
    target = target.with_classes(classes)
    if not source.labelled.any():
        method = _method_without_source(method, start)

    pair = SpeciesPair(source=all_for_training(source), target=all_for_training(target), third=third)
    compared: dict[str, Scores] = {}
    if settings.paper:
        if method == _AUTO:
            method = _PAPER_METHOD
        model = adapt_by_paper(pair, method, settings)
    else:
        pipeline = GivenModelPipeline(pair=pair, settings=settings, source_model=source_model)
        if _label_count(target) >= LEAST_LABELS:
            compared = cross_validate(pipeline, _methods_to_compare(method, source))
        if method == _AUTO:
            method = choose_method(compared)
        model = exportable_model(method, pipeline)
        model.description.scores = compared.get(method)

    problem = collapse(model, target[target.tiled | target.labelled])
    if problem:
        raise UserError(f"{method} collapsed: {problem}; label more windows (see --suggest), or try another --method")

    about = model.description
    about.training |= {"method": method, "labelled windows": _label_count(target)}
    about.comparison = {name.replace("transfer", "unadapted"): scores.macro_f1 for name, scores in compared.items()}
    about.notes = [*notes, *_cautions(target)]
    label_own_sample(model)
    return model


def _label_count(target: WindowSet) -> int:
    return int((target.labelled & target.tiled).sum())


def _fits_as_it_is(start: Model, source: WindowSet, settings: AdaptationSettings) -> bool:
    """Whether the source model's network can be gone on from."""
    about = start.description
    return (
        about.signal == source.spec
        and about.architecture.encoder == settings.encoder
        and about.classes == source.classes
    )


def _missing_from(names: list[str], others: list[str]) -> list[str]:
    """Those of `names` that are not among `others` in any letter case."""
    known = {name.casefold() for name in others}
    return [name for name in names if name.casefold() not in known]


def _settle_classes(source: WindowSet, target: WindowSet) -> tuple[list[str], list[str]]:
    """The adapted model's classes, and notes on how they differ from the source's."""
    shown = target.with_shown_classes().classes
    new = _missing_from(shown, source.classes)
    if len(shown) < 2:  # too few to be a classifier's classes
        return [*source.classes, *new], []
    _, notes = trainable(target)
    absent = _missing_from(source.classes, shown)
    if absent:
        notes.append(f"the target has no labels for {', '.join(absent)}, so the adapted model leaves them out")
    if new:
        notes.append(f"the source lacks {', '.join(new)}: learnt from the target's labels alone (see --mapping)")
    return shown, notes


def _method_without_source(method: str, start: Model) -> str:
    """The method to use where the two species share no label."""
    if method == _AUTO:
        return "target-only"
    if method in _NEED_NO_SOURCE:
        return method
    raise UserError(
        f"the target shares no label with the source ({', '.join(start.description.classes)}); give --mapping"
    )


def _methods_to_compare(method: str, source: WindowSet) -> list[str]:
    methods = list(RIVALS) if method == _AUTO else [method, "forest"]
    if source.labelled.any():
        methods.append("transfer")
    return list(dict.fromkeys(methods))


def _cautions(target: WindowSet) -> list[str]:
    if not target.labelled.any():
        return [
            "with no target labels nothing can be checked, and accuracy may be no better than chance; "
            "label ten windows a behaviour (see --suggest) before relying on this model"
        ]
    if len(np.unique(target.animal[target.labelled])) < 2:
        return ["all labels come from one animal, so the scores say little about others"]
    return []


def collapse(model: Model, pool: WindowSet) -> str | None:
    """How `model` has failed on `pool`, the windows that it was adapted with; None if it has not."""
    chosen = decide(model.chances(pool.values), model.description.multi_label)  # (windows, classes)
    if not pool.labelled.any():
        shares = chosen.mean(0)
        if shares.max() > _MOST_SHARE_OF_ONE_CLASS:
            return f"it calls {shares.max():.0%} of all windows {pool.classes[shares.argmax()]}"
        return None

    targets = pool.targets[pool.labelled]
    chosen = chosen[pool.labelled]
    shown = targets.any(0).sum()
    recognised = (targets & chosen).any(0).sum()
    f1 = macro_f1(targets, chosen)
    if recognised < min(2, shown) or f1 < _LEAST_SHARE_OF_CHANCE / shown:
        return f"it recognises {recognised} of the {shown} behaviours, with a macro-F1 of {f1:.2f} on its own labels"
    return None

"""`train`: fit a classifier on all labelled animals, and score the recipe on animals held out from it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ethoedge.analysis.scores import score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.inputs import InputSpec, standardising
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.augment import balanced_draw, placement_spread, vary
from ethoedge.training.fitting import BATCH, fit, new_network, prepare, side_by_side
from ethoedge.training.model import Description, Model, capped_rows
from ethoedge.training.network import Network, architecture_for, check_encoder

MAX_CLASSES = 100
_POOL_VALUES = 1 << 24
_BALANCE = 0.55
PAPER_TCN = {"width": 30, "stem": False, "dropout": 0.0}


@dataclass(frozen=True)
class Recipe:
    encoder: str = "tcn"
    seed: int = 0
    steps: int = 1500
    folds: int = 3
    plain: bool = False  # the bare architecture on standardised channels: no stem, derived channels or features

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if self.steps < 1 or self.folds < 0 or self.seed < 0:
            raise UserError("--steps must be at least 1, and --folds and --seed at least 0")


def pool_size(spec: SignalSpec, steps: int) -> int:
    """How many varied windows to make: each is then seen about four times."""
    return max(2 * BATCH, min(steps * BATCH // 4, _POOL_VALUES // (spec.window * len(spec.channels))))


def motion_inputs(spec: SignalSpec, windows: np.ndarray) -> InputSpec:
    return standardising("motion", Motion(spec, windows[:2048]).features())


def assemble(data: WindowSet, network: Network, inputs: InputSpec, multi_label: bool, **training: float | str) -> Model:
    about = Description(data.spec, data.classes, multi_label, inputs, network.shape, data.animals, dict(training))
    sample = data[capped_rows(data)]
    return Model(about, network.cpu().eval(), sample, sample.labelled)


def fit_model(data: WindowSet, recipe: Recipe) -> Model:
    labelled, spec, rng = data[data.labelled], data.spec, np.random.default_rng(recipe.seed)
    tilt = placement_spread(labelled)
    rows = balanced_draw(labelled.targets, pool_size(spec, recipe.steps), rng, _BALANCE)
    pool = vary(spec, labelled.values[rows], tilt, rng)
    if recipe.encoder == "paper-tcn":
        inputs, sizes = InputSpec("clipped"), PAPER_TCN
    elif recipe.plain:
        samples = np.nan_to_num(pool[:2048]).transpose(0, 2, 1).reshape(-1, len(spec.channels))
        inputs, sizes = standardising("raw", samples), {"stem": False}
    else:
        inputs, sizes = motion_inputs(spec, pool), {}
    tensors = prepare(spec, inputs, pool)
    network = new_network(architecture_for(recipe.encoder, tensors, len(data.classes), **sizes), recipe.seed)
    fit(network, tensors, labelled.targets[rows], data.multi_label, recipe.steps, recipe.seed)
    return assemble(
        data,
        network,
        inputs,
        data.multi_label,
        method="train",
        seed=recipe.seed,
        steps=recipe.steps,
        tilt_degrees=round(tilt, 1),
    )


def animal_folds(data: WindowSet, count: int) -> list[np.ndarray]:
    """Masks of whole animals, each with a like share of the labelled windows."""
    sizes = np.bincount(data.animal[data.labelled], minlength=len(data.animals))
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    count = min(count, len(ranked))
    return [np.isin(data.animal, ranked[fold::count]) for fold in range(count)]


def fit_and_validate(data: WindowSet, recipe: Recipe) -> Model:
    """Each animal is also scored by a shorter run that never saw it, and the windows are pooled."""
    scored, chances = data.labelled & data.tiled, np.zeros(data.targets.shape, np.float32)
    shorter = replace(recipe, steps=-(-recipe.steps // 3))

    def leave_out(animals: np.ndarray) -> None:
        if (rows := animals & scored).any():
            chances[rows] = fit_model(data[~animals], shorter).chances(data.values[rows])

    folds = [partial(leave_out, animals) for animals in animal_folds(data, max(2, recipe.folds))]
    model: Model = side_by_side("Fitting and validating", [partial(fit_model, data, recipe), *folds])[0]
    model.description.scores = score(data[scored], chances[scored], data.multi_label)
    return model


def trainable(data: WindowSet) -> tuple[WindowSet, list[str]]:
    """The data without classes that fill no window, and what the user should know about its labels."""
    if not data.classes:
        raise UserError("the data have no labels; add a label column, or give --annotations")
    shown = data.with_shown_classes()
    notes = [
        f"{name!r} never lasts a whole window, so it cannot be learnt; a shorter --window would keep it"
        for name in data.classes
        if name not in shown.classes
    ]
    if len(shown.classes) < 2:
        raise UserError(
            f"training needs two behaviours that each last a window of {data.spec.seconds:g} s, and the data have "
            f"{', '.join(shown.classes) or 'none'}; label more, or shorten --window"
        )
    if len(shown.classes) > MAX_CLASSES:
        raise UserError(
            f"there are {len(shown.classes)} labels and the limit is {MAX_CLASSES}; merge some with --mapping"
        )
    return shown, notes


def train_model(data: WindowSet, recipe: Recipe) -> Model:
    data, notes = trainable(data)
    labelled = data[data.labelled]
    if len(np.unique(labelled.animal)) < 2:
        raise UserError(
            f"only one animal ({data.animals[labelled.animal[0]]}) has labels, and validation needs another; "
            "label a second animal, and check that the animal column is there"
        )
    for name, has_it in zip(data.classes, labelled.targets.T):
        if len(showing := np.unique(labelled.animal[has_it])) == 1:
            notes.append(
                f"{name!r} is seen in one animal only ({data.animals[showing[0]]}): "
                "it is learnt, but scores 0 in validation"
            )
    model = fit_and_validate(data, recipe) if recipe.folds else fit_model(data, recipe)
    model.description.notes = notes
    return model

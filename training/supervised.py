"""`train`: fit a classifier on all labelled animals, and score the recipe on animals held out from it."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ethoedge.analysis.scores import score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.inference.inputs import InputSpec, standardising
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.augment import balanced_draw, placement_spread, vary
from ethoedge.training.encoders import PAPER_TCN
from ethoedge.training.fitting import BATCH, fit, new_network, prepare, side_by_side
from ethoedge.training.model import Model, ModelDescription
from ethoedge.training.network import Architecture, Network, architecture_for, check_encoder
from ethoedge.training.sample import capped_rows

MAX_CLASSES = 100
PAPER_TCN_INPUTS = InputSpec("clipped")
_PAPER_TCN_WIDTH = 30

_CLASS_BALANCE = 0.55  # between the classes' own shares, at 0, and equal shares, at 1
_LOOKS_AT_A_WINDOW = 4  # how often training sees each varied window, on average
_LEAST_POOL_WINDOWS = 2 * BATCH
_MOST_POOL_VALUES = 1 << 24  # 64 MiB as float32
_WINDOWS_TO_STANDARDISE_BY = 2048
_VALIDATION_SHORTENING = 3  # A validation run has this many times fewer steps than the model's own.
_LEAST_FOLDS = 2


@dataclass(frozen=True)
class Recipe:
    """How to train a model."""

    encoder: str = defaults.ENCODER
    seed: int = defaults.SEED
    steps: int = defaults.TRAINING_STEPS
    folds: int = defaults.VALIDATION_FOLDS  # of animals; 0 skips validation
    plain: bool = False  # the bare architecture on standardised channels: no stem, derived channels or features

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if self.steps < 1 or self.folds < 0 or self.seed < 0:
            raise UserError("--steps must be at least 1, and --folds and --seed at least 0")


def train_model(data: WindowSet, recipe: Recipe) -> Model:
    """Check that `data` can be trained on, and fit and validate a model by `recipe`."""
    data, notes = trainable(data)
    labelled = data[data.labelled]
    if len(np.unique(labelled.animal)) < 2:
        raise UserError(
            f"only one animal ({data.animals[labelled.animal[0]]}) has labels, and validation needs another; "
            "label a second animal, and check that the animal column is there"
        )
    model = fit_and_validate(data, recipe) if recipe.folds else fit_model(data, recipe)
    model.description.notes = notes + _notes_on_classes_of_one_animal(labelled)
    return model


def trainable(data: WindowSet) -> tuple[WindowSet, list[str]]:
    """`data` without the classes that fill no window, and what the user should know about its labels."""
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


def _notes_on_classes_of_one_animal(labelled: WindowSet) -> list[str]:
    notes = []
    for name, is_of_class in zip(labelled.classes, labelled.targets.T):
        animals = np.unique(labelled.animal[is_of_class])
        if len(animals) == 1:
            notes.append(
                f"{name!r} is seen in one animal only ({labelled.animals[animals[0]]}): "
                "it is learnt, but scores 0 in validation"
            )
    return notes


def fit_and_validate(data: WindowSet, recipe: Recipe) -> Model:
    """A model of `data` by `recipe`, whose scores pool every animal's windows as told by a run that never saw it."""
    scored = data.labelled & data.tiled
    chances = np.zeros(data.targets.shape, np.float32)  # Each fold fills its own rows.
    shorter = replace(recipe, steps=math.ceil(recipe.steps / _VALIDATION_SHORTENING))

    def validate(held_out: np.ndarray) -> None:
        rows = held_out & scored
        if rows.any():
            chances[rows] = fit_model(data[~held_out], shorter).chances(data.values[rows])

    validations = [partial(validate, held_out) for held_out in animal_folds(data, max(_LEAST_FOLDS, recipe.folds))]
    model, *_ = side_by_side("Fitting and validating", [partial(fit_model, data, recipe), *validations])
    model.description.scores = score(data[scored], chances[scored], data.multi_label)
    return model


def animal_folds(data: WindowSet, count: int) -> list[np.ndarray]:
    """Deal the labelled animals out, largest first, so that each fold has a like share of the labelled windows.

    Args:
        data: The windows to divide.
        count: How many folds to make. There are fewer if fewer animals have labels.

    Returns:
        A (windows,) mask for each fold.
    """
    labelled_windows = np.bincount(data.animal[data.labelled], minlength=len(data.animals))
    largest_first = np.argsort(-labelled_windows, kind="stable")[: np.count_nonzero(labelled_windows)]
    count = min(count, len(largest_first))
    return [np.isin(data.animal, largest_first[fold::count]) for fold in range(count)]


def fit_model(data: WindowSet, recipe: Recipe) -> Model:
    """Train a new network by `recipe` on varied copies of the labelled windows of `data`, with no validation."""
    spec = data.spec
    labelled = data[data.labelled]
    rng = np.random.default_rng(recipe.seed)
    tilt = placement_spread(labelled)
    rows = balanced_draw(labelled.targets, pool_size(spec, recipe.steps), rng, strength=_CLASS_BALANCE)
    pool = vary(spec, labelled.values[rows], tilt, rng)

    inputs = _inputs_for(recipe, spec, pool)
    prepared = prepare(spec, inputs, pool)
    if recipe.encoder == PAPER_TCN:
        architecture = paper_tcn_architecture(prepared, len(data.classes))
    else:
        architecture = architecture_for(recipe.encoder, prepared, len(data.classes), stem=not recipe.plain)
    network = new_network(architecture, recipe.seed)
    fit(network, prepared, labelled.targets[rows], multi_label=data.multi_label, steps=recipe.steps, seed=recipe.seed)
    return assemble(
        data,
        network,
        inputs,
        multi_label=data.multi_label,
        method="train",
        seed=recipe.seed,
        steps=recipe.steps,
        tilt_degrees=round(tilt, 1),
    )


def pool_size(spec: SignalSpec, steps: int) -> int:
    """How many varied windows of the signal `spec` to make for a run of so many `steps`."""
    wanted = steps * BATCH // _LOOKS_AT_A_WINDOW
    room = _MOST_POOL_VALUES // (spec.window * len(spec.channels))
    return max(_LEAST_POOL_WINDOWS, min(wanted, room))


def _inputs_for(recipe: Recipe, spec: SignalSpec, pool: np.ndarray) -> InputSpec:
    if recipe.encoder == PAPER_TCN:
        return PAPER_TCN_INPUTS
    if recipe.plain:
        windows = np.nan_to_num(pool[:_WINDOWS_TO_STANDARDISE_BY])
        samples = windows.transpose(0, 2, 1).reshape(-1, len(spec.channels))
        return standardising("raw", samples)
    return motion_inputs(spec, pool)


def motion_inputs(spec: SignalSpec, windows: np.ndarray) -> InputSpec:
    """The usual inputs: derived channels, and motion features standardised to these windows.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples) in random order, since only the first are looked at.
    """
    return standardising("motion", Motion(spec, windows[:_WINDOWS_TO_STANDARDISE_BY]).features())


def paper_tcn_architecture(inputs: list[np.ndarray], classes: int) -> Architecture:
    """The discovery paper's network, for `inputs` prepared by PAPER_TCN_INPUTS and so many `classes`."""
    return architecture_for(PAPER_TCN, inputs, classes, width=_PAPER_TCN_WIDTH, stem=False, dropout=0.0)


def assemble(data: WindowSet, network: Network, inputs: InputSpec, multi_label: bool, **training: float | str) -> Model:
    """Make a model of a trained network.

    Args:
        data: What it was trained on. The model keeps a sample, whose labels all count as seen.
        network: It is moved to the CPU and put in `eval` mode.
        inputs: How windows become its inputs.
        multi_label: Whether a window can be of several classes.
        **training: How it was trained, for people to read.
    """
    description = ModelDescription(
        signal=data.spec,
        classes=data.classes,
        multi_label=multi_label,
        inputs=inputs,
        architecture=network.shape,
        animals=data.animals,
        training=dict(training),
    )
    sample = data[capped_rows(data)]
    return Model(description=description, network=network.cpu().eval(), sample=sample, seen=sample.labelled)

"""Training and adapting models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.default_signal import choose_signal
from ethoedge.analysis.suggestions import worth_labelling
from ethoedge.analysis.window_set import WindowSet
from ethoedge.api.verbs import protect_inputs, verb
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.files import require_replaceable
from ethoedge.core.times import in_own_form
from ethoedge.recordings.finding import Data
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Study, read_study
from ethoedge.reports.scores_page import scores_page
from ethoedge.training.adaptation.adapting import adapt_model
from ethoedge.training.adaptation.conversion import source_windows, target_signal
from ethoedge.training.adaptation.paper_recipe import train_by_paper
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import OWN_PCA_CHOICES, draw_labels
from ethoedge.training.model import FILES, Model, load_model
from ethoedge.training.papers.adaptation import ontology
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP, skipped_steps
from ethoedge.training.supervised import Recipe, train_model

ModelLike = Model | Path | str

_USUAL_READING = ReadOptions()
_PAPER_RECIPE = "paper"
_OVERLAP_OF_RECIPE = {defaults.RECIPE: 2, _PAPER_RECIPE: OVERLAP}  # windows that start in each window's length
_SHARE_DECIMALS = 4


def _as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _check_early(recipe: str, skip: Sequence[str], out: Path | str | None) -> None:
    """Refuse, before any long work, what is sure to fail."""
    if recipe not in _OVERLAP_OF_RECIPE:
        raise UserError(f"unknown recipe {recipe!r}; choose {' or '.join(_OVERLAP_OF_RECIPE)}")
    if skip and recipe != _PAPER_RECIPE:
        raise UserError("--skip switches off steps of --recipe paper; give both")
    if out is not None:
        require_replaceable(Path(out), FILES)


def _finished(model: Model, study: Study, out: Path | str | None) -> Model:
    """Add what reading the data showed to the model's notes, and save it if a folder is given."""
    about = model.description
    about.notes = [*study.notes, *about.notes]
    if out is not None:
        notes = ["Each window is scored by a model that never saw its label.", *about.notes]
        model.save(out, scores_page("Validation", about.scores, notes) if about.scores else None)
    return model


@verb("train")
def train(
    data: Data,
    out: Path | str | None = None,
    *,
    encoder: str = defaults.ENCODER,
    window: float | None = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    seed: int = defaults.SEED,
    steps: int | None = None,
    folds: int = defaults.VALIDATION_FOLDS,
    mapping: Path | str | None = None,
    recipe: str = defaults.RECIPE,
    skip: Sequence[str] = (),
    read: ReadOptions = _USUAL_READING,
) -> Model:
    """Fit a classifier on every labelled animal. Its scores come from shorter runs that leave animals out.

    Args:
        data: Labelled recordings: a path, or several.
        out: The model folder to write; None writes nothing.
        encoder: tcn, gru-attention, bilstm-attention, cnn1d or transformer.
        window: Seconds; None chooses from the data.
        rate: Hz that the model works at; None chooses from the data. The files' own rate is `read.rate`.
        channels: None takes all that the data have and that ever change.
        seed: The same seed gives the same model.
        steps: Of training; under the paper's recipe, a cap on each stage. None takes the recipe's own.
        folds: Groups of animals to validate on; 0 skips validation.
        mapping: A table that renames, merges or drops labels, or `paper` for the adaptation paper's six classes.
        recipe: `default`, or `paper` for the adaptation paper's preprocessing and transfer stage.
        skip: Steps of the paper's recipe to switch off.
        read: How to read the tables, and any annotations.
    """
    _check_early(recipe, skip, out)
    rename = load_mapping(mapping)
    # Made under either recipe, since it checks the numbers.
    ours = Recipe(encoder=encoder, seed=seed, steps=defaults.TRAINING_STEPS if steps is None else steps, folds=folds)
    study = read_study(data, read)
    spec = choose_signal(study, window, rate, channels)
    windows = cut_windows(study, spec, rename, _OVERLAP_OF_RECIPE[recipe])
    if recipe == _PAPER_RECIPE:
        settings = AdaptationSettings(encoder=encoder, seed=seed, step_cap=steps, paper=True, skip=skipped_steps(skip))
        model = train_by_paper(windows, settings)
    else:
        model = train_model(windows, ours)
    return _finished(model, study, out)


@verb("adapt")
def adapt(
    model: ModelLike,
    data: Data,
    out: Path | str | None = None,
    *,
    method: str = defaults.ADAPTATION_METHOD,
    labels_per_class: int | None = None,
    seed: int = defaults.SEED,
    encoder: str | None = None,
    window: float | None = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    mapping: Path | str | None = None,
    source_data: Data | None = None,
    recipe: str = defaults.RECIPE,
    skip: Sequence[str] = (),
    pca_on: str = defaults.PCA_ON,
    target_weight: float = defaults.TARGET_WEIGHT,
    steps: int | None = None,
    read: ReadOptions = _USUAL_READING,
) -> Model:
    """Move a model to another species.

    Args:
        model: The source model, or its folder.
        data: The target's recordings. Labelled rows are its labels, and all rows are the unlabelled pool.
        out: The model folder to write; None writes nothing.
        method: `auto` chooses by cross-validation on the labels. docs/adaptation.md lists the others.
        labels_per_class: Use only this many random labelled windows a class; None uses all.
        seed: The same seed gives the same model.
        encoder: None keeps the source model's.
        window: Seconds; None keeps the source model's.
        rate: Hz that the model works at; None keeps the source model's, unless the target's tags are much slower.
        channels: None keeps those of the source model's that the target has.
        mapping: A table that renames, merges or drops the labels of both species, or `paper`.
        source_data: The source's plain tables, in place of the sample that the model carries.
        recipe: `default`, or `paper` to retrain by the adaptation paper's pipeline.
        skip: Steps of the paper's recipe to switch off.
        pca_on: What the paper's PCA is fitted on: source, target, both, or the path of a third set.
        target_weight: Of the target's labels in DANN and its kin; at 0 they see none.
        steps: A cap on each stage's steps; None leaves each its own number.
        read: How to read the target's tables, and any annotations.
    """
    _check_early(recipe, skip, out)
    protect_inputs(out, model)
    rename = load_mapping(mapping)
    start = _as_model(model)
    if labels_per_class is not None and labels_per_class < 0:
        raise UserError("--labels-per-class must be at least 0")
    settings = AdaptationSettings(
        encoder=encoder or start.description.architecture.encoder,
        seed=seed,
        target_weight=target_weight,
        step_cap=steps,
        paper=recipe == _PAPER_RECIPE,
        skip=skipped_steps(skip),
        pca_on=pca_on,
    )

    study = read_study(data, read)
    spec = target_signal(start.description.signal, study, window=window, rate=rate, channels=channels)
    overlap = _OVERLAP_OF_RECIPE[recipe]
    target = cut_windows(study, spec, rename, overlap)
    if labels_per_class is not None and target.classes:
        target = draw_labels(target, labels_per_class, np.random.default_rng(seed))

    def other_species(files: Data) -> WindowSet:
        return cut_windows(read_study(files), spec, rename, overlap).with_shown_classes()

    source = other_species(source_data) if source_data else source_windows(start, spec, rename)
    third = None if pca_on in OWN_PCA_CHOICES else other_species(pca_on)
    adapted = adapt_model(start, source=source, target=target, method=method, settings=settings, third=third)
    return _finished(adapted, study, out)


@verb("adapt")
def suggest(
    model: ModelLike, data: Data, count: int, *, seed: int = defaults.SEED, read: ReadOptions = _USUAL_READING
) -> list[dict]:
    """The windows most worth labelling, as rows for an annotation table.

    Args:
        model: The source model, or its folder. It sets the windows' length.
        data: The target's recordings.
        count: How many windows to list.
        seed: The same seed gives the same list.
        read: How to read the tables, and the annotations made so far.
    """
    study = read_study(data, read)
    spec = target_signal(_as_model(model).description.signal, study)
    pool = cut_windows(study, spec, overlap=1)
    rows, shares = worth_labelling(pool, count, seed)
    listed = []
    for row, share in zip(rows, shares):
        series = study.series[pool.series[row]]
        start = float(pool.start[row])
        listed.append(
            {
                "animal": series.animal,
                "recording": series.recording,
                "start": in_own_form(start, series.clock),
                "end": in_own_form(start + spec.seconds, series.clock),
                "label": "",
                "stands_for": round(float(share), _SHARE_DECIMALS),
            }
        )
    return listed


@verb("adapt")
def suggest_mapping(model: ModelLike, data: Data, *, read: ReadOptions = _USUAL_READING) -> list[dict]:
    """For each of the target's labels, the model's class that moves most like it, as rows for a mapping file.

    Args:
        model: The source model, or its folder.
        data: The target's labelled recordings.
        read: How to read the tables, and any annotations.
    """
    start = _as_model(model)
    study = read_study(data, read)
    spec = target_signal(start.description.signal, study)
    target = cut_windows(study, spec).with_shown_classes()
    if not target.classes:
        raise UserError("the data have no labels to map")
    return ontology.suggest_mapping(source_windows(start, spec), target)

"""Training and adapting models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ethoedge.analysis.cutting import choose_signal, cut_windows
from ethoedge.analysis.suggestions import worth_labelling
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.files import require_replaceable
from ethoedge.core.progress import showing_progress
from ethoedge.core.times import in_own_form
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data, Study, read_study
from ethoedge.reports.scores_page import scores_page
from ethoedge.training.adaptation import adapting
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import draw_labels
from ethoedge.training.model import FILES, Model, load_model
from ethoedge.training.papers.adaptation import ontology
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP, skipped_steps
from ethoedge.training.supervised import Recipe, train_model

ModelLike = Model | Path | str
_DEFAULT = ReadOptions()


def _as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _is_paper(recipe: str, skip: Sequence[str], out: Path | str | None) -> bool:
    """Check, before any long work, what can be checked."""
    if recipe not in ("default", "paper"):
        raise UserError(f"unknown recipe {recipe!r}; choose default or paper")
    if skip and recipe != "paper":
        raise UserError("--skip switches off steps of --recipe paper; give both")
    if out is not None:
        require_replaceable(Path(out), FILES)
    return recipe == "paper"


def _finished(model: Model, study: Study, out: Path | str | None) -> Model:
    about = model.description
    about.notes = [*study.notes, *about.notes]
    if out is not None:
        notes = ["Each window is scored by a model that never saw its label.", *about.notes]
        model.save(out, scores_page("Validation", about.scores, notes) if about.scores else None)
    return model


@showing_progress()
def train(
    data: Data,
    out: Path | str | None = None,
    *,
    encoder: str = "tcn",
    window: float | None = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    seed: int = 0,
    steps: int | None = None,
    folds: int = 3,
    mapping: Path | str | None = None,
    recipe: str = "default",
    skip: Sequence[str] = (),
    read: ReadOptions = _DEFAULT,
) -> Model:
    """Fit a classifier on every labelled animal. Its scores come from shorter runs that leave animals out."""
    paper, rename = _is_paper(recipe, skip, out), load_mapping(mapping)
    ours = Recipe(encoder, seed, Recipe.steps if steps is None else steps, folds)
    study = read_study(data, read)
    windows = cut_windows(study, choose_signal(study, window, rate, channels), rename, OVERLAP if paper else 2)
    if paper:
        settings = AdaptationSettings(
            encoder=encoder, seed=seed, step_cap=steps, paper=True, skip=skipped_steps(list(skip))
        )
        return _finished(adapting.train_paper_recipe(windows, settings), study, out)
    return _finished(train_model(windows, ours), study, out)


@showing_progress()
def adapt(
    model: ModelLike,
    data: Data,
    out: Path | str | None = None,
    *,
    method: str = "auto",
    labels_per_class: int | None = None,
    seed: int = 0,
    encoder: str | None = None,
    window: float | None = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    mapping: Path | str | None = None,
    source_data: Data | None = None,
    recipe: str = "default",
    skip: Sequence[str] = (),
    pca_on: str = "source",
    target_weight: float = 0.2,
    steps: int | None = None,
    read: ReadOptions = _DEFAULT,
) -> Model:
    """Move a model to the species in `data`: its labelled rows are the target's labels, and all rows are the pool.

    `source_data` replaces the sample that the model carries. `pca_on` is source, target, both, or a third set's path.
    """
    paper, rename, start = _is_paper(recipe, skip, out), load_mapping(mapping), _as_model(model)
    if labels_per_class is not None and labels_per_class < 0:
        raise UserError("--labels-per-class must be at least 0")
    encoder = encoder or start.description.architecture.encoder
    settings = AdaptationSettings(
        encoder=encoder,
        seed=seed,
        target_weight=target_weight,
        step_cap=steps,
        paper=paper,
        skip=skipped_steps(list(skip)),
        pca_on=pca_on,
    )
    study, overlap = read_study(data, read), OVERLAP if paper else 2
    spec = adapting.target_signal(start.description.signal, study, window, rate, channels)
    target = cut_windows(study, spec, rename, overlap)
    if labels_per_class is not None and target.classes:
        target = draw_labels(target, labels_per_class, np.random.default_rng(seed))

    def others(files: Data) -> WindowSet:
        return cut_windows(read_study(files), spec, rename, overlap).with_shown_classes()

    source = others(source_data) if source_data else adapting.source_windows(start, spec, rename)
    third = None if pca_on in ("source", "target", "both") else others(pca_on)
    return _finished(adapting.adapt_model(start, source, target, method, settings, third), study, out)


@showing_progress()
def suggest(model: ModelLike, data: Data, count: int, *, seed: int = 0, read: ReadOptions = _DEFAULT) -> list[dict]:
    """The windows most worth labelling, as rows for an annotation table."""
    study = read_study(data, read)
    spec = adapting.target_signal(_as_model(model).description.signal, study, None, None, None)
    pool = cut_windows(study, spec, overlap=1)
    listed = []
    for row, share in zip(*worth_labelling(pool, count, seed)):
        series, start = study.series[pool.series[row]], float(pool.start[row])
        times = {"start": in_own_form(start, series.clock), "end": in_own_form(start + spec.seconds, series.clock)}
        listed.append(
            {
                "animal": series.animal,
                "recording": series.recording,
                **times,
                "label": "",
                "stands_for": round(float(share), 4),
            }
        )
    return listed


@showing_progress()
def suggest_mapping(model: ModelLike, data: Data, *, read: ReadOptions = _DEFAULT) -> list[dict]:
    """For each label in `data`, the model's class that moves most like it, as rows for a mapping file."""
    start, study = _as_model(model), read_study(data, read)
    spec = adapting.target_signal(start.description.signal, study, None, None, None)
    if not (target := cut_windows(study, spec).with_shown_classes()).classes:
        raise UserError("the data have no labels to map")
    return ontology.suggest_mapping(adapting.source_windows(start, spec, str), target)

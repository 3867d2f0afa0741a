"""Scoring a model or a bundle. Only a model needs torch."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.scores import Scores, score
from ethoedge.api.verbs import protect_inputs, verb
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.inference.bundle import Bundle, load_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.finding import Data, find_files
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import read_study
from ethoedge.reports.scores_page import scores_page
from ethoedge.signals.spec import SignalSpec

if TYPE_CHECKING:
    from ethoedge.training.model import Model

_DEFAULT_READ = ReadOptions()


class _Predictor(NamedTuple):
    """What scoring needs of a model or a bundle."""

    signal: SignalSpec
    classes: list[str]
    multi_label: bool
    fitted_on: list[str]  # animals; a bundle does not record them
    chances: Callable[[np.ndarray], np.ndarray]  # from (windows, channels, samples) to (windows, classes)


@verb("evaluate")
def evaluate(
    model: "Model | Bundle | Path | str",
    data: Data,
    *,
    report: Path | str | None = None,
    mapping: Path | str | None = None,
    read: ReadOptions = _DEFAULT_READ,
) -> Scores:
    """Measure how well a model or a bundle labels recordings whose behaviours you know.

    The windows are those that `classify` would cut, less any that are unlabelled or span a change of label.

    Args:
        model: A model or its folder, or a bundle or its file.
        data: Labelled recordings: a file, a folder, a pattern such as "tags/*.csv", or a list of these. Use animals
            that the model was not trained on, or the scores will flatter it.
        report: An .html file in which to write the scores and the confusion matrix.
        mapping: A table with the columns label and class, which renames or merges the data's labels; an empty class
            drops one. "paper" gives the adaptation paper's six classes. A label that the model lacks scores 0.
        read: What the files do not say themselves, such as their units, time zone and annotations.

    Returns:
        `macro_f1`, `accuracy` and other overall scores, the scores by behaviour in `classes` and by animal in
        `animals`, the `confusion` matrix (true by predicted), and `notes` on how to read them.
    """
    files = find_files(data, read)
    protect_inputs(report, model, mapping, *files, *read.side_tables)
    predictor = _predictor(model)
    study = read_study(files, read)
    windows = cut_windows(study, predictor.signal, load_mapping(mapping), overlap=1).with_shown_classes()

    known = {name.casefold() for name in predictor.classes}
    unknown = [name for name in windows.classes if name.casefold() not in known]
    if len(unknown) == len(windows.classes):
        raise UserError(
            f"no window has a label that the model knows ({', '.join(predictor.classes)}); "
            "add labels, or give --mapping"
        )
    windows = windows[windows.labelled].with_classes([*predictor.classes, *unknown])
    # Each unknown class gets a column in which it has no chance.
    chances = np.pad(predictor.chances(windows.values), ((0, 0), (0, len(unknown))))
    scores = score(windows, chances, predictor.multi_label)

    seen_animals = [animal for animal in study.animals if animal in predictor.fitted_on]
    scores.notes = [*study.notes, *_caveats(unknown, seen_animals)]
    if report is not None:
        with atomic_file(Path(report)) as scratch:
            scratch.write_text(scores_page("Evaluation", scores, scores.notes), "utf-8")
    return scores


def _predictor(model: "Model | Bundle | Path | str") -> _Predictor:
    opened = _open(Path(model)) if isinstance(model, Path | str) else model
    if isinstance(opened, Bundle):
        return _Predictor(
            signal=opened.signal,
            classes=opened.names,
            multi_label=opened.manifest.multi_label,
            fitted_on=[],
            chances=lambda windows: Classifier(opened)(windows).chances,
        )
    return _Predictor(
        signal=opened.description.signal,
        classes=opened.description.classes,
        multi_label=opened.description.multi_label,
        fitted_on=opened.description.animals,
        chances=opened.chances,
    )


def _open(path: Path) -> "Model | Bundle":
    if not path.is_dir():
        return load_bundle(path)
    from ethoedge.training.model import load_model

    return load_model(path)


def _caveats(unknown_classes: list[str], seen_animals: list[str]) -> list[str]:
    notes = []
    if unknown_classes:
        notes.append(
            f"the model does not know {', '.join(unknown_classes)}, which score 0; --mapping can merge or drop them"
        )
    if seen_animals:
        notes.append(f"the model was fitted on {', '.join(seen_animals)}, so their scores flatter it")
    return notes

"""Scoring a model or a bundle. Only a model needs torch."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.scores import Scores, score
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file, refuse_overwriting
from ethoedge.core.progress import showing_progress
from ethoedge.inference.bundle import Bundle, load_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data, find_files, read_study
from ethoedge.reports.scores_page import scores_page

if TYPE_CHECKING:
    from ethoedge.training.model import Model

_DEFAULT = ReadOptions()


def _opened(model: "Model | Bundle | Path | str") -> "Model | Bundle":
    if not isinstance(model, Path | str):
        return model
    if not Path(model).is_dir():
        return load_bundle(model)
    from ethoedge.training.model import load_model

    return load_model(model)


@showing_progress()
def evaluate(
    model: "Model | Bundle | Path | str",
    data: Data,
    *,
    report: Path | str | None = None,
    mapping: Path | str | None = None,
    read: ReadOptions = _DEFAULT,
) -> Scores:
    """Score a model or a bundle on the labelled windows that `classify` would cut."""
    if report is not None:
        refuse_overwriting(Path(report), find_files(data, read))
    model = _opened(model)
    about = model.manifest if isinstance(model, Bundle) else model.description
    names, study = model.names if isinstance(model, Bundle) else about.classes, read_study(data, read)
    windows = cut_windows(study, about.signal, load_mapping(mapping), overlap=1).with_shown_classes()
    notes, known = study.notes, {name.casefold() for name in names}
    if strangers := [name for name in windows.classes if name.casefold() not in known]:
        notes.append(f"the model does not know {', '.join(strangers)}, which score 0; --mapping can merge or drop them")
    if len(strangers) == len(windows.classes):
        raise UserError(
            f"no window has a label that the model knows ({', '.join(names)}); add labels, or give --mapping"
        )
    windows = windows[windows.labelled].with_classes([*names, *strangers])
    if not isinstance(model, Bundle) and (seen := [a for a in study.animals if a in model.description.animals]):
        notes.append(f"the model was fitted on {', '.join(seen)}, so their scores flatter it")
    chances = Classifier(model)(windows.values).chances if isinstance(model, Bundle) else model.chances(windows.values)
    scores = score(windows, np.pad(chances, ((0, 0), (0, len(strangers)))), about.multi_label)
    scores.notes = notes
    if report is not None:
        with atomic_file(Path(report)) as scratch:
            scratch.write_text(scores_page("Evaluation", scores, notes), "utf-8")
    return scores

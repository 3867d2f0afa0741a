"""Macro-F1 on animals left out one at a time: `train`'s default beside a random forest and MiniRocket."""

import time
from itertools import product
from pathlib import Path

import numpy as np
from common import SETS, load, parser, show
from sklearn.ensemble import RandomForestClassifier

from ethoedge.analysis.scores import macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.workers import run_jobs
from ethoedge.inference.labels import decide
from ethoedge.signals.features import Motion
from ethoedge.training.adaptation.forest import Forest
from ethoedge.training.fitting import seeded
from ethoedge.training.supervised import Recipe, fit_model


def minirocket(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    from aeon.classification.convolution_based import MiniRocketClassifier

    train = train[train.labelled & train.tiled]
    peer = MiniRocketClassifier(class_weight="balanced", random_state=seed).fit(
        np.nan_to_num(train.values), train.labels
    )
    return np.eye(len(train.classes))[peer.predict(np.nan_to_num(windows))]


def forest_on_our_features(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    train, peer = (
        train[train.labelled & train.tiled],
        RandomForestClassifier(200, class_weight="balanced", random_state=seed),
    )
    peer.fit(Motion(train.spec, train.values).features(), train.labels)
    return np.eye(len(train.classes))[peer.predict(Motion(train.spec, windows).features())]


METHODS = {
    "ethoedge": lambda train, windows, seed: fit_model(train, Recipe(seed=seed)).chances(windows),
    "random forest": lambda train, windows, seed: Forest(train, seed).chances(windows),
    "random forest on our features": forest_on_our_features,
    "MiniRocket": minirocket,
}


def leave_one_out(job: tuple[Path, str, str, int]) -> tuple[float, float]:
    folder, name, method, seed = job
    data, began = load(folder, name), time.process_time()
    scored, chances = data.labelled & data.tiled, np.zeros(data.targets.shape)
    with seeded(seed):
        for animal in range(len(data.animals)):
            rows = scored & (data.animal == animal)
            chances[rows] = METHODS[method](data[data.animal != animal], data.values[rows], seed)
    return macro_f1(data.targets[scored], decide(chances[scored], False)), (time.process_time() - began) / len(
        data.animals
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    jobs = list(product([options.data], SETS, METHODS, range(options.seeds)))
    results = np.array(list(run_jobs("Folds", leave_one_out, jobs, processes=True)))
    scores, seconds = results.reshape(len(SETS), len(METHODS), options.seeds, 2).mean(2).T
    rows = zip(METHODS, scores.tolist(), seconds)
    show(
        [{"method": m, **dict(zip(SETS, f1)), "mean": np.mean(f1), "CPU s a fold": took.mean()} for m, f1, took in rows]
    )


if __name__ == "__main__":
    main()

"""Macro-F1 on animals left out one at a time: `train`'s default beside two random forests and MiniRocket."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import SETS, load, parser, show
from sklearn.ensemble import RandomForestClassifier

from ethoedge.analysis.scores import macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.workers import run_jobs
from ethoedge.inference.labels import decide
from ethoedge.signals.features import Motion
from ethoedge.training.adaptation.forest import TREES, Forest
from ethoedge.training.fitting import seeded
from ethoedge.training.supervised import Recipe, fit_model

# Each method learns from `train`, and gives (windows, classes) chances for `windows`.


def our_network(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    """`train`'s default, fitted with `seed`, on `windows`."""
    return fit_model(train, Recipe(seed=seed)).chances(windows)


def forest_on_statistics(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    """A forest on the adaptation paper's features, fitted on `train` with `seed`, on `windows`."""
    return Forest(train, seed).chances(windows)


def forest_on_our_features(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    """A forest on the features that our network sees, fitted on `train` with `seed`, on `windows`."""
    train = train[train.labelled & train.tiled]
    peer = RandomForestClassifier(n_estimators=TREES, class_weight="balanced", random_state=seed)
    peer.fit(Motion(train.spec, train.values).features(), train.labels)
    return np.eye(len(train.classes))[peer.predict(Motion(train.spec, windows).features())]


def minirocket(train: WindowSet, windows: np.ndarray, seed: int) -> np.ndarray:
    """MiniRocket, fitted on `train` with `seed`, on `windows`."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    train = train[train.labelled & train.tiled]
    peer = MiniRocketClassifier(class_weight="balanced", random_state=seed)
    peer.fit(np.nan_to_num(train.values), train.labels)
    return np.eye(len(train.classes))[peer.predict(np.nan_to_num(windows))]


METHODS = {
    "ethoedge": our_network,
    "random forest": forest_on_statistics,
    "random forest on our features": forest_on_our_features,
    "MiniRocket": minirocket,
}


class _Trial(NamedTuple):
    folder: Path
    data_set: str
    method: str
    seed: int


class _Outcome(NamedTuple):
    macro_f1: float
    cpu_seconds: float  # a fold


def _leave_each_out(trial: _Trial) -> _Outcome:
    data = load(trial.folder, trial.data_set)
    began = time.process_time()
    scored = data.labelled & data.tiled
    chances = np.zeros(data.targets.shape)
    with seeded(trial.seed):
        for animal in range(len(data.animals)):
            rows = scored & (data.animal == animal)
            chances[rows] = METHODS[trial.method](data[data.animal != animal], data.values[rows], trial.seed)
    return _Outcome(
        macro_f1=macro_f1(data.targets[scored], decide(chances[scored], multi_label=False)),
        cpu_seconds=(time.process_time() - began) / len(data.animals),
    )


def main() -> None:
    """Print the table."""
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    trials = [
        _Trial(folder=options.data, data_set=name, method=method, seed=seed)
        for name in SETS
        for method in METHODS
        for seed in range(options.seeds)
    ]
    outcomes = dict(zip(trials, run_jobs("Folds", _leave_each_out, trials, processes=True), strict=True))
    rows = []
    for method in METHODS:
        own = [trial for trial in trials if trial.method == method]
        by_set = {name: np.mean([outcomes[trial].macro_f1 for trial in own if trial.data_set == name]) for name in SETS}
        seconds = np.mean([outcomes[trial].cpu_seconds for trial in own])
        rows.append({"method": method, **by_set, "mean": np.mean(list(by_set.values())), "CPU s a fold": seconds})
    show(rows)


if __name__ == "__main__":
    main()

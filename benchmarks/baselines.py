"""The script that a user would write for each file command: `python baselines.py JOB TABLE [NETWORK OUT]`.

They take 2 s windows of three axes at 25 Hz, and check no gaps, units or sensor faults. Each is timed as a process,
so each imports only what it uses.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import torch

AXES = ("ax", "ay", "az")
RATE_HZ = 25
WINDOW = 50  # samples
BATCH = 64  # windows
CLIP_G = 2
TREES = 200
FOLDS = 3
LABELS_PER_CLASS = 10  # that adaptation is given


class NaiveWindows(NamedTuple):
    """A table cut every `WINDOW` rows, whatever they hold."""

    values: np.ndarray  # (windows, axes, samples)
    middle_rows: "pd.DataFrame"  # whose index is the window's number


def _read(table: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(table, low_memory=False)


def _cut(table: str) -> NaiveWindows:
    rows = _read(table)
    used_rows = len(rows) // WINDOW * WINDOW
    samples = rows[list(AXES)].to_numpy(np.float32)[:used_rows]
    return NaiveWindows(
        values=samples.reshape(-1, WINDOW, len(AXES)).transpose(0, 2, 1),
        middle_rows=rows.iloc[WINDOW // 2 : used_rows : WINDOW].reset_index(drop=True),
    )


def _predict(network: str, values: np.ndarray) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(network)
    logits = []
    for first in range(0, len(values), BATCH):
        logits += session.run(["logits"], {"signal": values[first : first + BATCH].clip(-CLIP_G, CLIP_G)})
    return np.concatenate(logits).argmax(axis=1)


def _validate_and_fit_forest(values: np.ndarray, labelled: "pd.DataFrame") -> None:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict

    from ethoedge.signals.spec import SignalSpec
    from ethoedge.signals.statistics import statistics

    features = statistics(SignalSpec(channels=AXES, rate_hz=RATE_HZ, window=WINDOW), values[labelled.index])
    labels = labelled.label.to_numpy(str)
    forest = RandomForestClassifier(TREES, n_jobs=-1)
    cross_val_predict(forest, features, labels, groups=labelled.animal.to_numpy(str), cv=GroupKFold(FOLDS))
    forest.fit(features, labels)


def inspect(table: str) -> None:
    """Describe the time steps and count the labels in `table`."""
    rows = _read(table)
    print(rows.groupby("animal").time.diff().describe(), rows.label.value_counts())


def train(table: str) -> None:
    """Fit a forest on all the labelled windows of `table`."""
    windows = _cut(table)
    _validate_and_fit_forest(windows.values, windows.middle_rows.dropna(subset="label"))


def adapt(table: str) -> None:
    """Fit a forest on a few random windows of each class in `table`."""
    windows = _cut(table)
    shuffled = windows.middle_rows.dropna(subset="label").sample(frac=1, random_state=0)
    _validate_and_fit_forest(windows.values, shuffled.groupby("label").head(LABELS_PER_CLASS))


def stock_exports(network: "torch.nn.Module", example: np.ndarray, folder: Path) -> dict[str, bytes]:
    """The ONNX files, by name, that torch's exporter and then onnxruntime's quantizer make as they come.

    Args:
        network: One with a single input.
        example: (windows, channels, samples), with at least two windows.
        folder: For scratch files.
    """
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic

    plain = folder / "stock.onnx"
    quantized = folder / "dynamic.onnx"
    shapes = [{0: torch.export.Dim("batch")}]
    torch.onnx.export(
        network, (torch.as_tensor(example[:2]),), plain, dynamic_shapes=shapes, external_data=False, verbose=False
    )
    model = onnx.load(plain)
    del model.graph.value_info[:]  # The quantizer's shape inference trips over the exporter's.
    quantize_dynamic(model, quantized)
    return {"stock export": plain.read_bytes(), "stock quantize_dynamic": quantized.read_bytes()}


def export(model: str, out: str) -> None:
    """Export and quantize the network in the folder `model`, into the folder that holds `out`."""
    from ethoedge.training.model import load_model

    stock_exports(load_model(model).network, np.zeros((2, len(AXES), WINDOW), np.float32), Path(out).parent)


def evaluate(table: str, network: str) -> None:
    """Score the ONNX file `network` on the labelled windows of `table`."""
    from sklearn.metrics import classification_report

    windows = _cut(table)
    labelled = windows.middle_rows.dropna(subset="label")
    truth, _ = labelled.label.factorize(sort=True)
    print(classification_report(truth, _predict(network, windows.values[labelled.index])))


def classify(table: str, network: str, out: str) -> None:
    """Label every window.

    Args:
        table: The CSV to classify.
        network: An ONNX file of the paper's TCN.
        out: The CSV to write.
    """
    windows = _cut(table)
    windows.middle_rows[["animal", "time"]].assign(behaviour=_predict(network, windows.values)).to_csv(out)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (inspect, train, adapt, export, evaluate, classify)}
    name, *arguments = sys.argv[1:]
    jobs[name](*arguments)

"""The script that a user would write for each file command: `python baselines.py JOB TABLE [NETWORK OUT]`.

They take 2 s windows of three axes at 25 Hz, and check no gaps, units or sensor faults.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import torch

WINDOW = 50


def read(table: str) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(table, low_memory=False)


def windows_of(table: str) -> "tuple[np.ndarray, pd.DataFrame]":
    """The windows, and the middle row of each."""
    rows = read(table)
    whole = len(rows) // WINDOW * WINDOW
    values = rows[["ax", "ay", "az"]].to_numpy("f4")[:whole].reshape(-1, WINDOW, 3).transpose(0, 2, 1)
    return values, rows.iloc[WINDOW // 2 : whole : WINDOW].reset_index(drop=True)


def features_of(values: np.ndarray) -> np.ndarray:
    from ethoedge.signals.statistics import SignalSpec, statistics

    return statistics(SignalSpec(("ax", "ay", "az"), 25, WINDOW), values)


def predictions(network: str, values: np.ndarray) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(network)
    batches = (values[at : at + 64].clip(-2, 2) for at in range(0, len(values), 64))
    return np.concatenate([session.run(["logits"], {"signal": batch})[0] for batch in batches]).argmax(1)


def inspect(table: str) -> None:
    rows = read(table)
    print(rows.groupby("animal").time.diff().describe(), rows.label.value_counts())


def forest(values: np.ndarray, about: "pd.DataFrame") -> None:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict

    features, labels = features_of(values[about.index]), about.label.to_numpy(str)
    fitted = RandomForestClassifier(200, n_jobs=-1)
    cross_val_predict(fitted, features, labels, groups=about.animal.to_numpy(str), cv=GroupKFold(3))
    fitted.fit(features, labels)


def train(table: str) -> None:
    values, about = windows_of(table)
    forest(values, about.dropna(subset="label"))


def adapt(table: str) -> None:
    values, about = windows_of(table)
    forest(values, about.dropna(subset="label").sample(frac=1, random_state=0).groupby("label").head(10))


def stock_exports(network: "torch.nn.Module", example: np.ndarray, folder: Path) -> dict[str, bytes]:
    import onnx
    import torch
    from onnxruntime.quantization import quantize_dynamic

    plain, quantized = folder / "stock.onnx", folder / "dynamic.onnx"
    shapes = [{0: torch.export.Dim("batch")}]
    torch.onnx.export(
        network, (torch.as_tensor(example[:2]),), plain, dynamic_shapes=shapes, external_data=False, verbose=False
    )
    model = onnx.load(plain)
    del model.graph.value_info[:]  # The quantizer's shape inference trips over the exporter's.
    quantize_dynamic(model, quantized)
    return {"stock export": plain.read_bytes(), "stock quantize_dynamic": quantized.read_bytes()}


def export(model: str, out: str) -> None:
    from ethoedge.training.model import load_model

    stock_exports(load_model(model).network, np.zeros((2, 3, WINDOW), np.float32), Path(out).parent)


def evaluate(table: str, network: str) -> None:
    from sklearn.metrics import classification_report

    values, about = windows_of(table)
    about = about.dropna(subset="label")
    print(classification_report(about.label.factorize(sort=True)[0], predictions(network, values[about.index])))


def classify(table: str, network: str, out: str) -> None:
    values, about = windows_of(table)
    about[["animal", "time"]].assign(behaviour=predictions(network, values)).to_csv(out)


if __name__ == "__main__":
    {job.__name__: job for job in (inspect, train, adapt, export, evaluate, classify)}[sys.argv[1]](*sys.argv[2:])

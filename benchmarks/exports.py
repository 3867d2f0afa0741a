"""What int8 costs on unseen animals, and each export's speed beside a stock one."""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from baselines import stock_exports
from common import SETS, SIX_AXES, load, measured, parser, show

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.scores import macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.timing import seconds_per_call
from ethoedge.core.workers import run_jobs
from ethoedge.export.bundling import export_bundle, export_network
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.labels import decide
from ethoedge.inference.runtimes import choose_runtime, open_runtime
from ethoedge.recordings.study import read_study
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.fitting import prepare
from ethoedge.training.model import Model
from ethoedge.training.supervised import Recipe, animal_folds, fit_model

MAIN_ENCODERS = ("tcn", "gru-attention")
OTHER_ENCODERS = ("bilstm-attention", "cnn1d", "transformer")
FORMATS = ("onnx", "tflite")
PRECISIONS = ("float32", "int8")
TRAINING_STEPS = 600
TIMED_SIGNAL = SignalSpec(channels=SIX_AXES, rate_hz=25.6, window=128)  # the cattle's 5 s, resampled
BATCH = 64

# Its arguments are a runtime, a network's file and a file of inputs. It lingers so that its peak memory is seen.
RUN_ONCE = """
import sys, time, numpy
from ethoedge.inference.runtimes import open_runtime
run = open_runtime(sys.argv[1], open(sys.argv[2], 'rb').read())
run(list(numpy.load(sys.argv[3]).values()))
time.sleep(0.05)
"""


class Int8Trial(NamedTuple):
    """One row of the table of what int8 costs."""

    data_folder: Path
    set_name: str
    encoder: str


class TimedExport(NamedTuple):
    """One row of the table of speeds."""

    name: str
    format: str
    network: bytes
    model: Model  # that it came from


def split(data: WindowSet) -> tuple[WindowSet, WindowSet]:
    """Windows of `data` to train on, and those to score, from a third of the animals."""
    unseen = animal_folds(data, 3)[1]
    return data[~unseen], data[unseen & data.labelled & data.tiled]


def f1_on(test: WindowSet, scores: np.ndarray) -> float:
    """The macro-F1 on `test` of `scores`, which are (windows, classes) logits or chances."""
    return macro_f1(test.targets, decide(scores, multi_label=False))


def cost_of_int8(trial: Int8Trial) -> dict:
    """Train and export as `trial` says, and give each format's change in macro-F1 and its size."""
    train, test = split(load(trial.data_folder, trial.set_name))
    model = fit_model(train, Recipe(trial.encoder, steps=TRAINING_STEPS))
    bundle = export_bundle(model, FORMATS)
    before = f1_on(test, model.chances(test.values))
    row = {"set": trial.set_name, "encoder": trial.encoder, "torch macro-F1": before}
    for network in bundle.manifest.networks:
        classifier = Classifier(bundle, choose_runtime([network.format]))
        change = f1_on(test, classifier(test.values).chances) - before
        size = f"{network.bytes / 1e3:.0f} kB"
        row[network.format] = f"{change:+.4f}, {size}, {network.int8_weights:.0%}, {network.recipe}"
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "bundle")
        bundle.save(path)
        row["bundle with both, kB"] = path.stat().st_size // 1000
    return row


def _exports_of(encoder: str, train: WindowSet, scratch: Path) -> Iterator[TimedExport]:
    """Ours in each format and precision; for the main encoders, first a plain network's stock exports."""
    if encoder in MAIN_ENCODERS:
        plain = fit_model(train, Recipe(encoder, steps=TRAINING_STEPS, plain=True))
        example = prepare(TIMED_SIGNAL, plain.description.inputs, train.values)[0]
        for name, network in stock_exports(plain.network, example, scratch).items():
            yield TimedExport(name=name, format="onnx", network=network, model=plain)
    model = fit_model(train, Recipe(encoder, steps=TRAINING_STEPS))
    for network_format, precision in product(FORMATS, PRECISIONS):
        network, report = export_network(model, network_format, precision)
        name = f"{network_format}, {report.recipe}"
        yield TimedExport(name=name, format=network_format, network=network, model=model)


def _peak_mib(runtime: str, network: bytes, inputs: list[np.ndarray], scratch: Path) -> float:
    """Of a process that does nothing but run the network once."""
    (scratch / "network").write_bytes(network)
    np.savez(scratch / "inputs.npz", *inputs)
    _, peak = measured([sys.executable, "-c", RUN_ONCE, runtime, scratch / "network", scratch / "inputs.npz"])
    return peak


def _measure(export: TimedExport, test: WindowSet, scratch: Path) -> dict:
    runtime = choose_runtime([export.format])
    run = open_runtime(runtime, export.network)
    input_spec = export.model.description.inputs
    make_inputs = Inputs(input_spec)
    inputs = prepare(TIMED_SIGNAL, input_spec, test.values)
    one_window = [values[:1] for values in inputs]
    batch = [values[:BATCH] for values in inputs]
    logits, _ = run(inputs)
    return {
        "export": export.name,
        "µs for 1": seconds_per_call(run, one_window) * 1e6,
        f"µs for {BATCH}": seconds_per_call(run, batch) * 1e6,
        "µs to prepare 1": seconds_per_call(lambda: make_inputs(Motion(TIMED_SIGNAL, test.values[:1]))) * 1e6,
        "kB": len(export.network) // 1000,
        "MiB": _peak_mib(runtime, export.network, batch, scratch),
        "macro-F1": f1_on(test, logits),
    }


def speeds(data_folder: Path) -> list[dict]:
    """Time every export of every encoder, on the cattle in `data_folder`."""
    windows = cut_windows(read_study(data_folder / "cattle.csv.gz"), TIMED_SIGNAL)
    train, test = split(windows.with_classes(SETS["cattle"].classes))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for encoder in (*MAIN_ENCODERS, *OTHER_ENCODERS):
            exports = list(_exports_of(encoder, train, scratch))  # All training ends before any timing.
            rows += [{"encoder": encoder} | _measure(export, test, scratch) for export in exports]
    return rows


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=("int8", "speed"))
    options = arguments.parse_args()
    if options.part != "speed":
        trials = [Int8Trial(options.data, set_name, encoder) for set_name, encoder in product(SETS, MAIN_ENCODERS)]
        show(list(run_jobs("Exports", cost_of_int8, trials, processes=True)))
    if options.part != "int8":
        show(speeds(options.data))

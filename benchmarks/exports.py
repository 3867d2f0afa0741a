"""What int8 costs on unseen animals, and each export's speed beside a stock one."""

import sys
import tempfile
from itertools import product
from pathlib import Path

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
from ethoedge.training.supervised import Recipe, animal_folds, fit_model

MAIN, OTHERS = ("tcn", "gru-attention"), ("bilstm-attention", "cnn1d", "transformer")
_IN_ITS_OWN_PROCESS = """import sys, time, numpy
from ethoedge.inference.runtimes import open_runtime
run = open_runtime(sys.argv[1], open(sys.argv[2], 'rb').read())
run(list(numpy.load(sys.argv[3]).values())); time.sleep(0.05)"""


def split(data: WindowSet) -> tuple[WindowSet, WindowSet]:
    unseen = animal_folds(data, 3)[1]
    return data[~unseen], data[unseen & data.labelled & data.tiled]


def f1(test: WindowSet, logits: np.ndarray) -> float:
    return macro_f1(test.targets, decide(logits, False))


def cost_of_int8(job: tuple[Path, str, str]) -> dict:
    folder, name, encoder = job
    train, test = split(load(folder, name))
    model = fit_model(train, Recipe(encoder, steps=600))
    bundle, before = export_bundle(model, ["onnx", "tflite"]), f1(test, model.chances(test.values))
    row = {"set": name, "encoder": encoder, "torch macro-F1": before}
    for network in bundle.manifest.networks:
        loss = before - f1(test, Classifier(bundle, choose_runtime([network.format]))(test.values).chances)
        row[network.format] = (
            f"{-loss:+.4f}, {network.bytes / 1e3:.0f} kB, {network.int8_weights:.0%}, {network.recipe}"
        )
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(path := Path(scratch, "bundle"))
        return row | {"bundle with both, kB": path.stat().st_size // 1000}


def speeds(data: Path, folder: Path) -> list[dict]:
    """On the cattle, resampled so that a 5 s window has 128 samples by 6 channels."""
    spec = SignalSpec(SIX_AXES, 25.6, 128)
    train, test = split(cut_windows(read_study(data / "cattle.csv.gz"), spec).with_classes(SETS["cattle"][1]))
    rows = []
    for encoder in (*MAIN, *OTHERS):
        files = []
        if encoder in MAIN:
            plain = fit_model(train, Recipe(encoder, steps=600, plain=True))
            example = prepare(spec, plain.description.inputs, test.values)[0]
            files += [
                (name, "onnx", network, plain)
                for name, network in stock_exports(plain.network, example, folder).items()
            ]
        model = fit_model(train, Recipe(encoder, steps=600))
        for kind, precision in product(("onnx", "tflite"), ("float32", "int8")):
            network, report = export_network(model, kind, precision)
            files.append((f"{kind}, {report.recipe}", kind, network, model))
        for name, kind, network, source in files:
            run, inputs = (
                open_runtime(choose_runtime([kind]), network),
                prepare(spec, source.description.inputs, test.values),
            )
            one, many = ([values[:count] for values in inputs] for count in (1, 64))
            (folder / "network").write_bytes(network)
            np.savez(folder / "inputs.npz", *many)
            convert = Inputs(source.description.inputs)
            rows.append(
                {
                    "encoder": encoder,
                    "export": name,
                    "µs for 1": seconds_per_call(run, one) * 1e6,
                    "µs for 64": seconds_per_call(run, many) * 1e6,
                    "µs to prepare 1": seconds_per_call(lambda c=convert: c(Motion(spec, test.values[:1]))) * 1e6,
                    "kB": len(network) // 1000,
                    "MiB": measured(
                        [
                            sys.executable,
                            "-c",
                            _IN_ITS_OWN_PROCESS,
                            choose_runtime([kind]),
                            folder / "network",
                            folder / "inputs.npz",
                        ]
                    )[1],
                    "macro-F1": f1(test, run(inputs)[0]),
                }
            )
    return rows


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=("int8", "speed"))
    options = arguments.parse_args()
    if options.part != "speed":
        show(list(run_jobs("Exports", cost_of_int8, list(product([options.data], SETS, MAIN)), processes=True)))
    if options.part != "int8":
        with tempfile.TemporaryDirectory() as scratch:
            show(speeds(options.data, Path(scratch)))

"""`export`: a model in, a bundle out, and nothing in it that has not been run and checked."""

import io
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import msgspec
import numpy as np

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.timing import seconds_per_call
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.export.variant import NetworkVariant
from ethoedge.export.verify import Examination, amplified
from ethoedge.inference.bundle import FORMAT, Bundle, Format, Manifest, NetworkReport, Precision
from ethoedge.inference.runtimes import choose_runtime, open_runtime
from ethoedge.training.fitting import prepare, seeded
from ethoedge.training.model import Model

_CALIBRATION_WINDOWS, _CHECKED_WINDOWS = 320, 2000
_EXAMPLES_PER_CLASS, _EXAMPLE_VALUES = 8, 100_000


@contextmanager
def _quietly() -> Iterator[None]:
    """The converters chatter from Python and from C++, and `--json` must stay clean."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    kept = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "w") as nowhere, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        logging.disable(logging.WARNING)
        for stream in kept:
            os.dup2(nowhere.fileno(), stream)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            logging.disable(logging.NOTSET)
            for stream, original in kept.items():
                os.dup2(original, stream)
                os.close(original)


def _variants(
    model: Model, kind: Format, precision: Precision, calibration: list[np.ndarray]
) -> Iterator[NetworkVariant]:
    if kind == "onnx":
        from ethoedge.export.to_onnx import variants
    else:
        from ethoedge.export.to_tflite import variants
    return variants(model.network.eval(), calibration, precision == "int8")


def export_network(model: Model, kind: Format, precision: Precision) -> tuple[bytes, NetworkReport]:
    """The most compact file that passes its examination."""
    sample, about = model.sample, model.description
    with seeded(0) as rng, task(f"Converting to {kind} and checking it"), _quietly():
        count = min(_CALIBRATION_WINDOWS, len(sample) // 2)
        chosen = spread_evenly(sample.labels + 1, sample.animal, count, rng)
        rest = sample[np.setdiff1d(np.arange(len(sample)), chosen)]
        rest = rest if rest.labelled.any() else sample
        checked = rest[spread_evenly(rest.labels + 1, rest.animal, _CHECKED_WINDOWS, rng)]
        examination = Examination(model, checked.values, checked.targets)
        # A new behaviour may be stronger than any known one, so the ranges get headroom.
        windows = np.concatenate([sample.values[chosen], amplified(model, sample.values[chosen[::8]], 2.0)])
        refusals = []
        for variant in _variants(model, kind, precision, prepare(about.signal, about.inputs, windows)):
            run = open_runtime(choose_runtime([kind]), variant.network)
            verdict = examination.judge(run)
            if verdict.problem:
                refusals.append(f"{variant.recipe}: {verdict.problem}")
                continue
            latency = seconds_per_call(run, [values[:1] for values in examination.inputs], seconds=0.1)
            measured = len(variant.network), variant.int8_weights, variant.int8_arithmetic, *verdict[1:], latency * 1e3
            return variant.network, NetworkReport(kind, precision, variant.recipe, *measured)
    mend = "; export with --precision float32" if precision == "int8" else ""
    raise UserError(f"no {precision} {kind} file agrees with the model ({'; '.join(refusals)}){mend}")


def export_bundle(
    model: Model, formats: Sequence[str] = ("onnx",), precision: str = "int8", budget: float = defaults.FALSE_CANDIDATES
) -> Bundle:
    try:
        kinds, numbers = msgspec.convert((formats or [""], precision), tuple[list[Format], Precision])
    except msgspec.ValidationError:
        raise UserError("--format is onnx or tflite, or both if given twice; --precision is int8 or float32") from None
    about, sample = model.description, model.sample
    with seeded(0) as rng, task("Calibrating discovery on left-out animals"):
        reference, calibration = fit_novelty(
            about.signal, sample.values, sample.labels, sample.animal, len(about.classes), budget
        )
        known = sample[model.seen if model.seen.any() else sample.labelled]
        count = min(_EXAMPLES_PER_CLASS * len(about.classes), _EXAMPLE_VALUES // known.values[0].size)
        examples = spread_evenly(known.labels, known.animal, max(count, len(about.classes)), rng)
    windows = known.values[examples].astype(np.float16)

    networks, reports, expected = dict[str, bytes](), [], dict[str, np.ndarray]()
    for kind in dict.fromkeys(kinds):
        networks[kind], report = export_network(model, kind, numbers)
        reports.append(report)
        run = open_runtime(choose_runtime([kind]), networks[kind])
        expected[kind] = run(prepare(about.signal, about.inputs, windows))[0]
    encoder = about.architecture.encoder
    manifest = Manifest(
        FORMAT, about.signal, about.classes, about.multi_label, encoder, about.inputs, reports, calibration
    )
    return Bundle(manifest, networks, reference, windows, known.labels[examples], expected)

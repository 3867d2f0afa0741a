"""`export`: a model in, a bundle out, and nothing in it that has not been run and checked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.formats import BUNDLE
from ethoedge.core.progress import task
from ethoedge.core.timing import seconds_per_call
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.export.quiet import quietly
from ethoedge.export.variant import NetworkVariant
from ethoedge.export.verify import Examination
from ethoedge.inference.bundle import Bundle, Format, Manifest, NetworkReport, Precision
from ethoedge.inference.runtimes import choose_runtime, open_runtime
from ethoedge.signals.variation import amplified
from ethoedge.training.fitting import prepare, seeded
from ethoedge.training.model import Model

_SEED = 0  # One model always gives the same networks and examples.

_CALIBRATION_WINDOWS = 320  # that set the ranges of full int8
_CHECKED_WINDOWS = 2000
# A new behaviour may be stronger than any known one, so the ranges also see some windows amplified.
_HEADROOM_GAIN = 2.0
_HEADROOM_EVERY = 8  # windows
_TIMING_SECONDS = 0.1

_EXAMPLES_PER_CLASS = 8
_MAX_EXAMPLE_VALUES = 100_000  # Long windows would otherwise be most of the bundle.


class ExportedNetwork(NamedTuple):
    """A network's file, and what export measured of it."""

    network: bytes
    report: NetworkReport


def export_bundle(
    model: Model,
    formats: Sequence[str] = defaults.EXPORT_FORMATS,
    precision: str = defaults.PRECISION,
    budget: float = defaults.FALSE_CANDIDATES,
) -> Bundle:
    """Convert and check a model's network, and calibrate discovery.

    Args:
        model: A trained model, whose sample of windows is all the data needed.
        formats: "onnx", "tflite" or both.
        precision: "int8" or "float32".
        budget: The false candidates allowed per 10,000 windows of a new tag.
    """
    network_formats, network_precision = _checked_options(formats, precision)
    description = model.description
    sample = model.sample
    with seeded(_SEED) as rng, task("Calibrating discovery on left-out animals"):
        reference, calibration = fit_novelty(
            description.signal,
            sample.values,
            labels=sample.labels,
            animals=sample.animal,
            classes=len(description.classes),
            budget=budget,
        )
        examples, example_labels = _choose_examples(model, rng)

    networks: dict[str, bytes] = {}
    reports = []
    expected_logits: dict[str, np.ndarray] = {}
    for network_format in network_formats:
        network, report = export_network(model, network_format, network_precision)
        networks[network_format] = network
        reports.append(report)
        run = open_runtime(choose_runtime([network_format]), network)
        logits, _ = run(prepare(description.signal, description.inputs, examples))
        expected_logits[network_format] = logits

    manifest = Manifest(
        format=BUNDLE.version,
        signal=description.signal,
        classes=description.classes,
        multi_label=description.multi_label,
        encoder=description.architecture.encoder,
        inputs=description.inputs,
        networks=reports,
        calibration=calibration,
    )
    return Bundle(
        manifest=manifest,
        networks=networks,
        trained_reference=reference,
        examples=examples,
        example_labels=example_labels,
        expected=expected_logits,
    )


def _checked_options(formats: Sequence[str], precision: str) -> tuple[list[Format], Precision]:
    """The formats, each once, and the precision."""
    mistake = UserError("--format is onnx or tflite, or both if given twice; --precision is int8 or float32")
    if not formats:
        raise mistake
    try:
        known_formats = msgspec.convert(formats, list[Format])
        known_precision = msgspec.convert(precision, Precision)
    except msgspec.ValidationError:
        raise mistake from None
    return list(dict.fromkeys(known_formats)), known_precision


def _choose_examples(model: Model, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A few windows of each class, as the float16 (windows, channels, samples) that is stored, and their labels."""
    known = model.sample[model.seen if model.seen.any() else model.sample.labelled]
    classes = len(model.description.classes)
    most_that_fit = _MAX_EXAMPLE_VALUES // known.values[0].size
    count = max(classes, min(_EXAMPLES_PER_CLASS * classes, most_that_fit))
    rows = spread_evenly(known.labels, known.animal, count, rng)
    return known.values[rows].astype(np.float16), known.labels[rows]


def export_network(model: Model, network_format: Format, precision: Precision) -> ExportedNetwork:
    """The most compact file that passes its examination.

    Args:
        model: Has the network, and the windows to calibrate and check it on.
        network_format: The kind of file.
        precision: Whether to quantize.
    """
    refusals = []
    with seeded(_SEED) as rng, task(f"Converting to {network_format} and checking it"), quietly():
        for_calibration, for_checking = _divide_sample(model.sample, rng)
        examination = Examination(model, for_checking.values, for_checking.targets)
        for variant in _variants(model, network_format, precision, for_calibration.values):
            run = open_runtime(choose_runtime([network_format]), variant.network)
            verdict = examination.judge(run)
            if verdict.problems:
                refusals.append(f"{variant.recipe}: {verdict.problems[0]}")
                continue
            one_window = [values[:1] for values in examination.inputs]
            report = NetworkReport(
                format=network_format,
                precision=precision,
                recipe=variant.recipe,
                bytes=len(variant.network),
                int8_weights=variant.int8_weights,
                int8_arithmetic=variant.int8_arithmetic,
                agreement=verdict.agreement,
                macro_f1_before=verdict.macro_f1_before,
                macro_f1_after=verdict.macro_f1_after,
                latency_ms=seconds_per_call(run, one_window, seconds=_TIMING_SECONDS) * 1e3,
            )
            return ExportedNetwork(network=variant.network, report=report)
    mend = "; export with --precision float32" if precision == "int8" else ""
    raise UserError(f"no {precision} {network_format} file agrees with the model ({'; '.join(refusals)}){mend}")


def _divide_sample(sample: WindowSet, rng: np.random.Generator) -> tuple[WindowSet, WindowSet]:
    """Windows to calibrate on, and others to check on. They overlap only if calibration took every labelled one."""
    calibration_rows = _varied_rows(sample, min(_CALIBRATION_WINDOWS, len(sample) // 2), rng)
    others = sample[np.setdiff1d(np.arange(len(sample)), calibration_rows)]
    if not others.labelled.any():
        others = sample
    return sample[calibration_rows], others[_varied_rows(others, _CHECKED_WINDOWS, rng)]


def _varied_rows(windows: WindowSet, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Rows from every class and animal. Unlabelled windows, whose label is -1, count as one class more."""
    return spread_evenly(windows.labels + 1, windows.animal, limit, rng)


def _variants(
    model: Model, network_format: Format, precision: Precision, windows: np.ndarray
) -> Iterator[NetworkVariant]:
    """The files to try, calibrated on the (windows, channels, samples) given."""
    if network_format == "onnx":
        from ethoedge.export.to_onnx import variants
    else:
        from ethoedge.export.to_tflite import variants  # Its converter is an extra.

    description = model.description
    headroom = amplified(description.signal, windows[::_HEADROOM_EVERY], _HEADROOM_GAIN)
    calibration = prepare(description.signal, description.inputs, np.concatenate([windows, headroom]))
    return variants(model.network.eval(), calibration, int8=precision == "int8")

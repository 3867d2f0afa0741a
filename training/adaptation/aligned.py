"""Our adaptation: turn the source animals' windows into the target's axes, then learn from both species at once."""

import copy
from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.inputs import InputSpec
from ethoedge.signals.mounting import turn_windows
from ethoedge.training.adaptation.axes import find_alignment
from ethoedge.training.adaptation.class_shares import match_class_shares
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.augment import balanced_draw, placement_spread, vary
from ethoedge.training.fitting import LEARNING_RATE, fit, new_network, prepare
from ethoedge.training.model import Model
from ethoedge.training.network import Network, architecture_for
from ethoedge.training.supervised import assemble, motion_inputs, pool_size

_STEPS_PER_LABEL = 3  # A few labels are soon learnt by heart.
_LEAST_STEPS = 150
_MOST_STEPS = 1500
_GENTLE_RATE = 1.2e-3  # At the usual rate the source network forgets what a few labels cannot teach again.
_TURNED_RATE = 3e-3  # New axes need some relearning.

_SOURCE_SHARE = 0.45  # of the training windows
_EVEN_CLASSES = 1  # the strength at which `balanced_draw` draws every class equally often
_LEAST_SOURCE_TILT = 10.0  # degrees; the rotation that was found is only so exact
_SOURCE_GAIN = 0.3  # how much the size of movements is varied, on a log scale
_TARGET_GAIN = 0.4


@dataclass(frozen=True, kw_only=True)
class StartingNetwork:
    """A source network to go on from."""

    network: Network  # with a head for the target's classes
    inputs: InputSpec


@dataclass(frozen=True, kw_only=True)
class _TrainingMix:
    """Varied windows of both species, in the target's axes."""

    windows: np.ndarray  # (windows, channels, samples)
    targets: np.ndarray  # (windows, classes)
    source_was_turned: bool


def _training_mix(source: WindowSet, target: WindowSet, size: int, rng: np.random.Generator) -> _TrainingMix:
    spec = target.spec
    few = target[target.labelled]
    if not len(source):
        from_source = 0
    elif not len(few):
        from_source = size
    else:
        from_source = round(size * _SOURCE_SHARE)

    windows = []
    targets = []
    alignment = np.eye(3)
    if from_source:
        rows = balanced_draw(source.targets, from_source, rng, _EVEN_CLASSES)
        alignment = find_alignment(source, few if len(few) else target)
        turned = turn_windows(spec, source.values[rows], alignment)
        tilt = max(_LEAST_SOURCE_TILT, placement_spread(source))
        windows.append(vary(spec, turned, tilt, rng, gain=_SOURCE_GAIN))
        targets.append(source.targets[rows])
    if from_source < size:
        rows = balanced_draw(few.targets, size - from_source, rng, _EVEN_CLASSES)
        windows.append(vary(spec, few.values[rows], placement_spread(few) / 2, rng, gain=_TARGET_GAIN))
        targets.append(few.targets[rows])
    return _TrainingMix(
        windows=np.concatenate(windows),
        targets=np.concatenate(targets),
        source_was_turned=not np.allclose(alignment, np.eye(3)),
    )


def _rate_for_going_on(steps: int, turned: bool) -> float:
    """More labels, and so more steps, can bear a higher rate."""
    least = _TURNED_RATE if turned else _GENTLE_RATE
    return float(max(least, _GENTLE_RATE * np.sqrt(steps / _LEAST_STEPS)))


def adapt_aligned(
    source: WindowSet, target: WindowSet, settings: AdaptationSettings, start: StartingNetwork | None
) -> Model:
    """Train on both species, then lean towards the classes that are common in the target.

    Args:
        source: With the target's spec and classes. With no labelled windows, the target's are used alone.
        target: The whole pool, with its few labels or none.
        settings: The encoder, seed and step cap.
        start: None starts from new weights.
    """
    spec = target.spec
    source = source[source.labelled]
    multi_label = target.multi_label if target.labelled.any() else source.multi_label
    label_count = int((target.labelled & target.tiled).sum())
    steps = settings.capped(min(max(_LEAST_STEPS, _STEPS_PER_LABEL * label_count), _MOST_STEPS))

    rng = np.random.default_rng(settings.seed)
    mix = _training_mix(source, target, pool_size(spec, steps), rng)
    inputs = start.inputs if start else motion_inputs(spec, rng.permutation(mix.windows))
    tensors = prepare(spec, inputs, mix.windows)
    if start:
        network = copy.deepcopy(start.network)
        learning_rate = _rate_for_going_on(steps, mix.source_was_turned)
    else:
        network = new_network(architecture_for(settings.encoder, tensors, len(target.classes)), settings.seed)
        learning_rate = LEARNING_RATE
    fit(
        network,
        inputs=tensors,
        targets=mix.targets,
        multi_label=multi_label,
        steps=steps,
        seed=settings.seed,
        learning_rate=learning_rate,
    )

    model = assemble(target, network, inputs, multi_label, seed=settings.seed)
    if not multi_label:
        match_class_shares(model, target.values[target.tiled])
    return model

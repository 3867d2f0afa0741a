"""Our adaptation: turn the source animals' windows into the target's axes, then learn from both species at once."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.inputs import InputSpec
from ethoedge.signals.mounting import turn_windows
from ethoedge.signals.sensors import ACCELERATION
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.augment import balanced_draw, placement_spread, vary
from ethoedge.training.fitting import LEARNING_RATE, fit, new_network, prepare
from ethoedge.training.model import Model
from ethoedge.training.network import Network, architecture_for
from ethoedge.training.supervised import assemble, motion_inputs, pool_size

_ORIENTATIONS = 6000
_LEAST_STEPS, _MOST_STEPS, _STEPS_PER_LABEL = 150, 1500, 3  # A few labels are soon learnt by heart.
_SOURCE_SHARE = 0.45
# At the usual rate the source network forgets what a few labels cannot teach again. New axes need some relearning.
_GENTLE_RATE, _TURNED_RATE = 1.2e-3, 3e-3
_SHARE_STRENGTH = 0.45  # At full strength, errors in the estimated shares cost more than the shares give.


def converted(spec: SignalSpec, windows: np.ndarray, to: SignalSpec) -> np.ndarray:
    """Windows at another rate, length and set of channels. One that is too short is mirrored to length."""
    known = [name for name in to.channels if name in spec.channels]
    values = np.zeros((len(windows), len(to.channels), spec.window), np.float32)
    values[:, to.layout.intermittent] = np.nan
    values[:, [name in known for name in to.channels]] = windows[:, [spec.channels.index(name) for name in known]]
    if (to.rate_hz, to.window) == (spec.rate_hz, spec.window):
        return values
    length = max(spec.window, int(np.ceil(to.seconds * spec.rate_hz)) + 1)
    values = np.pad(values, ((0, 0), (0, 0), (0, length - spec.window)), "reflect")
    times = (np.arange(len(values))[:, None] * (length + 100 * spec.rate_hz) + np.arange(length)) / spec.rate_hz
    windower = Windower(to, spec.rate_hz)
    parts = [windower.push(times.ravel(), values.transpose(0, 2, 1).reshape(-1, len(to.channels))), windower.end()]
    return np.concatenate([part.values[part.first] for part in parts if part])


def _moments(spec: SignalSpec, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where gravity points, and the axes along which the animal moves."""
    axes = spec.axes(windows, ACCELERATION)
    moving = axes - axes.mean(2, keepdims=True)
    scatter = moving @ moving.transpose(0, 2, 1)
    return axes.mean((0, 2)), (scatter / (np.einsum("nii->n", scatter)[:, None, None] + 0.01)).mean(0)


def find_alignment(source: WindowSet, target: WindowSet) -> np.ndarray:
    """The rotation that best matches shared classes, or all windows where the target has no labels."""
    shared = np.flatnonzero(source.targets.any(0) & target.targets.any(0))
    everything = np.ones(len(source), bool), np.ones(len(target), bool)
    groups = [(source.targets[:, at], target.targets[:, at]) for at in shared] or [everything]
    turns = np.concatenate([np.eye(3)[None], Rotation.random(_ORIENTATIONS, np.random.default_rng(0)).as_matrix()])
    cost = np.zeros(len(turns))
    for in_source, in_target in groups:
        gravity, scatter = _moments(source.spec, source.values[in_source])
        their_gravity, their_scatter = _moments(target.spec, target.values[in_target])
        cost += np.square(turns @ gravity - their_gravity).sum(1)
        cost += np.square(turns @ scatter @ turns.transpose(0, 2, 1) - their_scatter).sum((1, 2))
    cost[0] -= max(0.3 * cost.min(), 0.05 * len(groups))  # Tags worn alike should not be turned to fit a few labels.
    return turns[cost.argmin()]


def match_class_shares(model: Model, pool: np.ndarray, strength: float) -> None:
    """Training sees classes equally often; lean towards the shares that EM finds in the unlabelled pool."""
    chances = model.chances(pool[:: len(pool) // 4000 + 1]).astype(np.float64) ** 1.5  # Undo label smoothing.
    ratios = np.ones(chances.shape[1])
    for _ in range(20):
        weighted = chances * ratios
        ratios = (weighted / weighted.sum(1, keepdims=True)).mean(0) * len(ratios) + 0.02
    with torch.no_grad():
        model.network.head.bias.add_(torch.as_tensor(strength * np.log(ratios), dtype=torch.float32))


class StartingNetwork(NamedTuple):
    network: Network
    inputs: InputSpec


def adapt_aligned(
    source: WindowSet,
    target: WindowSet,
    settings: AdaptationSettings,
    start: StartingNetwork | None,
) -> Model:
    """Both sets have the same spec and classes. `target` is the whole pool, with its few labels.

    `start` is a source network to go on from, with its inputs.
    """
    encoder, seed, step_cap = settings.encoder, settings.seed, settings.step_cap
    spec, few, source = target.spec, target[target.labelled], source[source.labelled]
    multi_label = target.multi_label if len(few) else source.multi_label
    rng = np.random.default_rng(seed)
    steps = min(max(_LEAST_STEPS, _STEPS_PER_LABEL * int(few.tiled.sum())), _MOST_STEPS, step_cap or _MOST_STEPS)
    size = pool_size(spec, steps)
    borrowed = round(size * (_SOURCE_SHARE if len(few) else 1)) if len(source) else 0
    windows, targets, alignment = [], [], np.eye(3)
    if borrowed:
        rows = balanced_draw(source.targets, borrowed, rng, 1)
        alignment = find_alignment(source, few if len(few) else target)
        turned = turn_windows(spec, source.values[rows], alignment)
        windows.append(vary(spec, turned, max(10.0, placement_spread(source)), rng, gain=0.3))
        targets.append(source.targets[rows])
    if size > borrowed:
        rows = balanced_draw(few.targets, size - borrowed, rng, 1)
        windows.append(vary(spec, few.values[rows], placement_spread(few) / 2, rng, gain=0.4))
        targets.append(few.targets[rows])
    pool = np.concatenate(windows)
    inputs = start[1] if start else motion_inputs(spec, rng.permutation(pool))
    tensors = prepare(spec, inputs, pool)
    if start:
        least_rate = _GENTLE_RATE if np.allclose(alignment, np.eye(3)) else _TURNED_RATE
        network, learning_rate = copy.deepcopy(start[0]), max(least_rate, _GENTLE_RATE * np.sqrt(steps / _LEAST_STEPS))
    else:
        shape = architecture_for(encoder, tensors, len(target.classes))
        network, learning_rate = new_network(shape, seed), LEARNING_RATE
    fit(network, tensors, np.concatenate(targets), multi_label, steps, seed, float(learning_rate))
    model = assemble(target, network, inputs, multi_label, seed=seed)
    if not multi_label:
        match_class_shares(model, target.values[target.tiled], _SHARE_STRENGTH)
    return model

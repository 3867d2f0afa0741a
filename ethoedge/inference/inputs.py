"""From windows to a network's input tensors."""

from typing import Literal

import msgspec
import numpy as np

from ethoedge.signals.features import Motion
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SPEED
from ethoedge.signals.statistics import statistics

InputKind = Literal["motion", "raw", "clipped", "statistics"]
_STANDARD_SCORE_LIMIT = 6.0  # Clipping here makes int8 ranges hold for any movement.
_LEAST_SPREAD = 1e-3  # A column that varies less is left unscaled.
_VALUES_PER_STEP = 8  # Sequence encoders read a feature vector this many values at a time.

# The discovery paper's scaling. It has no rotation, which goes in as rad/s.
_PAPER_CLIP_G = 2.0
_PAPER_SCALES = {ROTATION: np.float32(np.pi / 180), SPEED: np.float32(1 / 22)}


class InputSpec(msgspec.Struct, frozen=True):
    """How windows become inputs. Models and bundles store this.

    | kind | inputs |
    | --- | --- |
    | motion | Derived channels, and standardised motion features. |
    | raw | Standardised channels. |
    | clipped | The discovery paper's scaling. |
    | statistics | The adaptation paper's features, standardised and optionally projected. |
    """

    kind: InputKind
    mean: tuple[float, ...] = ()  # of each column that is standardised
    scale: tuple[float, ...] = ()
    projection: tuple[tuple[float, ...], ...] = ()  # (features, components)


class Inputs:
    """Prepares the inputs that an InputSpec, `spec`, describes."""

    def __init__(self, spec: InputSpec) -> None:
        self.kind = spec.kind
        self._mean = np.array(spec.mean, np.float32)
        self._scale = np.array(spec.scale, np.float32)
        self._projection = np.array(spec.projection, np.float32) if spec.projection else None

    def __call__(self, motion: Motion) -> list[np.ndarray]:
        """For the windows in `motion`: (windows, series, steps), then (windows, features) if the kind has any."""
        if self.kind == "motion":
            return [motion.channels(), self._standardised(motion.features())]
        if self.kind == "statistics":
            return [as_sequence(self.project(statistics(motion.spec, motion.windows)))]

        layout = motion.spec.layout
        windows = np.nan_to_num(motion.windows) if layout.intermittent_channels else motion.windows.copy()
        if self.kind == "raw":
            channels_last = self._standardised(windows.transpose(0, 2, 1))
            return [np.ascontiguousarray(channels_last.transpose(0, 2, 1))]
        acceleration = windows[:, layout.positions(ACCELERATION)]
        np.clip(acceleration, -_PAPER_CLIP_G, _PAPER_CLIP_G, out=acceleration)
        for sensor, scale in _PAPER_SCALES.items():
            windows[:, layout.positions(sensor)] *= scale
        return [windows]

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self._mean) / self._scale, -_STANDARD_SCORE_LIMIT, _STANDARD_SCORE_LIMIT)

    def project(self, features: np.ndarray) -> np.ndarray:
        """Standardise `features`, (windows, features), and apply the projection if there is one."""
        standard = self._standardised(features)
        return standard if self._projection is None else standard @ self._projection


def as_sequence(vectors: np.ndarray) -> np.ndarray:
    """From `vectors`, (windows, values), to (windows, 8, steps), with zeros to fill the last step."""
    missing = -vectors.shape[1] % _VALUES_PER_STEP
    steps = np.pad(vectors, ((0, 0), (0, missing))).reshape(len(vectors), -1, _VALUES_PER_STEP)
    return np.ascontiguousarray(steps.transpose(0, 2, 1), np.float32)


def standardising(kind: InputKind, rows: np.ndarray) -> InputSpec:
    """The spec of this `kind` that gives each column of `rows` zero mean and unit spread."""
    spread = rows.std(axis=0, dtype=np.float64)
    scale = np.where(spread > _LEAST_SPREAD, spread, 1.0)
    return InputSpec(kind, mean=tuple(rows.mean(axis=0).tolist()), scale=tuple(scale.tolist()))

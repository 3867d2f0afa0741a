"""From windows to a network's input tensors."""

from typing import Literal

import msgspec
import numpy as np

from ethoedge.signals.features import Motion
from ethoedge.signals.statistics import statistics

InputKind = Literal["motion", "raw", "clipped", "statistics"]
FEATURE_LIMIT = 6.0  # Standard scores are clipped here, so int8 ranges hold for any movement.
VALUES_PER_STEP = 8  # Sequence encoders read a feature vector this many values at a time.
_PAPER_CLIP_G, _PAPER_SCALES = 2.0, {"a": 1.0, "g": np.pi / 180, "s": 1 / 22}


class InputSpec(msgspec.Struct, frozen=True):
    """How windows become inputs.

    motion: derived channels and standardised motion features. raw: standardised channels. clipped: the discovery
    paper's scaling. statistics: the adaptation paper's features, standardised and optionally projected.
    """

    kind: InputKind
    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    projection: tuple[tuple[float, ...], ...] = ()


class Inputs:
    def __init__(self, spec: InputSpec) -> None:
        self.kind = spec.kind
        self._mean, self._scale = np.array(spec.mean, np.float32), np.array(spec.scale, np.float32)
        self._projection = np.array(spec.projection, np.float32) if spec.projection else None

    def __call__(self, motion: Motion) -> list[np.ndarray]:
        if self.kind == "motion":
            return [motion.channels(), self._standard(motion.features())]
        if self.kind == "statistics":
            return [as_sequence(self.project(statistics(motion.spec, motion.windows)))]
        windows = np.nan_to_num(motion.windows) if motion.spec.has_speed else motion.windows.copy()
        if self.kind == "raw":
            return [np.ascontiguousarray(self._standard(windows.transpose(0, 2, 1)).transpose(0, 2, 1))]
        kinds = [name[0] for name in motion.spec.channels]
        acceleration = windows[:, : kinds.count("a")]
        np.clip(acceleration, -_PAPER_CLIP_G, _PAPER_CLIP_G, out=acceleration)
        windows *= np.array([_PAPER_SCALES[kind] for kind in kinds], np.float32)[:, None]
        return [windows]

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self._mean) / self._scale, -FEATURE_LIMIT, FEATURE_LIMIT)

    def project(self, features: np.ndarray) -> np.ndarray:
        standard = self._standard(features)
        return standard if self._projection is None else standard @ self._projection


def as_sequence(vectors: np.ndarray) -> np.ndarray:
    padded = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % VALUES_PER_STEP)))
    return np.ascontiguousarray(padded.reshape(len(vectors), -1, VALUES_PER_STEP).transpose(0, 2, 1), np.float32)


def standardising(kind: InputKind, rows: np.ndarray) -> InputSpec:
    """The spec that gives each column of `rows` zero mean and unit spread."""
    spread = rows.std(0, dtype=np.float64)
    return InputSpec(kind, tuple(rows.mean(0).tolist()), tuple(np.where(spread > 1e-3, spread, 1.0).tolist()))

"""Drift: a whole herd whose tags read higher, or sit at another angle, than the labelled animals' did."""

import msgspec
import numpy as np

from ethoedge.discovery.neighbours import averaging, nth_smallest, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.sample import SampledWindows
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.signals.features import ENERGY, POSTURE, describe
from ethoedge.signals.sensors import ACCELERATION
from ethoedge.signals.spec import SignalSpec

_STILLEST_SHARE = 0.3  # of windows, in which the mean acceleration is taken to be gravity
_WINDOWS_FOR_TILT = 300
_TILT_ROUNDS = 12
_FITTING_SHARE = 0.7  # The rest may be new behaviours, whose postures must not count.
_UNTURNED_PRIOR = 0.01  # A turn about gravity cannot be seen, and stays at none.
_NO_TURN = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class Drift(msgspec.Struct, frozen=True):
    """How the herd's tags differ from the labelled animals'. Discovery corrects for it; labels do not."""

    gain: float = 1.0  # of acceleration
    tilt_degrees: float = 0.0
    turn: tuple[tuple[float, ...], ...] = _NO_TURN  # the (3, 3) matrix that undoes the tilt

    def in_plain_words(self) -> str | None:
        """What to tell a user; None where there is no drift."""
        differences = []
        if self.gain != 1:
            differences.append(f"read {abs(self.gain - 1):.0%} {'higher' if self.gain > 1 else 'lower'}")
        if self.tilt_degrees:
            differences.append(f"sit {self.tilt_degrees:.0f} degrees differently")
        if not differences:
            return None
        return (
            f"drift: the herd's tags {' and '.join(differences)} than the labelled animals'; "
            "discovery allows for that, but labels may suffer, so check the tags' calibration and mounting"
        )

    def corrected(self, spec: SignalSpec, reference: Reference, records: np.ndarray) -> np.ndarray:
        """The (windows, descriptors) that the labelled animals' tags would have given.

        Args:
            spec: The windows' signal.
            reference: Lends a fix to windows with none.
            records: The windows.
        """
        descriptors = records["descriptors"].astype(np.float32)
        if self.gain != 1:
            windows = records["window"].astype(np.float32)
            windows[:, spec.layout.positions(ACCELERATION)] /= self.gain
            descriptors = reference.complete(describe(spec, windows))
        if self.tilt_degrees:
            descriptors[:, POSTURE] = descriptors[:, POSTURE] @ np.transpose(self.turn)
        return descriptors


def measure_drift(spec: SignalSpec, reference: Reference, sample: SampledWindows) -> Steps[Drift]:
    """The drift that is large enough to matter.

    Args:
        spec: The windows' signal. Gravity is the measure, so with an axis missing none is found.
        reference: The known behaviours.
        sample: Of the herd's windows.
    """
    if not spec.layout.has_all_of(ACCELERATION):
        return Drift()
    gain = _gravity(sample.records["descriptors"].astype(np.float32)) / _gravity(reference.descriptors)
    gain = round(gain, 3) if abs(gain - 1) >= SETTINGS.least_gain_drift else 1.0
    few = slice(None, None, len(sample.records) // _WINDOWS_FOR_TILT + 1)
    descriptors = Drift(gain=gain).corrected(spec, reference, sample.records[few])
    yield

    known = reference.embed_with_posture(reference.descriptors)
    postures = descriptors[:, POSTURE].copy()
    turn = np.eye(3)
    misfits = []
    for _ in range(_TILT_ROUNDS):  # iterative closest points
        descriptors[:, POSTURE] = postures @ turn.T
        distances = squared_distances(reference.embed_with_posture(descriptors), known)
        limits = nth_smallest(distances, SETTINGS.shift_neighbours)
        expected = averaging(distances, limits) @ reference.descriptors[:, POSTURE]
        misfits.append(np.linalg.norm(descriptors[:, POSTURE] - expected, axis=1))
        fitting = limits <= np.quantile(limits, _FITTING_SHARE)
        turn = _best_turn(postures[fitting], expected[fitting])
        yield

    degrees = float(np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))))
    # Collars that each sit their own way have a mean tilt too, and that is no drift.
    tag_numbers = sample.tag_numbers[few]
    suits_tag = np.bincount(tag_numbers, misfits[-1]) < SETTINGS.tilt_misfit_left * np.bincount(tag_numbers, misfits[0])
    if degrees < SETTINGS.least_tilt_drift or suits_tag[tag_numbers].mean() < SETTINGS.tags_tilted:
        return Drift(gain=gain)
    return Drift(gain=gain, tilt_degrees=round(degrees, 1), turn=tuple(tuple(row) for row in turn.round(4).tolist()))


def _gravity(descriptors: np.ndarray) -> float:
    still = descriptors[:, ENERGY] <= np.quantile(descriptors[:, ENERGY], _STILLEST_SHARE)
    return float(np.median(np.linalg.norm(descriptors[still][:, POSTURE], axis=1)))


def _best_turn(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rotation that takes the vectors nearest to the targets (Kabsch)."""
    left, _, right = np.linalg.svd(targets.T @ vectors / len(vectors) + _UNTURNED_PRIOR * np.eye(3))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right

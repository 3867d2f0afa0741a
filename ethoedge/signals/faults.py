"""Windows that show a broken sensor and not an animal."""

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.signals.features import ENERGY, POSTURE
from ethoedge.signals.sensors import ACCELERATION, ROTATION
from ethoedge.signals.spec import SignalSpec

# A fault's code is its place here.
FAULTS = ("", "stuck", "saturated", "dropout", "units")
SOUND = FAULTS.index("")
STUCK = FAULTS.index("stuck")
SATURATED = FAULTS.index("saturated")
DROPOUT = FAULTS.index("dropout")
UNITS = FAULTS.index("units")

_FROZEN_G = 1e-5
_MOVING_G = 0.25  # An axis that never changes while another swings this far has frozen,
_MOVING_STEPS = 16  # if that is also this many of the sensor's steps.
_COARSE_G = 0.012  # Steps this large hide a sensor's noise, so a still animal gives one reading for minutes.
_COMMON_COARSE_G = 1 / 32  # Most coarse sensors' steps are this, or twice it.
_STILL_G = (0.7, 1.3)  # the length of a still animal's reading
_FIRST_SAMPLES = 256

_LOWEST_RANGE_G = 1.9  # Tags' accelerometers clip between this
_HIGHEST_RANGE_G = 33.0  # and this.
_NEAR_LIMIT = 0.998
_AT_LIMIT = 0.9999
_PINNED_SHARE = 0.4  # of a window's samples

_ZERO_G = 1e-4
_ZERO_SHARE = 0.1  # of a window's samples
_DEAD_G = 0.02
_WEIGHTLESS_G = 0.15  # A live accelerometer feels gravity.
_IMPOSSIBLE_G = 6.0  # No animal averages this over a window.
_LIVELY_G = 0.8  # Nor does one swing this much
_LEAST_TURN_DPS = 3.0  # and turn less than this, unless rotation is in rad/s.

_LARGEST_SAFE = 1e4
_WRONG_UNITS_SHARE = 0.05  # of windows, past which the units are wrong and not just some windows
_WRONG_UNITS_WINDOWS = 2
_QUIET_G = 0.02
_UNMOVED_G = 0.0012


class Resolution:
    """The step in which one accelerometer reads.

    Attributes:
        least_step: The least change so far from one sample to the next, in g; infinite until there has been one.
    """

    __slots__ = ("least_step",)

    def __init__(self) -> None:
        self.least_step = np.inf

    @property
    def is_settled(self) -> bool:
        """Whether the sensor has shown itself to be fine, so that more samples would change nothing."""
        return self.least_step < _COARSE_G

    def learn(self, acceleration: np.ndarray) -> None:
        """Take more (samples, axes) of `acceleration`. A few samples show that a sensor is fine, which settles it."""
        for samples in (acceleration[:_FIRST_SAMPLES], acceleration):
            if self.is_settled:
                return
            changes = np.abs(np.diff(samples, axis=0))
            self.least_step = float(changes.min(initial=self.least_step, where=changes > _FROZEN_G))


def find_faults(spec: SignalSpec, windows: np.ndarray, resolution: np.ndarray | None = None) -> np.ndarray:
    """The (windows,) fault codes. Where several apply, the later test wins.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        resolution: (windows,): the least step of each one's accelerometer; None where that is not known.
    """
    layout = spec.layout
    axes = windows[:, layout.positions(ACCELERATION)]
    has_all_axes = layout.has_all_of(ACCELERATION)
    highest = axes.max(axis=2)  # (windows, axes)
    lowest = axes.min(axis=2)
    swing = highest - lowest
    extreme = np.maximum(highest, -lowest)
    peak = extreme.max(axis=1)  # (windows,)
    widest_swing = swing.max(axis=1)

    faults = np.full(len(windows), SOUND, np.uint8)
    frozen = swing < _FROZEN_G
    (unchanged,) = np.nonzero(frozen.any(axis=1))
    if len(unchanged):
        steps = np.full(len(unchanged), np.inf) if resolution is None else resolution[unchanged]
        faults[unchanged[_is_stuck(axes[unchanged, :, 0], widest_swing[unchanged], steps)]] = STUCK

    # The tests that read every sample are run only on the windows that could fail them.
    (strong,) = np.nonzero(peak >= _LOWEST_RANGE_G)
    if len(strong):
        faults[strong[_is_saturated(axes[strong], extreme[strong])]] = SATURATED
    (touch_zero,) = np.nonzero(((lowest < _ZERO_G) & (highest > -_ZERO_G)).all(axis=1))
    if len(touch_zero):
        zero_share = (np.abs(axes[touch_zero]).max(axis=1) < _ZERO_G).mean(axis=1)
        # With an axis missing, gravity may lie along it, so some zeros are real.
        faults[touch_zero[zero_share >= (_ZERO_SHARE if has_all_axes else 1)]] = DROPOUT
    (large,) = np.nonzero(peak > _IMPOSSIBLE_G)
    if len(large):
        faults[large[_is_scaled_up(axes[large], peak[large]) & (faults[large] != STUCK)]] = UNITS

    if has_all_axes:
        faults[peak < _WEIGHTLESS_G] = UNITS
        faults[peak < _DEAD_G] = DROPOUT
    if layout.has(ROTATION):
        (lively,) = np.nonzero((widest_swing > _LIVELY_G) & (faults == SOUND))
        if len(lively):
            fastest_turn = np.abs(windows[lively, layout.positions(ROTATION)]).max(axis=(1, 2))
            faults[lively[fastest_turn < _LEAST_TURN_DPS]] = UNITS
            faults[lively[fastest_turn == 0]] = STUCK
    return faults


def _is_stuck(readings: np.ndarray, widest_swing: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Of windows in which some axis never changes, those that a coarse sensor on a still animal cannot explain."""
    in_steps = readings / _COMMON_COARSE_G
    looks_coarse = (np.abs(in_steps - in_steps.round()) < 0.02).all(axis=1) & (readings != readings.round()).any(axis=1)
    steps = np.where(np.isfinite(steps), steps, _COMMON_COARSE_G * looks_coarse)
    length = np.linalg.norm(readings, axis=1)
    least_length = _STILL_G[0] if readings.shape[1] == len(ACCELERATION.channels) else 0
    could_be_still = (steps >= _COARSE_G) & (length >= least_length) & (length <= _STILL_G[1])
    others_move = widest_swing > np.maximum(_MOVING_G, _MOVING_STEPS * steps)
    return others_move | ((widest_swing < _FROZEN_G) & ~could_be_still)


def _is_saturated(axes: np.ndarray, extreme: np.ndarray) -> np.ndarray:
    """Whether some axis spends much of the window at its own extreme, where that could be the sensor's limit."""
    limit = extreme[:, :, None]
    pinned = (np.abs(axes) >= limit * _NEAR_LIMIT) & (limit >= _LOWEST_RANGE_G)
    return pinned.mean(axis=2).max(axis=1) >= _PINNED_SHARE


def _is_scaled_up(axes: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Whether the acceleration stays impossibly large, and not because an axis sits at the sensor's limit."""
    mean_length = np.sqrt(np.square(axes, dtype=np.float64).sum(axis=1)).mean(axis=1)
    # A still animal in m/s² also stays near its extreme; only a limit is hit exactly.
    at_peak = np.abs(axes) >= peak[:, None, None] * _AT_LIMIT
    at_limit = (at_peak.mean(axis=2).max(axis=1) >= _PINNED_SHARE) & (peak <= _HIGHEST_RANGE_G)
    return (mean_length > _IMPOSSIBLE_G) & ~at_limit


def defused(windows: np.ndarray, faults: np.ndarray) -> np.ndarray:
    """The `windows`, clipped if `faults` has any: garbage must not overflow on its way to being ignored."""
    return np.clip(windows, -_LARGEST_SAFE, _LARGEST_SAFE) if faults.any() else windows


def require_units(windows: int, in_wrong_units: int) -> None:
    """Refuse data in which, of all its `windows`, too many (`in_wrong_units`) have the fault `units`."""
    if in_wrong_units > max(_WRONG_UNITS_WINDOWS, _WRONG_UNITS_SHARE * windows):
        raise UserError(
            f"{in_wrong_units / windows:.0%} of the windows cannot be in g and deg/s; "
            "give the data's units, as in --units m/s2 or --units rad/s"
        )


def lies_dead_still(descriptors: np.ndarray) -> bool:
    """Whether the group of windows with these `descriptors` is a tag on the ground.

    One window cannot tell, but a resting animal shifts.
    """
    values = descriptors.astype(np.float32)
    quiet = np.median(values[:, ENERGY]) < np.log(_QUIET_G)
    posture = values[:, POSTURE]
    wander = np.median(np.abs(posture - np.median(posture, axis=0)), axis=0)
    return bool(quiet and wander.max() < _UNMOVED_G)

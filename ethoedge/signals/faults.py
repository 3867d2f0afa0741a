"""Windows that show a broken sensor and not an animal."""

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.signals.features import ENERGY, POSTURE
from ethoedge.signals.spec import SignalSpec

FAULTS = ("", "stuck", "saturated", "dropout", "units")
STUCK, SATURATED, DROPOUT, UNITS = 1, 2, 3, 4
_MOVING_G = 0.25  # An axis that never changes while another swings this far has frozen.
_LOWEST_RANGE_G, _HIGHEST_RANGE_G = 1.9, 33.0  # where tags' accelerometers can clip
_PINNED_SHARE = 0.4
_QUIET_G, _UNMOVED_G = 0.02, 0.0012
_IMPOSSIBLE_G = 6.0  # No animal averages this over a window.
_LIVELY_G, _LEAST_TURN_DPS = 0.8, 3.0  # Nor does one swing this much without turning, unless rotation is in rad/s.


def find_faults(spec: SignalSpec, windows: np.ndarray) -> np.ndarray:
    """An index into FAULTS for each window; 0 is sound."""
    axes = windows[:, : sum(name[0] == "a" for name in spec.channels)]
    high, low = axes.max(2), axes.min(2)
    swing, extreme = high - low, np.maximum(high, -low)
    faults = np.zeros(len(windows), np.uint8)
    frozen = swing < 1e-5
    faults[frozen.all(1) | (frozen.any(1) & (swing.max(1) > _MOVING_G))] = STUCK
    if len(strong := np.flatnonzero(extreme.max(1) >= _LOWEST_RANGE_G)):
        limit = extreme[strong, :, None]
        pinned = ((np.abs(axes[strong]) >= limit * 0.998) & (limit >= _LOWEST_RANGE_G)).mean(2)
        faults[strong[pinned.max(1) >= _PINNED_SHARE]] = SATURATED
    if len(near_zero := np.flatnonzero(((low < 1e-4) & (high > -1e-4)).all(1))):
        silent = (np.abs(axes[near_zero]).max(1) < 1e-4).mean(1)
        faults[near_zero[silent >= (0.1 if axes.shape[1] == 3 else 1)]] = DROPOUT
    peak = extreme.max(1)
    if len(large := np.flatnonzero(peak > _IMPOSSIBLE_G)):
        sustained = np.sqrt(np.square(axes[large], dtype=np.float64).sum(1)).mean(1) > _IMPOSSIBLE_G
        # A still animal in m/s² also stays near its extreme; only a rail is hit exactly.
        on_rail = (np.abs(axes[large]) >= peak[large, None, None] * 0.9999).mean(2).max(1) >= _PINNED_SHARE
        broken = (faults[large] == STUCK) | (on_rail & (peak[large] <= _HIGHEST_RANGE_G))
        faults[large[sustained & ~broken]] = UNITS
    if axes.shape[1] == 3:  # A live accelerometer feels gravity.
        faults[peak < 0.15] = UNITS
        faults[peak < 0.02] = DROPOUT
    if spec.has_rotation and len(lively := np.flatnonzero((swing.max(1) > _LIVELY_G) & (faults == 0))):
        turning = np.abs(windows[lively, axes.shape[1] : spec.motion_channels]).max((1, 2))
        faults[lively[turning < _LEAST_TURN_DPS]] = UNITS
        faults[lively[turning == 0]] = STUCK
    return faults


def defused(windows: np.ndarray, faults: np.ndarray) -> np.ndarray:
    """Garbage must not overflow on its way to being ignored."""
    return np.clip(windows, -1e4, 1e4) if faults.any() else windows


def require_units(windows: int, in_wrong_units: int) -> None:
    if in_wrong_units > max(2, 0.05 * windows):
        raise UserError(
            f"{in_wrong_units / windows:.0%} of the windows cannot be in g and deg/s; "
            "give the data's units, as in --units m/s2 or --units rad/s"
        )


def lies_dead_still(descriptors: np.ndarray) -> bool:
    """Whether a group of windows is a tag on the ground. One window cannot tell, but a resting animal shifts."""
    values = descriptors.astype(np.float32)
    quiet = np.median(values[:, ENERGY]) < np.log(_QUIET_G)
    return bool(
        quiet and np.median(np.abs(values[:, POSTURE] - np.median(values[:, POSTURE], 0)), 0).max() < _UNMOVED_G
    )

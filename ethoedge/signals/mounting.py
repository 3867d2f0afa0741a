"""Turning readings from one way of wearing a tag into another."""

import re

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.signals.sensors import layout_of
from ethoedge.signals.spec import SignalSpec

_AXES = "xyz"
_SIGNED_AXIS = re.compile(r"(?P<sign>[-+]?)(?P<axis>[xyz])")


def axis_matrix(axes: str) -> np.ndarray:
    """The (3, 3) matrix that takes a tag's axes to the model's.

    Args:
        axes: `y,-x,z` says that the model's x is the tag's y, its y is the tag's -x, and z is z.
    """
    parts = [_SIGNED_AXIS.fullmatch(part.strip()) for part in axes.lower().split(",")]
    understood = [part for part in parts if part]
    if len(parts) != len(_AXES) or {part["axis"] for part in understood} != set(_AXES):
        raise UserError(f'axes must name x, y and z once each, as in "y,-x,z", and not {axes!r}')
    matrix = np.zeros((3, 3), np.float32)
    for row, part in enumerate(understood):
        matrix[row, _AXES.index(part["axis"])] = -1 if part["sign"] == "-" else 1
    return matrix


def turn_samples(channels: tuple[str, ...], values: np.ndarray, matrix: np.ndarray) -> None:
    """Turn samples in place. A sensor that lacks an axis stays as it is.

    Args:
        channels: The columns of `values`.
        values: (samples, channels).
        matrix: (3, 3).
    """
    layout = layout_of(channels)
    for sensor in layout.sensors:
        if sensor.turns_with_tag and layout.has_all_of(sensor):
            columns = layout.positions(sensor)
            values[:, columns] = values[:, columns] @ matrix.T


def turn_windows(spec: SignalSpec, windows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """A turned copy of windows. An axis that the spec lacks counts as zero.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        matrices: One (3, 3) matrix for all, or (windows, 3, 3).
    """
    turned = windows.copy()
    for sensor in spec.layout.sensors:
        if sensor.turns_with_tag:
            all_axes = matrices.astype(np.float32) @ spec.axes(windows, sensor)
            kept = [name in spec.channels for name in sensor.channels]
            turned[:, spec.layout.positions(sensor)] = all_axes[:, kept]
    return turned

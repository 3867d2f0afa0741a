"""Motion features of windows: posture, movement that ignores how the tag is worn, and movement by axis.

Stored bundles and gateway state depend on these values. A change to them needs a new format version.
"""

import numpy as np

from ethoedge.signals.sensor_features import SensorMotion, mean_over_time, mean_product, square_sum, vector_lengths
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SPEED
from ethoedge.signals.spec import SignalSpec

# The columns of the descriptors.
POSTURE = slice(0, 3)  # mean acceleration, in g
MOVEMENT = slice(3, None)  # all that a turned tag does not change
ENERGY = 3  # log RMS dynamic acceleration
LATEST_FIX = -1  # log speed, where the signal has one; no other column is ever NaN

# Logarithms flatten out below these levels, which are about a tag's own noise.
_NOISE_G = 0.005
_NOISE_DPS = 0.5
# asinh is linear up to about one over these gains, and logarithmic beyond.
_GRAVITY_ERROR_GAIN = 5
_MOVEMENT_GAIN = np.float32(20)
_G_PER_DPS = np.float32(0.01)  # brings rotation to the size of acceleration
_SLOW_TURN_DPS = 10
_NO_FIX = -1.0  # in the speed series, which is otherwise at least 0
_BATCH = 256  # windows; their arrays then stay in cache


class Motion:
    """A batch of windows, from which novelty and the networks each take what they need.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples) float32.
    """

    def __init__(self, spec: SignalSpec, windows: np.ndarray) -> None:
        self.spec = spec
        self.windows = windows
        layout = spec.layout
        self._acceleration = SensorMotion(spec.axes(windows, ACCELERATION), _NOISE_G)
        self._rotation: SensorMotion | None = None
        if layout.has(ROTATION):
            self._rotation = SensorMotion(spec.axes(windows, ROTATION), _NOISE_DPS, up=self._acceleration.up)
        self._log_speed: np.ndarray | None = None  # (windows,), NaN with no fix
        if layout.has(SPEED):
            speed = spec.axes(windows, SPEED)[:, 0, 0]
            self._log_speed = np.log1p(np.maximum(speed, 0))
        self._descriptors: np.ndarray | None = None

    def descriptors(self) -> np.ndarray:
        """(windows, descriptors): posture, then features that a turned tag does not change. Speed comes last."""
        if self._descriptors is None:
            columns = [self._acceleration.mean, *self._acceleration.invariant_features(), *self._gravity_features()]
            if self._rotation:
                columns += [*self._rotation.invariant_features(), _steady_turning(self._rotation)]
            if self._log_speed is not None:
                columns.append(self._log_speed)
            self._descriptors = np.column_stack(columns).astype(np.float32, copy=False)
        return self._descriptors

    def _gravity_features(self) -> list[np.ndarray]:
        """How far the length of the acceleration is from 1 g, and how much it varies."""
        sensor = self._acceleration
        lengths = np.sqrt(square_sum(sensor.readings))
        mean_length = mean_over_time(lengths)
        lengths -= mean_length[:, None]
        beyond_gravity = np.column_stack([vector_lengths(sensor.mean), mean_length]) - 1
        return [np.arcsinh(_GRAVITY_ERROR_GAIN * beyond_gravity), sensor.level(mean_product(lengths, lengths))]

    def features(self) -> np.ndarray:
        """(windows, features): the descriptors and what each axis does, with no NaN."""
        descriptors = self.descriptors()
        columns = [
            descriptors if self._log_speed is None else np.nan_to_num(descriptors),
            *self._acceleration.axis_features(),
        ]
        if self._rotation:
            columns += [np.arcsinh(self._rotation.mean / _SLOW_TURN_DPS), *self._rotation.axis_features()]
        if self._log_speed is not None:
            columns.append(np.isnan(self._log_speed))
        return np.column_stack(columns).astype(np.float32, copy=False)

    def channels(self) -> np.ndarray:
        """(windows, series, samples) for the encoders.

        asinh lets breathing and galloping both register, and bounds int8 ranges.
        """
        sensor = self._acceleration
        horizontal = np.sqrt(np.maximum(sensor.energy - sensor.vertical * sensor.vertical, 0))
        movement = [sensor.moving, sensor.vertical[:, None], horizontal[:, None]]
        if self._rotation:
            movement.append(self._rotation.readings * _G_PER_DPS)
        series = [
            _quick_asinh(sensor.readings),
            _quick_asinh(np.concatenate(movement, axis=1) * _MOVEMENT_GAIN) * np.float32(0.5),
        ]
        if self._log_speed is not None:
            speed = np.nan_to_num(self._log_speed, nan=_NO_FIX)
            series.append(np.broadcast_to(speed[:, None, None], (len(speed), 1, self.spec.window)))
        return np.concatenate(series, axis=1)

    def activity(self) -> np.ndarray:
        """(windows,): overall dynamic body acceleration (ODBA), in g."""
        return mean_over_time(np.abs(self._acceleration.moving)).sum(axis=1)


def _steady_turning(rotation: SensorMotion) -> np.ndarray:
    """(windows, 2): the log of the mean rate of turn, about any axis and about the vertical."""
    yaw = np.abs(np.einsum("nk,nk->n", rotation.mean, rotation.up))
    return np.log(np.column_stack([vector_lengths(rotation.mean), yaw]) + 3 * _NOISE_DPS)


def _quick_asinh(values: np.ndarray) -> np.ndarray:
    """np.arcsinh has no vector code on most processors, and is five times slower."""
    size = np.abs(values)
    size += np.sqrt(size * size + np.float32(1))
    return np.copysign(np.log(size, out=size), values, out=size)


def describe(spec: SignalSpec, windows: np.ndarray) -> np.ndarray:
    """The (windows, descriptors) of any number of `windows` in the signal `spec`."""
    batches = [windows[start : start + _BATCH] for start in range(0, len(windows), _BATCH)]
    return np.concatenate([Motion(spec, batch).descriptors() for batch in batches])

"""Motion features of windows: posture, movement that ignores how the tag is worn, and movement by axis.

Stored bundles and gateway state depend on these values. A change to them needs a new format version.
"""

from functools import cache

import numpy as np

from ethoedge.signals.sensors import ACCELERATION, ROTATION
from ethoedge.signals.spec import SignalSpec

# Logarithms flatten out below these levels, which are about a tag's own noise.
NOISE_G, NOISE_DPS = 0.005, 0.5
POSTURE = slice(0, 3)
ENERGY = 3  # the column of log RMS dynamic acceleration
MOVEMENT = slice(3, None)
LATEST_FIX = -1
_BANDS = 7
_PAIRS = ([1, 2, 2], [0, 0, 1])


@cache
def _spectral_weights(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Triangular bands, evenly spaced in log frequency, and each bin's log frequency."""
    log_bins = np.log(np.arange(1, samples // 2 + 1))
    centres = np.linspace(0, log_bins[-1], min(_BANDS, len(log_bins)))
    bands = np.stack([np.interp(log_bins, centres, row) for row in np.eye(len(centres))], 1)
    return bands.astype(np.float32), log_bins.astype(np.float32)


def _mean(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis; several times quicker than ndarray.mean on short rows."""
    return np.einsum("...t->...", values) * np.float32(1 / values.shape[-1])


def _mean_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...t,...t->...", left, right) * np.float32(1 / left.shape[-1])


def _square_sum(axes: np.ndarray) -> np.ndarray:
    return np.einsum("nkt,nkt->nt", axes, axes)


def _asinh(values: np.ndarray) -> np.ndarray:
    """np.arcsinh has no vector code on most processors, and is five times slower."""
    size = np.abs(values)
    size += np.sqrt(size * size + np.float32(1))
    return np.copysign(np.log(size, out=size), values, out=size)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nk,nk->n", vectors, vectors))


class _Sensor:
    """One three-axis sensor's windows, split into their means and the movement about them."""

    def __init__(self, axes: np.ndarray, noise: float, up: np.ndarray | None = None) -> None:
        self.floor = np.float32(noise**2)
        self.mean = _mean(axes)
        self.up = self.mean / (_length(self.mean)[:, None] + np.float32(1e-6)) if up is None else up
        self.moving = axes - self.mean[:, :, None]
        self.along = np.einsum("nk,nkt->nt", self.up, self.moving)
        self.energy = _square_sum(self.moving)
        self.jerk = self.moving[:, :, 1:] - self.moving[:, :, :-1]
        self.covariance = np.einsum("nit,njt->nij", self.moving, self.moving) * np.float32(1 / axes.shape[2])

    def level(self, power: np.ndarray) -> np.ndarray:
        return np.float32(0.5) * np.log(power + self.floor)

    def invariant(self) -> list[np.ndarray]:
        count, _, samples = self.moving.shape
        bands, log_bins = _spectral_weights(samples)
        spectrum = np.fft.rfft(self.moving).astype(np.complex64, copy=False).view(np.float32)[:, :, 2:]
        along = np.einsum("nk,nkf->nf", self.up, spectrum)
        parts = np.stack([_square_sum(spectrum), along * along], 1)
        power = (parts[:, :, ::2] + parts[:, :, 1::2]) * np.float32(2 / samples**2)  # all axes, along gravity
        banded = power @ bands
        shares = power + self.floor / len(log_bins)
        shares /= np.einsum("nkf->nk", shares)[:, :, None]

        squared = self.along * self.along
        total, vertical = _mean(self.energy), _mean(squared)
        jerk = _square_sum(self.jerk)
        quarters = self.level(_mean(jerk[:, : (samples - 1) // 4 * 4].reshape(count, 4, -1)))
        quarters -= _mean(quarters)[:, None]
        coupling = np.einsum("nij,nj->ni", self.covariance, self.up)
        powers = [total, vertical, total - vertical, _mean(jerk), jerk.max(1), self.energy.max(1)]
        return [
            self.level(np.maximum(np.column_stack([*powers, banded[:, 1], banded[:, 0] - banded[:, 1]]), 0)),
            _mean(self.level(jerk)),
            _mean(self.level(self.energy)),
            shares @ log_bins,
            shares.max(2),
            -np.einsum("nf,nf->n", shares[:, 0], np.log(shares[:, 0])),
            np.arcsinh(_mean_product(squared, self.along) / (vertical + self.floor) ** 1.5),
            np.log1p(_mean_product(squared, squared) / (vertical + self.floor) ** 2),
            np.einsum("nij,nij->n", self.covariance, self.covariance) / (total + self.floor) ** 2,
            _length(coupling - vertical[:, None] * self.up) / (total + self.floor),
            np.sqrt(_mean_product(quarters, quarters)),
        ]

    def by_axis(self) -> list[np.ndarray]:
        variance = np.einsum("nkk->nk", self.covariance)
        jerk = _mean_product(self.jerk, self.jerk)
        spread = np.sqrt(variance + self.floor)
        pair_spread = spread[:, _PAIRS[0]] * spread[:, _PAIRS[1]]
        lagged = np.einsum("nit,njt->nij", self.moving[:, :, 1:], self.moving[:, :, :-1]) / self.jerk.shape[2]
        return [
            self.level(variance) - self.level(variance.sum(1, keepdims=True)),
            self.level(jerk) - self.level(jerk.sum(1, keepdims=True)),
            np.arcsinh(_mean_product(self.moving * self.moving, self.moving) / spread**3),
            self.covariance[:, _PAIRS[0], _PAIRS[1]] / pair_spread,
            (lagged - lagged.transpose(0, 2, 1))[:, _PAIRS[0], _PAIRS[1]] / pair_spread,  # the sense of circling
        ]


class Motion:
    """A batch of windows, from which novelty and the networks each take what they need."""

    def __init__(self, spec: SignalSpec, windows: np.ndarray) -> None:
        self.spec, self.windows = spec, windows
        self._acceleration = _Sensor(spec.axes(windows, ACCELERATION), NOISE_G)
        self._rotation = (
            _Sensor(spec.axes(windows, ROTATION), NOISE_DPS, self._acceleration.up) if spec.has_rotation else None
        )
        self._descriptors: np.ndarray | None = None

    def _log_speed(self) -> np.ndarray:
        return np.log1p(np.maximum(self.windows[:, -1, 0], 0))

    def descriptors(self) -> np.ndarray:
        """Posture, then features that a turned tag does not change. Speed comes last, NaN where unknown."""
        if self._descriptors is None:
            sensor, axes = self._acceleration, self.spec.axes(self.windows, ACCELERATION)
            magnitude = np.sqrt(_square_sum(axes))
            typical = _mean(magnitude)
            magnitude -= typical[:, None]
            columns = [
                sensor.mean,
                *sensor.invariant(),
                np.arcsinh(5 * (np.column_stack([_length(sensor.mean), typical]) - 1)),
                sensor.level(_mean_product(magnitude, magnitude)),
            ]
            if turning := self._rotation:
                yaw = np.abs(np.einsum("nk,nk->n", turning.mean, turning.up))
                columns += [*turning.invariant(), np.log(np.column_stack([_length(turning.mean), yaw]) + 3 * NOISE_DPS)]
            if self.spec.has_speed:
                columns.append(self._log_speed())
            self._descriptors = np.column_stack(columns).astype(np.float32, copy=False)
        return self._descriptors

    def features(self) -> np.ndarray:
        """The descriptors and what each axis does, with no NaN."""
        columns = [np.nan_to_num(self.descriptors()), *self._acceleration.by_axis()]
        if self._rotation:
            columns += [np.arcsinh(self._rotation.mean / 10), *self._rotation.by_axis()]
        if self.spec.has_speed:
            columns.append(np.isnan(self.windows[:, -1, 0]))
        return np.column_stack(columns).astype(np.float32, copy=False)

    def channels(self) -> np.ndarray:
        """Time series for the encoders. asinh lets breathing and galloping both register, and bounds int8 ranges."""
        sensor = self._acceleration
        across = np.sqrt(np.maximum(sensor.energy - sensor.along * sensor.along, 0))
        parts = [sensor.moving, sensor.along[:, None], across[:, None]]
        if self._rotation:
            parts.append(self.spec.axes(self.windows, ROTATION) * np.float32(0.01))
        series = [
            _asinh(self.spec.axes(self.windows, ACCELERATION)),
            _asinh(np.concatenate(parts, 1) * np.float32(20)) * np.float32(0.5),
        ]
        if self.spec.has_speed:
            speed = np.nan_to_num(self._log_speed(), nan=-1.0)
            series.append(np.broadcast_to(speed[:, None, None], (len(speed), 1, self.spec.window)))
        return np.concatenate(series, 1)

    def activity(self) -> np.ndarray:
        """Overall dynamic body acceleration (ODBA), in g."""
        return _mean(np.abs(self._acceleration.moving)).sum(1)


def describe(spec: SignalSpec, windows: np.ndarray) -> np.ndarray:
    """Descriptors of any number of windows, in batches that stay in cache."""
    return np.concatenate([Motion(spec, windows[at : at + 256]).descriptors() for at in range(0, len(windows), 256)])

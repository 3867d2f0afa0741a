"""The features of one three-axis sensor. `features.py` puts the sensors together.

In einsum's subscripts, n is the window, i, j and k are axes, t is time and f is frequency.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

_BANDS = 7
# The three pairs of axes: yx, zx and zy.
_FIRST_OF_PAIR = [1, 2, 2]
_SECOND_OF_PAIR = [0, 0, 1]


def mean_over_time(values: np.ndarray) -> np.ndarray:
    """The mean of `values` over its last axis; several times quicker than ndarray.mean on short rows."""
    return np.einsum("...t->...", values) * np.float32(1 / values.shape[-1])


def mean_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The mean of `left` times `right` over their last axis."""
    return np.einsum("...t,...t->...", left, right) * np.float32(1 / left.shape[-1])


def square_sum(axes: np.ndarray) -> np.ndarray:
    """From `axes`, (windows, 3, samples), to each sample's squared length, (windows, samples)."""
    return np.einsum("nkt,nkt->nt", axes, axes)


def vector_lengths(vectors: np.ndarray) -> np.ndarray:
    """From `vectors`, (windows, 3), to their lengths."""
    return np.sqrt(np.einsum("nk,nk->n", vectors, vectors))


class _FrequencyBins(NamedTuple):
    log_frequency: np.ndarray  # (bins,), in cycles a window, from 1 up
    bands: np.ndarray  # (bins, bands): triangular weights, evenly spaced in log frequency


@cache
def _frequency_bins(samples: int) -> _FrequencyBins:
    log_frequency = np.log(np.arange(1, samples // 2 + 1))
    centres = np.linspace(0, log_frequency[-1], min(_BANDS, len(log_frequency)))
    bands = np.stack([np.interp(log_frequency, centres, peak) for peak in np.eye(len(centres))], axis=1)
    return _FrequencyBins(log_frequency.astype(np.float32), bands.astype(np.float32))


class SensorMotion:
    """One sensor's windows, split into their means and the movement about them.

    Args:
        readings: (windows, 3, samples).
        noise: The sensor's own noise, in its unit.
        up: (windows, 3) unit vectors against gravity; by default the direction of the mean reading.

    Attributes:
        mean: (windows, 3).
        moving: (windows, 3, samples): the readings less their mean.
        vertical: (windows, samples): the part of that along gravity.
        energy: (windows, samples): its squared length.
    """

    def __init__(self, readings: np.ndarray, noise: float, up: np.ndarray | None = None) -> None:
        self.readings = readings
        self.mean = mean_over_time(readings)
        self.up = self.mean / (vector_lengths(self.mean)[:, None] + np.float32(1e-6)) if up is None else up
        self.moving = readings - self.mean[:, :, None]
        self.vertical = np.einsum("nk,nkt->nt", self.up, self.moving)
        self.energy = square_sum(self.moving)
        self._noise_power = np.float32(noise**2)
        self._jerk = self.moving[:, :, 1:] - self.moving[:, :, :-1]
        self._covariance = np.einsum("nit,njt->nij", self.moving, self.moving) * np.float32(1 / readings.shape[2])

    def level(self, power: np.ndarray) -> np.ndarray:
        """The log amplitude for a `power`, flattening out at the sensor's noise."""
        return np.float32(0.5) * np.log(power + self._noise_power)

    def _power_spectra(self) -> np.ndarray:
        """(windows, 2, bins) without the mean's bin: of all axes together, and of the vertical alone."""
        samples = self.moving.shape[2]
        # As real and imaginary parts side by side, since numpy is slow with complex numbers.
        parts = np.ascontiguousarray(np.fft.rfft(self.moving), np.complex64).view(np.float32)[:, :, 2:]
        vertical_parts = np.einsum("nk,nkf->nf", self.up, parts)
        squares = np.stack([square_sum(parts), vertical_parts * vertical_parts], axis=1)
        return (squares[:, :, ::2] + squares[:, :, 1::2]) * np.float32(2 / samples**2)

    def _unevenness(self, jerk_energy: np.ndarray) -> np.ndarray:
        """How much the level of jerk differs between the quarters of each window."""
        count, steps = jerk_energy.shape
        quarters = self.level(mean_over_time(jerk_energy[:, : steps // 4 * 4].reshape(count, 4, -1)))
        quarters -= mean_over_time(quarters)[:, None]
        return np.sqrt(mean_product(quarters, quarters))

    def invariant_features(self) -> list[np.ndarray]:
        """Features that a turned tag does not change, each (windows,) or (windows, columns)."""
        noise = self._noise_power
        bins = _frequency_bins(self.moving.shape[2])
        spectra = self._power_spectra()
        in_bands = spectra @ bins.bands
        total_bands = in_bands[:, 0]
        vertical_bands = in_bands[:, 1]
        shares = spectra + noise / len(bins.log_frequency)
        shares /= np.einsum("nkf->nk", shares)[:, :, None]
        total_shares = shares[:, 0]

        vertical_energy = self.vertical * self.vertical
        jerk_energy = square_sum(self._jerk)
        total_power = mean_over_time(self.energy)
        vertical_power = mean_over_time(vertical_energy)
        powers = [
            total_power,
            vertical_power,
            total_power - vertical_power,
            mean_over_time(jerk_energy),
            jerk_energy.max(axis=1),
            self.energy.max(axis=1),
            vertical_bands,
            total_bands - vertical_bands,
        ]
        levels = self.level(np.maximum(np.column_stack(powers), 0))
        typical_jerk = mean_over_time(self.level(jerk_energy))
        typical_energy = mean_over_time(self.level(self.energy))

        spectral_centres = shares @ bins.log_frequency
        peak_shares = shares.max(axis=2)
        spectral_entropy = -np.einsum("nf,nf->n", total_shares, np.log(total_shares))
        vertical_skew = np.arcsinh(mean_product(vertical_energy, self.vertical) / (vertical_power + noise) ** 1.5)
        vertical_kurtosis = np.log1p(mean_product(vertical_energy, vertical_energy) / (vertical_power + noise) ** 2)
        # 1 for movement along a line, a third for movement in all directions alike.
        linearity = np.einsum("nij,nij->n", self._covariance, self._covariance) / (total_power + noise) ** 2
        with_vertical = np.einsum("nij,nj->ni", self._covariance, self.up)
        slant = vector_lengths(with_vertical - vertical_power[:, None] * self.up) / (total_power + noise)
        return [
            levels,
            typical_jerk,
            typical_energy,
            spectral_centres,
            peak_shares,
            spectral_entropy,
            vertical_skew,
            vertical_kurtosis,
            linearity,
            slant,
            self._unevenness(jerk_energy),
        ]

    def axis_features(self) -> list[np.ndarray]:
        """What each axis, and each pair of axes, does. Each is (windows, 3)."""
        variance = np.einsum("nkk->nk", self._covariance)
        jerk_power = mean_product(self._jerk, self._jerk)
        spread = np.sqrt(variance + self._noise_power)
        pair_spread = spread[:, _FIRST_OF_PAIR] * spread[:, _SECOND_OF_PAIR]
        lagged = np.einsum("nit,njt->nij", self.moving[:, :, 1:], self.moving[:, :, :-1]) / self._jerk.shape[2]

        share_of_movement = self.level(variance) - self.level(variance.sum(axis=1, keepdims=True))
        share_of_jerk = self.level(jerk_power) - self.level(jerk_power.sum(axis=1, keepdims=True))
        skew = np.arcsinh(mean_product(self.moving * self.moving, self.moving) / spread**3)
        correlation = self._covariance[:, _FIRST_OF_PAIR, _SECOND_OF_PAIR] / pair_spread
        sense_of_circling = (lagged - lagged.transpose(0, 2, 1))[:, _FIRST_OF_PAIR, _SECOND_OF_PAIR] / pair_spread
        return [share_of_movement, share_of_jerk, skew, correlation, sense_of_circling]

"""Fitting the space in which animals look alike and behaviours do not."""

import numpy as np

from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.features import POSTURE

_LEAST_SPREAD = 0.05  # A descriptor that hardly varies must not be blown up.


def fit_whitening(movement: np.ndarray, resized: np.ndarray, labels: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """The (descriptors, dimensions) projection that shrinks the directions in which one behaviour varies.

    It varies by window, by animal and by body size. Every class counts alike, however many windows it has.

    Args:
        movement: (windows, descriptors).
        resized: The same, for the same movements made by a bigger or smaller animal.
        labels: (windows,) class numbers.
        animals: (windows,) animal numbers.
    """
    weights = 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    centred = movement - weights @ movement
    scale = np.maximum(np.sqrt(weights @ centred**2), _LEAST_SPREAD)
    standard = centred / scale

    by_window = less_class_means(standard, labels)
    by_animal = _animal_means(by_window, labels, animals)
    by_size = np.nan_to_num(resized - movement) / scale
    nuisance = (
        (by_window.T * weights) @ by_window
        + SETTINGS.animal_nuisance * by_animal.T @ by_animal / len(by_animal)
        + SETTINGS.size_nuisance * by_size.T @ by_size / len(by_size)
        + SETTINGS.shrinkage * np.eye(movement.shape[1])
    )
    whitening = whitening_of(nuisance)

    white = standard @ whitening
    _, axes_by_rising_variance = np.linalg.eigh((white.T * weights) @ white)
    principal = axes_by_rising_variance[:, -SETTINGS.dimensions :]
    return (whitening @ principal / scale[:, None]).astype(np.float32)


def whitening_of(covariance: np.ndarray) -> np.ndarray:
    """The projection after which this `covariance` is 1 in every direction."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(variances)


def descriptor_scale(descriptors: np.ndarray, posture_weight: float) -> np.ndarray:
    """What to divide each column of `descriptors` by. Posture's axes share one, and count `posture_weight` times."""
    scale = descriptors.std(axis=0) + _LEAST_SPREAD
    scale[POSTURE] = np.sqrt(np.square(scale[POSTURE]).mean()) / posture_weight
    return scale


def less_class_means(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each of `rows` less the mean of those with the same one of `labels`."""
    deviations = rows.copy()
    for label in np.unique(labels):
        deviations[labels == label] -= rows[labels == label].mean(axis=0)
    return deviations


def _animal_means(deviations: np.ndarray, labels: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """How each animal's way of doing each behaviour differs from all animals', after a row of zeros."""
    means = [np.zeros(deviations.shape[1])]
    for label in np.unique(labels):
        for animal in np.unique(animals[labels == label]):
            rows = (labels == label) & (animals == animal)
            if rows.sum() >= SETTINGS.windows_to_show_class:
                means.append(deviations[rows].mean(axis=0))
    return np.array(means)

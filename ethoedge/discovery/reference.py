"""The known behaviours, as labelled points in a space where animals look alike and behaviours do not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ethoedge.discovery.neighbours import among_themselves, reach, residuals, shift, squared_distances
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.signals.features import ENERGY, POSTURE, describe
from ethoedge.signals.spec import SignalSpec

HDR_MASS = 0.95
_ANIMAL_SHIFT = 0.3  # Another animal doing the same thing typically lies this far to one side.
_ONE_SIDED = (1 + HDR_MASS) / 2
MAX_POINTS = 600
_MAX_DIMENSIONS = 40
_NEIGHBOURS = 5
_SHIFT_NEIGHBOURS = 15
_ENOUGH = 10  # windows of a class that make an animal count as having shown it
_POSTURE_WEIGHT, _STILL_G = 7.0, 0.15
_ANIMAL_WEIGHT, _SIZE_WEIGHT, _SHRINKAGE = 1.0, 4.0, 0.3


@dataclass
class Reference:
    descriptors: np.ndarray
    labels: np.ndarray
    mean: np.ndarray
    projection: np.ndarray  # A unit is the typical distance to another animal's windows of the same behaviour.
    radii: np.ndarray  # by class: the reach that holds HDR_MASS of another animal's windows
    usual: np.ndarray  # percentiles of a known window's distance to the nearest point of another animal

    @cached_property
    def points(self) -> np.ndarray:
        return self.embed(self.descriptors)

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """Points that do not depend on how the tag is worn."""
        return (descriptors[:, ENERGY:].astype(np.float32) - self.mean) @ self.projection

    def embed_with_posture(self, descriptors: np.ndarray) -> np.ndarray:
        """Points for comparing one tag with itself. Posture counts for more the stiller the animal is."""
        values = descriptors.astype(np.float32)
        weight = _POSTURE_WEIGHT / (1 + np.exp(values[:, ENERGY, None]) / _STILL_G)
        return np.concatenate([self.embed(values), values[:, POSTURE] * weight], 1)

    def complete(self, descriptors: np.ndarray) -> np.ndarray:
        """Lend a window with no GPS fix the speed of the known window that moves most like it."""
        if not (unknown := np.isnan(descriptors[:, -1])).any():
            return descriptors
        descriptors = descriptors.copy()
        descriptors[unknown, -1] = 0
        direction = self.projection[-1] / (np.linalg.norm(self.projection[-1]) + 1e-9)
        flat = [p - np.outer(p @ direction, direction) for p in (self.embed(descriptors[unknown]), self.points)]
        descriptors[unknown, -1] = self.descriptors[squared_distances(*flat).argmin(1), -1]
        return descriptors

    def novelty(self, points: np.ndarray) -> np.ndarray:
        """The share of a new animal's known windows that lie nearer to the reference than each point does."""
        distance = np.sqrt(squared_distances(points, self.points).min(1))
        return np.interp(distance, self.usual, np.linspace(0, 1, len(self.usual))).astype(np.float32)

    def shift(self, points: np.ndarray) -> float:
        return shift(points, self.points, _SHIFT_NEIGHBOURS)

    def containment(self, points: np.ndarray) -> tuple[float, int]:
        """The two-way containment of a group in its best-matching class, and the class nearest to it.

        A region is bounded by nearest-neighbour density, so it needs no projection to two dimensions. In many
        dimensions that alone lets a scattered class cover everything, so it also ends where its points end
        along the direction in which the two differ.
        """
        own_radius = np.quantile(reach(among_themselves(points), min(_NEIGHBOURS, len(points) - 1)), HDR_MASS)
        shares, closeness = [], {}
        for label in np.unique(self.labels).tolist():
            known = self.points[self.labels == label]
            distances, direction = squared_distances(points, known), residuals(points, known, _SHIFT_NEIGHBOURS).mean(0)
            allowance = _ANIMAL_SHIFT * np.linalg.norm(direction)
            reaches, along, known_along = reach(distances, _NEIGHBOURS), points @ direction, known @ direction
            inside = (reaches <= self.radii[label]) & (along <= np.quantile(known_along, _ONE_SIDED) + allowance)
            around = (reach(distances.T, _NEIGHBOURS) <= own_radius) & (
                known_along >= np.quantile(along, 1 - _ONE_SIDED)
            )
            shares += [inside.mean(), around.mean()]
            closeness[label] = float(np.median(reaches))
        return min(1.0, float(max(shares)) / HDR_MASS), min(closeness, key=closeness.__getitem__)


def _resized(spec: SignalSpec, windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same movements by a bigger or smaller animal, on a tag with a slightly different zero."""
    moved, motion = windows.copy(), windows[:, : spec.motion_channels]
    mean = motion.mean(2, keepdims=True)
    offset = rng.normal(0, 0.03, mean.shape)
    moved[:, : spec.motion_channels] = mean + offset + (motion - mean) * rng.lognormal(0, 0.3, (len(windows), 1, 1))
    return moved


def _whitening(rows: np.ndarray, resized: np.ndarray, labels: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """Shrink the directions in which one behaviour varies: by window, by animal and by body size."""
    weights = 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    scale = np.maximum(np.sqrt(weights @ (rows - weights @ rows) ** 2), 0.05)
    standard = (rows - weights @ rows) / scale
    within, by_animal = standard.copy(), [np.zeros(rows.shape[1])]
    for label in np.unique(labels):
        of_class = labels == label
        within[of_class] -= standard[of_class].mean(0)
        shown = [of_class & (animals == animal) for animal in np.unique(animals[of_class])]
        by_animal += [within[mine].mean(0) for mine in shown if mine.sum() >= _ENOUGH]
    between, by_size = np.array(by_animal), np.nan_to_num(resized - rows) / scale
    nuisance = (
        (within.T * weights) @ within
        + _ANIMAL_WEIGHT * between.T @ between / len(between)
        + _SIZE_WEIGHT * by_size.T @ by_size / len(by_size)
        + _SHRINKAGE * np.eye(rows.shape[1])
    )
    variances, axes = np.linalg.eigh(nuisance)
    whitening = axes / np.sqrt(variances)
    white = standard @ whitening
    principal = np.linalg.eigh((white.T * weights) @ white)[1][:, -_MAX_DIMENSIONS:]
    return (whitening @ principal / scale[:, None]).astype(np.float32)


def fit_reference(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int
) -> Reference:
    rng = np.random.default_rng(0)
    kept = spread_evenly(labels, animals, MAX_POINTS, rng)
    windows, labels, animals = windows[kept].astype(np.float32), labels[kept], animals[kept]
    descriptors = describe(spec, windows)
    for label in np.unique(labels[unknown := np.isnan(descriptors[:, -1])]):
        speeds = descriptors[(labels == label) & ~unknown, -1]
        descriptors[(labels == label) & unknown, -1] = np.median(speeds) if len(speeds) else 0
    rows = descriptors[:, ENERGY:]
    projection = _whitening(rows, describe(spec, _resized(spec, windows, rng))[:, ENERGY:], labels, animals)

    distances = among_themselves((rows - rows.mean(0)) @ projection)
    same_class, other_animal = labels[:, None] == labels, animals[:, None] != animals
    seen_elsewhere = (same_class & other_animal).sum(1) >= _NEIGHBOURS
    distances[~other_animal & seen_elsewhere[:, None]] = np.inf
    reaches = reach(np.where(same_class, distances, np.inf), _NEIGHBOURS)
    finite = np.isfinite(reaches)  # A class of very few windows has no spread of its own.
    unit = max(float(np.median(reaches[finite] if finite.any() else np.sqrt(distances.min(1)))), 1e-3)
    radii = np.full(classes, 1.5, np.float32)
    for label in np.unique(labels[finite]):
        radii[label] = np.quantile(reaches[finite & (labels == label)], HDR_MASS) / unit
    usual = np.quantile(np.sqrt(distances.min(1)), np.linspace(0, 1, 101)) / unit
    return Reference(
        descriptors,
        labels.astype(np.int16),
        rows.mean(0),
        projection / np.float32(unit),
        radii,
        usual.astype(np.float32),
    )

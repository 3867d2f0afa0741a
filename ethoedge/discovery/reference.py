"""The known behaviours, as labelled points in a space where animals look alike and behaviours do not."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import among_themselves, least_distances, reach, residuals, shift, squared_distances
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.transitions import find_transitions, splice_transitions
from ethoedge.discovery.whitening import fit_whitening
from ethoedge.signals.features import ENERGY, LATEST_FIX, MOVEMENT, POSTURE, describe
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.variation import amplified

# The columns of what `embed_with_posture` gives.
MOVEMENT_PART = slice(None, -3)
POSTURE_PART = slice(-3, None)

_ZERO_SPREAD = 0.03  # how a tag's zero differs, when the effect of body size is simulated
_LOG_SIZE_SPREAD = 0.3
_LEAST_UNIT = 1e-3
_RADIUS_WITHOUT_SPREAD = 1.5  # for a class of very few windows
_PERCENTILES = 101


class Containment(NamedTuple):
    """How a group of windows lies among the known behaviours."""

    share: float  # 0 is apart from them all, and 1 is within one
    nearest: int  # a class number


@dataclass
class Reference:
    """Labelled windows, and the projection that makes points of descriptors. Distances: see `DiscoverySettings`."""

    descriptors: np.ndarray  # (points, descriptors)
    labels: np.ndarray  # (points,) class numbers
    mean: np.ndarray  # (movement descriptors,)
    projection: np.ndarray  # (movement descriptors, dimensions)
    radii: np.ndarray  # (classes,): the reach within which most of another animal's windows lie
    usual: np.ndarray  # (101,): percentiles of a known window's distance to the nearest point of another animal
    transitions: np.ndarray  # (windows, descriptors) in which one known behaviour turns into another
    more_descriptors: np.ndarray  # (windows, descriptors): labelled too, but only for the survey, which needs many
    more_labels: np.ndarray  # (windows,)
    unlabelled: np.ndarray  # (windows, descriptors) of the same animals, in stretches that nobody labelled

    @cached_property
    def points(self) -> np.ndarray:
        """The labelled windows, as (points, dimensions)."""
        return self.embed(self.descriptors)

    def known_windows(self) -> tuple[np.ndarray, np.ndarray]:
        """Every labelled window's descriptors, as float32, and its class number."""
        descriptors = np.concatenate([self.descriptors, self.more_descriptors], dtype=np.float32)
        return descriptors, np.concatenate([self.labels, self.more_labels]).astype(int)

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """From `descriptors` to (windows, dimensions) points that do not depend on how the tag is worn."""
        return (descriptors[:, MOVEMENT].astype(np.float32) - self.mean) @ self.projection

    def embed_with_posture(self, descriptors: np.ndarray) -> np.ndarray:
        """From `descriptors` to (windows, dimensions + 3) points, for comparing one tag with itself.

        Posture counts for more the stiller the animal is.
        """
        values = descriptors.astype(np.float32)
        movement_g = np.exp(values[:, ENERGY, None])
        weight = SETTINGS.posture_weight / (1 + movement_g / SETTINGS.still_g)
        return np.concatenate([self.embed(values), values[:, POSTURE] * weight], axis=1)

    def complete(self, descriptors: np.ndarray) -> np.ndarray:
        """`descriptors` with no NaN: a window with no fix borrows that of the known window that moves most like it."""
        unknown = np.isnan(descriptors[:, LATEST_FIX])
        if not unknown.any():
            return descriptors
        descriptors = descriptors.copy()
        descriptors[unknown, LATEST_FIX] = 0
        fix_direction = self.projection[LATEST_FIX] / (np.linalg.norm(self.projection[LATEST_FIX]) + 1e-9)
        asked = _without_direction(self.embed(descriptors[unknown]), fix_direction)
        known = _without_direction(self.points, fix_direction)
        nearest = squared_distances(asked, known).argmin(axis=1)
        descriptors[unknown, LATEST_FIX] = self.descriptors[nearest, LATEST_FIX]
        return descriptors

    def novelty(self, points: np.ndarray) -> np.ndarray:
        """For each of `points`, the share of a new animal's known windows that lie nearer to the reference."""
        distance = np.sqrt(least_distances(points, self.points))
        return np.interp(distance, self.usual, np.arange(len(self.usual)) / (len(self.usual) - 1)).astype(np.float32)

    def shift(self, points: np.ndarray) -> float:
        """How far a group of `points` lies to one side of the known behaviours."""
        return shift(points, self.points, SETTINGS.shift_neighbours)

    def containment(self, points: np.ndarray) -> Containment:
        """The two-way containment of a group of `points` in its best-matching class, and the class nearest to it.

        A region is bounded by nearest-neighbour density, so it needs no projection to two dimensions. In many
        dimensions that alone lets a scattered class cover everything, so it also ends where its points end
        along the direction in which the two differ.
        """
        neighbours = SETTINGS.region_neighbours
        own_reach = reach(among_themselves(points), min(neighbours, len(points) - 1))
        own_radius = np.quantile(own_reach, SETTINGS.region_mass)
        one_sided_mass = (1 + SETTINGS.region_mass) / 2

        shares = []
        distance_to_class = {}
        for label in np.unique(self.labels).tolist():
            known = self.points[self.labels == label]
            distances = squared_distances(points, known)
            reach_to_known = reach(distances, neighbours)
            distance_to_class[label] = float(np.median(reach_to_known))

            outwards = residuals(points, known, SETTINGS.shift_neighbours).mean(axis=0)
            group_along = points @ outwards
            known_along = known @ outwards
            known_ends = np.quantile(known_along, one_sided_mass) + SETTINGS.animal_shift * np.linalg.norm(outwards)
            group_begins = np.quantile(group_along, 1 - one_sided_mass)

            group_in_known = (reach_to_known <= self.radii[label]) & (group_along <= known_ends)
            known_in_group = (reach(distances.T, neighbours) <= own_radius) & (known_along >= group_begins)
            shares += [group_in_known.mean(), known_in_group.mean()]
        return Containment(
            share=min(1.0, float(max(shares)) / SETTINGS.region_mass),
            nearest=min(distance_to_class, key=lambda label: distance_to_class[label]),
        )


def _without_direction(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return points - np.outer(points @ direction, direction)


def fit_bare_reference(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int
) -> Reference:
    """What `fit_reference` gives for the same arguments, less the further windows that only a survey uses."""
    rng = np.random.default_rng(0)
    kept = _even_sample(labels, animals, rng)
    return _fit_space(spec, windows[kept].astype(np.float32), labels[kept], animals[kept], classes, rng)


def fit_reference(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int
) -> Reference:
    """Make a reference from an even sample of labelled windows.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples), each animal's in time order.
        labels: (windows,) class numbers; -1 is unlabelled or mixed.
        animals: (windows,) animal numbers.
        classes: How many classes there are, whether or not each has windows.
    """
    rng = np.random.default_rng(0)
    kept = _even_sample(labels, animals, rng)
    reference = _fit_space(spec, windows[kept].astype(np.float32), labels[kept], animals[kept], classes, rng)

    def described(chosen: np.ndarray) -> np.ndarray:
        if not len(chosen):
            return reference.transitions
        return reference.complete(describe(spec, chosen.astype(np.float32))).astype(np.float16)

    real = rng.permutation(np.flatnonzero(find_transitions(labels, animals)))[: SETTINGS.real_transitions]
    spliced = splice_transitions(spec, windows[kept], labels[kept], animals[kept], rng)
    more = np.setdiff1d(np.flatnonzero(labels >= 0), kept)
    if len(more):
        more = more[spread_evenly(labels[more], animals[more], SETTINGS.known_windows - len(kept), rng)]
    unlabelled = rng.permutation(np.flatnonzero(_inside_unlabelled_runs(labels)))[: SETTINGS.unlabelled_windows]
    return replace(
        reference,
        transitions=described(np.concatenate([windows[real], spliced])),
        more_descriptors=described(windows[more]),
        more_labels=labels[more].astype(np.int16),
        unlabelled=described(windows[unlabelled]),
    )


def _even_sample(labels: np.ndarray, animals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    labelled = np.flatnonzero(labels >= 0)
    return labelled[spread_evenly(labels[labelled], animals[labelled], SETTINGS.reference_points, rng)]


def _inside_unlabelled_runs(labels: np.ndarray) -> np.ndarray:
    """A window next to a labelled one is likely to be partly of that behaviour."""
    is_unlabelled = np.pad(labels < 0, 1, constant_values=True)
    return is_unlabelled[:-2] & is_unlabelled[1:-1] & is_unlabelled[2:]


def _fit_space(
    spec: SignalSpec,
    windows: np.ndarray,
    labels: np.ndarray,
    animals: np.ndarray,
    classes: int,
    rng: np.random.Generator,
) -> Reference:
    """A reference of just these windows."""
    descriptors = describe(spec, windows)
    _fill_missing_fixes(descriptors, labels)
    movement = descriptors[:, MOVEMENT]
    mean = movement.mean(axis=0)
    resized = describe(spec, _resized(spec, windows, rng))[:, MOVEMENT]
    projection = fit_whitening(movement, resized, labels, animals)

    distances = _distances_across_animals((movement - mean) @ projection, labels, animals)
    to_nearest = np.sqrt(distances.min(axis=1))
    same_class = labels[:, None] == labels
    to_own_class = reach(np.where(same_class, distances, np.inf), SETTINGS.region_neighbours)
    has_spread = np.isfinite(to_own_class)  # A class of very few windows has none of its own.
    unit = max(float(np.median(to_own_class[has_spread] if has_spread.any() else to_nearest)), _LEAST_UNIT)

    radii = np.full(classes, _RADIUS_WITHOUT_SPREAD, np.float32)
    for label in np.unique(labels[has_spread]):
        radii[label] = np.quantile(to_own_class[has_spread & (labels == label)], SETTINGS.region_mass) / unit
    usual = np.quantile(to_nearest, np.linspace(0, 1, _PERCENTILES)) / unit
    return Reference(
        descriptors=descriptors,
        labels=labels.astype(np.int16),
        mean=mean,
        projection=projection / np.float32(unit),
        radii=radii,
        usual=usual.astype(np.float32),
        transitions=descriptors[:0].astype(np.float16),
        more_descriptors=descriptors[:0].astype(np.float16),
        more_labels=np.empty(0, np.int16),
        unlabelled=descriptors[:0].astype(np.float16),
    )


def _fill_missing_fixes(descriptors: np.ndarray, labels: np.ndarray) -> None:
    """Give a window with no fix its class's median."""
    unknown = np.isnan(descriptors[:, LATEST_FIX])
    for label in np.unique(labels[unknown]):
        fixes = descriptors[(labels == label) & ~unknown, LATEST_FIX]
        descriptors[(labels == label) & unknown, LATEST_FIX] = np.median(fixes) if len(fixes) else 0


def _resized(spec: SignalSpec, windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same movements by a bigger or smaller animal, on a tag with a slightly different zero."""
    offsets = rng.normal(0, _ZERO_SPREAD, (len(windows), len(spec.layout.continuous_channels), 1))
    gains = rng.lognormal(0, _LOG_SIZE_SPREAD, (len(windows), 1, 1))
    return amplified(spec, windows, gains, offsets)


def _distances_across_animals(points: np.ndarray, labels: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """Squared distances as a new animal would meet them: its own windows count only where no other shows the class."""
    distances = among_themselves(points)
    same_class = labels[:, None] == labels
    same_animal = animals[:, None] == animals
    shown_by_others = (same_class & ~same_animal).sum(axis=1) >= SETTINGS.region_neighbours
    distances[same_animal & shown_by_others[:, None]] = np.inf
    return distances

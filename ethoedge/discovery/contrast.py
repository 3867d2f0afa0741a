"""Contrast: how much more common something is among unlabelled windows than among the labelled ones.

Random trees divide the windows, and each node counts both kinds. A window's contrast is the unlabelled share where it
lands, without its own animal, so that one animal's quirk scores less. 0.5 means equally common.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_HERD_CLASS = 0
_TINY = 1e-6
_TREES_AT_ONCE = 2  # A level of these takes a few milliseconds and megabytes.
_KNOWN_FOLD = SETTINGS.contrast_folds  # follows the herd's folds


class HerdWindows(NamedTuple):
    """Windows of the herd, to score."""

    descriptors: np.ndarray  # (windows, descriptors)
    tag_numbers: np.ndarray  # (windows,)
    counted: np.ndarray  # (windows,) mask; the others are scored, and are no evidence themselves


class Contrasts(NamedTuple):
    """From 0 to 1."""

    of_windows: np.ndarray  # (windows,) of the herd
    of_classes: np.ndarray  # (classes,): the median of each one's labelled windows


class _Points(NamedTuple):
    """The known windows, then the herd's. Each array but `values` is (points,)."""

    values: np.ndarray  # (points, descriptors)
    classes: np.ndarray  # what the trees try to part: the herd, and each known behaviour
    folds: np.ndarray
    weights: np.ndarray


class _Level(NamedTuple):
    """One level of several trees. Each array has an entry for each point in each tree that reaches it."""

    entries: np.ndarray  # tree * points + point
    points: np.ndarray
    nodes: np.ndarray
    node_count: int


def herd_contrast(reference: Reference, herd: HerdWindows, rng: np.random.Generator) -> Steps[Contrasts]:
    """What the rest of the `herd` does more than the `reference` shows. `rng` grows the trees."""
    known, labels = reference.known_windows()
    transition_labels = np.full(len(reference.transitions), labels.max() + 1)  # They are one class more.
    everything_known = np.concatenate([known, reference.transitions])
    return (yield from measure_contrast(everything_known, np.concatenate([labels, transition_labels]), herd, rng))


def unlabelled_contrast(
    reference: Reference, descriptors: np.ndarray, rng: np.random.Generator
) -> Steps[Contrasts | None]:
    """What the training animals did mostly while nobody labelled them; None if they had little such time.

    Both sides are the same animals on the same tags, so no difference between animals can raise this contrast.

    Args:
        reference: Holds both sides.
        descriptors: (windows, descriptors) of the herd, which are only scored.
        rng: Grows the trees.
    """
    count = len(reference.unlabelled)
    if count < SETTINGS.least_unlabelled_windows:
        return None
    is_herd = np.arange(count + len(descriptors)) >= count
    windows = HerdWindows(np.concatenate([reference.unlabelled, descriptors]), is_herd.astype(int), counted=~is_herd)
    contrasts = yield from herd_contrast(reference, windows, rng)
    return contrasts._replace(of_windows=contrasts.of_windows[is_herd])


def measure_contrast(
    known: np.ndarray, labels: np.ndarray, herd: HerdWindows, rng: np.random.Generator
) -> Steps[Contrasts]:
    """The contrast of the herd's windows, and of each known class.

    Args:
        known: (windows, descriptors) of the labelled animals.
        labels: (windows,): their class numbers.
        herd: Each window is scored by the counted ones of the other tags.
        rng: Grows the trees.
    """
    # By the root of their counts, rare behaviours and quiet tags are heard and do not take over.
    total = herd.counted.sum()
    tag_sizes = np.bincount(herd.tag_numbers, herd.counted)
    herd_weights = herd.counted / np.sqrt(np.maximum(tag_sizes, 1))[herd.tag_numbers]
    known_weights = 1 / np.sqrt(np.bincount(labels))[labels]
    points = _Points(
        values=np.concatenate([known, herd.descriptors], dtype=np.float32),
        classes=np.concatenate([labels + 1, np.full(len(herd_weights), _HERD_CLASS)]),
        folds=np.concatenate([np.full(len(known), _KNOWN_FOLD), herd.tag_numbers % SETTINGS.contrast_folds]),
        weights=total * np.concatenate([known_weights / known_weights.sum(), herd_weights / herd_weights.sum()]),
    )
    prior = SETTINGS.contrast_prior * np.sqrt(max(1, total / len(known)))

    shares = yield from _herd_shares(points, prior, rng)
    of_classes = np.zeros(labels.max() + 1)
    for label in np.unique(labels):
        of_classes[label] = np.median(shares[: len(known)][labels == label])
    return Contrasts(of_windows=shares[len(known) :], of_classes=of_classes)


def _herd_shares(points: _Points, prior: float, rng: np.random.Generator) -> Steps[np.ndarray]:
    """Each point's contrast. A node's estimate starts from its parent's, which counts as `prior` windows."""
    count = len(points.weights)
    fold_count = _KNOWN_FOLD + 1
    fold_shares = np.bincount(points.folds, points.weights, fold_count)
    fold_shares[_KNOWN_FOLD] = 0
    other_shares = np.maximum(1 - fold_shares / fold_shares.sum(), _TINY)

    total = np.zeros(count)
    for _ in range(SETTINGS.contrast_trees // _TREES_AT_ONCE):
        estimates = np.full(_TREES_AT_ONCE * count, 0.5)
        for level in _grow_trees(points, rng):
            folds = points.folds[level.points]
            cells = level.nodes * fold_count + folds
            by_fold = np.bincount(cells, points.weights[level.points], level.node_count * fold_count)
            by_fold = by_fold.reshape(level.node_count, fold_count)
            known = by_fold[:, _KNOWN_FOLD].copy()
            by_fold[:, _KNOWN_FOLD] = 0
            other_folds = (by_fold.sum(axis=1, keepdims=True) - by_fold) / other_shares
            others = other_folds.ravel()[cells]
            from_parent = prior * estimates[level.entries]
            estimates[level.entries] = (others + from_parent) / (others + known[level.nodes] + prior)
            yield
        total += estimates.reshape(_TREES_AT_ONCE, count).sum(axis=0)
    return total / SETTINGS.contrast_trees


def _grow_trees(points: _Points, rng: np.random.Generator) -> Iterator[_Level]:
    """Extremely randomised trees (Geurts et al., 2006), a level at a time."""
    count = len(points.weights)
    entries = np.arange(_TREES_AT_ONCE * count)
    nodes = entries // count
    node_count = _TREES_AT_ONCE
    for _ in range(SETTINGS.contrast_depth):
        yield _Level(entries=entries, points=entries % count, nodes=nodes, node_count=node_count)
        sizes = np.bincount(nodes, minlength=node_count)
        splitting = sizes >= SETTINGS.least_to_split
        if not splitting.any():
            return
        going_on = np.flatnonzero(splitting[nodes])
        entries = entries[going_on[np.argsort(nodes[going_on], kind="stable")]]
        sizes = sizes[splitting]
        nodes = np.repeat(np.arange(len(sizes)), sizes)
        nodes = 2 * nodes + _best_sides(points, entries % count, nodes, sizes, rng)
        node_count = 2 * len(sizes)


def _best_sides(
    points: _Points, rows: np.ndarray, nodes: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Which side of its node each row goes to: the best, by Gini, of a few random cuts. Rows come node by node."""
    node_count = len(sizes)
    class_count = int(points.classes.max()) + 1
    width = points.values.shape[1]
    node_starts = np.cumsum(sizes) - sizes
    left_cells = 2 * nodes * class_count + points.classes[rows]
    weights = points.weights[rows]

    best_purity = np.full(node_count, -1.0)
    best_sides = np.zeros(len(rows), bool)
    for _ in range(SETTINGS.cuts_tried):
        columns = rng.integers(width, size=node_count)
        values = points.values.ravel()[rows * width + columns.repeat(sizes)]
        lowest = np.minimum.reduceat(values, node_starts)
        highest = np.maximum.reduceat(values, node_starts)
        sides = values > (lowest + (highest - lowest) * rng.random(node_count)).repeat(sizes)
        counts = np.bincount(left_cells + sides * class_count, weights, node_count * 2 * class_count)
        counts = counts.reshape(node_count, 2, class_count)
        purity = (np.square(counts).sum(axis=2) / (counts.sum(axis=2) + 1e-9)).sum(axis=1)
        better = purity > best_purity
        best_purity[better] = purity[better]
        best_sides = np.where(better.repeat(sizes), sides, best_sides)
    return best_sides

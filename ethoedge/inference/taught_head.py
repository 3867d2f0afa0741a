"""How taught behaviours compete with the trained ones, with no retraining."""

import numpy as np

from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.whitening import descriptor_scale, less_class_means, whitening_of

_RIDGE = 1.0
_LEAST_SPREAD = 0.05
_POSTURE_WEIGHT = 1.5
_SHRINKAGE = 0.2
_LEAST_SCORE = 0.2  # Far from every example all scores fade, and the highest means nothing.
_SELF_TRAINING_ROUNDS = 3
_SURE_LEAD = 0.1  # over the best trained behaviour, for an unlabelled window to become an example
_MOST_ADDED = 150


class _KernelRidge:
    """Scores for each column, in a space where the windows of one column lie about 1 from their mean."""

    def __init__(self, descriptors: np.ndarray, columns: np.ndarray) -> None:
        sizes = np.bincount(columns)
        self._projection = _whitening(descriptors, columns, weights=1 / sizes[columns])
        self._points = descriptors @ self._projection
        # A larger class gets a larger ridge, so that all classes weigh alike.
        ridge = _RIDGE * sizes[columns] * np.count_nonzero(sizes) / len(columns)
        targets = np.eye(len(sizes))[columns]
        self._weights = np.linalg.solve(self._kernel(descriptors) + np.diag(ridge), targets).astype(np.float32)

    def _kernel(self, descriptors: np.ndarray) -> np.ndarray:
        return np.exp(squared_distances(descriptors @ self._projection, self._points) / np.float32(-2))

    def scores(self, descriptors: np.ndarray) -> np.ndarray:
        """From `descriptors` to (windows, columns), none below 0."""
        return np.maximum(self._kernel(descriptors.astype(np.float32)) @ self._weights, 0)


def _whitening(descriptors: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The reference's own space will not do: it was fitted before anyone knew what sets the new behaviour apart."""
    scale = descriptor_scale(descriptors, _POSTURE_WEIGHT)
    within = less_class_means(descriptors / scale, columns)
    whitening = whitening_of((within.T * weights) @ within / weights.sum() + _SHRINKAGE * np.eye(len(scale)))
    spread = max(np.sqrt((within @ whitening).var(axis=0).sum()), _LEAST_SPREAD)
    return (whitening / scale[:, None] / spread).astype(np.float32)


class TaughtHead:
    """Kernel ridge regression over movement and posture.

    Args:
        reference: What `with_lessons` gave.
        trained_points: How many of its points came from training.
    """

    def __init__(self, reference: Reference, trained_points: int) -> None:
        self._taught_labels, taught_columns = np.unique(reference.labels[trained_points:], return_inverse=True)
        # Examples given to a known name are a class of their own here, so that they win only near themselves.
        trained_columns = reference.labels[:trained_points].astype(int) + len(self._taught_labels)
        columns = np.concatenate([trained_columns, taught_columns])
        descriptors = reference.descriptors.astype(np.float32)
        self._ridge = _KernelRidge(descriptors, columns)

        # If the training animals did it too, their examples teach the behaviour apart from who does it.
        unlabelled = reference.unlabelled.astype(np.float32)
        for _ in range(_SELF_TRAINING_ROUNDS):
            taught, best_trained = self._scores(unlabelled)
            sure = np.flatnonzero(taught.max(axis=1) > best_trained[:, 0] + _SURE_LEAD)[:_MOST_ADDED]
            if not len(sure):
                break
            added_columns = taught[sure].argmax(axis=1)
            self._ridge = _KernelRidge(np.vstack([descriptors, unlabelled[sure]]), np.append(columns, added_columns))

    def _scores(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each taught behaviour's, (windows, taught), and the best trained one's, (windows, 1)."""
        taught, trained = np.hsplit(self._ridge.scores(descriptors), [len(self._taught_labels)])
        return taught, trained.max(axis=1, keepdims=True, initial=_LEAST_SCORE)

    def overrule(self, chances: np.ndarray, descriptors: np.ndarray) -> None:
        """Give a taught behaviour the windows where it beats every trained one. Elsewhere the network's choice stands.

        Args:
            chances: (windows, trained and taught classes), changed in place.
            descriptors: (windows, descriptors).
        """
        taught, best_trained = self._scores(descriptors)
        shares = taught / (taught + best_trained)

        best_share = shares.max(axis=1)
        won = np.flatnonzero(best_share > 0.5)
        chances[won] *= 1 - best_share[won, None]
        chances[won, self._taught_labels[shares[won].argmax(axis=1)]] += best_share[won]

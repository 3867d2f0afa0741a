"""How strongly a group of a herd's windows speaks for a new behaviour. docs/discovery.md has the formula."""

import math
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.contrast import Contrasts, HerdWindows
from ethoedge.discovery.neighbours import averaging, nth_smallest, squared_distances
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_EVEN = 0.5  # the contrast of what is equally common on both sides
_ROWS_AT_ONCE = 32
_LEAST_SHIFT = 1e-3


class Placement(NamedTuple):
    """Where windows lie among the known ones, in the herd's space."""

    residuals: np.ndarray  # (windows, dimensions): the step to each from its nearest known windows
    nearest: np.ndarray  # (windows,) class numbers


def place_among_known(points: np.ndarray, known: np.ndarray, labels: np.ndarray) -> Steps[Placement]:
    """Compare the herd's `points` with the `known` ones. Those past the last of `labels` are transitions."""
    residuals = []
    nearest = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        part = points[start : start + _ROWS_AT_ONCE]
        distances = squared_distances(part, known)
        residuals.append(part - averaging(distances, nth_smallest(distances, SETTINGS.known_neighbours)) @ known)
        nearest.append(labels[distances[:, : len(labels)].argmin(axis=1)])
        yield
    return Placement(residuals=np.concatenate(residuals), nearest=np.concatenate(nearest))


class GroupScorer:
    """Scores any group of the herd's windows. Above 0, a group is likelier to be new than most known ones are.

    Args:
        herd: The windows that groups are made of.
        placement: Of those windows.
        in_herd: Their contrast between the herd and the labelled windows; None for a herd of one.
        left_unlabelled: Their contrast between the training animals' unlabelled and labelled windows, if any.
    """

    def __init__(
        self, herd: HerdWindows, placement: Placement, in_herd: Contrasts | None, left_unlabelled: Contrasts | None
    ) -> None:
        self._herd = herd
        self._placement = placement
        self._in_herd = in_herd
        self._left_unlabelled = left_unlabelled

    def contrast(self, rows: np.ndarray) -> float | None:
        """The mean contrast of these `rows` with the labelled windows."""
        return None if self._in_herd is None else float(self._in_herd.of_windows[rows].mean())

    def score(self, rows: np.ndarray, bout_share: float, windows_by_tag: np.ndarray) -> float:
        """The sum of the signs that a group is new.

        Args:
            rows: Its windows.
            bout_share: The share of its windows that follow another of them.
            windows_by_tag: How many windows each tag gave it.
        """
        shift = self._placement.residuals[rows].mean(axis=0)
        tags_in_effect = windows_by_tag.sum() ** 2 / np.square(windows_by_tag).sum()
        return (
            SETTINGS.herd_weight * self._more_in_herd(rows)
            + SETTINGS.unlabelled_weight * self._more_where_unlabelled(rows)
            + SETTINGS.shift_weight * math.log(np.linalg.norm(shift) + _LEAST_SHIFT)
            + SETTINGS.bout_weight * min(bout_share, SETTINGS.full_bout_share)
            + SETTINGS.tags_weight * math.log(min(tags_in_effect, SETTINGS.enough_tags))
            - SETTINGS.variant_weight * self._share_in_place_of_known(rows, shift)
            - SETTINGS.ordinary_score
        )

    def _more_in_herd(self, rows: np.ndarray) -> float:
        """Contrast counts only beyond that of all its animals do, and that of its nearest known behaviours."""
        if self._in_herd is None:
            return 0.0
        for_class = self._of_nearest_classes(self._in_herd, rows) - SETTINGS.usual_known_contrast
        return float(self._in_herd.of_windows[rows].mean()) - self._of_same_tags(self._in_herd, rows) - for_class

    def _more_where_unlabelled(self, rows: np.ndarray) -> float:
        """This never counts against a group, since the training animals need not have done it."""
        contrasts = self._left_unlabelled
        if contrasts is None:
            return 0.0
        expected = max(_EVEN, self._of_same_tags(contrasts, rows), self._of_nearest_classes(contrasts, rows))
        return max(0.0, float(contrasts.of_windows[rows].mean()) - expected)

    def _share_in_place_of_known(self, rows: np.ndarray, shift: np.ndarray) -> float:
        """Animals that do something new still do its nearest known behaviour. If not, it may be their way of that."""
        tags = self._herd.tag_numbers
        nearest = self._placement.nearest
        is_usual = self._herd.counted & (nearest == np.bincount(nearest[rows]).argmax())
        is_usual &= self._placement.residuals @ shift < SETTINGS.usual_share_of_shift * (shift @ shift)
        is_usual[rows] = False
        in_bout = is_usual & np.append(is_usual[1:], False)  # A lone one may be only the edge of the group's own bout.
        usual = np.bincount(tags, in_bout)
        members = np.bincount(tags[rows], minlength=len(usual))
        lacks_usual = usual < np.maximum(SETTINGS.usual_per_member * members, SETTINGS.least_usual)
        return float(members[lacks_usual].sum() / len(rows))

    def _of_nearest_classes(self, contrasts: Contrasts, rows: np.ndarray) -> float:
        return float(contrasts.of_classes[self._placement.nearest[rows]].mean())

    def _of_same_tags(self, contrasts: Contrasts, rows: np.ndarray) -> float:
        """The mean contrast of the other windows of the tags that show the group."""
        is_other = self._herd.counted.copy()
        is_other[rows] = False
        tags = self._herd.tag_numbers
        sums = np.bincount(tags, contrasts.of_windows * is_other) + SETTINGS.tag_prior * _EVEN
        counts = np.bincount(tags, is_other) + SETTINGS.tag_prior
        return float((sums / counts)[tags[rows]].mean())


def strength(score: float, windows: int) -> float:
    """A `score` counts for more on more `windows`, but not without end: animals also differ in lasting ways."""
    return score * math.sqrt(1 / (1 / windows + 1 / SETTINGS.enough_windows))

"""A lame animal or a loose tag is unlike the herd in most of what it does. None of that is a new behaviour."""

import numpy as np

from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_WINDOWS_COMPARED = 1500
_ROWS_AT_ONCE = 32
_LEAST_TAGS = 3  # Of two, either could be the odd one.


def find_odd_tags(points: np.ndarray, tag_numbers: np.ndarray) -> Steps[np.ndarray]:
    """A (tags,) mask of those whose typical window lies much farther from all other tags' than is usual.

    Args:
        points: (windows, dimensions), a tag after another.
        tag_numbers: (windows,), with none missing.
    """
    tag_count = tag_numbers.max() + 1
    if tag_count < _LEAST_TAGS:
        return np.zeros(tag_count, bool)
    compared = slice(None, None, len(points) // _WINDOWS_COMPARED + 1)
    parts = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        distances = squared_distances(points[part], points[compared])
        distances[tag_numbers[part, None] == tag_numbers[compared]] = np.inf
        parts.append(np.sqrt(distances.min(axis=1)))
        yield
    to_others = np.concatenate(parts)
    typical = np.array([np.median(to_others[tag_numbers == tag]) for tag in range(tag_count)])
    return typical > SETTINGS.odd_ratio * np.median(typical)

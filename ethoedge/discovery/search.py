"""Both searches on one tag's memory. Discovery and its calibration each call this."""

from collections.abc import Callable, Iterator

import numpy as np

from ethoedge.discovery.change_search import find_changes
from ethoedge.discovery.far_search import find_far
from ethoedge.discovery.grouping import NovelGroup, Route
from ethoedge.discovery.memory import TagMemory
from ethoedge.discovery.reference import Reference


def search_tag(
    reference: Reference, memory: TagMemory, fresh: np.ndarray, floor_of: Callable[[Route], float], final: bool
) -> Iterator[NovelGroup]:
    """The novel groups in a tag's memory. What the caller claims between groups, later searches pass over.

    Args:
        reference: The known behaviours.
        memory: The tag's.
        fresh: The records that have come since the last search.
        floor_of: Gives the score that a route's groups must pass, as each search begins.
        final: Whether the tag has fallen silent, so that nothing should wait for more windows.
    """
    has_new_unusual = memory.keep_unusual(fresh)
    memory.tidy(reference)
    for comparison in memory.comparisons(final):
        yield from find_changes(reference, comparison.records, comparison.background, floor_of("change"))
    if has_new_unusual:
        yield from find_far(reference, memory.unusual, floor_of("far"))

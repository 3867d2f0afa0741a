"""Searches of single tags that are put off until there is time."""

from collections import deque
from typing import NamedTuple

import numpy as np

_MAX_WAITING_BYTES = 2 << 20  # Past this, searching comes before the next batch.


class QueuedSearch(NamedTuple):
    """Work on one tag that is put off until there is time."""

    tag: str
    records: np.ndarray | None  # (windows,); None to judge what the tag has sent, without waiting for more


class SearchQueue:
    """Searches in the order in which they fell due. Tags that started together all fall due together."""

    def __init__(self) -> None:
        self._searches: deque[QueuedSearch] = deque()
        self._counts: dict[str, int] = {}  # by tag; never zero
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._searches)

    def __contains__(self, tag: str) -> bool:
        return tag in self._counts

    @property
    def is_overfull(self) -> bool:
        """Whether the waiting records take too much memory."""
        return self._bytes > _MAX_WAITING_BYTES

    def put(self, search: QueuedSearch) -> None:
        """Add `search` at the back."""
        self._searches.append(search)
        self._counts[search.tag] = self._counts.get(search.tag, 0) + 1
        if search.records is not None:
            self._bytes += search.records.nbytes

    def take(self) -> QueuedSearch:
        """Remove the oldest search, and return it."""
        search = self._searches.popleft()
        self._counts[search.tag] -= 1
        if not self._counts[search.tag]:
            del self._counts[search.tag]
        if search.records is not None:
            self._bytes -= search.records.nbytes
        return search

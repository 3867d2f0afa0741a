"""One tag's bounded memory: its latest windows whole, its unusual ones, and descriptors of its past."""

from collections.abc import Iterator

import numpy as np

from ethoedge.discovery.neighbours import smallest, squared_distances
from ethoedge.discovery.reference import Reference

FOCUS, STRIDE, OPENING = 100, 50, 300
UNUSUAL = 0.9  # the novelty from which a window is kept as evidence
OWN_NEIGHBOURS = 4
_UNUSUAL_KEPT = 48
_HISTORY, _HISTORY_SLACK = 350, 150


class TagMemory:
    def __init__(self, kind: np.dtype) -> None:
        self.seen = 0
        self.unjudged = 0
        self.opening = np.empty(0, kind)  # The first windows wait until there is something to compare them with.
        self.unusual = np.empty(0, kind)
        self._ring = np.zeros(FOCUS, kind)  # a window's place is its serial modulo FOCUS
        # The history, then the descriptors that the ring will overwrite before the next look.
        self._past = np.empty((0, *kind["descriptors"].shape), np.float16)

    @property
    def room(self) -> int:
        """How many windows may be added before the next look."""
        return STRIDE - self.seen % STRIDE

    @property
    def recent(self) -> np.ndarray:
        """A copy of the latest windows, oldest first."""
        return self._ring.take(np.arange(max(0, self.seen - FOCUS), self.seen), mode="wrap")

    @property
    def history(self) -> np.ndarray:
        return self._past[: len(self._past) - self._kept_early]

    @property
    def _kept_early(self) -> int:
        return self.room % STRIDE if self.seen > FOCUS else 0

    def restore(self, seen: int, recent: np.ndarray, history: np.ndarray) -> None:
        self.seen = seen
        self._ring[recent["serial"][-FOCUS:] % FOCUS] = recent[-FOCUS:]
        leaving = max(0, len(recent) - FOCUS) + self._kept_early
        self._past = np.concatenate([history, recent["descriptors"][:leaving]])

    def add(self, records: np.ndarray) -> None:
        """At most `room` records."""
        at = self.seen % FOCUS
        if self.seen >= FOCUS and self.room == STRIDE:
            self._past = np.concatenate([self._past, self._ring["descriptors"][at : at + STRIDE]])
        added = self._ring[at : at + len(records)]
        added[:] = records
        added["serial"] = np.arange(self.seen, self.seen + len(records))
        self.seen += len(records)
        self.unjudged += len(records)

    def claim(self, members: np.ndarray) -> None:
        for records in (self._ring[: self.seen], self.opening, self.unusual):
            records["claimed"] |= (records["serial"][:, None] == members["serial"]).any(1)
        if self.unusual["claimed"].any():
            self.unusual = self.unusual[~self.unusual["claimed"]]

    def unclaimed(self, members: np.ndarray) -> np.ndarray:
        taken = np.concatenate([records["serial"][records["claimed"]] for records in (self._ring, self.opening)])
        return members[~np.isin(members["serial"], taken)]

    def take_unjudged(self) -> np.ndarray:
        """A view, so that later claims show in it."""
        at, count, self.unjudged = (self.seen - self.unjudged) % FOCUS, self.unjudged, 0
        return self._ring[at : at + count]

    def keep_unusual(self, fresh: np.ndarray) -> bool:
        unusual = fresh[(fresh["novelty"] >= UNUSUAL) & ~fresh["claimed"]]
        if len(unusual):
            self.unusual = np.concatenate([self.unusual, unusual], dtype=fresh.dtype)[-_UNUSUAL_KEPT:].copy()
        return bool(len(unusual))

    def settle(self, reference: Reference) -> None:
        if self.seen == FOCUS:
            self.opening = self.recent
        if len(self.history) >= _HISTORY + _HISTORY_SLACK:
            self._thin(reference)

    def _thin(self, reference: Reference) -> None:
        """Drop the windows that older ones already cover, so a rare habit is not forgotten."""
        points = reference.embed_with_posture(self._past[:-STRIDE])
        distances = squared_distances(points, points)
        distances[~np.tri(len(points), k=-1, dtype=bool)] = np.inf
        kept = np.sort(np.argsort(-smallest(distances, OWN_NEIGHBOURS)[:, -1], kind="stable")[: _HISTORY - STRIDE])
        self._past = np.concatenate([self._past[kept], self._past[-STRIDE:]])

    def comparisons(self, final: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(records to search, descriptors to compare them with)."""
        history, recent = self.history, self.recent
        yield recent, history[: len(history) - _margin(history)]
        if len(self.opening) and (final or self.seen >= OPENING):
            later = np.concatenate([history, recent["descriptors"]])[FOCUS:]
            yield self.opening, later[_margin(later) :]
            if self.seen >= OPENING:
                self.opening = self.opening[:0].copy()


def _margin(background: np.ndarray) -> int:
    """A bout that straddles the edge of the focus must not hide itself, so the windows beside it are skipped."""
    return min(STRIDE, max(0, (len(background) - FOCUS) // 2))

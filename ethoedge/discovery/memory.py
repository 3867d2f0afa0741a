"""One tag's bounded memory: its latest windows whole, its unusual ones, and descriptors of its past."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import nth_smallest, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS


class Comparison(NamedTuple):
    """What the change search is given."""

    records: np.ndarray  # to search among
    background: np.ndarray  # (windows, descriptors) of the same tag at other times


class MemoryContents(NamedTuple):
    """What a TagMemory holds, under the names of its attributes."""

    seen: int
    unjudged: int
    recent: np.ndarray  # Stored ones may begin with records that have since left the focus.
    opening: np.ndarray
    unusual: np.ndarray
    history: np.ndarray


class TagMemory:
    """What discovery remembers of a tag. It is searched once in each stride of windows.

    Attributes:
        seen: How many windows the tag has ever sent.
        unjudged: How many of them have come since the last search.
        opening: The records of its first focus, which wait until there is something to compare them with.
        unusual: Its latest records that are far from the reference and in no candidate.
    """

    def __init__(self, record_type: np.dtype) -> None:
        self.seen = 0
        self.unjudged = 0
        self.opening = np.empty(0, record_type)
        self.unusual = np.empty(0, record_type)
        self._ring = np.zeros(SETTINGS.focus, record_type)  # A record's place is its serial modulo the focus.
        # The history, then the descriptors that the ring will overwrite before the next search.
        self._past = np.empty((0, *record_type["descriptors"].shape), np.float16)

    @property
    def room(self) -> int:
        """How many windows may be added before the next search."""
        return SETTINGS.stride - self.seen % SETTINGS.stride

    @property
    def at_end_of_stride(self) -> bool:
        """Whether the windows added so far fill whole strides, so that a search is due."""
        return self.room == SETTINGS.stride

    @property
    def has_waiting_windows(self) -> bool:
        """Whether a search now, ahead of its turn, could find anything more."""
        return bool(self.unjudged or len(self.opening))

    @property
    def recent(self) -> np.ndarray:
        """A copy of the records in the focus, oldest first."""
        serials = np.arange(max(0, self.seen - SETTINGS.focus), self.seen)
        return self._ring.take(serials, mode="wrap")

    @property
    def history(self) -> np.ndarray:
        """(windows, descriptors) from before the focus, oldest first."""
        return self._past[: len(self._past) - self._copied_early]

    @property
    def _copied_early(self) -> int:
        """How many descriptors at the end of `_past` are of windows that are still in the focus."""
        return self.room % SETTINGS.stride if self.seen > SETTINGS.focus else 0

    @classmethod
    def restored(cls, contents: MemoryContents) -> "TagMemory":
        """A memory that carries on from the `contents` of an earlier one."""
        memory = cls(contents.recent.dtype)
        memory.seen = contents.seen
        memory.unjudged = contents.unjudged
        memory.opening = contents.opening.copy()
        memory.unusual = contents.unusual.copy()
        focus = contents.recent[-SETTINGS.focus :]
        memory._ring[focus["serial"] % SETTINGS.focus] = focus
        leaving = len(contents.recent) - len(focus) + memory._copied_early
        memory._past = np.concatenate([contents.history, contents.recent["descriptors"][:leaving]])
        return memory

    def add(self, records: np.ndarray) -> None:
        """Take the tag's next `records`, no more than there is `room` for, and give them their serials."""
        place = self.seen % SETTINGS.focus
        if self.seen >= SETTINGS.focus and self.at_end_of_stride:
            to_be_overwritten = self._ring["descriptors"][place : place + SETTINGS.stride]
            self._past = np.concatenate([self._past, to_be_overwritten])
        added = self._ring[place : place + len(records)]
        added[:] = records
        added["serial"] = np.arange(self.seen, self.seen + len(records))
        self.seen += len(records)
        self.unjudged += len(records)

    def claim(self, members: np.ndarray) -> None:
        """Mark the records `members` as taken, so that no search offers them again."""
        for records in (self._ring[: self.seen], self.opening, self.unusual):
            records["claimed"] |= (records["serial"][:, None] == members["serial"]).any(axis=1)
        if self.unusual["claimed"].any():
            self.unusual = self.unusual[~self.unusual["claimed"]]

    def unclaimed(self, members: np.ndarray) -> np.ndarray:
        """Those of the records `members` that have not been taken."""
        taken = np.concatenate([records["serial"][records["claimed"]] for records in (self._ring, self.opening)])
        return members[~np.isin(members["serial"], taken)]

    def take_unjudged(self) -> np.ndarray:
        """The records added since the last search, as a view, so that later claims show in it."""
        place = (self.seen - self.unjudged) % SETTINGS.focus
        fresh = self._ring[place : place + self.unjudged]
        self.unjudged = 0
        return fresh

    def keep_unusual(self, fresh: np.ndarray) -> bool:
        """Keep those of the `fresh` records that are unusual and unclaimed, and say whether there were any."""
        unusual = fresh[(fresh["novelty"] >= SETTINGS.unusual_novelty) & ~fresh["claimed"]]
        if not len(unusual):
            return False
        self.unusual = np.concatenate([self.unusual, unusual], dtype=fresh.dtype)[-SETTINGS.unusual_kept :].copy()
        return True

    def tidy(self, reference: Reference) -> None:
        """Set the first focus aside once it is full, and thin a long history in the space of `reference`."""
        if self.seen == SETTINGS.focus:
            self.opening = self.recent
        if len(self.history) >= SETTINGS.history + SETTINGS.history_slack:
            self._thin(reference)

    def _thin(self, reference: Reference) -> None:
        """Drop the windows that older ones already cover, so a rare habit is not forgotten."""
        older = self._past[: -SETTINGS.stride]
        latest = self._past[-SETTINGS.stride :]
        points = reference.embed_with_posture(older)
        distances = squared_distances(points, points)
        order = np.arange(len(points), dtype=np.int16)
        np.copyto(distances, np.inf, where=order >= order[:, None])  # Only earlier windows count.
        least_covered_first = np.argsort(-nth_smallest(distances, SETTINGS.own_neighbours), kind="stable")
        kept = np.sort(least_covered_first[: SETTINGS.history - SETTINGS.stride])
        self._past = np.concatenate([older[kept], latest])

    def comparisons(self, final: bool) -> Iterator[Comparison]:
        """The focus against the past; then, once enough has followed it or if this is `final`, the opening."""
        history = self.history
        recent = self.recent
        yield Comparison(records=recent, background=history[: len(history) - _margin(history)])

        opening_is_due = self.seen >= SETTINGS.opening
        if len(self.opening) and (final or opening_is_due):
            later = np.concatenate([history, recent["descriptors"]])[SETTINGS.focus :]
            yield Comparison(records=self.opening, background=later[_margin(later) :])
            if opening_is_due:
                self.drop_opening()

    def drop_opening(self) -> None:
        """Free the first focus. It is not searched again."""
        self.opening = self.opening[:0].copy()


def _margin(background: np.ndarray) -> int:
    """A bout that straddles the edge of the focus must not hide itself, so the windows beside it are skipped."""
    return min(SETTINGS.stride, max(0, (len(background) - SETTINGS.focus) // 2))

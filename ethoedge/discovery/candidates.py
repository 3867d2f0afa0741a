"""A candidate behaviour: one id, and a capped sample of all the windows that were ever put in it.

These types are stored in `discover` files and gateway state under their fields' names.
"""

import hashlib
import math
import zlib
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from ethoedge.discovery.records import record_type
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.runs import find_runs, follows_gap
from ethoedge.signals.spec import SignalSpec

_ID_DIGITS = 9


class Sighting(msgspec.Struct):
    """Consecutive windows of a candidate on one tag."""

    tag: str
    start: float
    end: float
    recording: int = 0
    animal: str | None = None


class Candidate(msgspec.Struct):
    """Windows that may be a behaviour that nobody has named."""

    id: str
    signal: SignalSpec
    size: int = 0  # all the windows that it has ever had
    tags: dict[str, int] = {}  # of those, by tag
    first_seen: float = math.inf
    last_seen: float = -math.inf
    containment: float = 1.0
    nearest: str = ""  # known behaviour
    sightings: list[Sighting] = []
    records: bytes = b""  # see `exemplars`
    announced_size: int = 0
    revision: int = 0  # how often it has been announced
    found_by: Literal["survey", "change", "far"] = "change"  # the survey of the herd, or one of a tag's searches
    strength: float | None = None  # of the evidence that it is new; None until a survey has judged it
    contrast: float | None = None  # likewise, and always None in a herd of one
    time_share: float | None = None  # of all the windows of the tags that show it
    listed: bool = True  # whether users are shown it

    @classmethod
    def open(cls, signal: SignalSpec, tag: str, members: np.ndarray) -> "Candidate":
        """An empty candidate, whose id is the same whenever the same windows open it.

        Args:
            signal: The windows' signal.
            tag: The tag that showed it first.
            members: The records that are about to be added.
        """
        origin = tag.encode() + members["start"].tobytes() + members["window"].tobytes()
        return cls(id="c" + hashlib.sha256(origin).hexdigest()[:_ID_DIGITS], signal=signal)

    @property
    def exemplars(self) -> np.ndarray:
        """The records of a sample of its windows."""
        return np.frombuffer(self.records, record_type(self.signal))

    @property
    def rank(self) -> tuple[float, int]:
        """Sorts the likeliest first. Those that no survey has judged come last, by size."""
        return -(self.strength or 0), -self.size

    def succeed(self, earlier: "Candidate") -> None:
        """Carry on under the id of an `earlier` candidate of the same behaviour."""
        self.id = earlier.id
        if earlier.found_by == self.found_by:  # Otherwise a lead has become the herd's, which is worth a message.
            self.announced_size = earlier.announced_size
        self.revision = earlier.revision
        self.first_seen = min(self.first_seen, earlier.first_seen)

    def fill(self, members_by_tag: Mapping[str, np.ndarray], animals: Mapping[str, str | None]) -> None:
        """Give an empty candidate its windows all at once, so that its exemplars are spread evenly over them.

        Args:
            members_by_tag: Their records.
            animals: Who wears each tag, where that is known.
        """
        for tag, members in members_by_tag.items():
            self.count(tag, animals.get(tag), members)
        pooled = np.concatenate(list(members_by_tag.values()), dtype=record_type(self.signal))
        evenly = np.linspace(0, len(pooled) - 1, min(len(pooled), SETTINGS.exemplars)).round().astype(int)
        self.records = pooled[evenly].tobytes()

    def forget_counts(self) -> None:
        """Keep only the exemplars, so that its windows can be counted again."""
        self.size = 0
        self.tags = {}
        self.sightings = []

    def add(self, tag: str, animal: str | None, members: np.ndarray) -> None:
        """Take more windows.

        Args:
            tag: The tag that sent them.
            animal: Who wore it, if that is known.
            members: Their records.
        """
        self._add_exemplars(members)
        self.count(tag, animal, members)

    def count(self, tag: str, animal: str | None, members: np.ndarray) -> None:
        """What `add` does with `tag`, `animal` and `members`, but for the exemplars."""
        self.size += len(members)
        if tag in self.tags or len(self.tags) < SETTINGS.tags_listed:
            self.tags[tag] = self.tags.get(tag, 0) + len(members)
        self.first_seen = min(self.first_seen, float(members["start"].min()))
        self.last_seen = max(self.last_seen, float(members["start"].max()) + self.signal.seconds)
        self._add_sightings(tag, animal, members)
        if len(self.sightings) > SETTINGS.sightings:
            self._thin_sightings()

    def _add_exemplars(self, members: np.ndarray) -> None:
        held = self.exemplars
        pooled = np.concatenate([held, members], dtype=held.dtype)
        if len(pooled) > SETTINGS.exemplars:
            # Each held exemplar stands for several windows; the root keeps new tags from being swamped.
            weights = np.ones(len(pooled))
            weights[: len(held)] = np.sqrt(self.size / max(len(held), 1))
            rng = np.random.default_rng([zlib.crc32(self.id.encode()), self.size])
            weighted_shuffle = np.argsort(rng.exponential(size=len(pooled)) / weights)
            pooled = pooled[np.sort(weighted_shuffle[: SETTINGS.exemplars])]
        self.records = pooled.tobytes()

    def _add_sightings(self, tag: str, animal: str | None, members: np.ndarray) -> None:
        starts = members["start"]
        ends = starts + self.signal.seconds
        recordings = members["recording"]
        reopened = None
        if self.sightings and self.sightings[-1].tag == tag:  # These windows may continue it.
            reopened = self.sightings.pop()
            starts = np.append(reopened.start, starts)
            ends = np.append(reopened.end, ends)
            recordings = np.append(reopened.recording, recordings)

        runs = find_runs(recordings, follows_gap(starts, ends, tolerance=self.signal.seconds / 2))
        for first, last in zip(runs.first, runs.last):
            self.sightings.append(
                Sighting(
                    tag=tag,
                    start=float(starts[first]),
                    end=float(ends[last]),
                    recording=int(recordings[first]),
                    animal=reopened.animal if reopened and first == 0 else animal,
                )
            )

    def _thin_sightings(self) -> None:
        """Keeping the lowest hashes keeps an even sample of all there ever were. The latest may still grow."""
        *earlier, latest = self.sightings
        by_hash = np.argsort([zlib.crc32(f"{seen.start}{seen.tag}".encode()) for seen in earlier])
        kept = sorted(by_hash[: SETTINGS.sightings - 1])
        self.sightings = [*(earlier[number] for number in kept), latest]

    def announce(self) -> bool:
        """Whether it is new, or has grown enough to be worth another message. If so, count that message."""
        if self.size < SETTINGS.announce_growth * self.announced_size:
            return False
        self.announced_size = self.size
        self.revision += 1
        return True

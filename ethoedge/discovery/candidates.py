"""A candidate behaviour: one id, and a capped sample of all the windows that were ever put in it."""

import hashlib
import zlib

import msgspec
import numpy as np

from ethoedge.discovery.records import record_type
from ethoedge.signals.spec import SignalSpec

MAX_EXEMPLARS = 96
MAX_SIGHTINGS = 100
MAX_TAGS_LISTED = 2000


class Sighting(msgspec.Struct):
    """Consecutive windows of a candidate on one tag."""

    tag: str
    start: float
    end: float
    recording: int = 0
    animal: str | None = None


class Candidate(msgspec.Struct):
    id: str
    signal: SignalSpec
    size: int = 0
    tags: dict[str, int] = {}
    first_seen: float = float("inf")
    last_seen: float = -float("inf")
    containment: float = 1.0
    nearest: str = ""
    sightings: list[Sighting] = []
    records: bytes = b""
    announced_size: int = 0
    revision: int = 0

    @classmethod
    def open(cls, signal: SignalSpec, tag: str, members: np.ndarray) -> "Candidate":
        seed = tag.encode() + members["start"].tobytes() + members["window"].tobytes()
        return cls("c" + hashlib.sha256(seed).hexdigest()[:9], signal)

    @property
    def exemplars(self) -> np.ndarray:
        return np.frombuffer(self.records, record_type(self.signal))

    def add(self, tag: str, animal: str | None, members: np.ndarray) -> None:
        held = self.exemplars
        pooled = np.concatenate([held, members], dtype=held.dtype)
        if len(pooled) > MAX_EXEMPLARS:
            # Each held exemplar stands for several windows; the root keeps new tags from being swamped.
            weights = np.r_[np.full(len(held), np.sqrt(self.size / max(len(held), 1))), np.ones(len(members))]
            rng = np.random.default_rng([zlib.crc32(self.id.encode()), self.size])
            pooled = pooled[np.sort(np.argsort(rng.exponential(size=len(pooled)) / weights)[:MAX_EXEMPLARS])]
        self.records = pooled.tobytes()
        self.size += len(members)
        if tag in self.tags or len(self.tags) < MAX_TAGS_LISTED:
            self.tags[tag] = self.tags.get(tag, 0) + len(members)

        seconds = self.signal.seconds
        self.first_seen = min(self.first_seen, float(members["start"].min()))
        self.last_seen = max(self.last_seen, float(members["start"].max()) + seconds)
        for start, recording in zip(members["start"].tolist(), members["recording"].tolist()):
            last = self.sightings[-1] if self.sightings else None
            if last and (last.tag, last.recording) == (tag, recording) and abs(start - last.end) < seconds / 2:
                last.end = start + seconds
            else:
                self.sightings.append(Sighting(tag, start, start + seconds, recording, animal))
        if len(self.sightings) > MAX_SIGHTINGS:
            # Keeping the lowest hashes keeps an even sample of all there ever were.
            *earlier, latest = self.sightings
            ranks = np.argsort([zlib.crc32(f"{seen.start}{seen.tag}".encode()) for seen in earlier])
            self.sightings = [*(earlier[at] for at in sorted(ranks[: MAX_SIGHTINGS - 1])), latest]

    def announce(self) -> bool:
        """True when it is new or has grown by half, so that messages grow with the logarithm of its size."""
        if self.size < 1.5 * self.announced_size:
            return False
        self.announced_size = self.size
        self.revision += 1
        return True

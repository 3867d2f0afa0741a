"""An even sample of all that a herd has sent, in memory that does not grow with time."""

import hashlib
import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.settings import SETTINGS


class SampledBlock(NamedTuple):
    """Consecutive windows of one tag. They stay together, since a window is judged beside its neighbours."""

    priority: int  # The highest are kept.
    tag: str
    first_serial: int
    records: bytes


class SampledWindows(NamedTuple):
    """The sample at one moment: a tag after another, each in time order."""

    records: np.ndarray  # (windows,)
    tag_numbers: np.ndarray  # (windows,) positions in `tags`
    tags: list[str]
    share: float  # of all the windows that were offered

    @property
    def is_herd(self) -> bool:
        """Whether the tags other than the largest have enough windows to be evidence for it."""
        counts = np.bincount(self.tag_numbers)
        return bool(counts.sum() - counts.max() >= SETTINGS.least_other_windows)

    @property
    def follows(self) -> np.ndarray:
        """(windows - 1,): whether each window but the first came straight after the one before it."""
        return (np.diff(self.tag_numbers) == 0) & (np.diff(self.records["serial"]) == 1)


class HerdSample:
    """Each block's priority is a hash, so the sample does not depend on the order in which tags are heard.

    Args:
        record_type: Of the windows.
        blocks: What an earlier sample held.
        windows_by_tag: What that sample had seen.

    Attributes:
        windows_by_tag: How many each tag has ever sent, sampled or not.
        seen: The same, for all tags.
    """

    def __init__(
        self, record_type: np.dtype, blocks: Iterable[SampledBlock] = (), windows_by_tag: dict[str, int] | None = None
    ) -> None:
        self._record_type = record_type
        self.blocks = sorted(blocks)  # a heap, with the next to go at the front
        self.windows_by_tag = dict(windows_by_tag or {})
        self.seen = sum(self.windows_by_tag.values())
        self._bytes = sum(len(block.records) for block in self.blocks)
        self._most_bytes = min(SETTINGS.sample_windows * record_type.itemsize, SETTINGS.sample_bytes)

    def add(self, tag: str, records: np.ndarray) -> None:
        """Offer the next `records` of `tag`."""
        first = self.windows_by_tag.get(tag, 0)
        self.windows_by_tag[tag] = first + len(records)
        self.seen += len(records)
        size = SETTINGS.sample_block
        for number in range(first // size, (first + len(records) - 1) // size + 1):
            priority = int.from_bytes(hashlib.blake2b(f"{number} {tag}".encode(), digest_size=7).digest())
            if self._bytes >= self._most_bytes and priority < self.blocks[0].priority:
                continue
            start = max(number * size, first)
            part = records[start - first : (number + 1) * size - first]
            heapq.heappush(self.blocks, SampledBlock(priority, tag, start, part.tobytes()))
            self._bytes += part.nbytes
            while self._bytes - len(self.blocks[0].records) >= self._most_bytes:
                self._bytes -= len(heapq.heappop(self.blocks).records)

    def windows(self) -> SampledWindows:
        """A copy of what it holds now."""
        blocks = sorted(self.blocks, key=lambda block: (block.tag, block.first_serial))
        tags, block_tags = np.unique([block.tag for block in blocks], return_inverse=True)
        sizes = [len(block.records) // self._record_type.itemsize for block in blocks]
        return SampledWindows(
            records=np.frombuffer(b"".join(block.records for block in blocks), self._record_type),
            tag_numbers=np.repeat(block_tags, sizes),
            tags=tags.tolist(),
            share=sum(sizes) / self.seen,
        )

"""The hand-over of bytes from the ports' threads to the main loop."""

import os
import queue
from collections.abc import Sequence
from contextlib import suppress

from ethoedge.firmware_bridge.link import Chunk

_QUEUED_CHUNKS = 512  # When this many wait, the ports' threads wait too.
_VALUES_AT_ONCE = 1 << 17  # so that catching up takes no more memory than keeping up
_JOINED_WITHIN_S = 0.05  # far less than any silence that ends a stretch
_PIPE_BYTES = 1 << 16


class ChunkQueue:
    """Any thread puts chunks in, and the main loop takes them out in bulk.

    Attributes:
        wake_up: A file descriptor that is readable while there is something to take.
    """

    def __init__(self, value_bytes: Sequence[float]) -> None:
        """`value_bytes` is, for each port, what one number typically takes on its wire."""
        self._value_bytes = value_bytes
        self._chunks: queue.Queue[Chunk] = queue.Queue(_QUEUED_CHUNKS)
        self.wake_up, self._bell = os.pipe()
        os.set_blocking(self.wake_up, False)
        os.set_blocking(self._bell, False)

    @property
    def has_backlog(self) -> bool:
        """Whether any chunk waits."""
        return not self._chunks.empty()

    def put(self, chunk: Chunk) -> None:
        """Queue `chunk`, and wake the main loop."""
        self._chunks.put(chunk)
        self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def take(self) -> list[Chunk]:
        """What waits, or the first part of a large backlog. A port's close chunks are joined, to decode in bulk."""
        with suppress(BlockingIOError):
            os.read(self.wake_up, _PIPE_BYTES)
        groups: list[list[Chunk]] = []
        latest_group: dict[int, list[Chunk]] = {}  # by port
        values = 0.0
        while values < _VALUES_AT_ONCE and self.has_backlog:
            chunk = self._chunks.get()
            values += len(chunk.data) / self._value_bytes[chunk.port]
            group = latest_group.get(chunk.port)
            if group and _continues(group, chunk):
                group.append(chunk)
            else:
                group = [chunk]
                groups.append(group)
                latest_group[chunk.port] = group
        if self.has_backlog:
            self._ring()
        return [_joined(group) for group in groups]


def _continues(group: list[Chunk], chunk: Chunk) -> bool:
    both_have_bytes = bool(chunk.data and group[-1].data)
    return both_have_bytes and chunk.listened - group[0].listened < _JOINED_WITHIN_S


def _joined(group: list[Chunk]) -> Chunk:
    """All the bytes, with the times of the last."""
    if len(group) == 1:
        return group[0]
    return group[-1]._replace(data=b"".join(chunk.data for chunk in group))

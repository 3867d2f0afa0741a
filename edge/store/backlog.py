"""Every event that waits for the broker: on disk, or in memory while the disk cannot be written."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ethoedge.edge.events import Message
from ethoedge.edge.store.outbox import Outbox

log = logging.getLogger("ethoedge")


class EventBacklog:
    """The outbox on disk, and one in memory that takes what it cannot.

    Attributes:
        outboxes: Both, in the order in which to send from them.
        problem: Why events are not reaching the disk; empty while they are.
    """

    def __init__(self, folder: Path, max_bytes: float, counts: Counter[str]) -> None:
        """Open the outboxes.

        Args:
            folder: The gateway's state folder.
            max_bytes: The cap on the outbox there.
            counts: Its "folded" and "dropped" are raised when an outbox is full.
        """
        opened = Outbox.on_disk(folder, max_bytes, counts)
        self._disk = opened.outbox
        self._spill = Outbox.in_memory(counts)
        self._opening_problem = opened.problem
        self.outboxes = (self._disk, self._spill)
        self.problem = opened.problem

    @property
    def unaccepted(self) -> int:
        """How many events the broker has yet to accept."""
        return self._disk.unaccepted + self._spill.unaccepted

    def store(self, messages: list[Message], in_flight: Callable[[Outbox], set[int]]) -> None:
        """Store messages, and delete the ones that have been accepted.

        Args:
            messages: Maybe none.
            in_flight: Gives the seqs of an outbox that await the broker's answer.
        """
        try:
            self._disk.write(messages, in_flight(self._disk))
            if messages:
                self.problem = self._opening_problem
                self._spill.supersede(messages)
            self._spill.write([])
        except sqlite3.Error as error:
            if not self.problem:
                log.error("cannot write the outbox, so events wait in memory: %s", error)
            self.problem = f"cannot write the outbox: {error}"
            self._disk.supersede(messages)
            self._spill.write(messages, in_flight(self._spill))

    def close(self) -> None:
        """Close the outbox on disk."""
        self._disk.close()

"""Every event that waits for the broker: on disk, or in memory while the disk cannot be written."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ethoedge.edge.events import Message
from ethoedge.edge.store.mending import RETRY_S, StorageError
from ethoedge.edge.store.outbox import Outbox

log = logging.getLogger("ethoedge")


class EventBacklog:
    """The outbox on disk, and one in memory that takes what it cannot."""

    def __init__(self, folder: Path, max_bytes: float, counts: Counter[str]) -> None:
        """Open the outboxes.

        Args:
            folder: The gateway's state folder.
            max_bytes: The cap on the outbox there.
            counts: Its "folded" and "dropped" are raised when an outbox is full, and "dropped" when it is damaged.
        """
        opened = Outbox.on_disk(folder, max_bytes, counts)
        self._disk = opened.outbox
        self._spill = Outbox.in_memory(counts)
        self._disk_problem = opened.problem
        self._next_try = -math.inf  # by `time.monotonic()`
        self._has_spilt = False

    @property
    def outboxes(self) -> tuple[Outbox, Outbox]:
        """Both, in the order in which to send from them. They change when there may be more to send from the disk."""
        return self._disk, self._spill

    @property
    def problem(self) -> str:
        """Why events are not reaching the disk, and what damage to the outbox has cost; empty if all is well."""
        return "; ".join(filter(None, [self._disk_problem, self._disk.damage]))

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
            has_to_return = self._disk_problem or self._spill.unaccepted or self._disk.has_withheld
            if has_to_return and time.monotonic() >= self._next_try:
                self._return_to_disk(in_flight)
                if self._disk.has_withheld:
                    self._disk = self._disk.reopened()
            if not self._disk_problem:  # Otherwise these would overtake the ones in memory.
                self._disk.write(messages, in_flight(self._disk))
        except StorageError as error:
            if not self._disk_problem:
                log.error("cannot write the outbox, so events wait in memory: %s", error)
            self._disk_problem = f"cannot write the outbox: {error}"
        if self._disk_problem:
            self._disk.supersede(messages)
            self._spill.write(messages, in_flight(self._spill))
            self._has_spilt = True
        elif self._has_spilt:
            self._spill.supersede(messages)
            self._spill.write([])
            if not self._spill.pending:  # A new one gives the memory back.
                self._spill = self._spill.reopened()
                self._has_spilt = False

    def _return_to_disk(self, in_flight: Callable[[Outbox], set[int]]) -> None:
        """Events that await an answer stay in memory for now, or they would be sent again."""
        self._next_try = time.monotonic() + RETRY_S
        self._disk.try_disk()
        self._spill.move_to(self._disk, staying=in_flight(self._spill), in_flight=in_flight(self._disk))
        self._disk_problem = ""

    def close(self) -> None:
        """Move what waits in memory to the disk if there is room, and close the outboxes."""
        self._disk.hurry()
        try:
            self._return_to_disk(in_flight=lambda _: set())
        except StorageError as error:
            if self._spill.unaccepted:
                log.error("%d events are lost, since the outbox cannot be written: %s", self._spill.unaccepted, error)
        self._disk.close()
        self._spill.close()

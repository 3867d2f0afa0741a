"""Learning what a broker will not take, so that such an event blocks no other."""

import math
from typing import NamedTuple

from ethoedge.edge.store.outbox import Outbox

_SURELY_SMALL_BYTES = 1024  # No broker refuses this for its size.


class SentMessage(NamedTuple):
    """A message that awaits the broker's answer."""

    outbox: Outbox | None  # None for the status, which is never stored
    seq: int  # in that outbox
    topic: str
    size: int  # of its packet, in bytes


class BrokerRefusals:
    """The topics and sizes that the broker has refused.

    Some brokers refuse by hanging up. What was in flight is then sent again singly, and an event that alone meets a
    hang-up twice running is taken to be the cause.
    """

    def __init__(self) -> None:
        self._barred_topics: set[str] = set()
        self._size_limit = math.inf
        self._largest_accepted = _SURELY_SMALL_BYTES
        self._suspects: list[SentMessage] = []  # in flight at the last hang-up, with no event answered since
        self._singly = 0  # how many more events to send singly

    @property
    def sending_singly(self) -> bool:
        """Whether only one event may be in flight."""
        return self._singly > 0

    def is_too_large(self, size: int) -> bool:
        """Whether a packet of `size` bytes has made the broker hang up."""
        return size > self._size_limit

    def is_barred(self, topic: str) -> bool:
        """Whether the broker has refused `topic`."""
        return topic in self._barred_topics

    def forget(self) -> None:
        """Try everything again, since the broker's rules may have been mended."""
        self._barred_topics = set()
        self._size_limit = math.inf

    def note_answer(self, sent: SentMessage, refused: bool) -> None:
        """The broker has accepted `sent`, or has `refused` it."""
        if sent.outbox:
            self._singly = max(0, self._singly - 1)
        if sent.outbox or refused:
            self._suspects = []
        if refused:
            self._barred_topics.add(sent.topic)
        else:
            self._largest_accepted = max(self._largest_accepted, sent.size)

    def note_lost_link(self, suspects: list[SentMessage]) -> None:
        """The link is lost. The `suspects` are the events in flight if the broker hung up, and otherwise none."""
        if len(suspects) == 1 and suspects == self._suspects:
            (culprit,) = suspects
            if culprit.size > self._largest_accepted:
                self._size_limit = culprit.size - 1
            else:
                self._barred_topics.add(culprit.topic)
        self._suspects = suspects
        self._singly = max(self._singly, len(suspects))

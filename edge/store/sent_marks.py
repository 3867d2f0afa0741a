"""Which events of windows may have reached a subscriber. Folded under a new id, they would be counted twice."""

from collections.abc import Iterable

from ethoedge.edge.events import MessageKind
from ethoedge.edge.store.outbox_rows import OutboxRow


class SentMarks:
    """A topic is sent in order, so one seq marks it. A barred topic's mark stays behind, and its events can be folded.

    Attributes:
        earlier: The mark that earlier runs left, for every topic.
        highest: Of all the marks.
    """

    def __init__(self) -> None:
        self.earlier = 0
        self.highest = 0
        self._by_topic: dict[str, int] = {}

    @property
    def has_sent(self) -> bool:
        """Whether this run has marked any."""
        return bool(self._by_topic)

    def restore(self, seq: int) -> None:
        """Take it that earlier runs sent everything up to `seq`."""
        self.earlier = self.highest = seq

    def mark(self, rows: Iterable[OutboxRow]) -> None:
        """These `rows` are handed out."""
        for row in rows:
            if row.kind == MessageKind.WINDOWS and row.seq > self._by_topic.get(row.topic, 0):
                self._by_topic[row.topic] = row.seq
                self.highest = max(self.highest, row.seq)

    def covers(self, row: OutboxRow) -> bool:
        """Whether `row` may have been handed out."""
        return row.seq <= max(self.earlier, self._by_topic.get(row.topic, 0))

"""Walking through an outbox in steps that each take little time."""

from collections.abc import Collection
from dataclasses import dataclass

from ethoedge.edge.store.outbox import Outbox, OutboxRow

_MOST_PASSED_OVER = 5000  # rows in one step: a few milliseconds


@dataclass(eq=False)
class OutboxCursor:
    """A place among an outbox's retained events, or among its others."""

    outbox: Outbox
    retained: bool
    seq: int = 0  # All up to here have been given or passed over.
    end: int | None = None  # the last seq to give; None to follow the outbox as it grows
    at_end: bool = False

    def step(self, limit: int, barred: Collection[str]) -> list[OutboxRow]:
        """Up to `limit` more rows, on topics that are not `barred`. Only `at_end` says that there are no more."""
        if not self.outbox.pending:
            self.at_end = True
            return []
        end = self.outbox.last_seq if self.end is None else self.end
        up_to = end
        if barred and not self.retained and end - self.seq > _MOST_PASSED_OVER:  # Retained events are few.
            # Counted from the next row, since the seqs of delivered events leave long gaps.
            following = self.outbox.next_seq(self.seq) or end
            up_to = min(end, following + _MOST_PASSED_OVER)
        rows = self.outbox.after(self.seq, self.retained, limit, up_to=up_to, barred=barred)
        self.seq = rows[-1].seq if len(rows) == limit else max(self.seq, up_to)
        self.at_end = len(rows) < limit and up_to == end
        return rows

    def go_back_to(self, seq: int) -> None:
        """Give the row numbered `seq` again, and those after it."""
        self.seq = min(self.seq, seq - 1)
        self.at_end = False

    def retraced(self) -> "OutboxCursor":
        """A cursor over all that this one has left behind."""
        return OutboxCursor(self.outbox, self.retained, end=self.seq)

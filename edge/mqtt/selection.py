"""Which stored events to send next, so that those that the broker refuses delay no others."""

import time
from collections import Counter
from collections.abc import Callable, Collection

from ethoedge.edge.events import MessageKind
from ethoedge.edge.mqtt.backoff import Backoff
from ethoedge.edge.mqtt.cursors import OutboxCursor
from ethoedge.edge.mqtt.fitting import split_windows
from ethoedge.edge.mqtt.limits import MAX_PACKET_BYTES
from ethoedge.edge.mqtt.link import Outgoing
from ethoedge.edge.mqtt.refusals import BrokerRefusals
from ethoedge.edge.store.backlog import EventBacklog
from ethoedge.edge.store.outbox import Outbox, OutboxRow

RETRY_WAITS_S = (5.0, 120.0)  # the shortest and longest, before what was refused is tried again


class EventSelection:
    """Three sets of cursors go through the outboxes, and each gets the room that those before it leave.

    The leading ones pass over what the broker refuses, and never return to it. Now and then the probing ones try one
    event of each refused topic. Once a refusal has ended, the catching-up ones send what was left behind.

    Args:
        backlog: Has the outboxes, which it may replace at any time.
        refusals: What to pass over.
        counts: Its "oversized" is raised for each event that is too large to send.
        seqs_in_flight: Gives those of an outbox that are on their way already.
    """

    def __init__(
        self,
        backlog: EventBacklog,
        refusals: BrokerRefusals,
        counts: Counter[str],
        seqs_in_flight: Callable[[Outbox], set[int]],
    ) -> None:
        self._backlog = backlog
        self._refusals = refusals
        self._counts = counts
        self._seqs_in_flight = seqs_in_flight
        self._stated_bytes = MAX_PACKET_BYTES
        self._outboxes: list[Outbox] = []
        self._leading: list[OutboxCursor] = []
        self._probing: list[OutboxCursor] = []
        self._catching_up: list[OutboxCursor] = []
        self._probed: set[str] = set()  # topics, in this round
        self._retries = Backoff(*RETRY_WAITS_S)
        self._probe_at: float | None = None  # None while nothing is refused

    @property
    def has_more(self) -> bool:
        """Whether events may wait that the broker would take."""
        self._follow_outboxes()
        return not all(cursor.at_end for cursor in (*self._leading, *self._catching_up))

    @property
    def is_probing(self) -> bool:
        """Whether it is time to try what was refused."""
        return self._probe_at is not None and time.monotonic() >= self._probe_at

    def note_stored(self, any_retained: bool = True) -> None:
        """There are new events. Unless `any_retained` is among them, retained ones need not be looked for."""
        for cursor in self._leading:
            if any_retained or not cursor.retained:
                cursor.at_end = False

    def note_connection(self, packet_bytes: int) -> None:
        """There is a new connection, on which the broker states a limit of `packet_bytes`."""
        if packet_bytes > self._stated_bytes:
            self.catch_up()
        self._stated_bytes = packet_bytes
        if self._refusals.barred and not self._refusals.by_hanging_up:  # It may have restarted with mended rules.
            self._probing = []
            self._probe_at = time.monotonic()

    def catch_up(self) -> None:
        """Go through what was left behind, since the broker now takes more."""
        self._catching_up = [cursor.retraced() for cursor in self._leading]

    def put_back(self, unanswered: list[Outgoing]) -> None:
        """Have the `unanswered` messages of a lost connection found again."""
        if self.is_probing or any(message.is_probe for message in unanswered):
            self._probe_later()  # A probe may have cost the connection, so the next topic's turn must wait.
        for message in unanswered:
            if message.cursor in self._leading:
                message.cursor.go_back_to(message.seq)
            elif message.cursor and not message.is_probe:
                self.catch_up()

    def next_events(self, room: int) -> list[Outgoing]:
        """One step's messages, for up to `room` events."""
        self._follow_outboxes()
        for cursor in (*self._leading, *self._catching_up):
            if not cursor.at_end:
                rows = self._unsent(cursor, room, self._refusals.barred)
                messages = [message for row in rows for message in self._fitted(cursor, row)]
                if messages or not cursor.at_end:
                    return messages
        return []

    def next_probe(self) -> list[Outgoing]:
        """One step of the search for refused events: the next one to try, if it is time and one is found."""
        if not (self._refusals.barred or self._refusals.refuses_a_size):
            self._probe_at = None
            self._probing = []
            self._retries.reset()
        elif self._probe_at is None:
            self._probe_later()
        if not self.is_probing:
            return []
        if not self._probing:
            self._probing = [cursor.retraced() for cursor in self._leading]
            self._probed = set()
        cursor = next((cursor for cursor in self._probing if not cursor.at_end), None)
        if cursor is None or (self._probed.issuperset(self._refusals.barred) and not self._refusals.refuses_a_size):
            self._probing = []
            self._probe_later()
            return []
        for row in self._unsent(cursor, 1, self._probed):
            parts = self._parts(cursor, row, self._stated_bytes, self._stated_bytes)
            if parts or row.topic not in self._refusals.barred:
                self._probed.add(row.topic)
            return [part._replace(is_probe=True) for part in parts[:1]]
        return []

    def _probe_later(self) -> None:
        self._probe_at = time.monotonic() + self._retries.next_wait()

    def _follow_outboxes(self) -> None:
        outboxes = list(self._backlog.outboxes)
        if outboxes == self._outboxes:
            return
        self._outboxes = outboxes
        kept = {(cursor.outbox, cursor.retained): cursor for cursor in self._leading}
        self._leading = [
            kept.get((outbox, retained)) or OutboxCursor(outbox, retained)
            for retained in (True, False)  # What is true now goes ahead of the backlog.
            for outbox in outboxes
        ]
        self._probing = [cursor for cursor in self._probing if cursor.outbox in outboxes]
        self._catching_up = [cursor for cursor in self._catching_up if cursor.outbox in outboxes]
        self.note_stored()

    def _unsent(self, cursor: OutboxCursor, limit: int, barred: Collection[str]) -> list[OutboxRow]:
        outbox = cursor.outbox
        if outbox not in self._backlog.outboxes:  # The last read found it damaged.
            return []
        rows = cursor.step(limit, barred)
        in_flight = self._seqs_in_flight(outbox) if rows else set()
        return [row for row in rows if row.seq not in in_flight and not outbox.is_accepted(row.seq)]

    def _fitted(self, cursor: OutboxCursor, row: OutboxRow) -> list[Outgoing]:
        most_bytes = min(self._stated_bytes, self._refusals.packet_bytes)
        # An unstated limit lies somewhere above the largest packet that was taken.
        surely_taken = self._refusals.largest_accepted if most_bytes < self._stated_bytes else most_bytes
        parts = self._parts(cursor, row, most_bytes, surely_taken) or self._parts(cursor, row, most_bytes, most_bytes)
        if not parts and cursor.end is None:
            self._counts["oversized"] += 1
        return parts

    def _parts(self, cursor: OutboxCursor, row: OutboxRow, most_bytes: int, part_bytes: int) -> list[Outgoing]:
        """The row whole if it fits in `most_bytes`, or else its windows in packets of `part_bytes`, or else nothing."""
        whole = Outgoing(row.topic, row.payload, retain=cursor.retained, cursor=cursor, seq=row.seq)
        if whole.size <= most_bytes:
            return [whole]
        if row.kind > MessageKind.BOUTS:
            return []
        payloads = split_windows(row.topic, row.payload, part_bytes)
        return [
            whole._replace(payload=payload, is_last_part=number == len(payloads))
            for number, payload in enumerate(payloads, 1)
        ]

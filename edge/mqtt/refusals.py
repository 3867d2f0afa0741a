"""Learning what a broker will not take, so that such an event blocks no other."""

from ethoedge.edge.mqtt.limits import MAX_PACKET_BYTES
from ethoedge.edge.mqtt.link import Outgoing

_USUALLY_SMALL_BYTES = 1024  # Few brokers refuse this for its size.
_HANGS_UP = "it hangs up"  # as a reason for a refusal
_TOPICS_NAMED = 3


class BrokerRefusals:
    """The topics and sizes that the broker has refused.

    Some brokers refuse by hanging up. What was in flight is then sent again singly, and a message that alone meets a
    hang-up twice running is taken to be the cause. So is one whose refusal is the last thing that the broker says.

    Attributes:
        barred: The broker's reason for each topic that it refuses.
        packet_bytes: Larger packets have made it hang up.
        largest_accepted: In bytes.
    """

    def __init__(self) -> None:
        self.barred: dict[str, str] = {}
        self.packet_bytes = MAX_PACKET_BYTES
        self.largest_accepted = 0
        self._accepted_topics: set[str] = set()
        self._fatal_topics: set[str] = set()  # those of the barred that cost the connection
        self._just_refused: str | None = None  # a topic, if the last answer on this connection refused it
        self._suspect: Outgoing | None = None  # alone in flight at the last hang-up
        self._singly = 0  # how many more events to send singly

    @property
    def sending_singly(self) -> bool:
        """Whether only one message may be in flight."""
        return self._singly > 0

    @property
    def refuses_a_size(self) -> bool:
        """Whether the broker has shown a limit that it does not state."""
        return self.packet_bytes < MAX_PACKET_BYTES

    @property
    def by_hanging_up(self) -> bool:
        """Whether trying a refused message again may cost the connection."""
        return self.refuses_a_size or bool(self._fatal_topics)

    def hangs_up_on(self, topic: str) -> bool:
        """Whether the broker refuses `topic` in that way."""
        return topic in self._fatal_topics

    def problems(self) -> list[str]:
        """What is refused, in words."""
        found = []
        if self.refuses_a_size:
            found.append(
                f"the broker hangs up on a packet of {self.packet_bytes + 1} bytes, so such events wait in the outbox"
            )
        for reason in sorted(set(self.barred.values())):
            topics = sorted(topic for topic in self.barred if self.barred[topic] == reason)
            named = ", ".join(topics[:_TOPICS_NAMED])
            if len(topics) > _TOPICS_NAMED:
                named += f" and {len(topics) - _TOPICS_NAMED} more"
            found.append(f"the broker refuses {named} ({reason}); check its access rules")
        return found

    def note_refused(self, message: Outgoing, reason: str) -> None:
        """The broker has answered `message` with this `reason`."""
        self._note_answered(message)
        self.barred[message.topic] = reason
        self._just_refused = message.topic

    def note_accepted(self, message: Outgoing) -> bool:
        """The broker has accepted `message`. Returns whether that ends a refusal."""
        self._note_answered(message)
        self._accepted_topics.add(message.topic)
        self._fatal_topics.discard(message.topic)
        size = message.size
        self.largest_accepted = max(self.largest_accepted, size)
        ends_size_limit = size > self.packet_bytes
        if ends_size_limit:
            self.packet_bytes = MAX_PACKET_BYTES
        return self.barred.pop(message.topic, None) is not None or ends_size_limit

    def _note_answered(self, message: Outgoing) -> None:
        if self._just_refused:  # The connection has outlived that refusal.
            self._fatal_topics.discard(self._just_refused)
            self._just_refused = None
        if message.cursor:
            self._singly = max(0, self._singly - 1)
        if message.cursor or self._is_suspect(message):  # A status comes first on each connection, and clears no event.
            self._suspect = None

    def _is_suspect(self, message: Outgoing) -> bool:
        return self._suspect is not None and (message.topic, message.seq) == (self._suspect.topic, self._suspect.seq)

    def note_connection(self) -> None:
        """There is a new connection."""
        self._just_refused = None

    def note_hang_up(self, in_flight: list[Outgoing]) -> bool:
        """The broker has hung up with these messages `in_flight`. Returns whether the cause is known."""
        if self._just_refused:
            self._fatal_topics.add(self._just_refused)
            return True
        if self.by_hanging_up and any(message.is_probe for message in in_flight):
            return True
        self._singly = max(self._singly, len(in_flight))
        alone = in_flight[0] if len(in_flight) == 1 else None
        if alone is None or not self._is_suspect(alone):
            self._suspect = alone
            return False
        self._suspect = None
        size_is_likelier = alone.size > _USUALLY_SMALL_BYTES or alone.topic in self._accepted_topics
        if alone.size > self.largest_accepted and size_is_likelier:
            self.packet_bytes = alone.size - 1
        else:
            self.barred[alone.topic] = _HANGS_UP
            self._fatal_topics.add(alone.topic)
        return bool(self.largest_accepted)  # A broker that has taken nothing may hang up on everything.

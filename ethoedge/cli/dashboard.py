"""The live terminal view of `watch` and `demo`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from ethoedge.cli.output import make_table
from ethoedge.core.settings import settings
from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import Behaviour, CandidateEvent, Health, State, Status, topic_level
from ethoedge.edge.mqtt.subscriber import ReceivedEvent, Subscriber

_ROWS_SHOWN = 20  # of each table
_BEHAVIOURS_SHOWN = 5  # of a tag
_TAGS_SHOWN = 5  # of a candidate
_REFRESH_SECONDS = 0.25
_NOT_RETAINED = ("behaviour", "summary")

Row = dict[str, Any]  # cells by heading


def subscribe(broker: str, gateway: str | None, ca_file: str | None = None) -> Subscriber:
    """Start to listen to all that gateways publish.

    Args:
        broker: Its URL.
        gateway: The one gateway to hear, or None for all.
        ca_file: The CA certificate of an mqtts:// broker.
    """
    topic = f"ethoedge/{topic_level(gateway)}/#" if gateway else "ethoedge/#"
    return Subscriber(settings({"url": broker, "ca_file": ca_file}, BrokerSettings), topic)


@dataclass
class _WatchedTag:
    """The latest that was heard of a tag."""

    gateway: str
    name: str
    animal: str | None = None
    behaviour: str | None = None
    health: str = ""


class Dashboard:
    """What gateways have published, as three tables that rich can draw.

    Attributes:
        retained_topics: Those heard that the broker keeps, so that the demo can clear them.
    """

    def __init__(self) -> None:
        self.retained_topics: set[str] = set()
        self._gateways: dict[str, Status] = {}  # by name
        self._candidates: dict[str, CandidateEvent] = {}  # by topic
        # Both by the start that a tag's topics share, since two gateways may hear one tag.
        self._tags: dict[str, _WatchedTag] = {}
        self._windows: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def candidates(self) -> list[CandidateEvent]:
        """The open candidates, likeliest first."""
        return sorted(self._candidates.values(), key=lambda found: (-(found.strength or 0), -found.size))

    @property
    def windows_by_behaviour(self) -> Counter[str]:
        """The windows heard from all tags."""
        return sum(self._windows.values(), Counter[str]())

    def follow(self, subscriber: Subscriber, finished: Callable[[], bool], shown: bool) -> None:
        """Take events as they come, and keep the view up to date.

        Args:
            subscriber: Where the events come from.
            finished: Asked a few times a second whether to stop.
            shown: Whether to draw the view.
        """
        console = Console(quiet=not shown)
        with Live(self, console=console, auto_refresh=False) as live:
            while not finished():
                for heard in subscriber.listen(_REFRESH_SECONDS):
                    self.take(heard)
                live.refresh()
        if not console.is_terminal:
            console.line()  # Only on a terminal does the view end its last line.

    def take(self, heard: ReceivedEvent) -> None:
        """Bring the tables up to date with the event in `heard`."""
        event = heard.event
        parent_topic = heard.topic.rpartition("/")[0]
        if heard.kind not in _NOT_RETAINED:
            self.retained_topics.add(heard.topic)
        if event is None:  # The gateway has cleared the topic.
            self._candidates.pop(heard.topic, None)
            self._tags.pop(parent_topic, None)
            if heard.kind == "status":
                self._gateways.pop(heard.gateway, None)
        elif isinstance(event, Status):
            self._gateways[heard.gateway] = event
        elif isinstance(event, CandidateEvent):
            self._candidates[heard.topic] = event
        elif isinstance(event, Behaviour | State | Health):
            self._take_tag_event(event, heard.gateway, parent_topic)

    def _take_tag_event(self, event: Behaviour | State | Health, gateway: str, tag_topic: str) -> None:
        if tag_topic not in self._tags:
            self._tags[tag_topic] = _WatchedTag(gateway=gateway, name=event.tag)
        tag = self._tags[tag_topic]
        tag.animal = event.animal
        if isinstance(event, Behaviour):
            counts = self._windows[tag_topic]
            for window in event.windows:
                counts[window.behaviour] += window.count
        elif isinstance(event, State):
            tag.behaviour = event.behaviour
        else:
            tag.health = _health_in_words(event)

    def tables(self) -> dict[str, list[Row]]:
        """Every row of the gateways, the tags and the candidates. `watch --json` prints this."""
        return {
            "gateways": [_gateway_row(name, status) for name, status in self._gateways.items()],
            "tags": [self._tag_row(tag_topic) for tag_topic in sorted(self._tags)],
            "candidates": [_candidate_row(candidate) for candidate in self.candidates],
        }

    def _tag_row(self, tag_topic: str) -> Row:
        tag = self._tags[tag_topic]
        counts = self._windows[tag_topic]
        shares = [f"{name} {count / counts.total():.0%}" for name, count in counts.most_common(_BEHAVIOURS_SHOWN)]
        status = self._gateways.get(tag.gateway)
        is_stale = status is not None and not status.online
        return {
            "gateway": tag.gateway,
            "tag": tag.name,
            "animal": tag.animal,
            "now": None if is_stale else tag.behaviour,
            "health": "gateway offline" if is_stale else tag.health,
            "windows": counts.total(),
            "mostly": ", ".join(shares),
        }

    def __rich__(self) -> Group:
        tables = []
        for name, rows in self.tables().items():
            title = name.capitalize()
            if len(rows) > _ROWS_SHOWN:
                title += f" ({_ROWS_SHOWN} of {len(rows)})"
            if rows:
                tables.append(make_table(rows[:_ROWS_SHOWN], title))
        return Group(*tables) if tables else Group(Text("Waiting for a gateway to publish."))


def _health_in_words(health: Health) -> str:
    if health.problem:
        return health.problem
    if health.faults:
        return ", ".join(health.faults)
    return "ok" if health.available else "silent"


def _gateway_row(name: str, status: Status) -> Row:
    port_problems = [port.problem for port in status.ports.values() if port.problem]
    return {
        "gateway": name,
        "online": status.online,
        "bundle": status.bundle,
        "waiting": status.outbox.get("pending", 0),
        "problems": "; ".join([*status.problems, *port_problems]),
    }


def _candidate_row(candidate: CandidateEvent) -> Row:
    return {
        "candidate": candidate.id,
        "windows": candidate.size,
        "time share": candidate.time_share,
        "containment": candidate.containment,
        "nearest": candidate.nearest,
        "tags": ", ".join(candidate.tags[:_TAGS_SHOWN]),
    }

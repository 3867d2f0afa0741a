"""The live terminal view of `watch` and `demo`."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from ethoedge.cli.output import make_table
from ethoedge.edge.events import Behaviour, CandidateEvent, Health, State, Status
from ethoedge.edge.mqtt.subscriber import ReceivedEvent, Subscriber

_ROWS = 20


class Dashboard:
    def __init__(self) -> None:
        self.gateways: dict[str, Status] = {}
        self.candidates: dict[str, CandidateEvent] = {}
        self.counts: dict[str, Counter[str]] = {}
        self._tags: dict[str, dict[str, Any]] = {}
        self.retained: set[str] = set()

    def take(self, heard: ReceivedEvent) -> None:
        event, key = heard.event, heard.topic.rpartition("/")[0]
        if heard.kind not in ("behaviour", "summary"):
            self.retained.add(heard.topic)
        if event is None:
            self.candidates.pop(heard.topic, None)
            self._tags.pop(key, None)
        elif isinstance(event, Status):
            self.gateways[heard.gateway] = event
        elif isinstance(event, CandidateEvent):
            self.candidates[heard.topic] = event
        elif isinstance(event, Behaviour | State | Health):
            row = self._tags.setdefault(
                key, {"gateway": heard.gateway, "tag": event.tag, "animal": None, "now": None, "health": ""}
            )
            row["animal"] = event.animal
            if isinstance(event, Behaviour):
                for window in event.windows:
                    self.counts.setdefault(key, Counter())[window.behaviour] += window.count
            elif isinstance(event, State):
                row["now"] = event.behaviour
            else:
                row["health"] = event.problem or ", ".join(event.faults) or ("ok" if event.available else "silent")

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        gateways = [
            {
                "gateway": name,
                "online": status.online,
                "bundle": status.bundle,
                "waiting": status.outbox.get("pending", 0),
            }
            | {
                "problems": "; ".join(
                    [*status.problems, *(port.problem for port in status.ports.values() if port.problem)]
                )
            }
            for name, status in self.gateways.items()
        ]
        tags = []
        for key, row in sorted(self._tags.items()):
            counts = self.counts.get(key, Counter())
            budget = ", ".join(f"{name} {count / counts.total():.0%}" for name, count in counts.most_common(5))
            online = getattr(self.gateways.get(row["gateway"]), "online", True)
            tags.append(
                row
                | ({} if online else {"now": None, "health": "gateway offline"})
                | {"windows": counts.total(), "mostly": budget}
            )
        candidates = [
            {
                "candidate": c.id,
                "windows": c.size,
                "containment": c.containment,
                "nearest": c.nearest,
                "tags": ", ".join(c.tags[:5]),
            }
            for c in sorted(self.candidates.values(), key=lambda candidate: -candidate.size)
        ]
        return {"gateways": gateways, "tags": tags, "candidates": candidates}

    def __rich__(self) -> Group:
        tables = [
            make_table(rows[:_ROWS], f"{name.capitalize()}{f' ({_ROWS} of {len(rows)})' * (len(rows) > _ROWS)}")
            for name, rows in self.tables().items()
            if rows
        ]
        return Group(*tables) if tables else Group(Text("Waiting for a gateway to publish."))

    def follow(self, subscriber: Subscriber, finished: Callable[[], bool], shown: bool) -> None:
        console = Console(quiet=not shown)
        with Live(self, console=console, auto_refresh=False) as live:
            while not finished():
                for heard in subscriber.listen(0.25):
                    self.take(heard)
                live.refresh()
        console.line(not console.is_terminal)

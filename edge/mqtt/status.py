"""When the gateway's status is worth sending."""

from typing import NamedTuple

from ethoedge.edge.events import Status

_REPEAT_S = 10.0
_LARGE_BACKLOG = 200  # events
_TROUBLES = ("refused", "oversized", "dropped")


class _StatusGist(NamedTuple):
    """The part of a status whose change is told at once."""

    bundle: str
    problems: list[str]
    candidate_ids: list[str] | None
    outbox_troubles: list[str]
    has_large_backlog: bool
    connected_ports: list[bool]
    port_problems: list[str | None]


class StatusSchedule:
    """Counters are repeated now and then. Trouble, and its end, are told at once."""

    def __init__(self) -> None:
        self._sent = 0.0
        self._gist: _StatusGist | None = None

    def is_due(self, status: Status, now: float) -> bool:
        """Whether to send `status` at `now`, by `time.monotonic()`."""
        return _gist_of(status) != self._gist or now - self._sent >= _REPEAT_S

    def note_sent(self, status: Status, now: float) -> None:
        """`status` was sent at `now`."""
        self._sent = now
        self._gist = _gist_of(status)


def _gist_of(status: Status) -> _StatusGist:
    return _StatusGist(
        bundle=status.bundle,
        problems=status.problems,
        candidate_ids=status.candidate_ids,
        outbox_troubles=[name for name in _TROUBLES if status.outbox[name]],
        has_large_backlog=status.outbox["pending"] > _LARGE_BACKLOG,
        connected_ports=[port.connected for port in status.ports.values()],
        port_problems=[port.problem for port in status.ports.values()],
    )

"""Waiting for the broker. No client has a thread of its own, so whoever waits must serve it meanwhile."""

import time
from collections.abc import Callable

from paho.mqtt import client as paho

_TURN_S = 0.1  # the longest that one turn waits for the socket
_NEVER_SUBSCRIBED = "ethoedge/barrier"


def serve(client: paho.Client, seconds: float) -> bool:
    """Let `client` read and write once, waiting up to `seconds` for its socket. False if the link is lost."""
    return client.loop(seconds) == paho.MQTT_ERR_SUCCESS


def request_barrier(client: paho.Client) -> int | None:
    """Have `client` ask for nothing, and give the message id that `on_unsubscribe` will get.

    A broker answers in order, so that answer shows that it has dealt with all that was sent before.
    """
    _, message_id = client.unsubscribe(_NEVER_SUBSCRIBED)
    return message_id


def take_turns_until(done: Callable[[], object], deadline: float, turn: Callable[[], bool]) -> None:
    """Serve a link until there is no more need, time or link. The caller looks at which it was.

    Args:
        done: Gives something true once the wait is over.
        deadline: When to give up, by `time.monotonic()`.
        turn: Serves the link briefly, and says whether it is still up.
    """
    while not done() and time.monotonic() < deadline:
        if not turn():
            return


def serve_until(client: paho.Client, done: Callable[[], object], seconds: float) -> None:
    """Serve a client until its callbacks have brought what the caller waits for.

    Args:
        client: A connected client. Losing its link ends the wait too.
        done: Gives something true once the wait is over.
        seconds: When to give up.
    """
    take_turns_until(done, time.monotonic() + seconds, lambda: serve(client, _TURN_S))

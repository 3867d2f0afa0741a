"""Getting a connection without holding up the main loop."""

import logging
import queue
import threading
import time

from ethoedge.edge.mqtt.backoff import Backoff
from ethoedge.edge.mqtt.connection import Connection, Connector, LastWill, Unreachable

log = logging.getLogger("ethoedge")

_SHORTEST_WAIT_S = 0.1
_LONGEST_WAIT_FOR_ABSENT_S = 5.0  # Trying a broker that is away costs it nothing.
_LONGEST_WAIT_AFTER_DROP_S = 30.0
_LASTING_S = 10.0  # A connection that ends sooner was dropped, and did not just meet an outage.


class Dialler:
    """Dials on its own thread, because name lookups and TLS handshakes block, until the broker answers."""

    def __init__(self, connector: Connector, will: LastWill) -> None:
        self._connector = connector
        self._will = will
        self._connected: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._after_drop = Backoff(_SHORTEST_WAIT_S, _LONGEST_WAIT_AFTER_DROP_S)
        self._connected_at = 0.0

    def dial(self) -> None:
        """Start at once."""
        self._start(wait=0.0)

    def redial(self, cause_is_removed: bool = False) -> None:
        """Start after a wait that grows while connections do not last, unless the `cause_is_removed`."""
        if cause_is_removed or time.monotonic() - self._connected_at >= _LASTING_S:
            self._after_drop.reset()
        self._start(wait=self._after_drop.next_wait())

    def stop(self) -> None:
        """Make no more tries."""
        self._stopping.set()

    def take_connection(self) -> Connection | None:
        """The new connection, once there is one."""
        if self._connected.empty():
            return None
        connection = self._connected.get()
        self._connected_at = time.monotonic()
        log.info("connected to %s with MQTT %s", self._connector.settings.url, connection.version)
        return connection

    def _start(self, wait: float) -> None:
        threading.Thread(target=self._keep_trying, args=(wait,), daemon=True).start()

    def _keep_trying(self, wait: float) -> None:
        while_absent = Backoff(_SHORTEST_WAIT_S, _LONGEST_WAIT_FOR_ABSENT_S)
        logged = ""
        while not self._stopping.wait(wait):
            try:
                self._connected.put(self._connector.connect(self._will))
                return
            except Unreachable as error:
                if str(error) != logged:
                    log.warning("%s", error)
                logged = str(error)
                if error.is_absent:  # It was restarted, and did not drop us.
                    self._after_drop.reset()
                wait = (while_absent if error.is_absent else self._after_drop).next_wait()

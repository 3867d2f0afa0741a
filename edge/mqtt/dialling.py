"""Getting a connection without holding up the main loop."""

import logging
import queue
import threading

from ethoedge.edge.mqtt.connection import Connection, Connector, LastWill, Unreachable

log = logging.getLogger("ethoedge")

_SHORTEST_WAIT_S = 0.1
_LONGEST_WAIT_S = 2.0


class Dialler:
    """Dials on its own thread, because name lookups and TLS handshakes block, until the broker answers."""

    def __init__(self, connector: Connector, will: LastWill) -> None:
        self._connector = connector
        self._will = will
        self._connected: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._stopping = threading.Event()

    def dial(self) -> None:
        """Start at once."""
        self._start(wait=0.0)

    def redial(self) -> None:
        """Start after a moment, so that a broker that hangs up at once is not hammered."""
        self._start(wait=_SHORTEST_WAIT_S)

    def stop(self) -> None:
        """Make no more tries."""
        self._stopping.set()

    def take_connection(self) -> Connection | None:
        """The new connection, once there is one."""
        if self._connected.empty():
            return None
        connection = self._connected.get()
        log.info("connected to %s with MQTT %s", self._connector.settings.url, connection.version)
        return connection

    def _start(self, wait: float) -> None:
        threading.Thread(target=self._keep_trying, args=(wait,), daemon=True).start()

    def _keep_trying(self, wait: float) -> None:
        logged = ""
        while not self._stopping.wait(wait):
            try:
                self._connected.put(self._connector.connect(self._will))
                return
            except Unreachable as error:
                if str(error) != logged:
                    log.warning("%s", error)
                logged = str(error)
                wait = min(max(2 * wait, _SHORTEST_WAIT_S), _LONGEST_WAIT_S)

"""Connecting to a broker: MQTT 5 where it can, 3.1.1 where it must, with TLS and credentials."""

import os
import socket
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import read_text
from ethoedge.edge.config import PASSWORD_VARIABLE, BrokerSettings

_CONNECT_TIMEOUT_S = 10.0
_KEEPALIVE_S = 30
_MAX_PACKET = 268_435_455


class Unreachable(UserError):
    pass


@dataclass
class Connection:
    """The caller drives `client.loop`. Each connection has a new client, so paho never resends behind our back."""

    client: paho.Client
    version: str
    max_in_flight: int
    max_packet: int


class Connector:
    def __init__(self, settings: BrokerSettings, client_id: str) -> None:
        """Reads the secrets now, so that a wrong path is an error at the start."""
        self.settings, self._client_id = settings, client_id
        self._username = settings.username or unquote(settings.address.username or "")
        file = settings.password_file
        self._password = read_text(Path(file)).rstrip("\r\n") if file else os.environ.get(PASSWORD_VARIABLE)
        self._protocol: paho.MQTTProtocolVersion | None = None
        self._tls: ssl.SSLContext | None = None
        if settings.address.scheme == "mqtts":
            try:
                self._tls = ssl.create_default_context(cafile=settings.ca_file or None)
                if settings.cert_file:
                    self._tls.load_cert_chain(settings.cert_file, settings.key_file or None, password=b"")
            except OSError as error:
                raise UserError(f"cannot load the broker's ca_file, cert_file or key_file: {error}") from None

    def connect(self, will: tuple[str, bytes] | None = None) -> Connection:
        try:
            if self._protocol is None:
                # Asked without a will, which an older broker misreads and then waits for the rest of.
                probe = self._connect(paho.MQTTv5, None)
                self._protocol = paho.MQTTv5 if probe else paho.MQTTv311
                if probe and not will:
                    return probe
                if probe:
                    probe.client.disconnect()
            return self._connect(self._protocol, will) or self._fail("it does not answer as MQTT")
        except ssl.SSLCertVerificationError as error:
            return self._fail(f"its certificate is not trusted ({error.verify_message}); set ca_file")
        except (OSError, UnicodeError) as error:
            return self._fail(f"{error}; is the broker running there?")

    def _fail(self, reason: str) -> Connection:
        self._protocol = None
        raise Unreachable(f"cannot connect to {self.settings.url}: {reason}")

    def _connect(self, protocol: paho.MQTTProtocolVersion, will: tuple[str, bytes] | None) -> Connection | None:
        client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.max_inflight_messages = 0
        client.connect_timeout = _CONNECT_TIMEOUT_S
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        answers: list[tuple[Any, Any]] = []
        client.on_connect = lambda client, data, flags, reason, properties: answers.append((reason, properties))
        client.connect(self.settings.address.hostname or "", self.settings.port or 0, _KEEPALIVE_S)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        deadline = time.monotonic() + _CONNECT_TIMEOUT_S
        try:
            while not answers and time.monotonic() < deadline and client.loop(0.1) == paho.MQTT_ERR_SUCCESS:
                pass
        except Exception:  # paho cannot parse an older broker's answer to MQTT 5.
            answers.clear()
        if answers and not answers[0][0].is_failure:
            limits = answers[0][1]
            version = "5" if protocol == paho.MQTTv5 else "3.1.1"
            return Connection(
                client,
                version,
                getattr(limits, "ReceiveMaximum", 65535),
                getattr(limits, "MaximumPacketSize", _MAX_PACKET),
            )
        hang_up(client)
        if answers and answers[0][0] in ("Not authorized", "Bad user name or password", "Banned"):
            self._fail(f"it says {str(answers[0][0])!r}; set username, and password_file or {PASSWORD_VARIABLE}")
        return None


def hang_up(client: paho.Client) -> None:
    """Close without a goodbye, so that the broker sends the will."""
    if connected := client.socket():
        connected.close()

"""Connecting to a broker: MQTT 5 where it can, 3.1.1 where it must, with TLS and credentials."""

import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import read_text
from ethoedge.edge.config import PASSWORD_VARIABLE, BrokerSettings
from ethoedge.edge.mqtt.waiting import serve_until

AT_LEAST_ONCE = 1  # the QoS of everything that is sent
_CONNECT_TIMEOUT_S = 10.0
_KEEPALIVE_S = 30
_CREDENTIALS_REFUSED = ("Not authorized", "Bad user name or password", "Banned")
# MQTT's own limits, which hold where a broker states none.
_MAX_IN_FLIGHT = 65535
_MAX_PACKET_BYTES = 268_435_455


class Unreachable(UserError):
    """The broker cannot be used. The message says why, and what to try."""


class LastWill(NamedTuple):
    """The retained message that the broker sends for a client that vanishes."""

    topic: str
    payload: bytes


@dataclass
class Connection:
    """The caller serves the client. Each connection has a new one, so paho never resends behind our back."""

    client: paho.Client
    version: str  # of MQTT
    max_in_flight: int  # unanswered messages that the broker allows
    max_packet_bytes: int


class _ConnectAnswer(NamedTuple):
    reason: ReasonCode
    limits: Properties | None


class Connector:
    """Makes connections to one broker, and remembers which version of MQTT it speaks."""

    def __init__(self, settings: BrokerSettings, client_id: str) -> None:
        """Reads the secrets in `settings` now, so that a wrong path is an error at the start. `client_id` names us."""
        self.settings = settings
        self._client_id = client_id
        self._username = settings.username or unquote(settings.address.username or "")
        self._password = _read_password(settings)
        self._tls = _tls_context(settings) if settings.uses_tls else None
        self._protocol: paho.MQTTProtocolVersion | None = None

    def connect(self, will: LastWill | None = None) -> Connection:
        """A new connection, with a `will` if one is given. It blocks, and raises `Unreachable`."""
        try:
            connection = self._negotiate(will)
        except ssl.SSLCertVerificationError as error:
            self._fail(f"its certificate is not trusted ({error.verify_message}); set ca_file")
        except (OSError, UnicodeError) as error:
            self._fail(f"{error}; is the broker running there?")
        if connection is None:
            self._fail("it does not answer as MQTT")
        return connection

    def _fail(self, reason: str) -> NoReturn:
        self._protocol = None
        raise Unreachable(f"cannot connect to {self.settings.url}: {reason}")

    def _negotiate(self, will: LastWill | None) -> Connection | None:
        if self._protocol is None:
            # Asked without a will, which an older broker misreads and then waits for the rest of.
            probe = self._attempt(paho.MQTTv5, will=None)
            self._protocol = paho.MQTTv5 if probe else paho.MQTTv311
            if probe and not will:
                return probe
            if probe:
                probe.client.disconnect()
        return self._attempt(self._protocol, will)

    def _attempt(self, protocol: paho.MQTTProtocolVersion, will: LastWill | None) -> Connection | None:
        """None if the broker does not take this version of MQTT."""
        client = self._new_client(protocol, will)
        answer = self._handshake(client)
        if answer and not answer.reason.is_failure:
            return Connection(
                client=client,
                version="5" if protocol == paho.MQTTv5 else "3.1.1",
                max_in_flight=getattr(answer.limits, "ReceiveMaximum", _MAX_IN_FLIGHT),
                max_packet_bytes=getattr(answer.limits, "MaximumPacketSize", _MAX_PACKET_BYTES),
            )
        hang_up(client)
        if answer and str(answer.reason) in _CREDENTIALS_REFUSED:
            self._fail(f"it says {str(answer.reason)!r}; set username, and password_file or {PASSWORD_VARIABLE}")
        return None

    def _new_client(self, protocol: paho.MQTTProtocolVersion, will: LastWill | None) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.max_inflight_messages = 0  # no limit: the publisher keeps its own
        client.connect_timeout = _CONNECT_TIMEOUT_S
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if will:
            client.will_set(will.topic, will.payload, qos=AT_LEAST_ONCE, retain=True)
        return client

    def _handshake(self, client: paho.Client) -> _ConnectAnswer | None:
        answers: list[_ConnectAnswer] = []

        def on_connect(client: Any, userdata: Any, flags: Any, reason: ReasonCode, limits: Properties | None) -> None:
            answers.append(_ConnectAnswer(reason, limits))

        client.on_connect = on_connect
        client.connect(self.settings.address.hostname or "", self.settings.port or 0, _KEEPALIVE_S)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        try:
            serve_until(client, lambda: answers, _CONNECT_TIMEOUT_S)
        except Exception:  # paho cannot parse an older broker's answer to MQTT 5.
            return None
        return answers[0] if answers else None


def hang_up(client: paho.Client) -> None:
    """Close the socket of `client` without a goodbye, so that the broker sends the will."""
    opened = client.socket()
    if opened:
        opened.close()


def _read_password(settings: BrokerSettings) -> str | None:
    if settings.password_file:
        return read_text(Path(settings.password_file)).rstrip("\r\n")
    return os.environ.get(PASSWORD_VARIABLE)


def _tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
        if settings.cert_file:
            # With no password at all, an encrypted key would prompt for one.
            context.load_cert_chain(settings.cert_file, settings.key_file or None, password=b"")
    except OSError as error:
        raise UserError(f"cannot load the broker's ca_file, cert_file or key_file: {error}") from None
    return context

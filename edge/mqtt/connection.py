"""Connecting to a broker: MQTT 5 where it can, 3.1.1 where it must, with TLS and credentials."""

import os
import socket
import ssl
from dataclasses import dataclass, replace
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
from ethoedge.edge.mqtt.limits import AT_LEAST_ONCE, AT_MOST_ONCE, MAX_IN_FLIGHT, MAX_PACKET_BYTES, BrokerLimits
from ethoedge.edge.mqtt.waiting import serve_until

_CONNECT_TIMEOUT_S = 10.0
_KEEPALIVE_S = 30
_CREDENTIALS_REFUSED = ("Not authorized", "Bad user name or password", "Banned")
# MQTT 3.1.1 states no limits, but a broker refuses a will that is beyond them.
_LESSER_WILLS = (
    BrokerLimits(qos=AT_MOST_ONCE),
    BrokerLimits(retains=False),
    BrokerLimits(qos=AT_MOST_ONCE, retains=False),
)


class Unreachable(UserError):
    """The broker cannot be used. The message says why, and what to try.

    Attributes:
        is_absent: Whether nothing answered, as opposed to a broker that turned us away.
    """

    is_absent = False


class LastWill(NamedTuple):
    """The retained message that the broker sends for a client that vanishes."""

    topic: str
    payload: bytes


@dataclass
class Connection:
    """The caller serves the client. Each connection has a new one, so paho never resends behind our back."""

    client: paho.Client
    version: str  # of MQTT
    limits: BrokerLimits

    def close(self) -> None:
        """Say goodbye, so that the broker drops the will."""
        self.client.disconnect()


class _ConnectAnswer(NamedTuple):
    reason: ReasonCode
    limits: Properties | None


class Connector:
    """Makes connections to one broker, and remembers which version of MQTT it speaks."""

    def __init__(self, settings: BrokerSettings, client_id: str, keepalive: int = _KEEPALIVE_S) -> None:
        """Read the secrets now, so that a wrong path is an error at the start.

        Args:
            settings: Where the broker is, and how to get in.
            client_id: Names us to it.
            keepalive: The seconds of silence after which each side asks whether the other is there.
        """
        self._keepalive = keepalive
        self._refusal = ""  # the broker's reason for turning the last attempt away, if it gave one
        self.settings = settings
        self._client_id = client_id
        self._username = settings.username or unquote(settings.address.username or "")
        self._password = _read_password(settings)
        self._tls = _tls_context(settings) if settings.uses_tls else None
        self._protocol: paho.MQTTProtocolVersion | None = None

    def connect(self, will: LastWill | None = None) -> Connection:
        """A new connection, with as much of a `will` as the broker takes. It blocks, and raises `Unreachable`."""
        try:
            return self._negotiate(will)
        except ssl.SSLCertVerificationError as error:
            self._fail(f"its certificate is not trusted ({error.verify_message}); set ca_file")
        except (OSError, UnicodeError) as error:
            self._fail(f"{error}; is the broker running there?", is_absent=True)

    def _fail(self, reason: str, is_absent: bool = False) -> NoReturn:
        self._protocol = None
        error = Unreachable(f"cannot connect to {self.settings.url}: {reason}")
        error.is_absent = is_absent
        raise error

    def _fail_as_refused(self) -> NoReturn:
        if self._refusal in _CREDENTIALS_REFUSED:
            self._fail(f"it says {self._refusal!r}; set username, and password_file or {PASSWORD_VARIABLE}")
        if self._refusal:
            self._fail(f"it says {self._refusal!r}")
        self._fail("it does not answer as MQTT", is_absent=True)

    def _negotiate(self, will: LastWill | None) -> Connection:
        as_before = self._protocol and self._attempt(will, BrokerLimits())
        if as_before:
            return as_before
        probe = self._probe()
        if will is None:
            return probe
        probe.close()
        return self._attempt(will, probe.limits) or self._with_lesser_will(will, probe.limits)

    def _probe(self) -> Connection:
        """Find the version and the limits. There is no will, which an older broker misreads and then waits on."""
        for protocol in (paho.MQTTv5, paho.MQTTv311):
            self._protocol = protocol
            probe = self._attempt(None, BrokerLimits())
            if probe:
                return probe
            if self._refusal in _CREDENTIALS_REFUSED:
                break
        self._fail_as_refused()

    def _with_lesser_will(self, will: LastWill, stated: BrokerLimits) -> Connection:
        guesses = _LESSER_WILLS if self._protocol == paho.MQTTv311 else ()
        for limits in (*guesses, replace(stated, takes_will=False)):
            trial = self._attempt(will, limits)
            if trial:
                trial.close()
                # The first refusal may have been a passing one, which must not cost retain or QoS 1.
                connection = self._attempt(will, stated) or self._attempt(will, limits)
                if connection:
                    return connection
        self._fail_as_refused()

    def _attempt(self, will: LastWill | None, assumed: BrokerLimits) -> Connection | None:
        """Connect within the `assumed` limits. None if the broker turns that away."""
        assert self._protocol
        client = self._new_client(self._protocol)
        if will and assumed.takes_will:
            client.will_set(will.topic, will.payload, qos=assumed.qos, retain=assumed.retains)
        answer = self._handshake(client)
        if answer is None or answer.reason.is_failure:
            self._refusal = str(answer.reason) if answer else ""
            hang_up(client)
            return None
        limits = BrokerLimits(
            qos=min(assumed.qos, getattr(answer.limits, "MaximumQoS", AT_LEAST_ONCE)),
            retains=assumed.retains and bool(getattr(answer.limits, "RetainAvailable", True)),
            takes_will=assumed.takes_will,
            in_flight=getattr(answer.limits, "ReceiveMaximum", MAX_IN_FLIGHT),
            packet_bytes=getattr(answer.limits, "MaximumPacketSize", MAX_PACKET_BYTES),
        )
        return Connection(client, version="5" if self._protocol == paho.MQTTv5 else "3.1.1", limits=limits)

    def _new_client(self, protocol: paho.MQTTProtocolVersion) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.max_inflight_messages = 0  # no limit: the publisher keeps its own
        client.connect_timeout = _CONNECT_TIMEOUT_S
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        return client

    def _handshake(self, client: paho.Client) -> _ConnectAnswer | None:
        answers: list[_ConnectAnswer] = []

        def on_connect(client: Any, userdata: Any, flags: Any, reason: ReasonCode, limits: Properties | None) -> None:
            answers.append(_ConnectAnswer(reason, limits))

        client.on_connect = on_connect
        client.connect(self.settings.address.hostname or "", self.settings.port or 0, self._keepalive)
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

"""The gateway's settings: one TOML file, or the same from the command line.

The checks raise ValueError, to which msgspec adds the key. An empty text means that the setting was not given.
"""

import os
import re
import socket
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.settings import load_settings
from ethoedge.firmware_bridge.decoding import MAX_TAG_BYTES, tag_name
from ethoedge.firmware_bridge.lines import check_columns
from ethoedge.firmware_bridge.protocols import ProtocolName
from ethoedge.signals.cadence import SLOWEST_RATE_HZ
from ethoedge.signals.mounting import axis_matrix
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import MAX_RATE_HZ
from ethoedge.signals.units import unit_conversion

PASSWORD_VARIABLE = "ETHOEDGE_MQTT_PASSWORD"
BYTES_PER_MB = 1e6
_MAX_PORTS = 64
_MAX_GATEWAY_NAME = 64  # characters
_USUAL_BROKER_PORTS = {"mqtt": 1883, "mqtts": 8883}

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Rate = Annotated[float, Meta(ge=SLOWEST_RATE_HZ, le=MAX_RATE_HZ)]


class _Section(msgspec.Struct, forbid_unknown_fields=True):
    pass


class TagSettings(_Section):
    """How to read a tag's samples. A tag's own settings win over its port's."""

    units: str | None = None  # such as "m/s2" or "2048/g"; only text has no scale of its own
    axes: str | None = None  # the sensor's axes that are the model's x, y and z, such as "y,-x,z"
    rate: Rate | None = None  # Hz

    def __post_init__(self) -> None:
        try:
            if self.units:
                unit_conversion(self.units, CHANNELS)
            if self.axes:
                axis_matrix(self.axes)
        except UserError as error:
            raise ValueError(str(error)) from None


class PortSettings(TagSettings, kw_only=True):
    """One link, and the settings of the tags on it."""

    url: str  # a serial device, or any pyserial URL
    protocol: ProtocolName = defaults.PROTOCOL
    baud: Annotated[int, Meta(gt=0)] = defaults.BAUD
    columns: list[str] = []  # of a text line; by default the bundle's channels
    tag: str = ""  # the name for samples that carry none; by default the last part of the url
    silence_seconds: Positive = 1.0  # ends a stretch of samples that carry no time

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns = [name.strip().lower() for name in self.columns]
        if self.columns:
            try:
                check_columns(self.columns)
            except UserError as error:
                raise ValueError(f"columns: {error}") from None
        self.tag = self.tag or self._default_tag
        if not tag_name(self.tag.encode()):
            raise ValueError(f"tag must be 1 to {MAX_TAG_BYTES} bytes of printable text")

    @property
    def _default_tag(self) -> str:
        *_, last_part = self.url.rstrip("/").split("/")
        return last_part[-MAX_TAG_BYTES:] or "tag"

    @property
    def is_named(self) -> bool:
        """Whether its `tag` was chosen. Two urls that merely end alike are not one tag."""
        return self.tag != self._default_tag

    @property
    def carries_tag_names(self) -> bool:
        """Whether samples say which tag they are from, so that many tags can share the port."""
        return self.protocol == "framed" or "tag" in self.columns

    @property
    def carries_times(self) -> bool:
        """Whether samples say when they were taken, so that those of several ports can be merged."""
        return self.protocol == "framed" or "time" in self.columns or "millis" in self.columns


class BrokerSettings(_Section):
    """Where the broker is, how to get in, and what to send it."""

    url: str
    username: str = ""
    password_file: str = ""
    ca_file: str = ""  # by default the system's certificates
    cert_file: str = ""
    key_file: str = ""
    windows: bool = True  # False keeps behaviour messages off a thin link.
    home_assistant: bool = False

    def __post_init__(self) -> None:
        if self.address.password is not None:
            raise ValueError(
                f"url must hold no password, since others can see it; use password_file or {PASSWORD_VARIABLE}"
            )
        if self.address.scheme not in _USUAL_BROKER_PORTS or not self.address.hostname or self.port is None:
            raise ValueError("url must be mqtt://HOST:PORT or mqtts://HOST:PORT")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("certificates need an mqtts:// url")

    @property
    def address(self) -> SplitResult:
        """The parts of the url."""
        return urlsplit(self.url)

    @property
    def uses_tls(self) -> bool:
        """Whether the url asks for TLS."""
        return self.address.scheme == "mqtts"

    @property
    def port(self) -> int | None:
        """The TCP port; None if the url's is not a valid one."""
        try:
            return self.address.port or _USUAL_BROKER_PORTS[self.address.scheme]
        except ValueError:
            return None


class RecordSettings(_Section):
    """Where to keep the raw samples."""

    folder: str
    max_mb: Positive = defaults.RECORD_MAX_MB  # Past this, the oldest files are deleted.
    file_mb: Positive = defaults.RECORD_FILE_MB  # the size at which a new file starts


class Sources(_Section):
    """Where samples come from: all that recording needs."""

    ports: Annotated[list[PortSettings], Meta(min_length=1, max_length=_MAX_PORTS)]
    tags: dict[str, TagSettings] = {}  # by name
    deployments: str = ""  # a table of tag, animal, from and to
    max_tags: Annotated[int, Meta(gt=0, le=100_000)] = defaults.MAX_TAGS
    record: RecordSettings | None = None

    def __post_init__(self) -> None:
        if len({port.url for port in self.ports}) < len(self.ports):
            raise ValueError("ports: one is listed twice")
        names = [port.tag for port in self.ports if not port.carries_tag_names]
        for port in self.ports:
            if not port.carries_tag_names and names.count(port.tag) > 1 and not (port.carries_times and port.is_named):
                raise ValueError("ports: two would give their tags the same name; set `tag` for each")


class Config(Sources, kw_only=True):
    """All that a gateway needs."""

    bundle: str
    broker: BrokerSettings
    gateway: str = ""  # its name in topics; by default the host's
    state: str = ""  # its state folder
    runtime: str | None = None  # by default the first that is installed
    false_candidates: Annotated[float, Meta(gt=0, le=100)] | None = None  # per 10,000 windows; by default the bundle's
    min_bout_seconds: Annotated[float, Meta(ge=0)] = 3.0  # before a tag's state changes
    summary_seconds: Positive = 60.0
    unavailable_seconds: Positive = 60.0  # of silence
    retire_days: Positive = 30.0  # of silence, after which a tag is forgotten
    outbox_mb: Positive = 500.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.gateway:
            self.gateway = re.sub(r"[^\w.-]", "-", socket.gethostname())[:_MAX_GATEWAY_NAME]
        if len(self.gateway) > _MAX_GATEWAY_NAME or not re.fullmatch(r"\w[\w.-]*", self.gateway, re.ASCII):
            raise ValueError(f"gateway must be up to {_MAX_GATEWAY_NAME} letters, digits, dots, dashes or underscores")
        if not self.state:
            self.state = _usual_state_folder(self.gateway)


def _usual_state_folder(gateway: str) -> str:
    from_systemd = os.environ.get("STATE_DIRECTORY")
    if from_systemd:
        return from_systemd
    home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    return str(Path(home, "ethoedge", gateway))


def load_config(path: Path) -> Config:
    """Read the TOML file at `path`. The paths in it count from its own folder."""

    def located(given: str) -> str:
        return str(path.parent / Path(given).expanduser()) if given else ""

    config = load_settings(path, Config)
    config.bundle = located(config.bundle)
    config.state = located(config.state)
    config.deployments = located(config.deployments)
    broker = config.broker
    broker.password_file = located(broker.password_file)
    broker.ca_file = located(broker.ca_file)
    broker.cert_file = located(broker.cert_file)
    broker.key_file = located(broker.key_file)
    if config.record:
        config.record.folder = located(config.record.folder)
    return config

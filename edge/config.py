"""The gateway's settings: one TOML file, or the same from the command line."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from ethoedge.core.errors import UserError
from ethoedge.core.settings import load_settings
from ethoedge.firmware_bridge.decoding import tag_name
from ethoedge.firmware_bridge.lines import check_columns
from ethoedge.firmware_bridge.protocols import Protocol
from ethoedge.signals.mounting import axis_matrix
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import MAX_RATE_HZ
from ethoedge.signals.units import unit_conversion

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Rate = Annotated[float, Meta(ge=0.5, le=MAX_RATE_HZ)]
PASSWORD_VARIABLE = "ETHOEDGE_MQTT_PASSWORD"


class _Section(msgspec.Struct, forbid_unknown_fields=True):
    pass


class TagSettings(_Section):
    units: str | None = None
    axes: str | None = None
    rate: Rate | None = None

    def __post_init__(self) -> None:
        try:
            unit_conversion(self.units or "", CHANNELS)
            axis_matrix(self.axes or "x,y,z")
        except UserError as error:
            raise ValueError(str(error)) from None  # msgspec adds the key to a ValueError.


class PortSettings(TagSettings, kw_only=True):
    url: str
    protocol: Protocol = "csv"
    baud: Annotated[int, Meta(gt=0)] = 115200
    columns: list[str] = []
    tag: str = ""
    silence_seconds: Positive = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns = [name.strip().lower() for name in self.columns]
        self.tag = self.tag or self.url.rstrip("/").rpartition("/")[2][-32:] or "tag"
        try:
            if self.columns:
                check_columns(self.columns)
        except UserError as error:
            raise ValueError(f"columns: {error}") from None
        if not tag_name(self.tag.encode()):
            raise ValueError("tag must be 1 to 32 bytes of printable text")


class BrokerSettings(_Section):
    url: str
    username: str = ""
    password_file: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    windows: bool = True
    home_assistant: bool = False

    def __post_init__(self) -> None:
        if self.address.password is not None:
            raise ValueError(
                f"url must hold no password, since others can see it; use password_file or {PASSWORD_VARIABLE}"
            )
        if self.address.scheme not in ("mqtt", "mqtts") or not self.address.hostname or self.port is None:
            raise ValueError("url must be mqtt://HOST:PORT or mqtts://HOST:PORT")
        if (self.ca_file or self.cert_file) and self.address.scheme != "mqtts":
            raise ValueError("certificates need an mqtts:// url")

    @property
    def address(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def port(self) -> int | None:
        try:
            return self.address.port or (8883 if self.address.scheme == "mqtts" else 1883)
        except ValueError:
            return None


class RecordSettings(_Section):
    folder: str
    max_mb: Positive = 4000
    file_mb: Positive = 50


class Sources(_Section):
    """What recording needs."""

    ports: Annotated[list[PortSettings], Meta(min_length=1, max_length=64)]
    tags: dict[str, TagSettings] = {}
    deployments: str = ""
    max_tags: Annotated[int, Meta(gt=0, le=100_000)] = 2000
    record: RecordSettings | None = None

    def __post_init__(self) -> None:
        if len({port.url for port in self.ports}) < len(self.ports):
            raise ValueError("ports: one is listed twice")
        names = [port.tag for port in self.ports if port.protocol != "framed" and "tag" not in port.columns]
        if len(set(names)) < len(names):
            raise ValueError("ports: two would give their tags the same name; set `tag` for each")


class Config(Sources, kw_only=True):
    bundle: str
    broker: BrokerSettings
    gateway: str = ""
    state: str = ""
    runtime: str | None = None
    false_candidates: Annotated[float, Meta(gt=0, le=100)] | None = None
    min_bout_seconds: Annotated[float, Meta(ge=0)] = 3.0
    summary_seconds: Positive = 60.0
    unavailable_seconds: Positive = 60.0
    retire_days: Positive = 30.0
    outbox_mb: Positive = 500.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.gateway = self.gateway or re.sub(r"[^\w.-]", "-", socket.gethostname())[:64]
        if not re.fullmatch(r"\w[\w.-]{0,63}", self.gateway, re.ASCII):
            raise ValueError("gateway must be up to 64 letters, digits, dots, dashes or underscores")
        home = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
        self.state = self.state or os.environ.get("STATE_DIRECTORY") or str(Path(home, "ethoedge", self.gateway))


def load_config(path: Path) -> Config:
    config = load_settings(path, Config)
    files = {"bundle", "state", "deployments", "password_file", "ca_file", "cert_file", "key_file", "folder"}
    for section in filter(None, (config, config.broker, config.record)):
        for key in files.intersection(section.__struct_fields__):
            if value := getattr(section, key):
                setattr(section, key, str(path.parent / Path(value).expanduser()))
    return config

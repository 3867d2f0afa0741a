"""The gateway's MQTT client id. A broker evicts a client when another comes with the same one."""

import hashlib
from pathlib import Path

_SYSFS = Path("/sys")
_DIGITS = 14  # With the prefix this makes 23 characters, the most that every broker must allow.
_BURNT_IN = "0"  # as an interface's addr_assign_type


def client_id(identity: str, folder: Path, sysfs: Path = _SYSFS) -> str:
    """An id that is the same in every run, and another on a copy of the SD card or of the state folder.

    Args:
        identity: The state's own, which is copied with it.
        folder: The state folder.
        sysfs: Where Linux describes the hardware.
    """
    described = repr((identity, str(folder.resolve()), _hardware_marks(sysfs)))
    return f"ethoedge-{hashlib.sha256(described.encode()).hexdigest()[:_DIGITS]}"


def _hardware_marks(sysfs: Path) -> list[str]:
    """The board's serial number, or else its network addresses. /etc/machine-id would be copied with the card."""
    serial = _read(sysfs / "firmware/devicetree/base/serial-number")
    if serial.strip("0"):
        return [serial]
    interfaces = list(sysfs.glob("class/net/*"))
    # Bridges and tunnels come and go, so they count only where there is nothing else, as in a container.
    lasting = [
        path for path in interfaces if (path / "device").exists() and _read(path / "addr_assign_type") == _BURNT_IN
    ]
    return sorted(_read(path / "address") for path in lasting or interfaces)


def _read(path: Path) -> str:
    try:
        return path.read_text("ascii", errors="replace").strip("\0\n")
    except OSError:
        return ""

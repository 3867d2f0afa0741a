"""Every stored format carries a version, and a newer one is refused by name."""

from pathlib import Path

import msgspec

from .errors import UserError


class _Versioned(msgspec.Struct):
    format: int


def stated_format(document: bytes) -> int:
    """Read before the rest of a JSON document, which a newer release may have reshaped."""
    return msgspec.json.decode(document, type=_Versioned).format


def refuse_newer(path: Path | str, kind: str, version: int, supported: int) -> None:
    if version > supported:
        raise UserError(f"{path} has {kind} format {version}, newer than this release's {supported}; upgrade ethoedge")

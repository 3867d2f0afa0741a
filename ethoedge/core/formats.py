"""The version of every stored format, and the migrations that bring older ones up to date.

To change a format, raise its `version` and add a migration from the version before to `migrations.py`.
docs/architecture.md has the steps.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from ethoedge.core import migrations as upgrades
from ethoedge.core.errors import UserError

if TYPE_CHECKING:
    import sqlite3

Members = dict[str, bytes]  # the files in a bundle or a model's folder, by name
_Content = TypeVar("_Content")


@dataclass(frozen=True)
class StoredFormat(Generic[_Content]):
    """One kind of thing that users store."""

    kind: str  # as messages name it
    version: int  # that this release writes
    # By version: a function from that version's content to the next one's.
    migrations: Mapping[int, Callable[[_Content], _Content]] = field(default_factory=dict)

    def require_readable(self, version: int, source: Path | str) -> None:
        """Refuse a version that this release cannot read.

        Args:
            version: The version that the content states.
            source: Where the content is, for the message.
        """
        if version > self.version:
            raise UserError(
                f"{source} has {self.kind} format {version}, newer than this release's {self.version}; upgrade ethoedge"
            )
        if version < self.version and version not in self.migrations:
            raise UserError(f"{source} has {self.kind} format {version}, which no release wrote; it may be damaged")

    def upgraded(self, content: _Content, version: int, source: Path | str) -> _Content:
        """The content as this release would have written it.

        Args:
            content: What was stored. A database is changed in place, within the caller's transaction.
            version: The version that the content states.
            source: Where the content is, for messages.
        """
        self.require_readable(version, source)
        for older in range(version, self.version):
            content = self.migrations[older](content)
        return content


MODEL = StoredFormat[Members](kind="model", version=1)
BUNDLE = StoredFormat[Members](kind="bundle", version=2, migrations={1: upgrades.bundle_to_2})
# the JSON that `discover` writes
FINDINGS = StoredFormat[bytes](kind="findings", version=2, migrations={1: upgrades.findings_to_2})
STATE: "StoredFormat[sqlite3.Connection]" = StoredFormat(kind="state", version=2, migrations={1: upgrades.state_to_2})
OUTBOX: "StoredFormat[sqlite3.Connection]" = StoredFormat(kind="outbox", version=1)


class _Versioned(msgspec.Struct):
    format: int


def stated_format(document: bytes) -> int:
    """The version in a JSON `document`, read before the rest, which another release may have shaped differently."""
    return msgspec.json.decode(document, type=_Versioned).format

"""What `discover` reports and saves, and what `review` and `teach` read back.

The structs are stored as JSON under their fields' names.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.core import formats
from ethoedge.core.errors import UserError
from ethoedge.core.times import Clock
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.drift import Drift


class Member(msgspec.Struct, gc=False):
    """One window of a candidate."""

    animal: str
    recording: str
    start: float | str  # in the input's own form


class ListedCandidate(msgspec.Struct):
    """A candidate with every one of its windows."""

    id: str
    size: int
    containment: float
    nearest: str
    animals: list[str]
    members: list[Member]
    evidence: Candidate  # raw example windows and sightings
    # Files of format 1 lack these.
    bouts: int | None = None
    time_share: float | None = None  # of all the windows of the animals that show it
    strength: float | None = None  # of the evidence that it is new
    contrast: float | None = None  # also None for a herd of one


class Findings(msgspec.Struct):
    """The result of `discover`."""

    windows: int  # that were read
    candidates: list[ListedCandidate]  # likeliest first
    method: str
    bundle: str  # its id
    faults: dict[str, int]  # windows, by sensor fault
    recordings: list[tuple[str, Clock]]  # each one's name and clock, by the number that sightings carry
    notes: list[str]
    too_little_data: bool = False  # to find anything, so that an empty list says nothing
    drift: Drift | None = None
    format: int = formats.FINDINGS.version


class SourcedCandidate(NamedTuple):
    """A candidate, and where it was read from."""

    candidate: Candidate
    source: str  # the file, folder or URL
    gateway: str = ""  # for one from a broker
    recordings: Sequence[tuple[str, Clock]] = ()  # for one from a file


def load_findings(path: Path) -> Findings:
    """Read the file at `path` that `discover --out` wrote, in this release or an earlier one."""
    stored = path.read_bytes()
    try:
        current = formats.FINDINGS.upgraded(stored, formats.stated_format(stored), path)
        return msgspec.json.decode(current, type=Findings)
    except msgspec.MsgspecError as error:
        raise UserError(f"{path} is not the output of `ethoedge discover --out` ({error})") from None

"""What `discover` reports and saves, and what `review` and `teach` read back."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from ethoedge.core.errors import UserError
from ethoedge.core.formats import refuse_newer, stated_format
from ethoedge.core.times import Clock
from ethoedge.discovery.candidates import Candidate

FORMAT = 1


class Member(msgspec.Struct, gc=False):
    animal: str
    recording: str
    start: float | str  # in the input's own form


class ListedCandidate(msgspec.Struct):
    id: str
    size: int
    containment: float
    nearest: str
    animals: list[str]
    members: list[Member]
    evidence: Candidate  # raw example windows and sightings


class Findings(msgspec.Struct):
    windows: int
    candidates: list[ListedCandidate]
    method: str
    bundle: str
    faults: dict[str, int]
    recordings: list[tuple[str, Clock]]  # by the number that sightings carry
    notes: list[str]
    format: int = FORMAT


class SourcedCandidate(NamedTuple):
    candidate: Candidate
    source: str  # the file, folder or URL
    gateway: str = ""
    recordings: Sequence[tuple[str, Clock]] = ()


def load_findings(path: Path) -> Findings:
    try:
        refuse_newer(path, "findings", stated_format(text := path.read_bytes()), FORMAT)
        return msgspec.json.decode(text, type=Findings)
    except msgspec.MsgspecError as error:
        raise UserError(f"{path} is not the output of `ethoedge discover --out` ({error})") from None

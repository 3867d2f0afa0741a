"""What `discover` reports and saves, and what `review` and `teach` read back."""

from pathlib import Path

import msgspec

from .candidates import Candidate
from .errors import UserError
from .times import Clock

FORMAT = 1


class Member(msgspec.Struct, gc=False):
    animal: str
    recording: str
    start: float | str  # in the input's own form


class Found(msgspec.Struct):
    id: str
    size: int
    containment: float
    nearest: str
    animals: list[str]
    members: list[Member]
    evidence: Candidate  # raw example windows and sightings


class Findings(msgspec.Struct):
    windows: int
    candidates: list[Found]
    method: str
    bundle: str
    faults: dict[str, int]
    recordings: list[tuple[str, Clock]]  # by the number that sightings carry
    notes: list[str]
    format: int = FORMAT


class _Version(msgspec.Struct):
    format: int


def load_findings(path: Path) -> Findings:
    try:
        if (version := msgspec.json.decode(text := path.read_bytes(), type=_Version).format) > FORMAT:
            raise UserError(f"{path} has format {version}, newer than this release's {FORMAT}; upgrade ethoedge")
        return msgspec.json.decode(text, type=Findings)
    except msgspec.MsgspecError as error:
        raise UserError(f"{path} is not the output of `ethoedge discover --out` ({error})") from None

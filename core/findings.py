"""What `discover` reports and saves, and what `review` and `teach` read back."""

from pathlib import Path

import msgspec

from .candidates import Candidate
from .errors import UserError
from .formats import refuse_newer, stated_format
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


def load_findings(path: Path) -> Findings:
    try:
        refuse_newer(path, "findings", stated_format(text := path.read_bytes()), FORMAT)
        return msgspec.json.decode(text, type=Findings)
    except msgspec.MsgspecError as error:
        raise UserError(f"{path} is not the output of `ethoedge discover --out` ({error})") from None

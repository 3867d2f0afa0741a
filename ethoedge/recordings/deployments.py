"""Which animal wore which tag, and when."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import named_rows, read_text
from ethoedge.core.times import parse_time

_COLUMNS = {
    "tag": ("tag", "tag-id", "tag-local-identifier"),
    "animal": ("animal", "animal-id", "individual-local-identifier"),
    "from": ("from", "start", "deploy-on-date", "deploy-on-timestamp"),
    "to": ("to", "end", "deploy-off-date", "deploy-off-timestamp"),
}


class Deployment(NamedTuple):
    start: float
    end: float  # exclusive
    animal: str


Deployments = dict[str, list[Deployment]]


def read_deployments(path: Path, zone: str = "UTC") -> Deployments:
    rows = named_rows(read_text(path), _COLUMNS, {"tag", "animal"})
    if rows is None:
        raise UserError(f"{path} needs a header with tag, animal, from and to")
    deployments: Deployments = {}
    for line, row in rows:
        try:
            start = parse_time(row["from"], zone) if row.get("from") else -math.inf
            end = parse_time(row["to"], zone) if row.get("to") else math.inf
            if not (row["tag"] and row["animal"] and start < end):
                raise UserError("a deployment needs a tag, an animal, and `from` before `to`")
        except UserError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
        deployments.setdefault(row["tag"], []).append(Deployment(start, end, row["animal"]))
    for tag, worn in deployments.items():
        worn.sort()
        for earlier, later in pairwise(worn):
            if later.start < earlier.end:
                raise UserError(f"{path}: tag {tag} is on {earlier.animal} and {later.animal} at once; mend the dates")
    return deployments


def wearers(deployments: Deployments, tag: str, times: Sequence[float]) -> list[tuple[str | None, slice]]:
    """Each run of these times in which one animal, or none, wore the tag."""
    if not (worn := deployments.get(tag)):
        return [(None, slice(0, len(times)))]
    runs, at = list[tuple[str | None, slice]](), 0
    for animal, run in groupby(next((d.animal for d in worn if d.start <= time < d.end), None) for time in times):
        runs.append((animal, slice(at, at := at + len(list(run)))))
    return runs

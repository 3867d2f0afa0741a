"""Which animal wore which tag, and when."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.dates import zone_in
from ethoedge.core.errors import UserError, naming
from ethoedge.core.text_tables import name_key, read_named_table
from ethoedge.core.times import TimeParser, fixed_zone, time_zone

_COLUMNS = {
    "tag": ("tag", "tag-id", "tag-local-identifier"),
    "animal": ("animal", "animal-id", "individual-local-identifier"),
    "from": ("from", "start", "deploy-on-date", "deploy-on-timestamp"),
    "to": ("to", "end", "deploy-off-date", "deploy-off-timestamp"),
}


class Deployment(NamedTuple):
    """One animal's time with a tag, in UTC seconds. An open end is infinite."""

    start: float
    end: float  # exclusive
    animal: str


Deployments = dict[str, list[Deployment]]  # by tag, each in time order


class WearerRun(NamedTuple):
    """Some times in a row at which a tag had one wearer."""

    animal: str | None  # None where no animal wore it
    rows: slice


def read_deployments(path: Path, zone: str = "UTC", date_order: str = "") -> Deployments:
    """Read a table of tag, animal, from and to.

    Args:
        path: The table. Movebank's names for the columns are understood too, and its times are in UTC.
        zone: The time zone of dates that name none.
        date_order: As for --date-order.
    """
    header, rows = read_named_table(path, _COLUMNS, {"tag", "animal"}, "tag, animal, from and to")
    time_headers = header.name_of("from") + " " + header.name_of("to")
    own_zone = 0 if "deploy" in time_headers.lower() else zone_in(time_headers)
    cells = [row.get(role, "") for _, row in rows for role in ("from", "to")]
    times = TimeParser(time_zone(zone) if own_zone is None else fixed_zone(own_zone), date_order, cells)
    deployments: Deployments = {}
    first_spelling: dict[str, str] = {}
    for line, row in rows:
        with naming(path, line):
            tag = first_spelling.setdefault(name_key(row["tag"]), row["tag"])
            deployments.setdefault(tag, []).append(_parse_deployment(row, times))

    for tag, of_tag in deployments.items():
        of_tag.sort()
        for earlier, later in pairwise(of_tag):
            if later.start < earlier.end:
                raise UserError(f"{path}: tag {tag} is on {earlier.animal} and {later.animal} at once; mend the dates")
    return deployments


def _parse_deployment(row: dict[str, str], times: TimeParser) -> Deployment:
    start = times.seconds(row["from"]) if row.get("from") else -math.inf
    end = times.seconds(row["to"]) if row.get("to") else math.inf
    if not (row["tag"] and row["animal"] and start < end):
        raise UserError("a deployment needs a tag, an animal, and `from` before `to`")
    return Deployment(start=start, end=end, animal=row["animal"])


def wearers(deployments: Deployments, tag: str, times: Sequence[float]) -> list[WearerRun]:
    """Divide some times into runs in which one animal, or none, wore a tag.

    Args:
        deployments: Those of every tag.
        tag: The tag's name.
        times: UTC seconds.
    """
    of_tag = deployments.get(tag)
    if not of_tag:
        return [WearerRun(animal=None, rows=slice(0, len(times)))]
    runs = []
    start = 0
    for animal, alike in groupby(_wearer_at(of_tag, time) for time in times):
        end = start + len(list(alike))
        runs.append(WearerRun(animal=animal, rows=slice(start, end)))
        start = end
    return runs


def _wearer_at(of_tag: list[Deployment], time: float) -> str | None:
    for deployment in of_tag:
        if deployment.start <= time < deployment.end:
            return deployment.animal
    return None

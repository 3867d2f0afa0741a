"""`review`: one page on which a researcher can judge each candidate."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ethoedge.core.progress import task
from ethoedge.core.times import in_own_form
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.discovery.herd import best_match
from ethoedge.discovery.neighbours import Groups
from ethoedge.inference.bundle import Bundle
from ethoedge.reports.candidate_plot import candidate_image
from ethoedge.reports.charts import render


def group_alike(bundle: Bundle, offered: Sequence[SourcedCandidate]) -> list[list[SourcedCandidate]]:
    """One group for each behaviour: gateways name their candidates without knowing of one another."""
    groups: list[tuple[np.ndarray, list[SourcedCandidate]]] = []
    for found in sorted(offered, key=lambda found: -found.candidate.size):
        points = bundle.reference.embed(found.candidate.exemplars["descriptors"])
        for exemplars, group in groups:
            same_id = any(other.candidate.id == found.candidate.id for other in group)
            elsewhere = all((other.source, other.gateway) != (found.source, found.gateway) for other in group)
            either_way = (
                best_match(bundle.reference, one, Groups([other]))
                for one, other in ((points, exemplars), (exemplars, points))
            )
            if same_id or (elsewhere and any(at is not None for at in either_way)):
                group.append(found)
                break
        else:
            groups.append((points, [found]))
    return [group for _, group in groups]


def in_plain_words(containment: float, nearest: str) -> str:
    verdict = (
        "It lies almost wholly outside every known behaviour, so it is likely to be new."
        if containment < 0.3
        else f"It overlaps the known behaviours in part: it may be new, or a variant of {nearest}."
        if containment < 0.7
        else f"It moves much as {nearest} does. It was raised for differing from what the same tag showed at other "
        "times, often in posture; the video will tell whether that is a new behaviour."
    )
    return f"Containment {containment:.2f}, where 0 is apart from all known behaviours and 1 is within one. {verdict}"


def _sightings(group: list[SourcedCandidate]) -> list[dict[str, Any]]:
    rows = []
    for found in group:
        for seen in found.candidate.sightings:
            recording, clock = found.recordings[seen.recording] if found.recordings else ("", "date")
            start = in_own_form(seen.start, "relative" if clock == "relative" else "date")
            where = {"animal": seen.animal or "", "tag": seen.tag * (seen.tag != seen.animal), "recording": recording}
            where["source"] = found.gateway or Path(found.source).name
            rows.append(where | {"start": str(start), "seconds": f"{seen.end - seen.start:.1f}"})
    filled = [column for column in rows[0] if any(row[column] for row in rows)] if rows else []
    return [{column: row[column] for column in filled} for row in rows]


def _section(bundle: Bundle, group: list[SourcedCandidate], bundle_path: str) -> dict[str, Any]:
    exemplars = np.concatenate([found.candidate.exemplars for found in group])
    containment, label = bundle.reference.containment(bundle.reference.embed(exemplars["descriptors"]))
    ids, nearest = list(dict.fromkeys(found.candidate.id for found in group)), bundle.names[label]
    size = sum({found.candidate.id: found.candidate.size for found in group}.values())
    tags = {tag for found in group for tag in found.candidate.tags}
    image = candidate_image(bundle, exemplars, nearest)
    teach = shlex.join(["ethoedge", "teach", bundle_path, ids[0], "--from", group[0].source])
    minutes = size * bundle.signal.seconds / 60
    summary = f"{size:,} windows ({minutes:.1f} minutes). Tags: {len(tags)}. Nearest known behaviour: {nearest}."
    return {
        "heading": ", ".join(ids),
        "text": [summary, in_plain_words(containment, nearest)],
        "images": [(f"Waveforms of {ids[0]} beside {nearest}, and its place among the known behaviours", image)],
        "table": _sightings(group),
        "code": f"{teach} --name NAME --out taught.eeb",
    }


def review_page(bundle: Bundle, offered: Sequence[SourcedCandidate], bundle_path: str) -> tuple[str, int]:
    """The page, and the number of behaviours on it."""
    usable = [found for found in offered if found.candidate.signal == bundle.signal]
    groups = group_alike(bundle, usable)
    opening = [f"Candidates: {len(groups)}. Judged against bundle {bundle.id} ({', '.join(bundle.names)})."]
    if len(usable) < len(offered):
        opening.append(
            f"{len(offered) - len(usable)} more need a bundle with the rate, window and channels that found them."
        )
    sections: list[dict[str, Any]] = [{"text": opening}]
    with task("Drawing", len(groups)) as progress:
        for group in groups:
            sections.append(_section(bundle, group, bundle_path))
            progress.advance()
    return render("Candidate behaviours", sections), len(groups)

"""`review`: one page on which a researcher can judge each candidate."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.progress import task
from ethoedge.core.times import Clock, in_own_form
from ethoedge.discovery.candidates import Sighting
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.discovery.matching import best_match
from ethoedge.discovery.neighbours import PointGroups
from ethoedge.inference.bundle import Bundle
from ethoedge.reports.candidate_plot import candidate_image
from ethoedge.reports.charts import PageImage, PageSection, render

# The containments that divide the three verdicts.
_LIKELY_NEW_BELOW = 0.3
_PARTLY_KNOWN_BELOW = 0.7
_SECONDS_PER_MINUTE = 60


class ReviewPage(NamedTuple):
    """What `review` writes and reports."""

    html: str
    behaviours: int  # how many are on it


class _AlikeCandidates(NamedTuple):
    points: np.ndarray  # (exemplars, dimensions), of the likeliest member
    members: list[SourcedCandidate]


def review_page(bundle: Bundle, offered: Sequence[SourcedCandidate], bundle_path: str) -> ReviewPage:
    """A page with a section for each behaviour among some candidates, the likeliest first.

    Args:
        bundle: What they are judged against.
        offered: The candidates, from any number of sources. Those of another signal are only counted.
        bundle_path: How the page's `teach` commands name the bundle.
    """
    usable = [found for found in offered if found.candidate.signal == bundle.signal]
    groups = group_alike(bundle, usable)
    opening = [f"Candidates: {len(groups)}. Judged against bundle {bundle.id} ({', '.join(bundle.names)})."]
    if len(usable) < len(offered):
        opening.append(
            f"{len(offered) - len(usable)} more need a bundle with the rate, window and channels that found them."
        )
    sections = [PageSection(text=opening)]
    with task("Drawing", len(groups)) as progress:
        for group in groups:
            sections.append(_section(bundle, group, bundle_path))
            progress.advance()
    return ReviewPage(html=render("Candidate behaviours", sections), behaviours=len(groups))


def group_alike(bundle: Bundle, offered: Sequence[SourcedCandidate]) -> list[list[SourcedCandidate]]:
    """One group for each behaviour, since gateways name their candidates without knowing of one another.

    Args:
        bundle: Its reference says how alike two candidates are.
        offered: Candidates in the bundle's signal.
    """
    groups: list[_AlikeCandidates] = []
    for found in sorted(offered, key=lambda found: found.candidate.rank):
        points = bundle.reference.embed(found.candidate.exemplars["descriptors"])
        for group in groups:
            if _belongs_with(bundle, group, found, points):
                group.members.append(found)
                break
        else:
            groups.append(_AlikeCandidates(points=points, members=[found]))
    return [group.members for group in groups]


def _belongs_with(bundle: Bundle, group: _AlikeCandidates, found: SourcedCandidate, points: np.ndarray) -> bool:
    if any(member.candidate.id == found.candidate.id for member in group.members):
        return True
    if any(member.source == found.source and member.gateway == found.gateway for member in group.members):
        return False  # One search saw both, and kept them apart.
    return _explains(bundle, group.points, points) or _explains(bundle, points, group.points)


def _explains(bundle: Bundle, examples: np.ndarray, points: np.ndarray) -> bool:
    """Whether the examples explain the points better than the known behaviours do."""
    return best_match(bundle.reference, points, PointGroups([examples])) is not None


def in_plain_words(containment: float, nearest: str) -> str:
    """What a candidate's `containment` means, where `nearest` is the known behaviour that it is most like."""
    if containment < _LIKELY_NEW_BELOW:
        verdict = "It lies almost wholly outside every known behaviour, so it is likely to be new."
    elif containment < _PARTLY_KNOWN_BELOW:
        verdict = f"It overlaps the known behaviours in part: it may be new, or a variant of {nearest}."
    else:
        verdict = (
            f"It moves much as {nearest} does. It was raised for being commoner in the herd than in the labels, or "
            "unlike its own tag's other windows, often in posture; the video will tell whether that is a new behaviour."
        )
    return f"Containment {containment:.2f}, where 0 is apart from all known behaviours and 1 is within one. {verdict}"


def _section(bundle: Bundle, group: list[SourcedCandidate], bundle_path: str) -> PageSection:
    exemplars = np.concatenate([found.candidate.exemplars for found in group])
    containment, nearest_label = bundle.reference.containment(bundle.reference.embed(exemplars["descriptors"]))
    nearest = bundle.names[nearest_label]

    # A candidate that came from two sources counts once.
    size_by_id = {found.candidate.id: found.candidate.size for found in group}
    size = sum(size_by_id.values())
    minutes = size * bundle.signal.seconds / _SECONDS_PER_MINUTE
    tags = {tag for found in group for tag in found.candidate.tags}
    summary = f"{size:,} windows ({minutes:.1f} minutes). Tags: {len(tags)}. Nearest known behaviour: {nearest}."

    likeliest = group[0]
    if likeliest.candidate.time_share is not None:
        summary += f" It takes {likeliest.candidate.time_share:.1%} of the time of the animals that show it."
    image = PageImage(
        description=f"Waveforms of {likeliest.candidate.id} beside {nearest}, and its place among the known behaviours",
        source=candidate_image(bundle, exemplars, nearest),
    )
    teach = shlex.join(["ethoedge", "teach", bundle_path, likeliest.candidate.id, "--from", likeliest.source])
    return PageSection(
        heading=", ".join(size_by_id),
        text=[summary, in_plain_words(containment, nearest)],
        images=[image],
        table=_sightings_table(group),
        code=f"{teach} --name NAME --out taught.eeb",
    )


def _sightings_table(group: list[SourcedCandidate]) -> list[dict[str, str]]:
    """Where to look in the video, without the columns that are empty throughout."""
    rows = [_sighting_row(found, sighting) for found in group for sighting in found.candidate.sightings]
    filled = {column for row in rows for column, cell in row.items() if cell}
    return [{column: cell for column, cell in row.items() if column in filled} for row in rows]


def _sighting_row(found: SourcedCandidate, sighting: Sighting) -> dict[str, str]:
    recording = ""
    clock: Clock = "date"  # A gateway has no recordings, and its times are UTC.
    if found.recordings:
        recording, clock = found.recordings[sighting.recording]
    if clock == "unix":
        clock = "date"  # People find a moment in a video by its date.
    return {
        "animal": sighting.animal or "",
        "tag": "" if sighting.tag == sighting.animal else sighting.tag,
        "recording": recording,
        "source": found.gateway or Path(found.source).name,
        "start": str(in_own_form(sighting.start, clock)),
        "seconds": f"{sighting.end - sighting.start:.1f}",
    }

"""`review`: one page on which a researcher can judge each candidate."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.bundle import Bundle
from ..core.discovery import alike
from ..core.times import in_own_form
from ..edge.teaching import Gathered
from ..recordings.charts import COLOURS, HIGHLIGHT, figure, inline, render

_WAVEFORMS = 5


def group_alike(bundle: Bundle, offered: Sequence[Gathered]) -> list[list[Gathered]]:
    """One group for each behaviour: gateways name their candidates without knowing of one another."""
    groups: list[tuple[np.ndarray, list[Gathered]]] = []
    for found in sorted(offered, key=lambda found: -found.candidate.size):
        points = bundle.reference.embed(found.candidate.exemplars["descriptors"])
        for exemplars, group in groups:
            same_id = any(other.candidate.id == found.candidate.id for other in group)
            elsewhere = all((other.source, other.gateway) != (found.source, found.gateway) for other in group)
            either_way = (alike(bundle.reference, *pair) for pair in ((points, exemplars), (exemplars, points)))
            if same_id or (elsewhere and any(apart is not None for apart in either_way)):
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


def _known_examples(bundle: Bundle, name: str) -> np.ndarray:
    taught = [lesson.records["window"] for lesson in bundle.lessons if lesson.name == name]
    return np.concatenate([bundle.examples[bundle.example_labels == bundle.names.index(name)], *taught])


def draw_candidate(page: Any, bundle: Bundle, exemplars: np.ndarray, nearest: str) -> None:
    signal, reference = bundle.signal, bundle.reference
    left, right = page.subfigures(1, 2, width_ratios=[1.7, 1])
    seconds, names = np.arange(signal.window) / signal.rate_hz, [name for name in signal.channels if name[0] == "a"]
    points = reference.embed(exemplars["descriptors"])
    typical = np.sort(np.argsort(np.square(points - points.mean(0)).sum(1))[: -(-3 * len(points) // 4)])
    rows = (("candidate", exemplars["window"][typical]), (f"known: {nearest}", _known_examples(bundle, nearest)))
    grid = left.subplots(2, _WAVEFORMS, sharex=True, sharey=True)
    for panels, (title, windows) in zip(grid, rows):
        for axes, at in zip(panels, np.unique(np.linspace(0, len(windows) - 1, _WAVEFORMS).astype(int))):
            for name, values, colour in zip(names, windows[at].astype(float), COLOURS):
                axes.plot(seconds, values, color=colour, lw=1.1, label=name)
        panels[0].set_ylabel(f"{title} (g)")
    grid[1, _WAVEFORMS // 2].set_xlabel("seconds")
    left.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)

    labels = np.unique(reference.labels)
    centres = np.stack([*(reference.points[reference.labels == label].mean(0) for label in labels), points.mean(0)])
    plane = np.linalg.svd(centres - centres.mean(0))[2][:2].T
    axes = right.subplots()
    for label in labels:
        known = reference.points[reference.labels == label] @ plane
        axes.scatter(
            *known.T, s=9, alpha=0.5, lw=0, color=COLOURS[label % len(COLOURS)], label=f" {bundle.names[label]}"
        )
    axes.scatter(*(points @ plane).T, s=16, marker="x", lw=1, color=HIGHLIGHT, label=" candidate")
    axes.set(xticks=[], yticks=[], title="Among the known behaviours")
    right.legend(loc="outside right upper", frameon=False, markerscale=1.6, handletextpad=0)


def _sightings(group: list[Gathered]) -> list[dict[str, Any]]:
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


def review_page(bundle: Bundle, offered: Sequence[Gathered], bundle_path: str) -> tuple[str, int]:
    """The page, and the number of behaviours on it."""
    usable = [found for found in offered if found.candidate.signal == bundle.signal]
    groups = group_alike(bundle, usable)
    opening = [f"Candidates: {len(groups)}. Judged against bundle {bundle.id} ({', '.join(bundle.names)})."]
    if len(usable) < len(offered):
        opening.append(
            f"{len(offered) - len(usable)} more need a bundle with the rate, window and channels that found them."
        )
    sections: list[dict[str, Any]] = [{"text": opening}]
    for group in groups:
        exemplars = np.concatenate([found.candidate.exemplars for found in group])
        containment, label = bundle.reference.containment(bundle.reference.embed(exemplars["descriptors"]))
        ids, nearest = list(dict.fromkeys(found.candidate.id for found in group)), bundle.names[label]
        size = sum({found.candidate.id: found.candidate.size for found in group}.values())
        tags = {tag for found in group for tag in found.candidate.tags}
        with figure(11.5, 3.8) as page:
            draw_candidate(page, bundle, exemplars, nearest)
            image = inline(page)
        command = [
            "ethoedge",
            "teach",
            bundle_path,
            ids[0],
            "--from",
            group[0].source,
            "--name",
            "NAME",
            "--out",
            "taught.eeb",
        ]
        minutes = size * bundle.signal.seconds / 60
        summary = f"{size:,} windows ({minutes:.1f} minutes). Tags: {len(tags)}. Nearest known behaviour: {nearest}."
        sections.append(
            {
                "heading": ", ".join(ids),
                "text": [summary, in_plain_words(containment, nearest)],
                "images": [
                    (f"Waveforms of {ids[0]} beside {nearest}, and its place among the known behaviours", image)
                ],
                "table": _sightings(group),
                "code": shlex.join(command),
            }
        )
    return render("Candidate behaviours", sections), len(groups)

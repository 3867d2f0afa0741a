"""The two searches for groups of windows that nothing known explains.

`change`: a group among the latest windows that is unlike the tag's own other windows. Whatever is constant
for a tag, such as its angle or its animal's size, cancels.
`far`: a group among the tag's most unusual windows, however long they took to gather, that lies far from the
reference. This finds what is rare, or there all the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ethoedge.discovery.memory import OWN_NEIGHBOURS
from ethoedge.discovery.neighbours import among_themselves, averaging, reach, residuals, smallest, squared_distances
from ethoedge.discovery.reference import Reference

Route = Literal["change", "far"]
GROUP, MIN_MEMBERS = 12, 10
_MIN_BACKGROUND = 20
_CROWD = 10
_TIGHTEST, _STRAGGLER = 0.5, 3.0
_GROUPS_TRIED, _GROWTH_ROUNDS = 5, 12
_REFERENCE_SLACK = 1.5  # Other animals' windows are expected to lie this much farther off than a tag's own.


@dataclass
class NovelGroup:
    route: Route
    score: float
    members: np.ndarray  # records


def _best_groups(scores: np.ndarray, groups: np.ndarray) -> Iterator[int]:
    """The seeds of the best groups that share no window."""
    scores = scores.copy()
    for _ in range(_GROUPS_TRIED):
        if not np.isfinite(scores[seed := int(scores.argmax())]):
            return
        yield seed
        scores[groups @ groups[seed] > 0] = -np.inf


def _members(group: np.ndarray, distances: np.ndarray, rival_reach: np.ndarray) -> np.ndarray:
    """The windows that the group explains better than its rival does, starting from the group itself."""
    inside, near = group, distances <= smallest(distances, max(6, round(0.06 * len(group))))[:, -1:]
    rival_reach = np.minimum(rival_reach, _STRAGGLER * np.median(reach(distances[group][:, group], 3)))
    for _ in range(_GROWTH_ROUNDS):
        # Growing only through neighbours stops at the valley between two new behaviours.
        inside, before = (reach(distances[:, inside], 3) < rival_reach) & (near[:, inside].sum(1) >= 2), inside
        if inside.sum() < MIN_MEMBERS or (inside == before).all():
            break
    return inside


def find_changes(
    reference: Reference, records: np.ndarray, background: np.ndarray, floor: float
) -> Iterator[NovelGroup]:
    searched = np.flatnonzero(~records["claimed"])
    if len(searched) < 2 * GROUP or len(background) < _MIN_BACKGROUND:
        return
    points = reference.embed_with_posture(records["descriptors"][searched])
    own = reference.embed_with_posture(background)
    inner, outer = among_themselves(points), squared_distances(points, own)
    nearest_inner, nearest_outer = smallest(inner, GROUP), smallest(outer, _CROWD)
    own_reach = np.sqrt(nearest_outer[:, :3].mean(1)) + 1e-6
    residual = points - averaging(outer, nearest_outer[:, OWN_NEIGHBOURS - 1]) @ own
    # Of a window's ten nearest neighbours, the share that is as recent as itself.
    crowding = (nearest_inner[:, :_CROWD] < nearest_outer[:, ::-1]).mean(1, dtype=np.float32)

    groups = averaging(inner, nearest_inner[:, -1])
    shifts = groups @ residual
    sizes = np.linalg.norm(shifts, axis=1) + 1e-6
    scores = np.log(sizes / np.median(own_reach)) + 0.5 * (groups @ crowding)
    for seed in _best_groups(scores, groups):
        if scores[seed] <= floor:
            return
        # A known behaviour's first bout is new to the tag too, so discount what the reference explains.
        group, movement = groups[seed] > 0, np.linalg.norm(shifts[seed, :-3]) + 1e-6
        unexplained = min(1.0, _REFERENCE_SLACK * reference.shift(points[group, :-3]) / movement)
        score = float(scores[seed] + np.log(unexplained + 1e-6))
        if score <= floor:
            continue
        inside = _members(group, inner, own_reach * 1.05)
        by_posture = np.linalg.norm(shifts[seed, -3:]) > 0.7 * sizes[seed]
        if inside.sum() >= MIN_MEMBERS and not (by_posture and _tag_turned(inside, own_reach, nearest_inner)):
            yield NovelGroup("change", score, records[searched[inside]])


def _tag_turned(inside: np.ndarray, own_reach: np.ndarray, nearest_inner: np.ndarray) -> bool:
    """A new posture is a behaviour only with familiar windows on both sides: a slipped or fallen tag has none."""
    familiar = ~inside & (own_reach < 1.3 * np.sqrt(nearest_inner[:, :3].mean(1)))
    middle = int(np.median(np.flatnonzero(inside)))
    return bool(min(familiar[:middle].sum(), familiar[middle:].sum()) < 3)


def find_far(reference: Reference, unusual: np.ndarray, floor: float) -> Iterator[NovelGroup]:
    if len(unusual) < GROUP:
        return
    points = reference.embed(unusual["descriptors"])
    inner = among_themselves(points)
    groups = averaging(inner, smallest(inner, GROUP - 1)[:, -1])
    shifts = np.linalg.norm(groups @ residuals(points, reference.points, GROUP), axis=1)
    # An erratic known behaviour strays far too, but scattered. The floor keeps near-identical windows from scoring.
    scores = np.log(shifts + 1e-6) - 0.5 * np.log(np.maximum(groups @ reach(inner, 3), _TIGHTEST))
    for seed in _best_groups(scores, groups):
        if scores[seed] <= floor:
            return
        inside = _members(groups[seed] > 0, inner, reach(squared_distances(points, reference.points), 3))
        if inside.sum() >= MIN_MEMBERS:
            yield NovelGroup("far", float(scores[seed]), unusual[inside])

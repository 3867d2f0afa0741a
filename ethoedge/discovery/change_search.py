"""The change search: a group among a tag's latest windows that is unlike its own other windows.

Whatever is constant for a tag, such as its angle or its animal's size, cancels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.linalg import norm

from ethoedge.discovery.grouping import TINY, NovelGroup, best_seeds, grow_group
from ethoedge.discovery.neighbours import among_themselves, averaging, median, smallest, squared_distances
from ethoedge.discovery.reference import MOVEMENT_PART, POSTURE_PART, Reference
from ethoedge.discovery.settings import SETTINGS


def find_changes(
    reference: Reference, records: np.ndarray, background: np.ndarray, floor: float
) -> Iterator[NovelGroup]:
    """The groups that lie to one side of the tag's own background, less what the reference explains.

    Args:
        reference: The known behaviours.
        records: The windows to search among, in time order. Claimed ones are passed over.
        background: (windows, descriptors) of the same tag at other times.
        floor: The score that a group must pass.
    """
    searched = np.flatnonzero(~records["claimed"])
    if len(searched) < 2 * SETTINGS.seed_size or len(background) < SETTINGS.least_background:
        return
    points = reference.embed_with_posture(records["descriptors"][searched])
    past = reference.embed_with_posture(background)
    to_present = among_themselves(points)
    to_past = squared_distances(points, past)
    nearest_present = smallest(to_present, SETTINGS.seed_size)
    nearest_past = smallest(to_past, SETTINGS.crowd)
    reach_to_past = _close_reach(nearest_past) + TINY

    residuals = points - averaging(to_past, nearest_past[:, SETTINGS.own_neighbours - 1]) @ past
    neighbourhoods = averaging(to_present, nearest_present[:, SETTINGS.seed_size - 1])
    shifts = neighbourhoods @ residuals
    shift_sizes = norm(shifts, axis=1) + TINY
    crowding = neighbourhoods @ _recent_share(nearest_present, nearest_past)
    scores = np.log(shift_sizes / median(reach_to_past)) + SETTINGS.crowding_weight * crowding

    for seed in best_seeds(scores, neighbourhoods):
        if scores[seed] <= floor:
            return
        seed_group = neighbourhoods[seed] > 0
        # A known behaviour's first bout is new to the tag too, so discount what the reference explains.
        from_past = norm(shifts[seed, MOVEMENT_PART]) + TINY
        from_reference = reference.shift(points[seed_group, MOVEMENT_PART])
        unexplained = min(1.0, SETTINGS.reference_slack * from_reference / from_past)
        score = float(scores[seed] + np.log(unexplained + TINY))
        if score <= floor:
            continue

        group = grow_group(seed_group, to_present, reach_to_past * SETTINGS.member_slack)
        # A few strange windows make a seed with ordinary neighbours, which must not count.
        share_of_shift = residuals @ shifts[seed] / shift_sizes[seed] ** 2
        group = group & (share_of_shift > SETTINGS.least_share_of_shift)
        if group.sum() < SETTINGS.min_members:
            continue
        mostly_posture = norm(shifts[seed, POSTURE_PART]) > SETTINGS.posture_share * shift_sizes[seed]
        familiar = reach_to_past < SETTINGS.familiar_ratio * _close_reach(nearest_present)
        if mostly_posture and _tag_turned(group, familiar):
            continue
        yield NovelGroup(route="change", score=score, members=records[searched[group]])


def _close_reach(nearest: np.ndarray) -> np.ndarray:
    """`reach`, from squared distances that are already sorted."""
    return np.sqrt(nearest[:, : SETTINGS.close_neighbours].mean(axis=1))


def _recent_share(nearest_present: np.ndarray, nearest_past: np.ndarray) -> np.ndarray:
    """Of each window's nearest neighbours, present and past together, the share that is as recent as itself.

    The k-th nearest recent window is among the n nearest of all if it beats the (n + 1 - k)-th nearest past one.
    """
    return (nearest_present[:, : SETTINGS.crowd] < nearest_past[:, ::-1]).mean(axis=1, dtype=np.float32)


def _tag_turned(group: np.ndarray, familiar: np.ndarray) -> bool:
    """A new posture is a behaviour only with familiar windows on both sides: a slipped or fallen tag has none."""
    familiar_others = familiar & ~group
    middle = int(np.median(np.flatnonzero(group)))
    before = familiar_others[:middle].sum()
    after = familiar_others[middle:].sum()
    return bool(min(before, after) < SETTINGS.familiar_needed)

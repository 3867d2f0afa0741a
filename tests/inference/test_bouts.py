import numpy as np
import pytest

from ethoedge.inference.bouts import Bouts, CurrentBehaviour, merge_bouts
from ethoedge.signals.runs import follows_gap

STARTS = np.array([0, 2, 4, 6, 20, 22.0])
WINDOWS = Bouts(
    start=STARTS,
    end=STARTS + 2,
    behaviour=np.array(["walk", "walk", "walk", "rest", "rest", "rest"]),
    confidence=np.array([0.9, 0.6, 0.3, 0.5, 0.8, 1.0]),
    novelty=np.array([0.1, 0.7, 0.2, 0.3, 0.4, 0.0]),
    windows=np.ones(6, int),
)


def merged(spans):
    bouts, _ = merge_bouts(spans, follows_gap(spans.start, spans.end, tolerance=0.2))
    return bouts


def test_a_bout_ends_at_a_change_and_at_a_gap():
    bouts = merged(WINDOWS)
    assert list(zip(bouts.start, bouts.end, bouts.behaviour, bouts.windows)) == [
        (0, 6, "walk", 3),
        (6, 8, "rest", 1),
        (20, 24, "rest", 2),
    ]
    assert bouts.confidence == pytest.approx([0.6, 0.5, 0.9])
    assert bouts.novelty.tolist() == [0.7, 0.3, 0.4]


def test_merging_in_parts_weighs_each_part_by_its_windows():
    parts = [merged(Bouts._make(column[rows] for column in WINDOWS)) for rows in (slice(2), slice(2, None))]
    bouts = merged(Bouts._make(np.concatenate(columns) for columns in zip(*parts)))
    assert bouts.confidence == pytest.approx([0.6, 0.5, 0.9])
    assert bouts.windows.tolist() == [3, 1, 2]


def test_a_behaviour_becomes_current_only_once_it_has_lasted():
    current = CurrentBehaviour(min_bout_seconds=4)
    seen = []
    for number, behaviour in enumerate(["walk", "walk", "rest", "walk", "rest", "rest"]):
        current.add_window(behaviour, start=2 * number, seconds=2)
        seen.append((current.behaviour, current.since))
    assert seen == [(None, 0), ("walk", 0), ("walk", 0), ("walk", 0), ("walk", 0), ("rest", 8)]

    current.forget(now=50)
    current.add_window("rest", start=60, seconds=2)
    assert (current.behaviour, current.since) == (None, 50)

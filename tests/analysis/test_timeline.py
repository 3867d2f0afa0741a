import numpy as np
import polars as pl
import pytest

from ethoedge.analysis import timeline
from ethoedge.analysis.archive import ScoredSeries, ScratchExtent
from ethoedge.analysis.scorers import BEHAVIOUR_ROW, NO_BEHAVIOUR
from ethoedge.analysis.timeline import BehaviourTimeline

WINDOW_SECONDS = 2.0

# Each window's start, behaviour and confidence.
ADA = [
    (0, "rest", 0.9),
    (2, "rest", 0.8),
    (4, "rest", 0.7),
    (6, "rest", 0.6),
    (8, "rest", 0.25),
    (10, "walk", 0.5),
    (12, NO_BEHAVIOUR, 0.0),
    (14, "walk", 0.6),
    (30, "walk", 0.7),  # after a gap
    (32, "walk", 0.8),
]
BEA = [(34, "walk", 0.4), (36, "rest", 1.0)]  # She begins as Ada ends, and with the same behaviour.


def scored_series(folder, animal, windows):
    """A series as a file of its own leaves it, with its own codes, and an extent for each window."""
    codes = {NO_BEHAVIOUR: 0}
    rows = np.zeros(len(windows), BEHAVIOUR_ROW)
    previous_end = None
    for row, (start, behaviour, confidence) in zip(rows, windows):
        row["start"] = start
        row["behaviour"] = codes.setdefault(behaviour, len(codes))
        row["confidence"] = confidence
        row["first"] = start != previous_end
        previous_end = start + WINDOW_SECONDS
    rows.tofile(folder / animal)
    return ScoredSeries(
        animal=animal,
        recording="day",
        tag=f"tag of {animal}",
        clock="relative",
        path=folder / "data.csv",
        windows_by_fault=np.array([len(rows)]),
        scratch_file=folder / animal,
        row_type=BEHAVIOUR_ROW,
        behaviour_codes=codes,
        extents=[ScratchExtent(offset=row * BEHAVIOUR_ROW.itemsize, rows=1) for row in range(len(rows))],
    )


@pytest.fixture
def two_animals(tmp_path):
    series = [scored_series(tmp_path, "Ada", ADA), scored_series(tmp_path, "Bea", BEA)]
    return BehaviourTimeline(series, WINDOW_SECONDS)


@pytest.mark.parametrize("part_windows", [1, 2, 3, 5, 100])
def test_bouts_span_parts_and_end_at_a_change_a_fault_a_gap_or_another_animal(two_animals, monkeypatch, part_windows):
    monkeypatch.setattr(timeline, "PART_WINDOWS", part_windows)
    bouts = pl.concat(two_animals.bout_frames())
    assert bouts.columns == ["animal", "recording", "start", "end", "behaviour", "windows", "confidence"]
    assert bouts.drop("recording").rows() == [
        ("Ada", 0, 10, "rest", 5, 0.65),
        ("Ada", 10, 12, "walk", 1, 0.5),
        ("Ada", 14, 16, "walk", 1, 0.6),
        ("Ada", 30, 34, "walk", 2, 0.75),
        ("Bea", 34, 36, "walk", 1, 0.4),
        ("Bea", 36, 38, "rest", 1, 1.0),
    ]


def test_windows_come_in_bounded_parts_with_each_files_own_names(two_animals, monkeypatch):
    monkeypatch.setattr(timeline, "PART_WINDOWS", 5)
    frames = list(two_animals.window_frames())
    assert [len(frame) for frame in frames] == [5, 5, 2]
    windows = pl.concat(frames)
    expected = [(start, behaviour or None, confidence) for start, behaviour, confidence in ADA + BEA]
    assert windows.select("start", "behaviour", "confidence").rows() == expected
    assert windows["tag"].to_list() == ["tag of Ada"] * len(ADA) + ["tag of Bea"] * len(BEA)

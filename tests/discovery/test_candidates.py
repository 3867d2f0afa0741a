import numpy as np
from kit import XYZ

from ethoedge.discovery.candidates import Candidate, Sighting
from ethoedge.discovery.records import record_type
from ethoedge.signals.spec import SignalSpec

SPEC = SignalSpec(XYZ, 10, 20)


def records_at(starts, recording=0):
    records = np.zeros(len(starts), record_type(SPEC))
    records["start"] = starts
    records["recording"] = recording
    return records


def test_a_sighting_runs_until_a_gap_another_recording_or_another_tag():
    candidate = Candidate("c", SPEC)
    candidate.add("a", "cow", records_at([0, 2, 6]))
    candidate.add("a", "cow", records_at([8, 10], recording=[0, 1]))
    candidate.add("b", None, records_at([12], recording=1))
    assert candidate.sightings == [
        Sighting("a", 0, 4, 0, "cow"),
        Sighting("a", 6, 10, 0, "cow"),
        Sighting("a", 10, 12, 1, "cow"),
        Sighting("b", 12, 14, 1, None),
    ]
    assert (candidate.size, candidate.tags, candidate.first_seen, candidate.last_seen) == (6, {"a": 5, "b": 1}, 0, 14)


def test_exemplars_and_sightings_stay_samples_of_the_whole_season():
    candidate = Candidate("c", SPEC)
    for starts in np.split(np.arange(1000) * 10.0, 10):
        candidate.add("a", None, records_at(starts))
    assert len(candidate.exemplars) == 96
    assert (candidate.exemplars["start"] < 5000).sum() >= 10
    assert len(candidate.sightings) == 100
    assert 35 < sum(seen.start < 5000 for seen in candidate.sightings) < 65


def test_a_candidate_is_announced_when_it_has_grown_by_half():
    candidate = Candidate("c", SPEC)
    announced = []
    for size in range(10, 60):
        candidate.size = size
        if candidate.announce():
            announced.append(size)
    assert announced == [10, 15, 23, 35, 53]
    assert candidate.revision == 5

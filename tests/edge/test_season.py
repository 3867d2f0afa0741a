"""A short simulated season with every kind of trouble, and whether its score notices what it should."""

import json
from copy import deepcopy

import pytest
from season import run_season
from season_score import SeasonScore

TROUBLES = {
    "unheard frame",
    "missed frame",
    "late frame",
    "repeated frame",
    "spoilt frame",
    "noise",
    "reboot",
    "receivers down",
    "broker away",
    "clock error",
    "disk full",
    "damage",
    "stop",
}


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    return run_season(tmp_path_factory.mktemp("season"), days=1.75, tags=50, seed=1, protocol="framed")


def test_a_short_season_of_frames(score):
    assert set(score.world.injected) >= TROUBLES
    assert score.passed, score.explanation()


def test_a_short_season_of_timed_lines(tmp_path):
    score = run_season(tmp_path, days=1, tags=25, seed=1, protocol="csv")
    assert set(score.world.injected) >= TROUBLES
    assert score.passed, score.explanation()


def tell_again(record, **changes):
    """Store and deliver the first windows of a tag with a true UTC once more, with `changes` to the event."""
    stored = next(event for event in record.stored if b'"cow02"' in event.payload and b'"windows"' in event.payload)
    event = json.loads(stored.payload)
    shift = changes.pop("shift", 0)
    windows = [
        {**window, "start": window["start"] + shift, "end": window["end"] + shift} for window in event["windows"]
    ]
    payload = json.dumps({**event, "windows": windows, **changes}).encode()
    record.stored.append(stored._replace(payload=payload))
    record.delivered.add(payload)


def hide_loss(record):
    for run in record.runs:
        run.health = {tag: event._replace(payload=b'{"loss": 0}') for tag, event in run.health.items()}


@pytest.mark.parametrize(
    ("failure", "spoil"),
    [
        ("windows twice", lambda record: tell_again(record, id="new")),
        ("ids used twice", tell_again),
        ("mis-timed", lambda record: tell_again(record, id="new", shift=-1.1)),
        ("in the future", lambda record: tell_again(record, id="new", shift=20)),
        ("false tags", lambda record: tell_again(record, id="new", tag="c0w02")),
        ("events lost uncounted", lambda record: record.delivered.clear()),
        ("windows missing", lambda record: record.delivered.clear()),
        ("wrong loss in health", hide_loss),
    ],
)
def test_the_score_notices(score, failure, spoil):
    record = deepcopy(score.record)
    spoil(record)
    spoilt = SeasonScore(score.world, record)
    assert len(spoilt.findings[failure]) > len(score.findings[failure])
    assert not spoilt.passed

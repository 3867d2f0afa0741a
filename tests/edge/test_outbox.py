"""The outbox on its own: replacing, folding and dropping."""

import json
import shutil
from collections import Counter

import msgspec
import pytest

from ethoedge.edge.events import Behaviour, Message, MessageKind, Window
from ethoedge.edge.store.folding import fold
from ethoedge.edge.store.outbox import Outbox


def span(start, end, behaviour="graze", confidence=1.0, novelty=0.0, count=1):
    return Window(start=start, end=end, behaviour=behaviour, confidence=confidence, novelty=novelty, count=count)


def routine(second, behaviour="graze", animal=None):
    event = Behaviour(
        id=f"e{second}", bundle="b", tag="cow", animal=animal, windows=[span(second, second + 1, behaviour)]
    )
    return Message(MessageKind.WINDOWS, "tag/cow/behaviour", msgspec.json.encode(event))


def routine_events(outbox):
    return [json.loads(row.payload) for row in outbox.after(0, retained=False, limit=9999)]


def test_a_bout_has_the_mean_confidence_and_the_highest_novelty_of_its_windows():
    stream = [
        span(0, 6, confidence=0.9, novelty=0.2, count=3),
        span(6, 8, confidence=0.5, novelty=0.7),
        span(8, 12, confidence=0.6, novelty=0.1, count=2),
    ]
    assert fold([stream]) == [[span(0, 12, confidence=0.7333, novelty=0.7, count=6)]]  # (2.7 + 0.5 + 1.2) / 6


def test_folding_stops_at_a_gap_another_behaviour_or_another_tag():
    nearly_touching = [span(0, 2), span(2.15, 4.15)]
    apart = [span(4.15, 6.15), span(6.4, 12.4, count=3), span(12.4, 14.4, "walk")]
    assert fold([nearly_touching, [], apart]) == [[span(0, 4.15, count=2)], [], apart]
    assert fold([]) == []


def test_a_newer_retained_message_replaces_an_older_and_accepted_ones_go(tmp_path):
    outbox = Outbox.on_disk(tmp_path, 1e9, Counter()).outbox
    outbox.write([Message(MessageKind.RETAINED, "state", b"old"), routine(0), routine(1)])
    outbox.accept(outbox.after(0, retained=False, limit=1)[0].seq)
    assert outbox.unaccepted == 2
    outbox.write([Message(MessageKind.RETAINED, "state", b"newer"), Message(MessageKind.RETAINED, "state", b"newest")])
    assert [row.payload for row in outbox.after(0, retained=True, limit=9)] == [b"newest"]
    assert [event["id"] for event in routine_events(outbox)] == ["e1"]
    assert outbox.pending == 2


def test_folding_keeps_animals_apart_and_leaves_what_is_in_flight(tmp_path):
    outbox = Outbox.on_disk(tmp_path, 20_000, Counter()).outbox
    messages = [routine(second, animal="daisy" if second < 200 else "bella") for second in range(500)]
    outbox.write(messages, in_flight={1})
    assert [(event["id"], event["animal"], event["windows"]) for event in routine_events(outbox)] == [
        ("e0", "daisy", [msgspec.to_builtins(span(0, 1))]),
        ("e199-bouts", "daisy", [msgspec.to_builtins(span(1, 200, count=199))]),
        ("e499-bouts", "bella", [msgspec.to_builtins(span(200, 500, count=300))]),
    ]


def on_other_topic(message):
    return message._replace(topic="tag/calf/behaviour")


def windows_heard(events):
    """How many a subscriber counts, if it takes a repeated id as a repeat."""
    return sum(window.get("count", 1) for event in {e["id"]: e for e in events}.values() for window in event["windows"])


@pytest.mark.parametrize("mishap", ["lost link", "restart", "kill"])
def test_what_was_sent_and_never_acknowledged_is_not_folded_under_a_new_id(tmp_path, mishap):
    counts = Counter()
    outbox = Outbox.on_disk(tmp_path, 400_000, counts).outbox
    outbox.write([routine(second) for second in range(300)])
    delivered = [json.loads(row.payload) for row in outbox.after(0, retained=False, limit=100)]
    if mishap == "restart":
        outbox.close()
    if mishap != "lost link":
        outbox = Outbox.on_disk(shutil.copytree(tmp_path, tmp_path / "next"), 400_000, counts).outbox
    outbox.write([routine(second) for second in range(300, 5000)])
    assert counts["folded"] > 3000 and counts["dropped"] == 0
    assert windows_heard(delivered + routine_events(outbox)) == 5000


def test_a_barred_topic_is_folded_while_others_are_sent(tmp_path):
    counts = Counter()
    outbox = Outbox.on_disk(tmp_path, 100_000, counts).outbox
    for first in range(0, 5000, 100):
        outbox.write([*map(routine, range(first, first + 100)), on_other_topic(routine(-first - 1))])
        (sent,) = outbox.after(0, retained=False, limit=9, barred=["tag/cow/behaviour"])
        outbox.accept(sent.seq)
        assert outbox.next_seq(sent.seq - 2) == sent.seq - 1  # a look that sends nothing
    outbox.write([])
    assert outbox.used_bytes() <= 100_000
    assert windows_heard(routine_events(outbox)) == 5000


def test_the_cap_holds_when_every_event_has_been_tried_and_is_stuck(tmp_path):
    counts = Counter()
    outbox = Outbox.on_disk(tmp_path, 100_000, counts).outbox
    for first in range(0, 3000, 100):
        outbox.write([routine(second, "ab"[second % 2]) for second in range(first, first + 100)])
        tried = routine_events(outbox)
    assert outbox.used_bytes() <= 100_000
    assert counts["dropped"] > 0
    assert tried[-1]["windows"][-1]["end"] == 3000


def test_folding_passes_over_an_event_that_holds_no_windows(tmp_path):
    outbox = Outbox.on_disk(tmp_path, 20_000, Counter()).outbox
    outbox.write([routine(0)._replace(payload=b'{"id": "odd"}'), *map(routine, range(500))])
    assert [event["id"] for event in routine_events(outbox)] == ["odd", "e499-bouts"]


def test_a_full_outbox_folds_then_drops_and_keeps_candidates(tmp_path):
    counts = Counter()
    outbox = Outbox.on_disk(tmp_path, 100_000, counts).outbox

    def write_in_tens(seconds, bout_seconds):
        for first in seconds[::10]:
            outbox.write([routine(second, "ab"[second // bout_seconds % 2]) for second in range(first, first + 10)])

    outbox.write([Message(MessageKind.CANDIDATE, "candidate/c1", b"kept")])
    write_in_tens(range(5000), bout_seconds=100)
    bouts = [window for event in routine_events(outbox) for window in event["windows"]]
    assert counts["folded"] > 4000
    assert counts["dropped"] == 0
    assert sum(bout.get("count", 1) for bout in bouts) == 5000
    assert sum(bout["end"] - bout["start"] for bout in bouts) == 5000

    write_in_tens(range(5000, 15_000), bout_seconds=1)
    assert counts["dropped"] > 0
    assert outbox.used_bytes() <= 100_000
    assert [row.payload for row in outbox.after(0, retained=True, limit=9)] == [b"kept"]
    assert outbox.pending == len(routine_events(outbox)) + 1

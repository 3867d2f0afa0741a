"""The view of `watch`, from events as a gateway publishes them."""

import pytest
from rich.console import Console

from ethoedge.cli.dashboard import Dashboard
from ethoedge.edge.events import Behaviour, CandidateEvent, Health, PortHealth, State, Status, Window
from ethoedge.edge.mqtt.subscriber import ReceivedEvent
from ethoedge.signals.spec import SignalSpec

EVENT = {"id": "e", "bundle": "b"}
COW = {**EVENT, "tag": "t1", "animal": "cow"}


def hear(board, subtopic, event, gateway="barn"):
    kind = "candidate" if subtopic.startswith("candidate/") else subtopic.rpartition("/")[2]
    board.take(ReceivedEvent(topic=f"ethoedge/{gateway}/{subtopic}", gateway=gateway, kind=kind, event=event))


def behaviour(**counts):
    windows = [
        Window(start=0, end=2, behaviour=name, confidence=1, novelty=0, count=count) for name, count in counts.items()
    ]
    return Behaviour(**COW, windows=windows)


def health(available=True, faults=(), problem=None):
    unmeasured = dict.fromkeys(["rate_hz", "measured_hz", "battery", "rssi"])
    return Health(**COW, available=available, last_seen=0, loss=0, faults=list(faults), problem=problem, **unmeasured)


def candidate(name, size):
    return CandidateEvent(
        id=name,
        bundle="b",
        revision=1,
        size=size,
        tags=["t1", "t2"],
        animals=[],
        first_seen=0,
        last_seen=0,
        containment=0.1,
        nearest="walking",
        signal=SignalSpec(channels=("ax", "ay", "az"), rate_hz=25, window=50),
        sightings=[],
        examples=[],
    )


def drawn(board):
    console = Console(width=160)
    with console.capture() as capture:
        console.print(board)
    return capture.get()


@pytest.fixture
def board():
    board = Dashboard()
    hear(board, "tag/t1/behaviour", behaviour(resting=1, grazing=5))
    hear(board, "tag/t1/behaviour", behaviour(grazing=2))
    hear(board, "tag/t1/state", State(**COW, behaviour="grazing", since=0))
    hear(board, "tag/t1/health", health())
    return board


def test_a_tags_row_counts_the_windows_folded_into_bouts(board):
    assert board.tables()["tags"] == [
        {
            "gateway": "barn",
            "tag": "t1",
            "animal": "cow",
            "now": "grazing",
            "health": "ok",
            "windows": 8,
            "mostly": "grazing 88%, resting 12%",
        }
    ]


def test_two_gateways_that_hear_one_tag_have_a_row_each(board):
    hear(board, "tag/t1/behaviour", behaviour(resting=3), gateway="alp")
    assert [(row["gateway"], row["windows"]) for row in board.tables()["tags"]] == [("alp", 3), ("barn", 8)]
    assert board.windows_by_behaviour == {"grazing": 7, "resting": 4}


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (health(available=False), "silent"),
        (health(available=False, faults=["stuck", "dropout"]), "stuck, dropout"),
        (health(faults=["stuck"], problem="wrong rate"), "wrong rate"),
    ],
)
def test_health_shows_the_most_telling_thing(board, event, words):
    hear(board, "tag/t1/health", event)
    assert board.tables()["tags"][0]["health"] == words


def test_a_tag_has_no_present_behaviour_while_its_gateway_is_offline(board):
    hear(board, "status", Status(**EVENT, online=False))
    (row,) = board.tables()["tags"]
    assert (row["now"], row["health"]) == (None, "gateway offline")
    hear(board, "status", Status(**EVENT, online=True))
    assert board.tables()["tags"][0]["now"] == "grazing"


def test_a_gateways_row_has_its_own_problems_and_its_ports(board):
    port = PortHealth(connected=False, bytes=0, valid=0, invalid=0, repeated=0, reconnects=0, problem="unplugged")
    hear(board, "status", Status(**EVENT, online=True, outbox={"pending": 4}, ports={"p": port}, problems=["disk"]))
    assert board.tables()["gateways"] == [
        {"gateway": "barn", "online": True, "bundle": "b", "waiting": 4, "problems": "disk; unplugged"}
    ]


def test_candidates_are_listed_largest_first_and_cleared_topics_leave(board):
    for name, size in [("a", 10), ("b", 20), ("c", 50), ("a", 30)]:
        hear(board, f"candidate/{name}", candidate(name, size))
    hear(board, "candidate/c", None)
    hear(board, "tag/t1/health", None)
    assert [(row["candidate"], row["windows"]) for row in board.tables()["candidates"]] == [("a", 30), ("b", 20)]
    assert board.tables()["tags"] == []


def test_only_retained_topics_are_noted_for_clearing(board):
    assert board.retained_topics == {"ethoedge/barn/tag/t1/state", "ethoedge/barn/tag/t1/health"}


def test_a_long_table_is_cut_and_says_so():
    board = Dashboard()
    assert "Waiting for a gateway" in drawn(board)
    for size in range(1, 24):
        hear(board, f"candidate/{size}", candidate(f"size-{size:02}", size))
    view = drawn(board)
    assert "Candidates (20 of 23)" in view and "size-04" in view and "size-03" not in view

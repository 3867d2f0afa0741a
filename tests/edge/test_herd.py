"""A gateway's stages from bytes to events, stepped by hand, with no port or broker opened."""

import json

import pytest
from rig import EPOCH, example_samples, frames

from ethoedge.edge.config import BrokerSettings, Config, PortSettings
from ethoedge.edge.daemon import Gateway
from ethoedge.edge.mqtt.status import StatusSchedule
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.inference.classifier import Classifier

DAY = 86_400


class HandGateway:
    def __init__(self, bundle, config, clock):
        self.bundle = bundle
        self.clock = clock
        self.gateway = Gateway(config)
        self._messages = []
        self._windows_sent = {}

    def send(self, samples, tag="cow", origin=EPOCH):
        """A frame a window, each going on from the tag's last."""
        window = self.bundle.signal.window
        first = self._windows_sent.get(tag, 0)
        self._windows_sent[tag] = first + len(samples) // window
        self.feed(b"".join(frames(self.bundle, tag, samples, window, first, origin)))

    def feed(self, data):
        intake = self.gateway.intake
        intake.arrivals.put(Chunk(port=0, data=data, arrival=self.clock.now, listened=self.clock.now))
        self.gateway.herd.classify(self.gateway.herd.cut(intake.samples()))

    def wait(self, seconds):
        self.clock.now += seconds
        self.gateway.herd.look_after()

    def events(self, ending):
        """The payloads so far on the topics that end so; None where a topic was cleared."""
        self._messages += self.gateway.announcer.drain()
        chosen = [message.payload for message in self._messages if message.topic.endswith(ending)]
        return [json.loads(payload) if payload else None for payload in chosen]

    def windows_remembered(self, tag):
        """By discovery, as it was last saved."""
        memory = self.gateway.state.memory(tag, self.bundle.signal)
        return memory.seen if memory else 0


@pytest.fixture
def start(bundle, bundle_path, clock, tmp_path):
    """Starts a gateway on the test's one state folder, after closing any earlier one."""
    started = []
    clock.now += DAY  # Frames are dated from EPOCH, and must not lie in the future.

    def start_gateway(deployments="", **settings):
        if started:
            started.pop().gateway.stop()
        (tmp_path / "worn.csv").write_text(f"tag,animal,from,to\n{deployments}")
        config = Config(
            bundle=str(bundle_path),
            broker=BrokerSettings("mqtt://127.0.0.1:1"),
            ports=[PortSettings(url="never opened", protocol="framed")],
            gateway="test",
            state=str(tmp_path / "state"),
            deployments=str(tmp_path / "worn.csv"),
            **settings,
        )
        started.append(HandGateway(bundle, config, clock))
        return started[-1]

    yield start_gateway
    started.pop().gateway.stop()


def test_a_summary_has_the_seconds_and_the_mean_activity_of_its_windows(start, bundle):
    hand = start(summary_seconds=10)
    samples = example_samples(bundle, 20)
    hand.send(samples)
    hand.wait(9)
    assert hand.events("/summary") == []
    hand.wait(1)
    (summary,) = hand.events("/summary")
    windows = samples.reshape(20, bundle.signal.window, -1).transpose(0, 2, 1).copy()
    scores = Classifier(bundle)(windows)
    assert (summary["start"], summary["end"], summary["observed_seconds"]) == (EPOCH, EPOCH + 40, 40)
    assert summary["odba"] == pytest.approx(scores.activity.mean(), abs=1e-3)
    for name in bundle.names:
        assert summary[f"seconds_{name}"] == 2 * scores.behaviour.tolist().count(name)


def test_no_summary_spans_a_step_of_a_clock(start, bundle):
    hand = start()
    hand.send(example_samples(bundle, 5))
    hand.clock.now += 40 * DAY
    hand.send(example_samples(bundle, 5), origin=EPOCH + 40 * DAY)
    hand.gateway.herd.stop()
    assert [summary["end"] - summary["start"] for summary in hand.events("/summary")] == [10, 10]


def test_a_tag_whose_bytes_give_no_window_is_published_with_the_cause(start, bundle):
    hand = start()
    short_frames = list(frames(bundle, "cow", example_samples(bundle, 30), bundle.signal.window // 2))
    hand.feed(b"".join(short_frames[::2]))
    hand.clock.now += 2
    hand.feed(b"")
    hand.wait(1)
    (health,) = hand.events("/health")
    assert "of its frames or lines are lost" in health["problem"]
    assert (health["available"], health["loss"]) == (False, pytest.approx(0.5, abs=0.02))


def test_a_long_batch_is_split_into_messages_with_every_window_once(start, bundle):
    hand = start()
    hand.send(example_samples(bundle, 520))
    events = hand.events("/behaviour")
    assert [len(event["windows"]) for event in events] == [500, 20]
    assert [window["start"] - EPOCH for event in events for window in event["windows"]] == list(range(0, 1040, 2))


def test_windows_of_a_faulty_sensor_reach_neither_the_broker_nor_discovery(start, bundle):
    hand = start()
    samples = example_samples(bundle, 6)
    samples[100:200] = [0.6, 0.0, 0.8]  # stuck for the third and fourth windows
    hand.send(samples)
    (event,) = hand.events("/behaviour")
    assert [window["start"] - EPOCH for window in event["windows"]] == [0, 2, 8, 10]
    hand.gateway.herd.stop()
    assert hand.windows_remembered("cow") == 4


def test_a_moved_collar_starts_afresh(start, bundle):
    hand = start(deployments=f"cow,daisy,,{EPOCH + 10}\ncow,bella,{EPOCH + 10},\n")
    hand.send(example_samples(bundle, 12))
    hand.gateway.herd.stop()
    observed = {summary["animal"]: summary["observed_seconds"] for summary in hand.events("/summary")}
    assert observed == {"daisy": 10, "bella": 14}
    assert hand.windows_remembered("cow") == 7


def test_a_collar_on_a_shelf_is_classified_and_not_searched(start, bundle):
    hand = start(deployments=f"shelved,daisy,,{EPOCH - 1}\n")
    for tag in ("shelved", "unlisted"):
        hand.send(example_samples(bundle, 5), tag)
    hand.gateway.herd.stop()
    assert len(hand.events("/behaviour")) == 2
    assert hand.windows_remembered("shelved") == 0
    assert hand.windows_remembered("unlisted") == 5


def test_a_tag_is_lost_found_and_at_last_retired(start, bundle):
    hand = start(retire_days=1)
    hand.send(example_samples(bundle, 5))
    hand.wait(59)
    assert hand.gateway.status().tags == 1
    hand.wait(2)
    assert hand.gateway.status().tags == 0
    assert hand.events("/health")[-1]["last_seen"] == EPOCH + DAY
    assert hand.events("/state")[-1]["behaviour"] is None
    hand.send(example_samples(bundle, 5))
    assert [health["available"] for health in hand.events("/health")] == [True, False, True]
    hand.wait(86401)
    assert hand.events("/health")[-1] is None
    assert hand.events("/state")[-1] is None
    assert hand.gateway.state.tags() == {}
    assert hand.gateway.intake.sources == {}


def test_a_tag_that_never_gives_a_window_is_never_spoken_of(start, bundle):
    hand = start()
    hand.send(example_samples(bundle, 1)[:10])
    hand.wait(599)
    assert list(hand.gateway.herd.tags) == ["cow"]
    hand.wait(2)
    assert hand.gateway.herd.tags == {}
    assert hand.events("") == []


def test_after_a_restart_a_tag_is_unavailable_and_its_memory_goes_on(start, bundle):
    start(deployments="cow,daisy,,\n").send(example_samples(bundle, 5))
    hand = start(deployments="cow,daisy,,\n")
    (health,) = hand.events("/health")
    assert (health["animal"], health["available"], health["last_seen"]) == ("daisy", False, EPOCH + DAY)
    hand.send(example_samples(bundle, 3), origin=EPOCH + 10)
    hand.gateway.herd.stop()
    assert hand.windows_remembered("cow") == 8


def test_the_status_is_sent_at_once_for_trouble_and_not_for_counts(start, bundle):
    hand = start()
    hand.send(example_samples(bundle, 1))
    schedule = StatusSchedule()
    schedule.note_sent(hand.gateway.status(), now=100)
    hand.send(example_samples(bundle, 1))
    assert not schedule.is_due(hand.gateway.status(), now=109)
    assert schedule.is_due(hand.gateway.status(), now=110)
    hand.gateway.intake.ports[0].note("too many tags")
    assert schedule.is_due(hand.gateway.status(), now=101)

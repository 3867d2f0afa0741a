"""The parts of a tag, each on its own."""

import numpy as np
import pytest
from kit import XYZ

from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.events import Window
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.tags.presence import Presence
from ethoedge.edge.tags.sensor_health import SensorHealth
from ethoedge.edge.tags.tag import Tag
from ethoedge.edge.tags.timers import HealthGist, TagTimers
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.faults import STUCK, UNITS
from ethoedge.signals.spec import SignalSpec

TWO_SECONDS = SignalSpec(XYZ, 10, 20)
UPRIGHT = [0.0, 0.0, 1.0]
DAY = 86400


def window(start, behaviour):
    return Window(start=start, end=start + 2, behaviour=behaviour, confidence=1, novelty=0)


def cut_text(spec, columns, line):
    """A tag that has been sent one window of this line, and the windows that it gave."""
    intake = Intake(Sources([PortSettings(url="cow", columns=columns)]), XYZ, spec.rate_hz)
    intake.arrivals.put(Chunk(port=0, data=line * spec.window, arrival=0, listened=0))
    tag = Tag("cow", spec, min_bout_seconds=0)
    return tag, [windows for samples in intake.samples() for windows in tag.cut(samples)]


def test_the_bundles_channels_are_picked_and_an_absent_speed_is_no_fix():
    _, (windows,) = cut_text(SignalSpec(("ay", "gz", "speed"), 10, 8), [*XYZ, "gx", "gy", "gz"], b"1,2,3,4,5,6\n")
    np.testing.assert_array_equal(windows.values[0, :, 0], [2, 6, np.nan])


def test_a_tag_that_lacks_a_needed_channel_gives_no_window_and_says_why():
    tag, found = cut_text(SignalSpec((*XYZ, "gx", "gy"), 10, 8), list(XYZ), b"1,2,3\n")
    assert found == []
    assert tag.sensor.problem == "it sends no gx, gy, which the bundle needs"
    assert tag.presence.published


def test_a_new_behaviour_takes_over_after_a_minimum_bout_and_dates_from_its_start():
    tag = Tag("cow", TWO_SECONDS, min_bout_seconds=3)
    behaviours = ["graze", "graze", "walk", "graze", "walk", "walk", "", ""]
    changes = []
    for number, behaviour in enumerate(behaviours):
        if tag.follow([window(2 * number, behaviour)], activity=[0.1]):
            changes.append((tag.current.behaviour, tag.current.since))
    assert changes == [("graze", 0), ("walk", 8), (None, 12)]


def test_the_budget_counts_sound_windows_and_starts_again_when_taken():
    tag = Tag("cow", TWO_SECONDS, min_bout_seconds=0)
    tag.follow([window(10, "graze"), window(12, "graze")], activity=[0.1, 0.2])
    tag.follow([window(20, "walk"), window(22, "")], activity=[0.6, 9.0])
    totals = tag.budget.take_totals()
    assert (totals.start, totals.end) == (10, 24)
    assert totals.seconds == {"graze": 4, "walk": 2}
    assert totals.observed_seconds == 6
    assert totals.odba == pytest.approx((0.1 + 0.2 + 0.6) / 3)
    assert tag.budget.take_totals() is None


def note_lively(sensor, faults, posture=UPRIGHT):
    sensor.note_windows(faults, [0.2] * len(faults), np.tile(posture, (len(faults), 1)), seconds=2)


def test_a_fault_counts_while_it_is_in_three_of_the_last_ten_windows():
    sensor = SensorHealth()
    note_lively(sensor, [STUCK, 0, STUCK, 0])
    assert sensor.faults == []
    note_lively(sensor, [STUCK, 0, 0, 0, 0, 0])
    assert sensor.faults == ["stuck"]
    note_lively(sensor, [0])
    assert sensor.faults == []


def test_wrong_units_are_named_until_no_recent_window_shows_them():
    sensor = SensorHealth()
    note_lively(sensor, [UNITS] * 3, posture=[0, 0, 9.8])
    assert not sensor.trusted
    note_lively(sensor, [0] * 9)
    assert sensor.trusted
    assert "m/s2" in sensor.problem
    note_lively(sensor, [0])
    assert sensor.problem is None


def test_a_tag_lying_still_for_six_hours_is_a_fault_and_no_behaviour():
    sensor = SensorHealth()

    def lie_still(hours, posture):
        for _ in range(hours):
            sensor.note_windows([0] * 360, [0.004] * 360, np.tile(posture, (360, 1)), seconds=10)

    lie_still(6, [0.0, 0.1, 1.0])
    lie_still(6, UPRIGHT)  # The first hour in a new posture is not counted.
    assert sensor.trusted
    lie_still(1, UPRIGHT)
    assert sensor.faults == ["motionless"]
    assert not sensor.trusted
    note_lively(sensor, [0])
    assert sensor.trusted


def presence_after_bursts(*arrivals):
    presence = Presence()
    for arrival in arrivals:
        presence.note_samples(arrival, fresh=True)
    presence.find()
    return presence


@pytest.mark.parametrize(
    ("arrivals", "timed_bursts", "patience"),
    [([0], False, 60), ([0], True, 1800), ([-1500, -1400, -200, 0], True, 600), ([-10, -5, 0], True, 60)],
    ids=["continuous", "first burst", "three median pauses", "short pauses"],
)
def test_the_silence_after_which_a_tag_is_overdue(arrivals, timed_bursts, patience):
    presence = presence_after_bursts(*arrivals)
    assert not presence.is_overdue(patience - 1, least_seconds=60, sends_timed_bursts=timed_bursts)
    assert presence.is_overdue(patience + 1, least_seconds=60, sends_timed_bursts=timed_bursts)


def test_a_quiet_spell_is_noticed_once_and_is_longer_than_a_pause():
    presence = presence_after_bursts(0, 10)
    assert [presence.has_just_gone_quiet(silence) for silence in (29, 31, 32)] == [False, True, False]
    presence.note_samples(50, fresh=False)
    assert presence.has_just_gone_quiet(31)


def test_a_phantom_goes_in_minutes_and_a_known_tag_gets_a_day_after_a_restart():
    assert not Presence().is_gone(599, retire_days=30)
    assert Presence().is_gone(601, retire_days=30)
    for days_away, days_left in [(10, 20), (100, 1)]:
        known = Presence()
        known.restore(last_seen=0, now=days_away * DAY, retire_days=30)
        assert not known.is_gone(days_left * DAY - 1, retire_days=30)
        assert known.is_gone(days_left * DAY + 1, retire_days=30)


def test_health_is_told_when_it_changes_and_repeated_only_while_the_tag_is_available():
    sound = HealthGist(faults=[], has_problem=False)
    timers = TagTimers(now=0)
    timers.note_health(0, sound)
    assert not timers.health_is_due(299, sound, available=True)
    assert timers.health_is_due(300, sound, available=True)
    assert not timers.health_is_due(300, sound, available=False)
    assert timers.health_is_due(1, HealthGist(faults=["stuck"], has_problem=False), available=False)


def test_a_failed_save_is_tried_again_and_a_good_one_is_not():
    timers = TagTimers(now=0)
    timers.note_windows()
    assert not timers.save_is_due(1799)
    timers.note_save(1800, succeeded=False)
    assert timers.save_is_due(3600)
    timers.note_save(3600, succeeded=True)
    assert not timers.save_is_due(9999)

"""Holds what a gateway published in a simulated season against what truly happened."""

import itertools
import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rig import EPOCH
from season_gateway import SeasonRecord, SeenWindow, StoredEvent
from season_tags import MOST_DRIFT, RATE_HZ, WINDOW, SeasonTag
from season_world import DAY_S, SPELL_EVERY_S, Incident, SeasonWorld

LEAST_SHARE = 0.99
MOST_ERROR_S = 1.0
FAILURES = (
    "crashes",
    "windows twice",
    "ids used twice",
    "windows across a gap",
    "mis-timed",
    "in the future",
    "false tags",
    "events lost uncounted",
    "wrong loss in health",
)

_FUTURE_S = MOST_DRIFT * WINDOW / RATE_HZ + 0.01  # A fast tag's window is over this much before its stated end.
_PROMPT_S = 0.5  # A delivery that took no longer shows the tag's clock.
_PROMPT_SPREAD_S = 0.4  # among such deliveries
_LONGEST_WAIT_S = 10.0  # for another receiver
_NEARBY_S = 75.0
_EXAMPLES = 6


class Finding(NamedTuple):
    """One thing that went wrong."""

    at: float  # true seconds since the season began
    tag: SeasonTag | None
    text: str
    size: float = 0.0  # The largest are shown.


class _PlacedWindow(NamedTuple):
    first: float  # the number of its first sample
    seen: SeenWindow
    start: float  # as published
    end: float
    delivered: bool


class SeasonScore:
    """The verdict on a season.

    Attributes:
        world: The truth.
        record: What the gateway did.
        findings: By each name in FAILURES, and under "windows missing", of which a few are allowed.
        figures: Counts that are no failures in themselves.
    """

    def __init__(self, world: SeasonWorld, record: SeasonRecord) -> None:
        """Hold the `record` against the `world`."""
        self.world = world
        self.record = record
        self.findings: dict[str, list[Finding]] = {name: [] for name in (*FAILURES, "windows missing")}
        self.figures: Counter[str] = Counter()
        self._worst_error = 0.0
        self._allowed = 0
        self._missing = 0.0
        self.findings["crashes"] = [Finding(at, None, text) for at, text in record.crashes]
        self._judge_storage()
        windows = self._placed_windows()
        for tag in world.tags:
            in_order = sorted(windows[tag.name])
            self._judge_repeats(tag, in_order)
            for window in in_order:
                self._judge_window(tag, window)
            self._judge_coverage(tag, in_order)
            if world.protocol == "framed":  # Among timed lines, a loss cannot be told from a pause.
                self._judge_loss(tag)

    @property
    def share(self) -> float:
        """Of the windows that the received bytes allow, the share that reached the broker."""
        return 1 - self._missing / self._allowed

    @property
    def passed(self) -> bool:
        """Whether all holds."""
        return self.share >= LEAST_SHARE and not any(self.findings[name] for name in FAILURES)

    def row(self) -> dict[str, object]:
        """The figures, for a table."""
        return {
            "windows allowed": self._allowed,
            "received": f"{self.share:.2%}",
            "worst time error, s": self._worst_error,
            **self.figures,
            **{name: len(self.findings[name]) for name in FAILURES},
        }

    def explanation(self, examples: int = _EXAMPLES) -> str:
        """For each kind of failure, where it gathers, and this many `examples`: the earliest and the largest."""
        lines = [f"{self.share:.2%} of {self._allowed:,} windows were received"]
        for name, findings in self.findings.items():
            if not findings or (name not in FAILURES and self.share >= LEAST_SHARE):
                continue
            tags = Counter(str(finding.tag) for finding in findings if finding.tag)
            kinds = Counter(kind for finding in findings for kind in self._kinds_before(finding))
            lines += [f"{name}: {len(findings):,}", f"  by tag: {dict(tags.most_common(5))}"]
            lines.append(f"  soon after: {dict(kinds.most_common())}")
            earliest = sorted(findings, key=lambda finding: finding.at)[: examples // 2]
            largest = sorted(findings, key=lambda finding: -finding.size)[: examples // 2]
            lines += [f"  {self._described(finding)}" for finding in dict.fromkeys(earliest + largest)]
        return "\n".join(lines)

    def _nearby(self, finding: Finding) -> list[Incident]:
        name = finding.tag.name if finding.tag else ""
        near = [incident for incident in self.world.incidents if abs(incident.at - finding.at) < _NEARBY_S]
        return sorted(incident for incident in near if incident.kind != "reboot" or name in incident.detail)

    def _kinds_before(self, finding: Finding) -> set[str]:
        return {incident.kind for incident in self._nearby(finding) if incident.at <= finding.at} or {"nothing"}

    def _described(self, finding: Finding) -> str:
        spell, seconds = divmod(finding.at, SPELL_EVERY_S)
        nearby = ", ".join(f"{incident} {incident.at - finding.at:+.1f} s" for incident in self._nearby(finding))
        when = f"day {finding.at / DAY_S:.2f} (spell {spell:.0f} + {seconds:.1f} s)"
        return f"{when} {finding.tag or 'gateway'}: {finding.text} [{nearby}]"

    def _find(self, name: str, at: float, tag: SeasonTag | None, text: str, size: float = 0.0) -> None:
        self.findings[name].append(Finding(at, tag, text, size))

    def _judge_storage(self) -> None:
        """An event that never reached the broker must be counted by the run that stored it, or by the next."""
        record = self.record
        lost: dict[int, list[StoredEvent]] = defaultdict(list)
        for event in record.stored:
            if event.payload not in record.delivered:
                lost[event.run].append(event)
        self.figures["events lost"] = sum(map(len, lost.values()))
        self.figures["counted as dropped"] = sum(run.dropped for run in record.runs)
        for number, events in lost.items():
            runs = record.runs[number : number + 2]
            dropped = sum(run.dropped for run in runs)
            problems = sorted(problem for run in runs if run.dropped for problem in run.problems)
            if dropped < len(events) or not problems:
                text = f"{len(events)} events never came; status counts {dropped} dropped, with problems {problems}"
                self._find("events lost uncounted", events[-1].at, None, text, len(events) - dropped)
        for payload in record.delivered - {event.payload for event in record.stored}:
            self._find("ids used twice", 0, None, f"the broker got an event that was not stored so: {payload[:200]!r}")

    def _placed_windows(self) -> dict[str, list[_PlacedWindow]]:
        tags = {tag.name: tag for tag in self.world.tags}
        for run in self.record.runs:
            for name in run.health.keys() - tags.keys():
                self._find("false tags", run.health[name].at, None, f"health of {name!r}")
        placed = defaultdict(list)
        ids = set()
        for stored in self.record.stored:
            event = json.loads(stored.payload)
            tag = tags.get(event["tag"])
            if event["id"] in ids:
                self._find("ids used twice", stored.at, tag, event["id"])
            ids.add(event["id"])
            if not tag:
                self._find("false tags", stored.at, None, f"an event of {event['tag']!r}")
                continue
            delivered = stored.payload in self.record.delivered
            for window in event.get("windows", ()):
                seen = self.record.windows[round(window["confidence"])]
                first = tag.sample_at(seen.first, seen.at)
                placed[tag.name].append(_PlacedWindow(first, seen, window["start"], window["end"], delivered))
        return placed

    def _judge_repeats(self, tag: SeasonTag, windows: list[_PlacedWindow]) -> None:
        for before, window in itertools.pairwise(windows):
            shared = before.first + before.seen.length + 1 - window.first
            if shared > 0.5:
                earlier, later = sorted((before.seen.at, window.seen.at))
                text = f"{shared:.0f} samples were in a window {later - earlier:.1f} s before; {_story(tag, window)}"
                self._find("windows twice", later, tag, text, shared)

    def _judge_window(self, tag: SeasonTag, window: _PlacedWindow) -> None:
        seen = window.seen
        first, last = (tag.frames[tag.frame_of(sample)] for sample in (window.first, window.first + seen.length))
        if not seen.is_even or first.stretch != last.stretch:
            self._find("windows across a gap", seen.at, tag, _story(tag, window))
            return
        ahead = window.end - (EPOCH + seen.at + seen.clock_error)
        if ahead > _FUTURE_S:
            text = f"it ends {ahead:.2f} s after the system clock, which is {seen.clock_error:+g} s off"
            self._find("in the future", seen.at, tag, f"{text}; {_story(tag, window)}", ahead)

        by_utc = window.start - (EPOCH + tag.time_of(window.first))
        error = by_utc - seen.clock_error
        if tag.clock == "utc":  # Its own time is right too, and looks like that of samples that were stored.
            error = min(error, by_utc, key=abs)
        if error > MOST_ERROR_S and error <= MOST_ERROR_S + _hidden_delay(tag, window):
            self.figures["late beyond knowing"] += 1
            return
        self._worst_error = max(self._worst_error, abs(error))
        if abs(error) > MOST_ERROR_S:
            text = f"{error:+.2f} s off the system clock, which is {seen.clock_error:+g} s off; {_story(tag, window)}"
            self._find("mis-timed", seen.at, tag, text, abs(error))

    def _judge_coverage(self, tag: SeasonTag, windows: list[_PlacedWindow]) -> None:
        """Count in samples, since a gateway that resamples a drifting tag cuts more windows or fewer."""
        covered: dict[int, float] = defaultdict(float)  # by the frame in which the window starts
        reached = 0.0
        for window in windows:
            end = window.first + window.seen.length * WINDOW / (WINDOW - 1)
            if window.delivered and window.seen.is_even:
                covered[tag.frame_of(window.first)] += max(0, end - max(window.first, reached))
                reached = max(reached, end)
        for numbers in _unbroken_frames(tag):
            allowed = len(numbers) * tag.frame_size // WINDOW
            missing = max(0, allowed - sum(covered[number] for number in numbers) / WINDOW)
            self._allowed += allowed
            self._missing += missing
            if missing > 0.5:
                bare = [n for n in numbers if not covered[n] and not covered[n - 1]] or numbers
                slowest = max(_delay(tag, number) for number in numbers)
                text = (
                    f"{missing:.1f} of the {allowed} windows of frames {numbers[0]} to {numbers[-1]}, "
                    f"first near frame {bare[0]}; the slowest frame took {slowest:.1f} s"
                )
                self._find("windows missing", tag.frames[bare[0]].end, tag, text, missing)

    def _judge_loss(self, tag: SeasonTag) -> None:
        """A run's last `loss` must count each frame that no port heard, between two that it heard in good time."""
        heard_in: dict[int, dict[int, float]] = defaultdict(dict)  # when each frame first came, by run
        for number, deliveries in enumerate(tag.deliveries):
            if deliveries:  # To any later run it is only a repeat.
                at, run_number = deliveries[0]
                heard_in[run_number][number] = at
        for run_number, arrivals in heard_in.items():
            health = self.record.runs[run_number].health.get(tag.name)
            told = health.at if health else max(arrivals.values())
            heard = {number: at for number, at in arrivals.items() if at <= told}
            timely = [number for number, at in heard.items() if at - tag.frames[number].end < _LONGEST_WAIT_S]
            settled = [number for number in timely if heard[number] < told - _LONGEST_WAIT_S - 1]
            lost = [number for number in _between(tag, settled) if not tag.deliveries[number]]
            most = len(_between(tag, list(heard))) + len(heard) - len(timely)
            loss = json.loads(health.payload)["loss"] if health else 0.0
            counted = loss * len(heard) / max(1 - loss, 1e-4)
            self.figures["frames unheard"] += len(lost)
            slack = 0.5 + 1e-4 * len(heard) + 0.02 * len(lost)  # `loss` is rounded, and its base may differ a little.
            if not len(lost) - slack <= counted <= 2 * most + 2:
                text = f"loss {loss} is {counted:.1f} frames beside {len(heard)} heard; lost {len(lost)}: {lost[:9]}"
                self._find("wrong loss in health", told, tag, text, abs(counted - len(lost)))


def _between(tag: SeasonTag, numbers: list[int]) -> list[int]:
    """The frames that lie between these, within one boot."""
    pairs = itertools.pairwise(numbers)
    return [n for a, b in pairs if tag.frames[a].boot == tag.frames[b].boot for n in range(a + 1, b)]


def _unbroken_frames(tag: SeasonTag) -> Iterator[list[int]]:
    """Each series of frames that follow one another in a stretch, and that one run of the gateway was first to get."""

    def series(number: int) -> tuple[int, int] | None:
        deliveries = tag.deliveries[number]
        return (tag.frames[number].stretch, deliveries[0][1]) if deliveries else None

    return (list(numbers) for key, numbers in itertools.groupby(range(len(tag.frames)), series) if key)


def _delay(tag: SeasonTag, number: int, run: int | None = None) -> float:
    """How long a frame took to reach the gateway, or one run of it; infinite if it never did."""
    arrivals = (at for at, heard_by in tag.deliveries[number] if run in (None, heard_by))
    return next(arrivals, float("inf")) - tag.frames[number].end


@lru_cache(maxsize=64)
def _prompt_arrivals(tag: SeasonTag, boot: int, run: int) -> list[float]:
    """When one run of the gateway got the frames of one boot that came promptly, in order."""
    delays = {frame: _delay(tag, number, run) for number, frame in enumerate(tag.frames) if frame.boot == boot}
    return sorted(frame.end + delay for frame, delay in delays.items() if delay <= _PROMPT_S)


def _hidden_delay(tag: SeasonTag, window: _PlacedWindow) -> float:
    """The delay of a window's frames if no gateway could have known of it, and otherwise 0.

    It could if prompt deliveries, since the tag's boot and its own start, fix the tag's clock to half a second there.
    """
    seen = window.seen
    own = tag.frame_of(window.first)
    if tag.clock == "utc" and not seen.clock_error:
        return 0.0
    frame = tag.frames[own]
    prompt = _prompt_arrivals(tag, frame.boot, seen.run)
    known = bisect_right(prompt, seen.at)
    if known:
        drift_doubt = min(MOST_DRIFT, _PROMPT_SPREAD_S / max(prompt[known - 1] - prompt[0], 1))
        place = bisect_right(prompt, frame.end, hi=known)
        distance = min(abs(at - frame.end) for at in prompt[max(0, place - 1) : min(place + 1, known)])
        if drift_doubt * distance <= MOST_ERROR_S / 2:
            return 0.0
    last = tag.frame_of(window.first + seen.length)
    return min(_delay(tag, number, seen.run) for number in range(own, last + 1))


def _story(tag: SeasonTag, window: _PlacedWindow) -> str:
    numbers = range(tag.frame_of(window.first), tag.frame_of(window.first + window.seen.length) + 1)[:3]
    delays = {n: [round(at - tag.frames[n].end, 1) for at, _ in tag.deliveries[n]] for n in numbers}
    return f"its frames came after these seconds: {delays}"

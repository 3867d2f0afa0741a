"""One tag's running story: its windows, current behaviour, time budget and health."""

import math
import statistics
from collections import Counter, defaultdict, deque

import numpy as np

from ethoedge.edge.events import Window
from ethoedge.edge.intake.receiving import Source, TagSamples
from ethoedge.signals.faults import FAULTS, UNITS
from ethoedge.signals.features import POSTURE
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import likely_units
from ethoedge.signals.windows import Windower, Windows

_FIRST_BURST_WAIT_S = 1800.0
_FAULT_WINDOWS = 3  # of the last ten
_MOTIONLESS_S, _MOTIONLESS_ODBA, _MOTIONLESS_TILT = 6 * 3600.0, 0.03, 0.03


class Tag:
    def __init__(self, name: str, spec: SignalSpec) -> None:
        self.name, self.spec = name, spec
        self.animal: str | None = None
        self.source: Source | None = None
        self.published = False  # Line noise can invent a tag; nothing is said of one until it has given a window.
        self.available = False
        self.heard = -math.inf  # monotonic
        self.last_seen = 0.0  # UTC
        self.silent_days = 0.0  # before this run
        self.problem: str | None = None
        self.behaviour: str | None = None
        self.since = 0.0
        self.seconds: defaultdict[str, float] = defaultdict(float)  # since the last summary
        self.activity = 0.0
        self.span = [math.inf, -math.inf]
        self.summarised = self.reported = self.saved = 0.0  # monotonic
        self.reported_health: tuple = ()
        self.dirty = self.judged = False
        self._windower: Windower | None = None
        self._channels: tuple[str, ...] = ()
        self._columns: slice | list[int] | None = None
        self._pauses: list[float] = []
        self._recent_faults: deque[int] = deque(maxlen=10)
        self._rival: str | None = None
        self._rival_since = self._rival_seconds = 0.0
        self._still_seconds, self._still_posture = 0.0, np.zeros(3)

    def use(self, spec: SignalSpec) -> None:
        self.spec, self._windower, self._channels = spec, None, ()

    def cut(self, piece: TagSamples) -> list[Windows]:
        source = self.source = piece.source
        found = [self._windower.end()] if piece.fresh and self._windower else []
        if len(piece.times):
            if piece.fresh and 2 < (pause := source.heard - self.heard) < math.inf:
                self._pauses = [*self._pauses[-4:], pause]
            self.heard, self.judged = source.heard, False
            assert source.rate_hz
            if self._windower is None or self._windower.source_hz != source.rate_hz:
                self._windower = Windower(self.spec, source.rate_hz)
            if (values := self._own_channels(piece)) is not None:
                found.append(self._windower.push(piece.times, values))
        if piece.ends and self._windower:
            found.append(self._windower.end())
        return [windows for windows in found if windows is not None]

    def _own_channels(self, piece: TagSamples) -> np.ndarray | None:
        if piece.channels != self._channels:
            self._channels, wanted = piece.channels, self.spec.channels
            missing = [name for name in wanted if name not in piece.channels and name != "speed"]
            self.problem = f"it sends no {', '.join(missing)}, which the bundle needs" if missing else None
            self.published |= bool(missing)
            columns = [piece.channels.index(name) for name in wanted if name in piece.channels]
            self._columns = (
                None if missing else slice(len(columns)) if columns == list(range(len(columns))) else columns
            )
        if self._columns is None:
            return None
        values = piece.values[:, self._columns]
        if values.shape[1] < len(self.spec.channels):
            return np.column_stack([values, np.full(len(values), np.nan, np.float32)])
        return values

    def usual_pause(self) -> float:
        """Between a burst tag's bursts."""
        return statistics.median_high(self._pauses) if self._pauses else 0.0

    def patience(self, least: float) -> float:
        """How long a silence must last before the tag counts as unavailable."""
        awaits_second_burst = self.source and self.source.bursts and self.source.timed and not self._pauses
        return max(least, 3 * self.usual_pause(), least / 60 * _FIRST_BURST_WAIT_S * bool(awaits_second_burst))

    @property
    def faults(self) -> list[str]:
        counts = Counter(self._recent_faults)
        least = min(_FAULT_WINDOWS, len(self._recent_faults))
        found = [FAULTS[fault] for fault in sorted(counts) if fault and counts[fault] >= least]
        return found + ["motionless"] * (self._still_seconds >= _MOTIONLESS_S)

    def note_signal(self, faults: list[int], activity: list[float], descriptors: np.ndarray) -> None:
        self._recent_faults.extend(faults)
        if faults[-1] == UNITS:
            magnitude = float(np.linalg.norm(descriptors[-1, POSTURE]))
            self.problem = likely_units(magnitude) or "rotation is too small for deg/s; set the units to rad/s"
        elif self.problem and self._columns is not None and UNITS not in self._recent_faults:
            self.problem = None
        if max(activity) >= _MOTIONLESS_ODBA:
            self._still_seconds = 0.0
        elif np.abs(descriptors[:, POSTURE] - self._still_posture).max() < _MOTIONLESS_TILT:
            self._still_seconds += len(faults) * self.spec.seconds  # No live animal lies this still for hours.
        else:
            self._still_seconds, self._still_posture = 0.0, descriptors[-1, POSTURE].copy()

    @property
    def trusted(self) -> bool:
        """Wrong units spoil the windows that happen to look possible too, and a fallen tag has no behaviour."""
        return self._still_seconds < _MOTIONLESS_S and self._recent_faults.count(UNITS) < _FAULT_WINDOWS

    def follow(self, windows: list[Window], activity: list[float], min_bout: float) -> bool:
        """Count the windows, and say whether the current behaviour has changed."""
        before, seconds = self.behaviour, self.spec.seconds
        for window, odba in zip(windows, activity):
            behaviour = window.behaviour or None
            if behaviour:
                self.seconds[behaviour] += seconds
                self.activity += odba * seconds
            if behaviour != self._rival or not self._rival_seconds:
                self._rival, self._rival_since, self._rival_seconds = behaviour, window.start, 0.0
            self._rival_seconds += seconds
            if behaviour != self.behaviour and self._rival_seconds >= min_bout:
                self.behaviour, self.since = behaviour, self._rival_since
        self.span = [min(self.span[0], windows[0].start), max(self.span[1], windows[-1].end)]
        return self.behaviour != before

    def forget_behaviour(self, now: float) -> None:
        self.behaviour, self.since, self._rival_seconds = None, now, 0.0

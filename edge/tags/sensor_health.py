"""Whether one tag's readings can be believed."""

import numpy as np

from ethoedge.signals.faults import FAULTS, UNITS
from ethoedge.signals.features import POSTURE
from ethoedge.signals.units import likely_units

_RECENT_WINDOWS = 10
_FAULTY_WINDOWS = 3  # of the recent ones, for a fault to count
_MOTIONLESS_S = 6 * 3600.0  # No live animal lies this still for so long.
_MOTIONLESS_ODBA = 0.03  # g
_MOTIONLESS_TILT = 0.03  # g, on any axis
_NO_POSTURE = np.zeros(3)


class SensorHealth:
    """The faults that a tag's latest windows show.

    Attributes:
        stream_problem: What is wrong with how its samples come, rather than with what they read.
    """

    __slots__ = (
        "_lacks_channels",
        "_reading_problem",
        "_recent_faults",
        "_still_posture",
        "_still_seconds",
        "stream_problem",
    )

    def __init__(self) -> None:
        self._reading_problem: str | None = None
        self.stream_problem: str | None = None
        self._lacks_channels = False
        self._recent_faults: list[int] = []  # an index into FAULTS for each window
        self._still_seconds = 0.0
        self._still_posture = _NO_POSTURE  # (3,), in which it has lain for that long

    @property
    def problem(self) -> str | None:
        """A mistake in the settings or the tag, with its mend; None when there is none."""
        if self._reading_problem or self.stream_problem:
            return self._reading_problem or self.stream_problem
        faults = self.faults
        return (
            f"windows with a sensor fault ({', '.join(faults)}) are not classified; check the tag" if faults else None
        )

    @property
    def faults(self) -> list[str]:
        """The names of the faults that recur. A tag with very few windows needs a fault in all of them."""
        recent = self._recent_faults
        least = min(_FAULTY_WINDOWS, len(recent))
        names = [FAULTS[fault] for fault in sorted(set(recent)) if fault and recent.count(fault) >= least]
        if self._still_seconds >= _MOTIONLESS_S:
            names.append("motionless")
        return names

    @property
    def trusted(self) -> bool:
        """Wrong units spoil the windows that happen to look possible too, and a fallen tag has no behaviour."""
        return self._still_seconds < _MOTIONLESS_S and self._recent_faults.count(UNITS) < _FAULTY_WINDOWS

    def note_channels(self, missing: list[str]) -> None:
        """The tag now sends other channels, and lacks the `missing` ones that the bundle needs."""
        self._lacks_channels = bool(missing)
        self._reading_problem = f"it sends no {', '.join(missing)}, which the bundle needs" if missing else None

    def note_windows(self, faults: list[int], activity: list[float], descriptors: np.ndarray, seconds: float) -> None:
        """Take the tag's next windows, at least one.

        Args:
            faults: An index into FAULTS for each window.
            activity: Each window's ODBA, in g.
            descriptors: (windows, descriptors), which hold the postures.
            seconds: The length of one window.
        """
        self._recent_faults = (self._recent_faults + faults)[-_RECENT_WINDOWS:]
        if faults[-1] == UNITS:
            magnitude = float(np.linalg.norm(descriptors[-1, POSTURE]))
            self._reading_problem = likely_units(magnitude) or "rotation is too small for deg/s; set the units to rad/s"
        elif self._reading_problem and not self._lacks_channels and UNITS not in self._recent_faults:
            self._reading_problem = None

        if max(activity) >= _MOTIONLESS_ODBA:
            self._still_seconds = 0.0
        elif np.abs(descriptors[:, POSTURE] - self._still_posture).max() < _MOTIONLESS_TILT:
            self._still_seconds += len(faults) * seconds
        else:
            self._still_seconds = 0.0
            self._still_posture = descriptors[-1, POSTURE].copy()

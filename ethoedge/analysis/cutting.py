"""From a study to a WindowSet: choosing the signal, and cutting it within a bound on memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.classes import classes_from_labels
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study
from ethoedge.signals.faults import UNITS, find_faults, require_units
from ethoedge.signals.sensors import ACCELERATION, SENSOR_OF, ordered_channels
from ethoedge.signals.spec import SignalSpec, check_rate
from ethoedge.signals.windows import Windows

MAX_VALUES = 2**27  # Past this many samples times channels (512 MiB), common labels are thinned.
_THINNING_SEED = 0  # Which windows are kept does not depend on the user's seed.

# The signal that is chosen where the user leaves it open.
_HIGHEST_RATE_HZ = 50.0
_USUAL_SECONDS = 2.0
_USUAL_SAMPLES = 50  # At a low rate the window grows until it holds this many.
_LEAST_SAMPLES = 20  # A window that is shortened to fit bursts still holds this many, if a burst does.
_SHORT_STRETCH_SHARE = 0.1  # of the data, that may be in stretches too short for the window


def choose_signal(study: Study, window: float | None, rate: float | None, channels: Sequence[str] | None) -> SignalSpec:
    """Fill in what the user left open from the data.

    Args:
        study: The data. A channel that is left out is added to its notes.
        window: Seconds, or None for a length that suits the rate and the bursts.
        rate: Hz, or None for the data's own, up to a limit.
        channels: Names in any order, or None for all that carry a signal.
    """
    if channels is None:
        channels = _channels_with_a_signal(study)
    if rate is None:
        rate = min(study.rate_hz, _HIGHEST_RATE_HZ)
    if window is None:
        check_rate(rate)
        window = _window_seconds(study.stretch_seconds(), rate)
    if not (np.isfinite(window) and np.isfinite(rate)):
        raise UserError("--window and --rate must be numbers")
    return SignalSpec(channels=ordered_channels(channels), rate_hz=float(rate), window=round(window * rate))


def _channels_with_a_signal(study: Study) -> list[str]:
    """Loggers fill an axis that they lack with zeros. An intermittent sensor may truly give one value."""
    missing = set(ACCELERATION.channels) - set(study.channels)
    if missing:
        raise UserError(
            f"the data have no {', '.join(sorted(missing))} column; "
            f"add it, or give --channels {','.join(study.channels)}"
        )
    channels = []
    for name in study.channels:
        if SENSOR_OF[name].is_continuous and not _ever_changes(study, name):
            study.notes.append(f"{name} never changes, so it is left out")
        else:
            channels.append(name)
    return channels


def _ever_changes(study: Study, channel: str) -> bool:
    for series in study.series:
        for chunk in series.chunks():
            values = chunk.values[:, series.channels.index(channel)]
            if np.fmax.reduce(values) > np.fmin.reduce(values):  # These pass over NaN.
                return True
    return False


def _window_seconds(stretch_seconds: np.ndarray, rate_hz: float) -> float:
    """The usual window, unless the data come in bursts that would not hold two of them."""
    lengths = np.sort(stretch_seconds)
    # Most of the data is in stretches at least this long.
    burst = lengths[np.searchsorted(np.cumsum(lengths), _SHORT_STRETCH_SHARE * lengths.sum())]
    usual = max(_USUAL_SECONDS, _USUAL_SAMPLES / rate_hz)
    if burst >= 2 * usual:
        return usual
    half_burst = np.floor(burst / 2)  # Whole seconds waste the least of a burst.
    if half_burst == 0:
        return burst
    return min(max(half_burst, _LEAST_SAMPLES / rate_hz), burst)


class _CutWindows(NamedTuple):
    """Consecutive windows of one series. Each array is (windows,)."""

    windows: Windows
    label_codes: np.ndarray  # numbered across the study, where `windows.label` is numbered within a file
    tiled: np.ndarray
    series: np.ndarray


def cut_windows(
    study: Study, spec: SignalSpec, rename: Callable[[str], str] | None = None, overlap: int = 2
) -> WindowSet:
    """Cut a study into windows, leaving out those with a sensor fault.

    Args:
        study: The data. Whatever is left out is added to its notes.
        spec: The windows to cut.
        rename: Gives the class of each label, or "" to drop it. With None, each label is a class.
        overlap: How many windows start in each window's length; fewer where this does not divide its samples.
    """
    study.require_units()
    code_by_label: dict[str, int] = {}
    parts = list(_cut_study(study, spec, _hop(spec.window, overlap), code_by_label))
    if not parts:
        raise study.no_windows(spec)

    windows = Windows.join([part.windows for part in parts])
    series = np.concatenate([part.series for part in parts])
    label_codes = np.concatenate([part.label_codes for part in parts])
    classes = classes_from_labels(list(code_by_label), label_codes, rename)
    animals = study.animals
    animal_by_series = np.array([animals.index(one.animal) for one in study.series])
    everything = WindowSet(
        spec=spec,
        classes=classes.names,
        animals=animals,
        values=windows.values,
        targets=classes.targets,
        animal=animal_by_series[series],
        series=series,
        start=windows.start,
        purity=windows.purity,
        tiled=np.concatenate([part.tiled for part in parts]),
        first=windows.first,
    )
    return _without_faults(everything, study.notes)


def _hop(window: int, overlap: int) -> int:
    """The samples from one start to the next. It divides the window, so that some of the windows tile the data."""
    starts_per_window = max(count for count in range(1, overlap + 1) if window % count == 0)
    return window // starts_per_window


def _cut_study(study: Study, spec: SignalSpec, hop: int, code_by_label: dict[str, int]) -> Iterator[_CutWindows]:
    """Each label that a series names is added to `code_by_label`."""
    share_by_label = _shares_to_keep(study, spec, hop)
    rng = np.random.default_rng(_THINNING_SEED)
    with task("Cutting windows", len(study.series)) as progress:
        for number, series in enumerate(study.series):
            codes = np.array([code_by_label.setdefault(name, len(code_by_label)) for name in series.label_names])
            for windows, tiled in _windows_and_tiling(series, spec, hop):
                if share_by_label:
                    shares = np.array([share_by_label.get(name, 1) for name in series.label_names])
                    kept = rng.random(len(windows)) < shares[windows.label]
                    windows = windows[kept]
                    tiled = tiled[kept]
                yield _CutWindows(
                    windows=windows,
                    label_codes=codes[windows.label],
                    tiled=tiled,
                    series=np.full(len(windows), number),
                )
            progress.advance()


def _windows_and_tiling(series: Series, spec: SignalSpec, hop: int) -> Iterator[tuple[Windows, np.ndarray]]:
    """Batches of windows, each with a (windows,) mask of those that lie end to end from their stretch's start."""
    starts_per_window = spec.window // hop
    already_cut = 0  # windows of the open stretch that came in earlier batches
    for windows in series.windows(spec, hop):
        rows = np.arange(len(windows))
        first_row_of_stretch = np.maximum.accumulate(np.where(windows.first, rows, -already_cut))
        place_in_stretch = rows - first_row_of_stretch
        already_cut = place_in_stretch[-1] + 1
        yield windows, place_in_stretch % starts_per_window == 0


def _shares_to_keep(study: Study, spec: SignalSpec, hop: int) -> dict[str, float]:
    """The share of each label's windows to keep; empty where all of them fit in memory.

    Each label gets an equal part of the memory, so a rare one has a share above 1 and stays whole.
    """
    values_per_second = spec.rate_hz / hop * spec.window * len(spec.channels)
    seconds = sum(series.rows / series.rate_hz for series in study.series)
    if seconds * values_per_second <= MAX_VALUES:
        return {}
    values_by_label = Counter[str]()
    for series in study.series:
        for chunk in series.chunks():
            for name, samples in zip(series.label_names, np.bincount(chunk.labels)):
                values_by_label[name] += samples / series.rate_hz * values_per_second
    study.notes.append("there are more windows than training needs, so common labels are sampled")
    allowance = MAX_VALUES / len(values_by_label)
    return {name: allowance / values for name, values in values_by_label.items() if values}


def _without_faults(windows: WindowSet, notes: list[str]) -> WindowSet:
    faults = find_faults(windows.spec, windows.values)
    require_units(len(faults), int((faults == UNITS).sum()))
    if faults.any():
        notes.append(f"{np.count_nonzero(faults):,} windows show a sensor fault and are left out")
    return windows[faults == 0]

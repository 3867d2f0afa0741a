"""From a study to a WindowSet: cutting windows within a bound on memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.classes import classes_from_labels
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.progress import task
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study
from ethoedge.signals.faults import UNITS, find_faults, require_units
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows

MAX_VALUES = 2**27  # Past this many samples times channels (512 MiB), common labels are thinned.
_THINNING_SEED = 0  # Which windows are kept does not depend on the user's seed.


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
    study.require_units(spec.channels)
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
    return _without_faults(everything, windows.resolution, study.notes)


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


def _without_faults(windows: WindowSet, resolution: np.ndarray, notes: list[str]) -> WindowSet:
    faults = find_faults(windows.spec, windows.values, resolution)
    require_units(len(faults), int((faults == UNITS).sum()))
    if faults.any():
        notes.append(f"{np.count_nonzero(faults):,} windows show a sensor fault and are left out")
    return windows[faults == 0]

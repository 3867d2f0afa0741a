"""From a study to a WindowSet: choosing the signal, and cutting it within a bound on memory."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.text_tables import LABEL_JOINER
from ethoedge.recordings.study import Study
from ethoedge.signals.faults import UNITS, find_faults, require_units
from ethoedge.signals.sensors import ordered_channels
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows

MAX_VALUES = 1 << 27  # Past this many samples times channels (512 MiB), common labels are thinned.
_DEFAULT_SECONDS, _DEFAULT_SAMPLES, _DEFAULT_TOP_HZ = 2.0, 50, 50.0


def choose_signal(study: Study, window: float | None, rate: float | None, channels: Sequence[str] | None) -> SignalSpec:
    """Fill in what the user left open from the data."""
    if channels is None:
        if missing := {"ax", "ay", "az"} - set(study.channels):
            raise UserError(
                f"the data have no {', '.join(sorted(missing))} column; "
                f"add it, or give --channels {','.join(study.channels)}"
            )
        channels = [name for name in study.channels if name == "speed" or _varies(study, name)]
    rate = min(study.rate_hz, _DEFAULT_TOP_HZ) if rate is None else rate
    if window is None:
        SignalSpec(("ax",), rate, _DEFAULT_SAMPLES)
        lengths = np.sort(study.stretch_seconds())
        covered = lengths[np.searchsorted(np.cumsum(lengths), 0.1 * lengths.sum())]  # 90% of the data is in longer ones
        window = max(_DEFAULT_SECONDS, _DEFAULT_SAMPLES / rate)
        if covered < 2 * window:  # Short bursts: whole seconds waste the least of them.
            window = max(min(window, covered), 1.0) if covered < 2 else max(1.0, np.floor(min(window, covered / 2)))
            window = min(max(window, 20 / rate), covered)
    if not (np.isfinite(window) and np.isfinite(rate)):
        raise UserError("--window and --rate must be numbers")
    return SignalSpec(ordered_channels(channels), float(rate), round(window * rate))


def _varies(study: Study, channel: str) -> bool:
    """Loggers fill an axis that they lack with zeros."""
    for series in study.series:
        for chunk in series.chunks():
            values = chunk.values[:, series.channels.index(channel)]
            if np.fmax.reduce(values) > np.fmin.reduce(values):
                return True
    study.notes.append(f"{channel} never changes, so it is left out")
    return False


def _thinning(study: Study, spec: SignalSpec, hop: int) -> dict[str, float]:
    """The share of each label's windows to keep so that memory is bounded and rare labels stay whole."""
    to_values = spec.rate_hz / hop * spec.window * len(spec.channels)
    if sum(series.rows / series.rate_hz for series in study.series) * to_values <= MAX_VALUES:
        return {}
    values = Counter[str]()
    for series in study.series:
        for chunk in series.chunks():
            for name, count in zip(series.label_names, np.bincount(chunk.labels)):
                values[name] += count / series.rate_hz * to_values
    study.notes.append("there are more windows than training needs, so common labels are sampled")
    return {name: MAX_VALUES / len(values) / count for name, count in values.items() if count}


def cut_windows(
    study: Study, spec: SignalSpec, rename: Callable[[str], str] | None = None, overlap: int = 2
) -> WindowSet:
    """`overlap` windows start in each window's length. Windows with a sensor fault are left out."""
    study.require_units()
    hop = spec.window // next(parts for parts in range(overlap, 0, -1) if spec.window % parts == 0)
    shares, rng = _thinning(study, spec, hop), np.random.default_rng(0)
    parts, origins, tiles, label_sets = [], [], [], dict[str, int]()
    with task("Cutting windows", len(study.series)) as progress:
        for number, series in enumerate(study.series):
            codes = np.array([label_sets.setdefault(name, len(label_sets)) for name in series.label_names])
            since_first = 0
            for windows in series.windows(spec, hop):
                rows = np.arange(len(windows))
                position = rows - np.maximum.accumulate(np.where(windows.first, rows, -since_first))
                since_first, tiled = position[-1] + 1, position % (spec.window // hop) == 0
                if shares:
                    keep = (
                        rng.random(len(rows)) < np.array([shares.get(n, 1) for n in series.label_names])[windows.label]
                    )
                    windows, tiled = windows[keep], tiled[keep]
                windows.label = codes[windows.label]
                parts.append(windows)
                tiles.append(tiled)
                origins.append(np.full(len(windows), number))
            progress.advance()
    if not parts:
        raise study.no_windows(spec)

    joined, origin, animals = Windows.join(parts), np.concatenate(origins), study.animals
    classes, targets = _targets(list(label_sets), joined.label, rename or str)
    animal = np.array([animals.index(series.animal) for series in study.series])[origin]
    arrays = joined.values, targets, animal, origin, joined.start, joined.purity, np.concatenate(tiles), joined.first
    faults = find_faults(spec, joined.values)
    require_units(faults.size, int((faults == UNITS).sum()))
    if faults.any():
        study.notes.append(f"{np.count_nonzero(faults):,} windows show a sensor fault and are left out")
    return WindowSet(spec, classes, animals, *arrays)[faults == 0]


def _targets(label_sets: list[str], codes: np.ndarray, rename: Callable[[str], str]) -> tuple[list[str], np.ndarray]:
    """Labels that differ only in letter case are one class, under their commonest spelling."""
    members = [{rename(label) for label in text.split(LABEL_JOINER) if label} - {""} for text in label_sets]
    spellings: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes, minlength=len(members)), kind="stable"):
        for name in sorted(members[code]):
            spellings.setdefault(name.casefold(), name)
    keys = sorted(spellings)
    table = np.array([[key in map(str.casefold, names) for key in keys] for names in members], bool)
    return [spellings[key] for key in keys], table.reshape(len(members), len(keys))[codes]

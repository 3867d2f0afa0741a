"""Which windows a model keeps, so that `export` and `adapt` need nothing more of the source data."""

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.sampling import spread_evenly

_MOST_WINDOWS = 20_000
_MOST_VALUES = 1 << 23  # 16 MiB as float16
_RUN_WINDOWS = 200
# Most of the room goes to unbroken runs. Single windows fill the rest, since runs can miss a rare class.
_RUNS_SHARE = 0.85
_SINGLES_SHARE = 0.15


def capped_rows(data: WindowSet) -> np.ndarray:
    """The rows of `data` to store: whole runs, so that export can replay them, with every class and animal."""
    rows = _rows_worth_keeping(data)
    limit = min(_MOST_WINDOWS, _MOST_VALUES // data.values[0].size)
    if len(rows) <= limit:
        return rows

    rng = np.random.default_rng(0)
    labels = data.labels[rows] + 1  # Unlabelled windows are a class too.
    animals = data.animal[rows]
    run_starts = np.arange(0, len(rows), _RUN_WINDOWS)
    run_count = int(_RUNS_SHARE * limit) // _RUN_WINDOWS
    chosen_runs = spread_evenly(labels[run_starts], animals[run_starts], run_count, rng)
    in_chosen_runs = np.flatnonzero(np.isin(np.arange(len(rows)) // _RUN_WINDOWS, chosen_runs))
    singles = spread_evenly(labels, animals, int(_SINGLES_SHARE * limit), rng)
    return rows[np.union1d(in_chosen_runs, singles)]


def _rows_worth_keeping(data: WindowSet) -> np.ndarray:
    """The windows that `classify` would cut, and the overlapping ones of any class that fills none of those."""
    labelled = data.labelled
    class_is_missing = ~data.targets[data.tiled & labelled].any(axis=0)
    of_missing_class = labelled & data.targets[:, class_is_missing].any(axis=1)
    return np.flatnonzero(data.tiled | of_missing_class)

"""`inspect --plot`: the labels over the signal, so that a wrong offset shows."""

from pathlib import Path

import numpy as np

from ethoedge.core.files import atomic_file
from ethoedge.core.times import in_own_form
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study
from ethoedge.reports.charts import COLOURS, figure

_PANELS, _PANEL_SAMPLES, _POINTS = 8, 200_000, 3000


def _excerpt(series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labelled part of a series with some margin, or its start."""
    best = None
    for chunk in series.chunks():
        if best is None or np.count_nonzero(chunk.labels) > np.count_nonzero(best.labels):
            best = chunk
    assert best is not None
    if len(labelled := np.flatnonzero(best.labels)):
        margin = max((labelled[-1] - labelled[0]) // 5, int(10 * series.rate_hz))
        best = best.take(slice(max(0, labelled[0] - margin), labelled[-1] + margin))
    return best.take(slice(_PANEL_SAMPLES))


def plot_labels(study: Study, path: Path) -> None:
    """A panel for each of the first few animals or annotated recordings. Gaps are closed up."""
    ranked = sorted(study.series, key=lambda series: (series.annotated is None, -series.rows))
    shown = list({(s.animal, s.recording * bool(s.annotated)): s for s in reversed(ranked)}.values())[::-1][:_PANELS]
    shown.sort(key=lambda series: study.animals.index(series.animal))
    names = sorted({name for series in shown for name in series.label_names if name})
    with figure(13, 1 + 1.7 * len(shown)) as page, atomic_file(path) as scratch:
        legend = {}
        for axes, series in zip(page.subplots(len(shown), squeeze=False)[:, 0], shown):
            times, values, codes = _excerpt(series)
            x, step = np.arange(len(times)) / series.rate_hz, max(1, len(times) // _POINTS)
            for column, name in enumerate(series.channels[:3]):
                binned = values[: len(x) // step * step, column].reshape(-1, step)
                envelope = np.column_stack([binned.min(1), binned.max(1)]).ravel()
                places = x[::step][: len(binned)].repeat(2)
                (legend[name],) = axes.plot(places, envelope, lw=0.5, color=f"{0.3 * column}")
            starts = np.flatnonzero(np.diff(codes, prepend=-1))
            lengths = np.diff(np.r_[starts, len(codes)]) / series.rate_hz
            for code in np.unique(codes[codes > 0]):
                name, mine = series.label_names[code], codes[starts] == code
                style = {"color": COLOURS[names.index(name) % len(COLOURS)], "alpha": 0.45, "lw": 0}
                spans = list(zip(x[starts[mine]], lengths[mine]))
                legend[name] = axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **style)
            name = f"{series.animal} {series.recording}".strip()
            axes.set_title(f"{name}, from {in_own_form(times[0], series.clock)}", loc="left")
            axes.set(ylabel="g", xlim=(0, x[-1] + 1 / series.rate_hz))
        axes.set_xlabel("seconds of data, with gaps closed up")
        page.legend(legend.values(), legend.keys(), loc="outside right upper")
        page.savefig(scratch, dpi=110)

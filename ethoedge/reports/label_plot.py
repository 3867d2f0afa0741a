"""`inspect --plot`: the labels over the signal, so that a wrong offset shows."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ethoedge.core.files import atomic_file
from ethoedge.core.times import in_own_form
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study
from ethoedge.reports.charts import colour_of, figure
from ethoedge.signals.runs import find_runs
from ethoedge.signals.sensors import ACCELERATION

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_PANELS = 8
_MOST_SAMPLES = 200_000  # in a panel
_BINS = 3000  # Across a panel, more than it has pixels.
_LEAST_MARGIN_SECONDS = 10  # either side of the labels
_LABELLED_SAMPLES_PER_MARGIN = 5  # A longer labelled part gets a margin of a fifth of its length.
_AXIS_GREYS = ("0.0", "0.3", "0.6")

_WIDTH_INCHES = 13
_PANEL_INCHES = 1.7
_MARGIN_INCHES = 1
_DPI = 110


def plot_labels(study: Study, path: Path) -> None:
    """Draw a panel for each of the first few animals or annotated recordings. Gaps are closed up.

    Args:
        study: The data.
        path: The image to write; its suffix gives the format.
    """
    shown = _series_to_show(study)
    labels = sorted({name for series in shown for name in series.label_names if name})
    colour_by_label = {name: colour_of(number) for number, name in enumerate(labels)}
    with figure(_WIDTH_INCHES, _MARGIN_INCHES + _PANEL_INCHES * len(shown)) as page, atomic_file(path) as scratch:
        panels = page.subplots(len(shown), squeeze=False)[:, 0]
        legend: dict[str, Artist] = {}
        for axes, series in zip(panels, shown):
            excerpt = _excerpt(series)
            legend |= _draw_signal(axes, series, excerpt)
            legend |= _draw_labels(axes, series, excerpt, colour_by_label)
            _describe_panel(axes, series, excerpt)
        panels[-1].set_xlabel("seconds of data, with gaps closed up")
        page.legend(legend.values(), legend.keys(), loc="outside right upper")
        page.savefig(scratch, dpi=_DPI)


def _series_to_show(study: Study) -> list[Series]:
    """Each annotated recording, and each animal's longest other one. Those that are annotated or long come first."""
    best_first = sorted(study.series, key=lambda series: (series.annotated is None, -series.rows))
    by_panel: dict[tuple[str, str], Series] = {}
    for series in reversed(best_first):  # A better series replaces a worse one in its panel.
        recording = "" if series.annotated is None else series.recording
        by_panel[series.animal, recording] = series
    shown = list(reversed(by_panel.values()))[:_MOST_PANELS]
    return sorted(shown, key=lambda series: study.animals.index(series.animal))


def _excerpt(series: Series) -> Samples:
    """The most labelled part of a series with some margin, or its start."""
    samples = max(series.chunks(), key=lambda chunk: int(np.count_nonzero(chunk.labels)))
    labelled = np.flatnonzero(samples.labels)
    if len(labelled):
        first = labelled[0]
        last = labelled[-1]
        margin = max((last - first) // _LABELLED_SAMPLES_PER_MARGIN, int(_LEAST_MARGIN_SECONDS * series.rate_hz))
        samples = samples.take(slice(max(0, first - margin), last + margin))
    return samples.take(slice(_MOST_SAMPLES))


def _draw_signal(axes: "Axes", series: Series, excerpt: Samples) -> dict[str, "Artist"]:
    """Each bin's lowest and highest value, which look as all its samples would. Returns the lines by channel."""
    samples_per_bin = max(1, len(excerpt.times) // _BINS)
    bins = len(excerpt.times) // samples_per_bin
    bin_starts = np.arange(bins) * samples_per_bin / series.rate_hz
    lines: dict[str, Artist] = {}
    axis_names = [name for name in series.channels if name in ACCELERATION.channels]
    for column, (name, grey) in enumerate(zip(axis_names, _AXIS_GREYS)):
        binned = excerpt.values[: bins * samples_per_bin, column].reshape(bins, samples_per_bin)
        envelope = np.column_stack([binned.min(axis=1), binned.max(axis=1)]).ravel()
        lines[name] = axes.plot(bin_starts.repeat(2), envelope, lw=0.5, color=grey)[0]
    return lines


def _draw_labels(
    axes: "Axes", series: Series, excerpt: Samples, colour_by_label: dict[str, str]
) -> dict[str, "Artist"]:
    """A band for each run of a label. Returns the bands by label."""
    codes = excerpt.labels
    runs = find_runs(codes, after_gap=np.zeros(len(codes), bool))
    starts = runs.first / series.rate_hz
    lengths = (runs.last + 1 - runs.first) / series.rate_hz
    bands: dict[str, Artist] = {}
    for code in np.unique(codes[codes > 0]):
        name = series.label_names[code]
        own = codes[runs.first] == code
        bands[name] = axes.broken_barh(
            list(zip(starts[own], lengths[own])),
            (0, 1),  # the panel's whole height
            transform=axes.get_xaxis_transform(),
            color=colour_by_label[name],
            alpha=0.45,
            lw=0,
        )
    return bands


def _describe_panel(axes: "Axes", series: Series, excerpt: Samples) -> None:
    name = f"{series.animal} {series.recording}".strip()
    axes.set_title(f"{name}, from {in_own_form(excerpt.times[0], series.clock)}", loc="left")
    axes.set(ylabel=ACCELERATION.unit, xlim=(0, len(excerpt.times) / series.rate_hz))

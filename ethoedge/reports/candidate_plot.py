"""A candidate's waveforms beside its nearest known behaviour, and its place among all of them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ethoedge.inference.bundle import Bundle
from ethoedge.reports.charts import HIGHLIGHT, colour_of, figure, inline
from ethoedge.signals.sensors import ACCELERATION
from ethoedge.signals.spec import SignalSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WAVEFORMS = 5
_PITCH = 1.15  # windows, from one waveform's start to the next
_TYPICAL_SHARE = 0.75  # The waveforms come from this share of the exemplars, those nearest their centre.

# The layout is fixed, since solving one takes several times as long as drawing.
_WIDTH_INCHES = 11.5
_HEIGHT_INCHES = 3.8
# Each panel's left, bottom, width and height, as shares of the figure.
_CANDIDATE_PANEL = (0.055, 0.56, 0.54, 0.36)
_KNOWN_PANEL = (0.055, 0.09, 0.54, 0.36)
_MAP_PANEL = (0.62, 0.09, 0.25, 0.83)


def candidate_image(bundle: Bundle, exemplars: np.ndarray, nearest: str) -> str:
    """Draw a candidate, and return the picture as a data URL.

    Args:
        bundle: Holds the known behaviours.
        exemplars: (exemplars,): the candidate's records.
        nearest: The known behaviour to draw beneath it.
    """
    signal = bundle.signal
    points = bundle.reference.embed(exemplars["descriptors"])
    with figure(_WIDTH_INCHES, _HEIGHT_INCHES, layout=None) as page:
        upper = page.add_axes(_CANDIDATE_PANEL)
        lower = page.add_axes(_KNOWN_PANEL, sharey=upper)
        _draw_waveforms(upper, signal, exemplars["window"][_typical_rows(points)], "candidate")
        _draw_waveforms(lower, signal, _known_examples(bundle, nearest), f"nearest known: {nearest}")
        upper.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, borderaxespad=0)
        lower.set_xlabel(f"windows of {signal.seconds:g} s")
        _draw_map(page.add_axes(_MAP_PANEL), bundle, points)
        return inline(page)


def _typical_rows(points: np.ndarray) -> np.ndarray:
    """The rows of (points, dimensions) that lie nearest their centre, in their own order."""
    squared_distances = np.square(points - points.mean(axis=0)).sum(axis=1)
    count = math.ceil(_TYPICAL_SHARE * len(points))
    return np.sort(np.argsort(squared_distances)[:count])


def _known_examples(bundle: Bundle, name: str) -> np.ndarray:
    """(windows, channels, samples) of a behaviour, whether it was trained or taught."""
    trained = bundle.examples[bundle.example_labels == bundle.names.index(name)]
    taught = [lesson.records["window"] for lesson in bundle.lessons if lesson.name == name]
    return np.concatenate([trained, *taught])


def _evenly_spaced(windows: np.ndarray) -> np.ndarray:
    if len(windows) <= _WAVEFORMS:
        return windows
    return windows[np.linspace(0, len(windows) - 1, _WAVEFORMS).astype(int)]


def _draw_waveforms(axes: "Axes", signal: SignalSpec, windows: np.ndarray, title: str) -> None:
    """The acceleration of a few of (windows, channels, samples), side by side."""
    shown = _evenly_spaced(windows).astype(float)
    starts = _PITCH * np.arange(len(shown))
    # A NaN after each window breaks the line, so that one line can draw a channel of all of them.
    with_breaks = np.pad(shown, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    places = (starts[:, None] + np.linspace(0, 1, signal.window + 1)).ravel()
    for name in signal.channels[signal.layout.positions(ACCELERATION)]:
        channel = signal.channels.index(name)
        axes.plot(places, with_breaks[:, channel].ravel(), color=colour_of(channel), lw=1.1, label=name)
    axes.broken_barh([(start, 1) for start in starts], (0, 1), transform=axes.get_xaxis_transform(), color="0.96")
    axes.set(xticks=[], xlim=(-0.05, _PITCH * _WAVEFORMS - 0.1), ylabel=ACCELERATION.unit)
    axes.text(0, 1.03, title, transform=axes.transAxes, size="large")


def _separating_plane(groups: list[np.ndarray]) -> np.ndarray:
    """(dimensions, 2): the directions along which the centres of groups of points differ most."""
    centres = np.stack([group.mean(axis=0) for group in groups])
    _, _, directions = np.linalg.svd(centres - centres.mean(axis=0))
    return directions[:2].T


def _draw_map(axes: "Axes", bundle: Bundle, candidate_points: np.ndarray) -> None:
    reference = bundle.reference
    points_by_label = {label: reference.points[reference.labels == label] for label in np.unique(reference.labels)}
    plane = _separating_plane([*points_by_label.values(), candidate_points])
    # Each name in the legend starts with a space, since matplotlib hides one that starts with an underscore.
    for label, points in points_by_label.items():
        across, up = (points @ plane).T
        axes.plot(across, up, "o", ms=3, mew=0, alpha=0.5, color=colour_of(label), label=f" {bundle.names[label]}")
    across, up = (candidate_points @ plane).T
    axes.plot(across, up, "x", ms=4, color=HIGHLIGHT, label=" candidate")
    axes.set(xticks=[], yticks=[])
    axes.text(0, 1.015, "among the known behaviours", transform=axes.transAxes, size="large")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=1.6, handletextpad=0)

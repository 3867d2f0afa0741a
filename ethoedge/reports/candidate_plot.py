"""A candidate's waveforms beside its nearest known behaviour, and its place among all of them."""

from typing import TYPE_CHECKING

import numpy as np

from ethoedge.inference.bundle import Bundle
from ethoedge.reports.charts import COLOURS, HIGHLIGHT, figure, inline
from ethoedge.signals.spec import SignalSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WAVEFORMS = 5
_PITCH = 1.15  # windows, from one waveform's start to the next


def _known_examples(bundle: Bundle, name: str) -> np.ndarray:
    taught = [lesson.records["window"] for lesson in bundle.lessons if lesson.name == name]
    return np.concatenate([bundle.examples[bundle.example_labels == bundle.names.index(name)], *taught])


def _draw_waveforms(axes: "Axes", signal: SignalSpec, windows: np.ndarray, title: str) -> None:
    shown = windows[np.unique(np.linspace(0, len(windows) - 1, _WAVEFORMS).astype(int))[: len(windows)]].astype(float)
    starts = _PITCH * np.arange(len(shown))
    places = (starts[:, None] + np.linspace(0, 1, signal.window + 1)).ravel()
    apart = np.pad(shown, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    for at, name in enumerate(name for name in signal.channels if name[0] == "a"):
        axes.plot(places, apart[:, at].ravel(), color=COLOURS[at], lw=1.1, label=name)
    axes.broken_barh([(start, 1) for start in starts], (0, 1), transform=axes.get_xaxis_transform(), color="0.96")
    axes.set(xticks=[], xlim=(-0.05, _PITCH * _WAVEFORMS - 0.1), ylabel="g")
    axes.text(0, 1.03, title, transform=axes.transAxes, size="large")


def _draw_map(axes: "Axes", bundle: Bundle, points: np.ndarray) -> None:
    reference = bundle.reference
    known = {label: reference.points[reference.labels == label] for label in np.unique(reference.labels)}
    centres = np.stack([group.mean(0) for group in (*known.values(), points)])
    plane = np.linalg.svd(centres - centres.mean(0))[2][:2].T
    for label, group in known.items():
        colour = COLOURS[label % len(COLOURS)]
        axes.plot(*(group @ plane).T, "o", ms=3, mew=0, alpha=0.5, color=colour, label=f" {bundle.names[label]}")
    axes.plot(*(points @ plane).T, "x", ms=4, color=HIGHLIGHT, label=" candidate")
    axes.set(xticks=[], yticks=[])
    axes.text(0, 1.015, "among the known behaviours", transform=axes.transAxes, size="large")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=1.6, handletextpad=0)


def candidate_image(bundle: Bundle, exemplars: np.ndarray, nearest: str) -> str:
    """The layout is fixed, since solving one takes several times as long as drawing."""
    signal, points = bundle.signal, bundle.reference.embed(exemplars["descriptors"])
    typical = np.sort(np.argsort(np.square(points - points.mean(0)).sum(1))[: -(-3 * len(points) // 4)])
    with figure(11.5, 3.8, layout=None) as page:
        upper = page.add_axes((0.055, 0.56, 0.54, 0.36))
        lower = page.add_axes((0.055, 0.09, 0.54, 0.36), sharey=upper)
        _draw_waveforms(upper, signal, exemplars["window"][typical], "candidate")
        _draw_waveforms(lower, signal, _known_examples(bundle, nearest), f"nearest known: {nearest}")
        upper.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, borderaxespad=0)
        lower.set_xlabel(f"windows of {signal.seconds:g} s")
        _draw_map(page.add_axes((0.62, 0.09, 0.25, 0.83)), bundle, points)
        return inline(page)

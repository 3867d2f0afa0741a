"""The pictures in the report of `experiment discovery`."""

from typing import NamedTuple

import numpy as np

from ethoedge.reports.charts import PageImage, colour_of, figure, inline
from ethoedge.reports.scores_page import confusion_image
from ethoedge.training.papers.discovery.results import HerdPoint, PaperOutcome


class _PlanePanel(NamedTuple):
    title: str
    points: np.ndarray  # (points, 2)
    classes: np.ndarray  # (points,): whose colour each one takes


def planes_image(outcome: PaperOutcome, classes: list[str], title: str) -> PageImage:
    """The t-SNE plane, coloured by label and by cluster.

    Args:
        outcome: A trial or a control of the paper's method.
        classes: The whole data's.
        title: Of the picture.
    """
    plane = np.array(outcome.plane)
    clusters = np.array(outcome.clusters)
    labelled = slice(outcome.labelled)
    pool = slice(outcome.labelled, None)
    panels = [
        _PlanePanel("labels", plane, np.array(outcome.truth)),
        _PlanePanel("clusters", plane, clusters),
        _PlanePanel("clusters, labelled half", plane[labelled], clusters[labelled]),
        _PlanePanel("clusters, pool", plane[pool], clusters[pool]),
    ]
    with figure(width=11.5, height=2.9) as page:
        for axes, panel in zip(page.subplots(1, len(panels), sharex=True, sharey=True), panels):
            for label, behaviour in enumerate(classes):
                across, up = panel.points[panel.classes == label].T
                # The space keeps matplotlib from hiding a name that starts with an underscore.
                axes.scatter(across, up, s=3, lw=0, color=colour_of(label), label=f" {behaviour}")
            axes.set(title=panel.title, xticks=[], yticks=[])
        page.legend(*axes.get_legend_handles_labels(), loc="outside right upper", markerscale=4, frameon=False)
        page.suptitle(title)
        return PageImage(description=title, source=inline(page))


def pool_confusion_image(trial: PaperOutcome, classes: list[str], withheld: str) -> PageImage:
    """The pool's labels against its clusters.

    Args:
        trial: Of the paper's method.
        classes: The whole data's.
        withheld: The class whose column is the free cluster's.
    """
    pool = slice(trial.labelled, None)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (trial.truth[pool], trial.clusters[pool]), 1)
    columns = ["free cluster" if name == withheld else name for name in classes]
    return confusion_image(counts, classes, columns, "on the pool")


def herd_image(points: list[HerdPoint]) -> PageImage:
    """The candidates and messages at each of `points`, against hours and against tags."""
    horizontals = {"hours": [point.hours for point in points], "tags": [point.tags for point in points]}
    curves = {"candidates": [point.candidates for point in points], "messages": [point.messages for point in points]}
    with figure(width=9, height=3) as page:
        for axes, (unit, positions) in zip(page.subplots(1, len(horizontals), sharey=True), horizontals.items()):
            for number, (name, counts) in enumerate(curves.items()):
                axes.step(positions, counts, where="post", color=colour_of(number), label=name)
            axes.set(xlabel=f"{unit} replayed", ylim=(0, None))
        axes.legend(frameon=False)
        return PageImage(description="Candidates and messages against hours and tags", source=inline(page))

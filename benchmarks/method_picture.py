"""Draw docs/discovery.png: one survey of real gulls, with floating left unlabelled."""

from pathlib import Path

import numpy as np
from common import parser
from herd import cut_once
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ethoedge.core import defaults
from ethoedge.discovery.contrast import HerdWindows, herd_contrast
from ethoedge.discovery.herd_space import fit_herd_space
from ethoedge.discovery.steps import run_to_end
from ethoedge.training.papers.discovery.herd_protocol import HerdFold
from ethoedge.training.papers.discovery.our_method import fit_our_method, search_herd, timed_records

WITHHELD = "float"
OUT = Path(__file__).resolve().parents[1] / "docs" / "discovery.png"
DOT = {"s": 5, "linewidths": 0}
GREY = "0.85"


def main() -> None:
    """Write the picture."""
    data = cut_once(parser(__doc__).parse_args().data, "gulls")
    fold = HerdFold(half=1, withheld=data.classes.index(WITHHELD))
    training = fold.training_half(data)
    herd = data[fold.is_herd(data)]
    discovery = fit_our_method(training, defaults.FALSE_CANDIDATES)()
    found = search_herd(discovery, herd)

    rng = np.random.default_rng(0)
    known, labels = discovery.reference.known_windows()
    descriptors = timed_records(discovery.reference, herd)["descriptors"].astype(np.float32)
    windows = HerdWindows(descriptors, herd.animal, counted=np.ones(len(herd), bool))
    contrasts = run_to_end(herd_contrast(discovery.reference, windows, rng)).of_windows
    space = run_to_end(fit_herd_space(known, labels, descriptors, herd.animal, rng))
    flat = TSNE(random_state=0).fit_transform(space.embed(np.concatenate([known, descriptors])))
    known_points, herd_points = np.split(flat, [len(known)])

    figure = Figure(figsize=(12, 4.3), layout="constrained")
    left, middle, right = figure.subplots(1, 3, sharex=True, sharey=True, subplot_kw={"xticks": [], "yticks": []})
    left.set_title("What was labelled, on three gulls")
    for label, name in enumerate(training.classes):
        left.scatter(*known_points[labels == label].T, label=name, **DOT)
    middle.set_title("Two other gulls, by contrast")
    dots = middle.scatter(*herd_points.T, c=contrasts, cmap="coolwarm", vmin=0, vmax=1, **DOT)
    figure.colorbar(dots, location="bottom", shrink=0.6, aspect=30)
    right.set_title("The candidates")
    right.scatter(*herd_points.T, color=GREY, **DOT)
    for number, traced in enumerate(found):
        label = f"{number + 1}: strength {traced.candidate.strength:.1f}"
        right.scatter(*herd_points[traced.rows].T, color=f"C{9 - number}", label=label, **DOT)
    for panel in (left, right):
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, markerscale=3, frameon=False)
    figure.savefig(OUT, dpi=90)


if __name__ == "__main__":
    main()

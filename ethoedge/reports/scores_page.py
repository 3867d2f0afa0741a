"""The HTML report of `train` and `evaluate`."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ethoedge.analysis.scores import Scores
from ethoedge.reports.charts import figure, inline, render


def confusion_image(
    counts: np.ndarray, true: Sequence[str], predicted: Sequence[str], title: str = ""
) -> tuple[str, str]:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    with figure(min(2 + 0.5 * len(predicted), 16), min(1.6 + 0.45 * len(true), 16)) as page:
        axes = page.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts) if len(true) <= 30 else ():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
        axes.set_xticks(range(len(predicted)), predicted, rotation=45, ha="right")
        axes.set_yticks(range(len(true)), true)
        axes.set(xlabel="predicted", ylabel="labelled", title=title)
        return f"Confusion matrix {title}", inline(page)


def scores_page(title: str, scores: Scores, notes: Sequence[str]) -> str:
    overall = {
        name: value for name, value in msgspec.structs.asdict(scores).items() if not isinstance(value, dict | list)
    }
    names = list(scores.classes)
    sections: list[dict[str, Any]] = [
        {"text": notes, "table": [overall]},
        {
            "heading": "By behaviour",
            "table": [{"behaviour": n, **msgspec.structs.asdict(s)} for n, s in scores.classes.items()],
        },
        {"heading": "Confusion matrix", "images": [confusion_image(np.array(scores.confusion), names, names)]},
        {
            "heading": "By animal",
            "table": [{"animal": n, **msgspec.structs.asdict(s)} for n, s in scores.animals.items()],
        },
    ]
    return render(title, sections)

"""`inspect`: what the files hold."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ethoedge.core.text_tables import LABEL_JOINER
from ethoedge.core.times import in_own_form
from ethoedge.recordings.study import Study


@dataclass
class AnimalSummary:
    samples: int
    seconds: float
    labelled: int
    recordings: int
    first: float | str
    last: float | str


@dataclass
class Inspection:
    rate_hz: float
    samples: int
    animals: list[str]
    labels: dict[str, int]
    unlabelled: int
    channels: list[str]
    rates_hz: list[float]
    units: dict[str, str]
    units_problem: str | None
    gaps: int
    stretch_seconds: dict[str, float]
    by_animal: dict[str, AnimalSummary]
    layouts: list[str]
    annotations: dict[str, int] | None
    notes: list[str]


def inspect_study(study: Study) -> Inspection:
    labels, by_animal = Counter[str](), dict[str, AnimalSummary]()
    spellings: dict[str, str] = {}
    for series in study.series:
        first, last = (in_own_form(moment, series.clock) for moment in (series.start, series.end))
        summary = by_animal.setdefault(series.animal, AnimalSummary(0, 0.0, 0, 0, first, last))
        summary.samples += series.rows
        summary.seconds = round(summary.seconds + series.rows / series.rate_hz, 3)
        summary.recordings += 1
        summary.last = last if series.clock != "relative" else max(float(last), float(summary.last))
        for chunk in series.chunks():
            for text, count in zip(series.label_names[1:], np.bincount(chunk.labels)[1:].tolist()):
                summary.labelled += count
                labels.update({spellings.setdefault(name.casefold(), name): count for name in text.split(LABEL_JOINER)})
    stretches, problem = study.stretch_seconds(), study.units_problem()
    samples = sum(summary.samples for summary in by_animal.values())
    kinds = {"a": ("acceleration", "g"), "g": ("rotation", "deg/s"), "s": ("speed", "m/s")}
    return Inspection(
        study.rate_hz,
        samples,
        study.animals,
        dict(sorted((+labels).items())),
        samples - sum(summary.labelled for summary in by_animal.values()),
        list(study.channels),
        sorted({series.rate_hz for series in study.series}),
        dict(kinds[name[0]] for name in study.channels),
        problem,
        len(stretches) - len(study.series),
        {
            name: round(float(np.quantile(stretches, q)), 3)
            for name, q in (("shortest", 0), ("median", 0.5), ("longest", 1))
        },
        by_animal,
        study.layouts,
        study.landing._asdict() if study.landing else None,
        study.notes,
    )

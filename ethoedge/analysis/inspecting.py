"""`inspect`: what the files hold."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ethoedge.core.text_tables import LABEL_JOINER, name_key
from ethoedge.core.times import in_own_form
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study
from ethoedge.signals.sensors import layout_of

_DURATION_DECIMALS = 3
_STRETCH_QUANTILES = {"shortest": 0, "median": 0.5, "longest": 1}


@dataclass
class AnimalSummary:
    """How much there is of one animal."""

    samples: int
    seconds: float  # of data, without the gaps
    labelled: int  # samples
    recordings: int
    first: float | str  # the time of the first sample, in the input's own form
    last: float | str


@dataclass
class Inspection:
    """What `inspect` reports."""

    rate_hz: float  # of most samples
    samples: int
    animals: list[str]
    labels: dict[str, int]  # samples by name; one with several labels counts under each
    unlabelled: int  # samples
    channels: list[str]
    rates_hz: list[float]  # every rate that some recording has
    units: dict[str, str]  # by sensor: the unit that its values are taken to be in
    units_problem: str | None  # why they cannot be in those units
    gaps: int
    stretch_seconds: dict[str, float]  # the shortest, median and longest unbroken stretch
    by_animal: dict[str, AnimalSummary]
    layouts: list[str]  # the kinds of table that the files are
    used: dict[str, list[str]]  # by role: the headers that the files have for it
    unused: list[str]  # their other headers
    annotations: dict[str, int] | None  # how many were read and how many landed on data; None if none were given
    notes: list[str]


def inspect_study(study: Study) -> Inspection:
    """Count what a `study` holds."""
    by_animal: dict[str, AnimalSummary] = {}
    samples_by_label = Counter[str]()
    for series in study.series:
        own_labels = _samples_by_label(series)
        samples_by_label.update(own_labels)
        _add_to_summary(by_animal, series, labelled=own_labels.total())

    samples = sum(summary.samples for summary in by_animal.values())
    stretches = study.stretch_seconds()
    return Inspection(
        rate_hz=study.rate_hz,
        samples=samples,
        animals=study.animals,
        labels=_samples_by_behaviour(samples_by_label),
        unlabelled=samples - samples_by_label.total(),
        channels=list(study.channels),
        rates_hz=sorted({series.rate_hz for series in study.series}),
        units={sensor.name: sensor.unit for sensor in layout_of(study.channels).sensors},
        units_problem=study.units_problem(),
        gaps=len(stretches) - len(study.series),
        stretch_seconds={
            name: round(float(np.quantile(stretches, quantile)), _DURATION_DECIMALS)
            for name, quantile in _STRETCH_QUANTILES.items()
        },
        by_animal=by_animal,
        layouts=list(dict.fromkeys(plan.layout.name for plan in study.plans)),
        used=_headers_by_role(study),
        unused=list(dict.fromkeys(header for plan in study.plans for header in plan.unused)),
        annotations=study.annotation_counts._asdict() if study.annotation_counts else None,
        notes=study.notes,
    )


def _headers_by_role(study: Study) -> dict[str, list[str]]:
    headers: dict[str, dict[str, None]] = {}
    for plan in study.plans:
        for role, header in sorted(plan.used.items(), key=lambda used: plan.columns[used[0]]):
            headers.setdefault(role, {})[header] = None
    return {role: list(names) for role, names in headers.items()}


def _samples_by_label(series: Series) -> Counter[str]:
    """The labelled samples, by their label as it is written."""
    samples = Counter[str]()
    has_labels = len(series.label_names) > 1
    for chunk in series.chunks() if has_labels else ():
        samples_by_code = np.bincount(chunk.labels).tolist()
        for code in range(1, len(samples_by_code)):  # Code 0 is unlabelled.
            samples[series.label_names[code]] += samples_by_code[code]
    return samples


def _samples_by_behaviour(samples_by_label: Counter[str]) -> dict[str, int]:
    """Split joined labels. Names that differ only in letter case are one, under the spelling that was met first."""
    spelling_by_key: dict[str, str] = {}
    samples = Counter[str]()
    for label, count in samples_by_label.items():
        for name in {spelling_by_key.setdefault(name_key(name), name) for name in label.split(LABEL_JOINER)}:
            samples[name] += count
    return {name: count for name, count in sorted(samples.items()) if count}


def _add_to_summary(by_animal: dict[str, AnimalSummary], series: Series, labelled: int) -> None:
    last = in_own_form(series.end, series.clock)
    if series.animal not in by_animal:
        first = in_own_form(series.start, series.clock)
        by_animal[series.animal] = AnimalSummary(
            samples=0, seconds=0.0, labelled=0, recordings=0, first=first, last=last
        )
    summary = by_animal[series.animal]
    summary.samples += series.rows
    summary.seconds = round(summary.seconds + series.rows / series.rate_hz, _DURATION_DECIMALS)
    summary.labelled += labelled
    summary.recordings += not series.continues
    if series.clock == "relative":  # Each such recording counts from its own start, so the latest need not end last.
        summary.last = max(float(last), float(summary.last))
    else:
        summary.last = last

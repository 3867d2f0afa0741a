"""`teach`: make a candidate a known behaviour. Needs no torch, so it runs on the gateway."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.text_tables import LABEL_JOINER, spreadsheet_safe
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.lessons import Lesson

_MAX_NAME = 64


def teach(bundle: Bundle, candidate_id: str, offered: Sequence[SourcedCandidate], name: str) -> Bundle:
    """An empty name dismisses the candidate; a known one adds its examples to that behaviour."""
    candidate = next((found.candidate for found in offered if found.candidate.id == candidate_id), None)
    if candidate is None:
        known = ", ".join(found.candidate.id for found in offered[:10]) or "none"
        raise UserError(f"there is no candidate {candidate_id} there (it has: {known})")
    if candidate.signal != bundle.signal:
        raise UserError(f"candidate {candidate_id} was found with another rate, window or channels than this bundle's")
    if not name.isprintable() or LABEL_JOINER in name or len(name) > _MAX_NAME:
        raise UserError(f"a name is up to {_MAX_NAME} printable characters, without {LABEL_JOINER}")
    name = next((known for known in bundle.names if known.casefold() == name.casefold()), name)
    others = [lesson for lesson in bundle.lessons if lesson.candidate != candidate_id]
    return bundle.with_lessons([*others, Lesson(candidate_id, name, candidate.exemplars)])


def undo(bundle: Bundle, candidate_or_name: str) -> Bundle:
    kept = [lesson for lesson in bundle.lessons if candidate_or_name not in (lesson.candidate, lesson.name)]
    if len(kept) == len(bundle.lessons):
        taught = ", ".join(lesson.candidate for lesson in bundle.lessons) or "nothing"
        raise UserError(f"{candidate_or_name} was never taught to this bundle (it was taught: {taught})")
    return bundle.with_lessons(kept)


def carry_lessons(earlier: Bundle, bundle: Bundle) -> Bundle:
    if earlier.lessons and earlier.signal != bundle.signal:
        raise UserError(
            "the taught examples have another rate, window or channels; train on them instead (see teach --rows)"
        )
    trained = {name.casefold(): name for name in bundle.manifest.classes}
    return bundle.with_lessons(
        [old._replace(name=trained.get(old.name.casefold(), old.name)) for old in earlier.lessons]
    )


def write_rows(bundle: Bundle, path: Path) -> int:
    """The taught windows as the plain table, a recording each, under one animal for each candidate."""
    named, signal = [lesson for lesson in bundle.lessons if lesson.name], bundle.signal
    if not named:
        raise UserError("this bundle has been taught no named behaviour")
    with atomic_file(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["animal", "recording", "time", *signal.channels, "label"])
        for lesson in named:
            for number, window in enumerate(lesson.records["window"]):
                for step, sample in enumerate(window.T.tolist()):
                    values = ["" if np.isnan(value) else f"{value:.5g}" for value in sample]
                    time = f"{step / signal.rate_hz:.4f}"
                    writer.writerow(
                        [f"taught-{lesson.candidate}", number, time, *values, spreadsheet_safe(lesson.name)]
                    )
    return sum(len(lesson.records) for lesson in named)

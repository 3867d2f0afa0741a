"""`teach`: make a candidate a known behaviour. Needs no torch, so it runs on the gateway."""

import csv
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.text_tables import LABEL_JOINER, spreadsheet_safe
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.lessons import Lesson

_LONGEST_NAME = 64
_IDS_LISTED = 10


def teach(bundle: Bundle, candidate_id: str, offered: Sequence[SourcedCandidate], name: str) -> Bundle:
    """A bundle with one lesson more, which replaces any earlier one for the same candidate.

    Args:
        bundle: The one to teach; it does not change.
        candidate_id: The candidate to answer.
        offered: The candidates to find it among.
        name: A new behaviour; a known one, to add these examples to it; or "" to dismiss the candidate.
    """
    candidate = next((found.candidate for found in offered if found.candidate.id == candidate_id), None)
    if candidate is None:
        known = ", ".join(found.candidate.id for found in offered[:_IDS_LISTED]) or "none"
        raise UserError(f"there is no candidate {candidate_id} there (it has: {known})")
    if candidate.signal != bundle.signal:
        raise UserError(f"candidate {candidate_id} was found with another rate, window or channels than this bundle's")
    if not name.isprintable() or LABEL_JOINER in name or len(name) > _LONGEST_NAME:
        raise UserError(f"a name is up to {_LONGEST_NAME} printable characters, without {LABEL_JOINER}")
    lesson = Lesson(candidate=candidate_id, name=_as_spelt_in(bundle.names, name), records=candidate.exemplars)
    others = [earlier for earlier in bundle.lessons if earlier.candidate != candidate_id]
    return bundle.with_lessons([*others, lesson])


def _as_spelt_in(names: Sequence[str], name: str) -> str:
    """Names that differ only in letter case are one behaviour."""
    return next((known for known in names if known.casefold() == name.casefold()), name)


def undo(bundle: Bundle, candidate_or_name: str) -> Bundle:
    """The `bundle` without the lessons that have `candidate_or_name` as their candidate's id or as their name."""
    kept = [lesson for lesson in bundle.lessons if candidate_or_name not in (lesson.candidate, lesson.name)]
    if len(kept) == len(bundle.lessons):
        taught = ", ".join(lesson.candidate for lesson in bundle.lessons) or "nothing"
        raise UserError(f"{candidate_or_name} was never taught to this bundle (it was taught: {taught})")
    return bundle.with_lessons(kept)


def carry_lessons(earlier: Bundle, bundle: Bundle) -> Bundle:
    """A newly exported `bundle`, with what an `earlier` one was taught."""
    if earlier.lessons and earlier.signal != bundle.signal:
        raise UserError(
            "the taught examples have another rate, window or channels; train on them instead (see teach --rows)"
        )
    trained = bundle.manifest.classes
    return bundle.with_lessons([lesson._replace(name=_as_spelt_in(trained, lesson.name)) for lesson in earlier.lessons])


def write_rows(bundle: Bundle, path: Path) -> None:
    """Write the windows that `bundle` was taught to `path`, as the plain table.

    Each window is a recording, and each candidate an animal.
    """
    named = [lesson for lesson in bundle.lessons if lesson.name]
    if not named:
        raise UserError("this bundle has been taught no named behaviour")
    with atomic_file(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["animal", "recording", "time", *bundle.signal.channels, "label"])
        for lesson in named:
            writer.writerows(_sample_rows(lesson, bundle.signal.rate_hz))


def _sample_rows(lesson: Lesson, rate_hz: float) -> Iterator[list[str]]:
    animal = f"taught-{lesson.candidate}"
    label = spreadsheet_safe(lesson.name)
    for recording, window in enumerate(lesson.records["window"]):
        for step, sample in enumerate(window.T.tolist()):
            values = ["" if math.isnan(value) else f"{value:.5g}" for value in sample]
            yield [animal, str(recording), f"{step / rate_hz:.4f}", *values, label]

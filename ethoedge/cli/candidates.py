"""discover, review and teach."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import BundlePath, CaFile, Cluster, Data, FalseCandidates, Json, reads_tables
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.recordings.options import ReadOptions

if TYPE_CHECKING:
    from ethoedge.discovery.findings import Findings
    from ethoedge.inference.bundle import Bundle

_ANIMALS_SHOWN = 4  # of a candidate
_TEACH_USAGE = "give CANDIDATE and --out, with --from and either --name or --dismiss, or with --undo"


@reads_tables()
def discover(
    bundle: BundlePath,
    data: Data,
    out: Annotated[Path | None, Option(metavar="FILE.json", help="Save the candidates for review and teach.")] = None,
    method: Annotated[str, Option(metavar="ours|paper")] = defaults.DISCOVERY_METHOD,
    false_candidates: FalseCandidates = None,
    model: Annotated[
        Path | None, Option(help="For --method paper: the model whose sample holds the known windows.")
    ] = None,
    cluster: Cluster = None,
    json: Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Find behaviours in recordings that the bundle does not know."""
    from ethoedge.api import files

    found = files.discover(
        bundle, data, out, method=method, false_candidates=false_candidates, model=model, cluster=cluster, read=read
    )
    if json:
        output.emit_json(found)
    else:
        _print_findings(found, bundle, out)


def _print_findings(found: "Findings", bundle: Path, out: Path | None) -> None:
    output.table(
        {
            "candidate": candidate.id,
            "windows": candidate.size,
            "bouts": candidate.bouts,
            "of their time": None if candidate.time_share is None else f"{candidate.time_share:.1%}",
            "strength": candidate.strength,
            "containment": candidate.containment,
            "nearest": candidate.nearest,
            "animals": f"{len(candidate.animals)}: {', '.join(candidate.animals[:_ANIMALS_SHOWN])}",
        }
        for candidate in found.candidates
    )
    output.notes([*output.fault_notes(found.faults), *found.notes])
    if found.too_little_data:
        output.say(f"too little data to find anything: {found.windows:,} windows, where a few hundred are needed")
        return
    output.say(f"candidates: {len(found.candidates)}, in {found.windows:,} windows")
    if found.candidates and out:
        output.say(f"next: ethoedge review {bundle} --from {out} --out review.html")
    elif found.candidates:
        output.say("save them with --out FILE.json")


def review(
    bundle: BundlePath,
    sources: Annotated[
        list[str], Option("--from", metavar="FILE|STATE|URL", help="Where the candidates are. May be repeated.")
    ],
    out: Annotated[Path, Option(metavar="FILE.html")] = Path("review.html"),
    ca_file: CaFile = None,
    json: Json = False,
) -> None:
    """Write a page that shows each candidate beside the known behaviours."""
    from ethoedge.api import files

    with _warnings_as_notes() as notes:
        count = files.review(bundle, sources, out, broker={"ca_file": ca_file})
    if json:
        output.emit_json({"page": str(out), "candidates": count, **({"notes": notes} if notes else {})})
    else:
        output.notes(notes)
        output.say(f"wrote {out}; candidates: {count}")


@contextmanager
def _warnings_as_notes() -> Iterator[list[str]]:
    """Collect what is logged meanwhile, so that it is part of the result."""
    notes: list[str] = []

    class NoteTaker(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notes.append(record.getMessage())

    taker = NoteTaker(logging.WARNING)
    logging.getLogger("ethoedge").addHandler(taker)
    try:
        yield notes
    finally:
        logging.getLogger("ethoedge").removeHandler(taker)


def teach(
    bundle: BundlePath,
    candidate: Annotated[str | None, Argument(metavar="[CANDIDATE]")] = None,
    source: Annotated[str | None, Option("--from", metavar="FILE|STATE|URL", help="Where the candidate is.")] = None,
    name: Annotated[str | None, Option(help="A new behaviour's name, or a known one's.")] = None,
    out: Annotated[Path | None, Option(metavar="BUNDLE", help="The bundle to write; it may be the same one.")] = None,
    dismiss: Annotated[bool, Option("--dismiss", help="Never raise this candidate again.")] = False,
    undo: Annotated[
        bool, Option("--undo", help="Take back what was taught for CANDIDATE, or under that name.")
    ] = False,
    rows: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the taught windows as labelled rows.")] = None,
    ca_file: CaFile = None,
    json: Json = False,
) -> None:
    """Name or dismiss a candidate, with no retraining."""
    from ethoedge.api import bundles
    from ethoedge.api.verbs import protect_inputs
    from ethoedge.inference.teaching import write_rows

    protect_inputs(rows, bundle, source)
    if rows and out and rows.resolve() == out.resolve():
        raise UserError("--rows and --out name the same file")
    taught = bundles.as_bundle(bundle)
    actions = [name is not None, dismiss, undo].count(True)
    # With no candidate and no action, the command only lists what the bundle was taught.
    if candidate or actions:
        if not candidate or not out or actions != 1:
            raise UserError(_TEACH_USAGE)
        if undo:
            taught = bundles.undo(taught, candidate, out)
        elif source:
            taught = bundles.teach(taught, candidate, source, name, out, broker={"ca_file": ca_file})
        else:
            raise UserError(_TEACH_USAGE)
    if rows:
        write_rows(taught, rows)
    _report_lessons(taught, out or bundle, json)


def _report_lessons(bundle: "Bundle", path: Path, json: bool) -> None:
    lessons = [
        {"candidate": lesson.candidate, "name": lesson.name or None, "windows": len(lesson.records)}
        for lesson in bundle.lessons
    ]
    if json:
        output.emit_json({"bundle": str(path), "id": bundle.id, "behaviours": bundle.names, "lessons": lessons})
    else:
        output.table(lesson | {"name": lesson["name"] or "(dismissed)"} for lesson in lessons)
        output.say(f"{path} (bundle {bundle.id}) knows {', '.join(bundle.names)}")

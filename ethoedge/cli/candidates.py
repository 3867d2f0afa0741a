"""discover, review and teach."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import BundlePath, CaFile, Cluster, Data, FalseCandidates, Json, reads_tables
from ethoedge.core.errors import UserError


@reads_tables()
def discover(
    bundle: BundlePath,
    data: Data,
    out: Annotated[Path | None, Option(metavar="FILE.json", help="Save the candidates for review and teach.")] = None,
    method: Annotated[str, Option(metavar="ours|paper")] = "ours",
    false_candidates: FalseCandidates = None,
    model: Annotated[
        Path | None, Option(help="For --method paper: the model whose sample holds the known windows.")
    ] = None,
    cluster: Cluster = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Find behaviours in recordings that the bundle does not know."""
    from ethoedge.api import files

    found = files.discover(
        bundle, data, out, method=method, false_candidates=false_candidates, model=model, cluster=cluster, read=read
    )
    if json:
        output.emit_json(found)
        return
    output.table(
        {
            "candidate": c.id,
            "windows": c.size,
            "containment": c.containment,
            "nearest": c.nearest,
            "animals": ", ".join(c.animals[:8]),
        }
        for c in found.candidates
    )
    output.notes([*output.fault_notes(found.faults), *found.notes])
    output.say(f"candidates: {len(found.candidates)}, in {found.windows:,} windows")
    if found.candidates:
        output.say(
            f"next: ethoedge review {bundle} --from {out} --out review.html"
            if out
            else "save them with --out FILE.json"
        )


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

    count = files.review(bundle, sources, out, broker={"ca_file": ca_file})
    if json:
        output.emit_json({"page": str(out), "candidates": count})
    else:
        output.say(f"wrote {out}; candidates: {count}")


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
    from ethoedge.core.files import refuse_overwriting
    from ethoedge.inference.teaching import write_rows

    taught = bundles.as_bundle(bundle)
    if candidate or name is not None or dismiss or undo:
        if not (candidate and out and (undo or source)) or (name is not None) + dismiss + undo != 1:
            raise UserError("give CANDIDATE and --out, with --from and either --name or --dismiss, or with --undo")
        refuse_overwriting(out, [Path(source or "")])
        if undo:
            taught = bundles.undo(taught, candidate, out)
        else:
            taught = bundles.teach(taught, candidate, source or "", name, out, broker={"ca_file": ca_file})
    if rows:
        refuse_overwriting(rows, [bundle, out or bundle])
        write_rows(taught, rows)
    lessons = [{"candidate": c, "name": n or None, "windows": len(records)} for c, n, records in taught.lessons]
    if json:
        output.emit_json(
            {"bundle": str(out or bundle), "id": taught.id, "behaviours": taught.names, "lessons": lessons}
        )
    else:
        output.table(lesson | {"name": lesson["name"] or "(dismissed)"} for lesson in lessons)
        output.say(f"{out or bundle} (bundle {taught.id}) knows {', '.join(taught.names)}")

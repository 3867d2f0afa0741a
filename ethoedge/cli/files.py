"""inspect, classify and data fetch."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import BundlePath, Cluster, Data, Json, reads_tables
from ethoedge.core.errors import UserError
from ethoedge.core.progress import showing_progress


@reads_tables(labels=True)
def inspect(
    data: Data,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the labels over the signal.")] = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Show the animals, rate, gaps, units and labels in recordings."""
    from ethoedge.api import files

    found = files.inspect(data, plot=plot, read=read)
    if json:
        output.emit_json(found)
        return
    stretches = ", ".join(f"{name} {seconds:g} s" for name, seconds in found.stretch_seconds.items())
    output.say(
        f"layout    {', '.join(found.layouts)}",
        f"samples   {found.samples:,} of {', '.join(found.channels)}",
        f"rate      {', '.join(f'{rate:g}' for rate in found.rates_hz[:6])} Hz",
        f"units     {found.units_problem or ', '.join(f'{name} in {unit}' for name, unit in found.units.items())}",
        f"gaps      {found.gaps:,}; unbroken stretches: {stretches}",
    )
    output.table(
        {"animal": name, **asdict(summary), "first": str(summary.first), "last": str(summary.last)}
        for name, summary in found.by_animal.items()
    )
    output.table(
        {"label": name, "samples": count} for name, count in [*found.labels.items(), ("(none)", found.unlabelled)]
    )
    output.notes(found.notes)


@reads_tables()
def classify(
    bundle: BundlePath,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="A row a window: .csv, .csv.gz or .parquet.")],
    bouts: Annotated[Path | None, Option(metavar="FILE", help="Also write a row a bout.")] = None,
    budget: Annotated[Path | None, Option(metavar="FILE", help="Also write a time budget by animal and day.")] = None,
    movebank: Annotated[Path | None, Option(metavar="FILE", help="Also write Movebank's annotation columns.")] = None,
    local_time: Annotated[
        str | None, Option(metavar="ZONE", help="The zone of the budget's days. [default: --timezone]")
    ] = None,
    cluster: Cluster = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Classify recordings with a bundle."""
    from ethoedge.api import files

    done = files.classify(
        bundle,
        data,
        out,
        bouts=bouts,
        budget=budget,
        movebank=movebank,
        local_time=local_time,
        cluster=cluster,
        read=read,
    )
    if json:
        output.emit_json(done)
        return
    output.table(
        {"behaviour": name, "windows": count, "share": count / done.windows} for name, count in done.behaviours.items()
    )
    output.notes([*output.fault_notes(done.faults), *done.notes])
    output.say(f"wrote {', '.join(done.files.values())}: {done.windows:,} windows")


def fetch(
    name: Annotated[str, Argument(metavar="gulls")],
    out: Annotated[Path, Option(metavar="FILE")] = Path("gulls.csv.gz"),
    source: Annotated[str | None, Option(metavar="URL", help="A mirror of the published folder.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="FILE.mat", help="Fetch just this published file. May be repeated.")
    ] = None,
    json: Json = False,
) -> None:
    """Download a public data set as the plain table."""
    from ethoedge.recordings import gulls

    if name != "gulls":
        raise UserError(f"there is no data set {name!r}; the one on offer is gulls")
    with showing_progress():
        table = gulls.fetch_gulls(out, source or gulls.SOURCE, only)
    animals = table["animal"].unique(maintain_order=True).to_list()
    if json:
        output.emit_json({"file": str(out), "samples": len(table), "animals": animals, "credit": gulls.CREDIT})
    else:
        output.say(
            gulls.CREDIT,
            f"wrote {out}: {len(table):,} samples of {len(animals)} birds",
            f"next: ethoedge demo --data {out}",
        )

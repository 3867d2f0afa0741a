"""inspect, classify and data fetch."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import BundlePath, Cluster, Data, Json, reads_tables
from ethoedge.core.errors import UserError
from ethoedge.core.progress import showing_progress
from ethoedge.recordings.options import ReadOptions

if TYPE_CHECKING:
    from ethoedge.analysis.inspecting import Inspection

_RATES_SHOWN = 6


@reads_tables(labels=True)
def inspect(
    data: Data,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the labels over the signal.")] = None,
    json: Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Show the animals, rate, gaps, units and labels in recordings."""
    from ethoedge.api import files

    found = files.inspect(data, plot=plot, read=read)
    if json:
        output.emit_json(found)
    else:
        _print_inspection(found)


def _print_inspection(found: "Inspection") -> None:
    rates = ", ".join(f"{rate:g}" for rate in found.rates_hz[:_RATES_SHOWN])
    units = ", ".join(f"{sensor} in {unit}" for sensor, unit in found.units.items())
    stretches = ", ".join(f"{name} {seconds:g} s" for name, seconds in found.stretch_seconds.items())
    output.say(
        f"layout    {', '.join(found.layouts)}",
        f"used      {', '.join(_role_and_headers(role, headers) for role, headers in found.used.items())}",
        f"unused    {', '.join(found.unused) or 'none'}",
        f"samples   {found.samples:,} of {', '.join(found.channels)}",
        f"rate      {rates} Hz",
        f"units     {found.units_problem or units}",
        f"gaps      {found.gaps:,}; unbroken stretches: {stretches}",
    )
    # As text, times in seconds are not rounded.
    output.table(
        {"animal": name, **asdict(summary), "first": str(summary.first), "last": str(summary.last)}
        for name, summary in found.by_animal.items()
    )
    labels = [{"label": name, "samples": count} for name, count in found.labels.items()]
    output.table([*labels, {"label": "(none)", "samples": found.unlabelled}])
    output.notes(found.notes)


def _role_and_headers(role: str, headers: list[str]) -> str:
    return role if headers == [role] else f"{role}={' or '.join(headers)}"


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
    *,
    read: ReadOptions,
) -> None:
    """Classify recordings with a bundle."""
    from ethoedge.api import files

    summary = files.classify(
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
        output.emit_json(summary)
        return
    output.table(
        {"behaviour": name, "windows": count, "share": count / summary.windows}
        for name, count in summary.behaviours.items()
    )
    output.notes([*output.fault_notes(summary.faults), *summary.notes])
    output.say(f"wrote {', '.join(summary.files.values())}: {summary.windows:,} windows")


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
    from ethoedge.api.verbs import protect_inputs
    from ethoedge.recordings import gulls

    if name != "gulls":
        raise UserError(f"there is no data set {name!r}; the one on offer is gulls")
    protect_inputs(out)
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

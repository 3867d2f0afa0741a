"""experiment discovery and experiment transfer."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import (
    FALSE_CANDIDATES_HELP,
    Channels,
    Cluster,
    Data,
    Json,
    Mapping,
    Seed,
    Window,
    comma_list,
    reads_tables,
)
from ethoedge.core import defaults
from ethoedge.core.progress import showing_progress, task
from ethoedge.recordings.options import ReadOptions

Folder = Annotated[Path, Option(metavar="DIR", help="For the report, the results and the finished runs.")]


@reads_tables(makes_model=True)
def discovery(
    data: Data,
    out: Folder = Path("discovery-experiment"),
    protocols: Annotated[
        list[str] | None, Option("--protocol", help="herd, withheld, field, replay or pairs. [default: all]")
    ] = None,
    methods: Annotated[list[str] | None, Option("--method", help="ours or paper. [default: both]")] = None,
    variants: Annotated[
        list[str] | None, Option("--variant", help="Of the herd protocol: whole, rare or one-animal. [default: all]")
    ] = None,
    drop_withheld: Annotated[
        bool, Option("--drop-withheld", help="The herd protocol trains without the withheld rows, even unlabelled.")
    ] = False,
    window: Window = None,
    channels: Channels = None,
    mapping: Mapping = None,
    trials: Annotated[
        int, Option(help="Streams for each field fold, and the paper's blocks in each herd trial.")
    ] = defaults.FIELD_TRIALS,
    false_candidates: Annotated[float, Option(help=FALSE_CANDIDATES_HELP)] = defaults.FALSE_CANDIDATES,
    encoder: Annotated[str, Option(help="The encoder of the paper's method.")] = defaults.PAPER_ENCODER,
    embedding: Annotated[
        str, Option(metavar="logits|features", help="What the paper's method clusters.")
    ] = defaults.PAPER_EMBEDDING,
    epochs: Annotated[int, Option(help="A cap on the paper's training.")] = defaults.PAPER_EPOCHS,
    paper_folds: Annotated[
        int, Option(help="How many field folds, and herd trials, the paper's method runs on.")
    ] = defaults.PAPER_FOLDS,
    calibrate: Annotated[bool, Option("--calibrate", help="Set the paper's threshold from its controls.")] = False,
    seed: Seed = defaults.SEED,
    cluster: Cluster = None,
    json: Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Withhold each behaviour, and see whether our method and the paper's find it."""
    with task("Loading PyTorch"):
        from ethoedge.api import experiments
        from ethoedge.training.papers.discovery.design import Design

    design = Design(
        protocols=tuple(protocols or Design.protocols),
        methods=tuple(methods or Design.methods),
        trials=trials,
        budget=false_candidates,
        encoder=encoder,
        embedding=embedding,
        epochs=epochs,
        paper_folds=paper_folds,
        calibrate=calibrate,
        seed=seed,
        variants=tuple(variants or Design.variants),
        drop_withheld=drop_withheld,
    )
    summary = experiments.discovery_experiment(
        data, design, out, window=window, channels=comma_list(channels), mapping=mapping, cluster=cluster, read=read
    )
    if json:
        output.emit_json(summary)
        return
    for protocol in Design.protocols:
        if protocol in summary:
            output.table(map(_without_breakdown, summary[protocol]), protocol)
    output.say(f"wrote {out / experiments.REPORT_FILE}")


def _without_breakdown(row: dict[str, object]) -> dict[str, object]:
    """The figures for each behaviour are too wide for a terminal."""
    return {heading: value for heading, value in row.items() if heading != "behaviours"}


def transfer(
    plan: Annotated[Path, Argument(metavar="FILE.toml")],
    out: Folder = Path("transfer-experiment"),
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Run pairs x encoders x stages x seeds. Run it again to resume."""
    from ethoedge.api import experiments

    with showing_progress():
        summary = experiments.transfer_experiment(plan, out, cluster=cluster)
    if json:
        output.emit_json(summary)
        return
    for name, rows in summary.items():
        if name != "runs":  # Every single run is too many for a terminal.
            output.table(rows, name)
    output.say(f"wrote {out / experiments.REPORT_FILE}")

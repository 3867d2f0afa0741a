"""experiment discovery and experiment transfer."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import (
    Channels,
    Cluster,
    Data,
    FalseCandidates,
    Json,
    Mapping,
    Seed,
    Window,
    comma_list,
    reads_tables,
)
from ethoedge.core.progress import showing_progress, task

Folder = Annotated[Path, Option(metavar="DIR", help="For the report, the results and the finished runs.")]


def _write(folder: Path, page: str, summary: dict) -> None:
    import msgspec

    from ethoedge.core.files import atomic_file

    for name, data in (("report.html", page.encode()), ("results.json", msgspec.json.encode(summary))):
        with atomic_file(folder / name) as scratch:
            scratch.write_bytes(data)


@reads_tables()
def discovery(
    data: Data,
    out: Folder = Path("discovery-experiment"),
    protocols: Annotated[
        list[str] | None, Option("--protocol", help="withheld, field, replay or pairs. [default: all]")
    ] = None,
    methods: Annotated[list[str] | None, Option("--method", help="ours or paper. [default: both]")] = None,
    window: Window = None,
    channels: Channels = None,
    mapping: Mapping = None,
    trials: Annotated[int, Option(help="Streams for each field fold.")] = 6,
    false_candidates: FalseCandidates = None,
    encoder: Annotated[str, Option(help="The encoder of the paper's method.")] = "paper-tcn",
    embedding: Annotated[str, Option(metavar="logits|features", help="What the paper's method clusters.")] = "logits",
    epochs: Annotated[int, Option(help="A cap on the paper's training.")] = 2000,
    paper_folds: Annotated[int, Option(help="How many field folds the paper's method runs on.")] = 6,
    calibrate: Annotated[bool, Option("--calibrate", help="Set the paper's threshold from its controls.")] = False,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Withhold each behaviour, and see whether our method and the paper's find it."""
    with task("Loading PyTorch"):
        from ethoedge.analysis.cutting import choose_signal, cut_windows
        from ethoedge.recordings.mapping import load_mapping
        from ethoedge.recordings.study import read_study
        from ethoedge.training.papers.discovery import report as discovery_report
        from ethoedge.training.papers.discovery.design import Design
        from ethoedge.training.papers.discovery.experiment import run_experiment

    budget = Design.budget if false_candidates is None else false_candidates
    chosen = tuple(protocols or Design.protocols), tuple(methods or Design.methods), trials, budget
    design, study = Design(*chosen, encoder, embedding, epochs, paper_folds, calibrate, seed), read_study(data, read)
    windows = cut_windows(
        study, choose_signal(study, window, read.rate, comma_list(channels)), load_mapping(mapping), overlap=1
    )
    results = run_experiment(windows, design, out.resolve(), cluster)
    _write(out, discovery_report.report_page(results), summary := discovery_report.headline(results))
    if json:
        output.emit_json(summary)
        return
    for name in (name for name in ("withheld", "field", "replay", "pairs") if name in summary):
        output.table(({key: value for key, value in row.items() if key != "behaviours"} for row in summary[name]), name)
    output.say(f"wrote {out / 'report.html'}")


def transfer(
    plan: Annotated[Path, Argument(metavar="FILE.toml")],
    out: Folder = Path("transfer-experiment"),
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Run pairs x encoders x stages x seeds. Run it again to resume."""
    with showing_progress(), task("Running the experiment"):
        from ethoedge.training.papers.adaptation import report as transfer_report
        from ethoedge.training.papers.adaptation.experiment import run_plan
        from ethoedge.training.papers.adaptation.plan import load_plan

        rows = run_plan(load_plan(plan), out, cluster)
    _write(out, transfer_report.report_page(rows), summary := transfer_report.headline(rows))
    if json:
        output.emit_json(summary)
        return
    for name in (name for name in summary if name != "runs"):
        output.table(summary[name], name)
    output.say(f"wrote {out / 'report.html'}")

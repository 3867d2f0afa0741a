"""Running the two papers' protocols, and writing their reports. Each loads only its own paper's code."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ethoedge.core.files import atomic_file
from ethoedge.core.progress import task
from ethoedge.recordings.options import ReadOptions

if TYPE_CHECKING:
    from ethoedge.recordings.finding import Data
    from ethoedge.training.papers.discovery.design import Design

REPORT_FILE = "report.html"
RESULTS_FILE = "results.json"


def discovery_experiment(
    data: "Data",
    design: "Design",
    out: Path,
    *,
    window: float | None,
    channels: Sequence[str] | None,
    mapping: Path | str | None,
    cluster: str | None,
    read: ReadOptions,
) -> dict[str, Any]:
    """Withhold each behaviour in turn, and see whether each method of discovery finds it.

    Args:
        data: Labelled recordings.
        design: The protocols, the methods and their settings.
        out: The folder for the report, the results and the finished runs.
        window: The window's length in seconds; None chooses it from the data.
        channels: The inputs; None chooses them from the data.
        mapping: A table that merges or drops labels.
        cluster: The address of a Dask scheduler; None uses this machine's cores.
        read: How to read the files. Its `assumed_rate`, if it has one, is the windows' too.

    Returns:
        What the results file holds: the design, and a list of rows for each protocol that was run.
    """
    from ethoedge.analysis.cutting import cut_windows
    from ethoedge.analysis.default_signal import choose_signal
    from ethoedge.recordings.mapping import load_mapping
    from ethoedge.recordings.study import read_study
    from ethoedge.training.papers.discovery import report
    from ethoedge.training.papers.discovery.experiment import run_experiment

    study = read_study(data, read)
    signal = choose_signal(study, window, read.assumed_rate, channels)
    windows = cut_windows(study, signal, load_mapping(mapping), overlap=1)
    results = run_experiment(windows, design, out.resolve(), cluster)
    page = report.report_page(results)
    summary = report.headline(results)
    _write_report(out, page, summary)
    return summary


def transfer_experiment(plan: Path, out: Path, *, cluster: str | None) -> dict[str, Any]:
    """Run the adaptation paper's matrix, or what an earlier run left of it.

    Args:
        plan: The TOML file that lists the data sets, pairs, encoders and seeds.
        out: The folder for the report, the results and the finished runs.
        cluster: The address of a Dask scheduler; None uses this machine's cores.

    Returns:
        What the results file holds: the rows of each table, by its name.
    """
    with task("Running the experiment"):
        from ethoedge.training.papers.adaptation import report
        from ethoedge.training.papers.adaptation.experiment import run_plan
        from ethoedge.training.papers.adaptation.plan import load_plan

        rows = run_plan(load_plan(plan), out, cluster)
    page = report.report_page(rows)
    summary = report.headline(rows)
    _write_report(out, page, summary)
    return summary


def _write_report(folder: Path, page: str, summary: dict[str, Any]) -> None:
    files = {REPORT_FILE: page.encode(), RESULTS_FILE: msgspec.json.encode(summary)}
    for name, content in files.items():
        with atomic_file(folder / name) as scratch:
            scratch.write_bytes(content)

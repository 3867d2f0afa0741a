"""Discovery beside the paper's method: the herd and field protocols on three species, and its own on the gulls."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import CACHE, load, parser, show

from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.experiment import run_experiment
from ethoedge.training.papers.discovery.report import headline, report_page

SPECIES = ("gulls", "cattle", "sea_lions")
PAPERS_SPECIES = "gulls"
CAPPED = Design(protocols=("herd", "field", "replay", "pairs"), epochs=600, paper_folds=8)
HERD_ONLY = Design(protocols=("herd",), methods=("paper",), epochs=600, paper_folds=3, trials=4)
UNCAPPED = Design(protocols=("withheld",), methods=("paper",), withhold=(0, 1))
AVERAGED_COLUMNS = ("found", "false_per_10000", "decision_seconds")


def summary_for(folder: Path, species: str, design: Design) -> dict:
    """Run `design` on one `species` in `folder`, and leave its page in the cache."""
    if species == PAPERS_SPECIES:
        design = replace(design, protocols=(*design.protocols, "withheld"))
    results = run_experiment(load(folder, species, overlap=1), design, CACHE)
    CACHE.mkdir(exist_ok=True)
    (CACHE / f"discovery-{species}.html").write_text(report_page(results))
    return headline(results)


def papers_herd_rows(folder: Path, species: str) -> list[dict]:
    """The paper's method on a few of the herd protocol's trials, for one `species` in `folder`."""
    return list(headline(run_experiment(load(folder, species, overlap=1), HERD_ONLY, CACHE))["herd"])


def means_over_species(field_rows: list[dict]) -> list[dict]:
    """A row for each method and variant in `field_rows`."""
    groups: dict[tuple[str, str], list[dict]] = {}
    for row in field_rows:
        groups.setdefault((row["method"], row["variant"]), []).append(row)
    mean_rows = []
    for (method, variant), rows in groups.items():
        means = {column: float(np.mean([row[column] for row in rows])) for column in AVERAGED_COLUMNS}
        mean_rows.append({"species": "mean", "method": method, "variant": variant} | means)
    return mean_rows


def main() -> None:
    """Print the tables."""
    arguments = parser(__doc__)
    arguments.add_argument("--ours-only", action="store_true")
    arguments.add_argument("--papers-herd", action="store_true", help="only the paper's method by the herd protocol")
    options = arguments.parse_args()
    if options.papers_herd:
        show([{"species": species} | row for species in SPECIES for row in papers_herd_rows(options.data, species)])
        return
    design = replace(CAPPED, methods=("ours",)) if options.ours_only else CAPPED

    tables: dict[str, list[dict]] = {protocol: [] for protocol in design.protocols}
    for species in SPECIES:
        summary = summary_for(options.data, species, design)
        for protocol, rows in tables.items():
            rows.extend({"species": species} | row for row in summary.get(protocol, ()))
        if species == PAPERS_SPECIES:
            show(summary["withheld"])
    tables["field"] += means_over_species(tables["field"])
    for rows in tables.values():
        show(rows)

    if not options.ours_only:
        print(f"The paper's method with its full {UNCAPPED.epochs:,} epochs, on two classes:")
        results = run_experiment(load(options.data, PAPERS_SPECIES, overlap=1), UNCAPPED, CACHE)
        show(headline(results)["withheld"])


if __name__ == "__main__":
    main()

"""Discovery beside the paper's method: the field protocol on three species, and the paper's protocol on the gulls."""

from dataclasses import replace

import numpy as np
from common import CACHE, load, parser, show

from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.experiment import run_experiment
from ethoedge.training.papers.discovery.report import headline, report_page

SPECIES = ("gulls", "cattle", "sea_lions")
CAPPED = Design(("field", "replay", "pairs"), epochs=600, paper_folds=8)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--ours-only", action="store_true")
    options = arguments.parse_args()
    design = replace(CAPPED, methods=("ours",)) if options.ours_only else CAPPED
    tables: dict[str, list[dict]] = {"field": [], "replay": [], "pairs": []}
    for name in SPECIES:
        protocols = (*design.protocols, *["withheld"] * (name == "gulls"))
        results = run_experiment(load(options.data, name, overlap=1), replace(design, protocols=protocols), CACHE)
        CACHE.mkdir(exist_ok=True)
        (CACHE / f"discovery-{name}.html").write_text(report_page(results))
        summary = headline(results)
        for table, rows in tables.items():
            rows += [{"species": name} | row for row in summary.get(table, ())]
        if name == "gulls":
            show(summary["withheld"])

    for method, variant in dict.fromkeys((row["method"], row["variant"]) for row in tables["field"]):
        own = [row for row in tables["field"] if (row["method"], row["variant"]) == (method, variant)]
        means = {
            key: float(np.mean([row[key] for row in own])) for key in ("found", "false_per_10000", "decision_seconds")
        }
        tables["field"].append({"species": "mean", "method": method, "variant": variant} | means)
    for rows in tables.values():
        show(rows)
    if not options.ours_only:
        print("The paper's method with its full 2,000 epochs, on two classes:")
        full = Design(("withheld",), ("paper",), withhold=(0, 1))
        show(headline(run_experiment(load(options.data, "gulls", overlap=1), full, CACHE))["withheld"])


if __name__ == "__main__":
    main()

"""The herd protocol for our method: each set's figures, then the means of all, of the animals and of the people."""

import pickle
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import CACHE, PEOPLE, load, parser, show

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.files import atomic_file
from ethoedge.core.workers import cores, run_jobs
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, herd_folds, our_herd_results
from ethoedge.training.papers.discovery.herd_scores import HerdResult, summarise_herd
from ethoedge.training.papers.discovery.herd_variants import HERD_VARIANTS, WHOLE
from ethoedge.training.papers.discovery.our_method import as_exported, fit_our_method

TUNING_SETS = ("gulls", "cattle", "sea_lions", "waists")
HELD_OUT_SETS = ("fur_seals", "wrists")  # No setting is chosen on these.
ONLY_WITHHELD = {"wrists": ("clapping", "drinking", "jogging", "kicking", "sitting", "teeth", "typing", "walking")}
FIGURES = ("found", "covered", "false", "listed", "control_false", "false_per_10000", "listed_per_10000")


class BenchmarkJob(NamedTuple):
    """One fit of our method, and the searches of each variant that use it."""

    folder: Path
    name: str  # of the set
    fold: HerdFold
    variants: tuple[str, ...]
    drop_withheld: bool
    budget: float
    seed: int


def cut_once(folder: Path, name: str) -> WindowSet:
    """The windows that `discover` would cut from the set `name` in `folder`, kept until its file changes."""
    source = (folder / f"{name}.csv.gz").stat()
    path = CACHE / f"herd-{name}-{source.st_size}-{source.st_mtime_ns}.pickle"
    if not path.exists():
        with atomic_file(path) as scratch:
            scratch.write_bytes(pickle.dumps(load(folder, name, overlap=1)))
    return pickle.loads(path.read_bytes())


def folds_of(data: WindowSet, name: str) -> list[HerdFold]:
    """The trials of the set `name`, whose windows are `data`."""
    return list(herd_folds(data, [data.classes.index(behaviour) for behaviour in ONLY_WITHHELD.get(name, ())]))


def run_ours(job: BenchmarkJob) -> list[HerdResult]:
    """Fit our method for one `job`, and search its herd."""
    data = cut_once(job.folder, job.name)
    start = fit_our_method(as_exported(job.fold.training_half(data, job.drop_withheld)), job.budget)
    return our_herd_results(data, job.fold, start, job.variants, job.seed)


def with_means(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The sets' `rows`, and then their means. A set that lacks a figure is left out of its mean."""
    groups = {
        "mean": rows,
        "animals": [row for row in rows if row["set"] not in PEOPLE],
        "people": [row for row in rows if row["set"] in PEOPLE],
    }
    mean_rows = []
    for title, members in groups.items():
        values = {figure: [row[figure] for row in members if row[figure] is not None] for figure in FIGURES}
        means = {figure: float(np.mean(known)) for figure, known in values.items() if known}
        if means:
            mean_rows.append({"set": title} | means | {"trials": sum(row["trials"] for row in members)})
    return rows + mean_rows


def show_variant(results_by_set: dict[str, list[HerdResult]], variant: str, each_trial: bool) -> None:
    """Print one variant's table.

    Args:
        results_by_set: Of all variants.
        variant: The one to print.
        each_trial: Whether a table of every search comes first.
    """
    chosen = {name: [one for one in results if one.variant == variant] for name, results in results_by_set.items()}
    print(f"{variant}:\n")
    if each_trial:
        show([_trial_row(name, result) for name, results in chosen.items() for result in results])
    show(with_means([{"set": name} | summarise_herd(results) for name, results in chosen.items()]))


def _trial_row(name: str, result: HerdResult) -> dict[str, Any]:
    score = result.score
    row = {"set": name, "half": result.half, "withheld": result.behaviour, "false": score.false, "listed": score.listed}
    return row if result.control else row | {"found": score.found, "covered": score.covered}


def _run_all(jobs: Sequence[BenchmarkJob]) -> dict[str, list[HerdResult]]:
    finished = run_jobs("Trials", run_ours, jobs, processes=True) if cores() > 1 else map(run_ours, jobs)
    results_by_set: dict[str, list[HerdResult]] = {}
    for results, job in zip(finished, jobs):
        results_by_set.setdefault(job.name, []).extend(results)
    return results_by_set


def main() -> None:
    """Print a table for each variant."""
    arguments = parser(__doc__)
    arguments.add_argument("--set", action="append", choices=TUNING_SETS + HELD_OUT_SETS, help="may be repeated")
    arguments.add_argument("--held-out", action="store_true", help=f"add {' and '.join(HELD_OUT_SETS)}")
    arguments.add_argument("--variant", action="append", choices=[*HERD_VARIANTS, "all"], help="may be repeated")
    arguments.add_argument("--drop-withheld", action="store_true", help="the training half loses the withheld rows")
    arguments.add_argument("--each-trial", action="store_true", help="also print every search")
    arguments.add_argument("--false-candidates", type=float, default=defaults.FALSE_CANDIDATES)
    arguments.add_argument("--seed", type=int, default=defaults.SEED, help="for the bouts that the variants keep")
    options = arguments.parse_args()
    names = list(options.set or TUNING_SETS)
    if options.held_out:
        names += HELD_OUT_SETS
    asked = options.variant or [WHOLE]
    variants = tuple(variant for variant in HERD_VARIANTS if variant in asked or "all" in asked)

    began = time.perf_counter()
    jobs = [
        BenchmarkJob(
            folder=options.data,
            name=name,
            fold=fold,
            variants=variants,
            drop_withheld=options.drop_withheld,
            budget=options.false_candidates,
            seed=options.seed,
        )
        for name in dict.fromkeys(names)
        for fold in folds_of(cut_once(options.data, name), name)
    ]
    results_by_set = _run_all(jobs)
    for variant in variants:
        show_variant(results_by_set, variant, options.each_trial)
    print(f"{len(jobs)} fits in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()

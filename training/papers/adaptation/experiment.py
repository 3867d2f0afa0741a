"""`experiment transfer`: pairs x encoders x stages x seeds, each run kept on disk as it ends."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ethoedge.analysis.scores import score
from ethoedge.core.workers import run_jobs
from ethoedge.training.adaptation.methods import run_method
from ethoedge.training.adaptation.pipelines import PaperPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair, draw_labels
from ethoedge.training.papers.adaptation.diagnostics import diagnose
from ethoedge.training.papers.adaptation.plan import PlannedPair, TransferPlan
from ethoedge.training.papers.adaptation.preprocessing import skipped_steps
from ethoedge.training.papers.adaptation.splits import split_by_animal
from ethoedge.training.papers.cache import fingerprint, remembered

Row = dict[str, Any]

# The paper's Tables 16 and 18.
TARGET_WEIGHTS = (0.0, 0.01, 0.1, 0.2, 1.0)
ABLATIONS = {"S0": [], "S1": ["balancing"], "S2": ["pca"], "S3": ["cleaning"], "S4": ["boosting"]}
UNSUPERVISED_BASELINES = ("centroid", "kmeans", "coral", "cdan", "pseudo-dann", "entropy")
# Ours, to show what the target's labels give without any alignment.
SUPERVISED_BASELINES = ("fine-tune", "forest")
# Raise this when a method's results change, so that runs kept from before are not resumed.
_METHODS_REVISION = 2


def read_pair(plan: TransferPlan, planned: PlannedPair, seed: int) -> SpeciesPair:
    """Read a pair's recordings, and split their animals.

    Args:
        plan: Names the files, and says how many target labels to keep.
        planned: The two sets and their signal.
        seed: For the splits and the draw of labels.
    """
    source_windows = plan.windows(planned.source, planned.signal)
    target_windows = plan.windows(planned.target, planned.signal)
    classes = sorted({*source_windows.classes, *target_windows.classes})
    source = split_by_animal(source_windows.with_classes(classes), np.random.default_rng(seed))
    target = split_by_animal(target_windows.with_classes(classes), np.random.default_rng(seed))
    if not len(target.test):  # With two labelled animals, the one held out must be the test.
        target = replace(target, validation=target.test, test=target.validation)
    if plan.labels_per_class:  # A validation animal's labels would be far more than the few allowed.
        few = draw_labels(target.train, plan.labels_per_class, np.random.default_rng(seed))
        target = replace(target, train=few, validation=target.validation[np.empty(0, int)])
    third = None
    if planned.pca_on in plan.sets:
        third = split_by_animal(plan.windows(planned.pca_on, planned.signal), np.random.default_rng(seed)).train
    return SpeciesPair(source=source, target=target, third=third)


@dataclass(frozen=True, kw_only=True)
class _RunSettings:
    """The settings that differ between the runs of one pair and seed."""

    encoder: str
    target_weight: float
    skip: frozenset[str]


class _PairJob(NamedTuple):
    planned: PlannedPair
    seed: int


class _PairRunner:
    """The runs of one pair and seed. They share reading and preprocessing, which is only done if one is missing."""

    def __init__(self, plan: TransferPlan, job: _PairJob, folder: Path) -> None:
        self._plan = plan
        self._planned = job.planned
        self._seed = job.seed
        self._folder = folder
        self._usual = _RunSettings(
            encoder=plan.encoders[0], target_weight=plan.target_weight, skip=skipped_steps(plan.skip)
        )
        self._pipelines: dict[_RunSettings, PaperPipeline] = {}

    @cached_property
    def _key(self) -> list[object]:
        """All that every result of this pair and seed depends on."""
        plan = self._plan
        planned = self._planned
        names = [name for name in (planned.source, planned.target, planned.pca_on) if name in plan.sets]
        return [
            _METHODS_REVISION,
            [plan.sets[name].identity() for name in names],
            planned.name,
            planned.signal,
            planned.pca_on,
            self._seed,
            plan.skip,
            plan.target_weight,
            plan.labels_per_class,
            plan.step_cap,
        ]

    @cached_property
    def _first_pipeline(self) -> PaperPipeline:
        """The others are copies of it, and so share its cache."""
        settings = AdaptationSettings(
            seed=self._seed, step_cap=self._plan.step_cap, paper=True, pca_on=self._planned.pca_on
        )
        return PaperPipeline(pair=read_pair(self._plan, self._planned, self._seed), settings=settings)

    def _pipeline(self, settings: _RunSettings) -> PaperPipeline:
        if settings not in self._pipelines:
            self._pipelines[settings] = self._first_pipeline.with_settings(**asdict(settings))
        return self._pipelines[settings]

    def _fit_and_score(self, method: str, settings: _RunSettings) -> Row:
        pipeline = self._pipeline(settings)
        test = pipeline.pair.target.test
        scores = score(test, run_method(method, pipeline).chances(test.values), pipeline.pair.multi_label)
        counts = {"source": pipeline.source_examples.counts, "target": pipeline.target_examples.counts}
        return {**msgspec.to_builtins(scores), "counts": counts}

    def _row(self, table: str, method: str, settings: _RunSettings, shown_setting: float | str | None = None) -> Row:
        key = [self._key, method, asdict(settings)]
        result = remembered(self._folder, key, partial(self._fit_and_score, method, settings))
        return {
            "table": table,
            "pair": self._planned.name,
            "seed": self._seed,
            "setting": shown_setting,
            "encoder": settings.encoder,
            "stage": method,
            **result,
        }

    def matrix(self) -> list[Row]:
        """Every encoder at every stage."""
        return [
            self._row("matrix", stage, replace(self._usual, encoder=encoder))
            for encoder in self._plan.encoders
            for stage in self._plan.stages
        ]

    def sweep(self) -> list[Row]:
        """DANN at each weight of the target's labels."""
        return [
            self._row("sweep", "dann", replace(self._usual, target_weight=weight), shown_setting=weight)
            for weight in TARGET_WEIGHTS
        ]

    def ablations(self) -> list[Row]:
        """DANN with each part of the preprocessing left out."""
        rows = []
        for name, steps in ABLATIONS.items():
            settings = replace(self._usual, skip=skipped_steps([*self._plan.skip, *steps]))
            rows.append(self._row("ablations", "dann", settings, shown_setting=" ".join([name, *steps])))
        return rows

    def baselines(self) -> list[Row]:
        """The other methods, without the target's labels and then with them."""
        unsupervised = replace(self._usual, target_weight=0.0)
        return [
            *(self._row("baselines", method, unsupervised, shown_setting=0.0) for method in UNSUPERVISED_BASELINES),
            *(self._row("baselines", method, self._usual) for method in SUPERVISED_BASELINES),
        ]

    def diagnostics(self) -> Row:
        """JSD, PCA screening, silhouettes and SHAP."""
        key = [self._key, "diagnostics", self._usual.encoder]
        found = remembered(self._folder, key, lambda: diagnose(self._pipeline(self._usual)))
        return {"table": "diagnostics", "pair": self._planned.name, **found}


def _run_pair(job: _PairJob, plan: TransferPlan, folder: Path) -> list[Row]:
    runner = _PairRunner(plan, job, folder)
    rows = runner.matrix()
    if job.planned.diagnose and job.seed == plan.seeds[0]:
        rows += [*runner.sweep(), *runner.ablations(), *runner.baselines(), runner.diagnostics()]
    return rows


def run_plan(plan: TransferPlan, folder: Path, cluster: str | None = None) -> list[Row]:
    """Every run's scores, as rows that name their `table`.

    Args:
        plan: From `load_plan`.
        folder: Finished runs are kept under it, and are not run again.
        cluster: A Dask scheduler's address; None uses this machine's cores.
    """
    for planned_set in plan.sets.values():
        fingerprint(planned_set.data)  # A missing file should stop the run now, not in an hour.
    longest_first = sorted(plan.pairs, key=lambda planned: not planned.diagnose)
    jobs = [_PairJob(planned=planned, seed=seed) for planned in longest_first for seed in plan.seeds]
    work = partial(_run_pair, plan=plan, folder=folder.resolve() / "runs")
    return [row for rows in run_jobs("Pairs", work, jobs, cluster, processes=True) for row in rows]

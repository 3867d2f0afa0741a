"""Adapting with ten labelled windows a class, each target animal left out in turn; then the chain on to discovery."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy import forest_on_our_features, forest_on_statistics
from common import load, parser, show

from ethoedge.analysis.scores import macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.workers import run_jobs
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.labels import decide
from ethoedge.training.adaptation.adapting import adapt_model
from ethoedge.training.adaptation.conversion import source_windows
from ethoedge.training.adaptation.methods import exportable_model
from ethoedge.training.adaptation.pipelines import GivenModelPipeline, PaperPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair, draw_labels
from ethoedge.training.adaptation.stage_cache import StageCache
from ethoedge.training.model import Model
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP
from ethoedge.training.papers.adaptation.splits import AnimalSplit, all_for_training, split_by_animal
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, herd_folds, our_herd_results
from ethoedge.training.papers.discovery.herd_scores import HerdResult, summarise_herd
from ethoedge.training.papers.discovery.herd_variants import WHOLE
from ethoedge.training.supervised import Recipe, fit_model


class _Direction(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"


PAIRS = (
    _Direction("gulls", "storks"),
    _Direction("storks", "gulls"),
    _Direction("sea_lions", "fur_seals"),
    _Direction("fur_seals", "sea_lions"),
)
CHAINS = (_Direction("sea_lions", "fur_seals"), _Direction("gulls", "storks"))
LABELS_PER_CLASS = 10
PEER_STEPS = 300
PAPER_STEPS = 600


@cache
def _source_model(folder: Path, name: str, withheld: str | None = None, steps: int = defaults.TRAINING_STEPS) -> Model:
    data = load(folder, name, as_bird=True)
    return fit_model(data.without_class(withheld) if withheld else data, Recipe(steps=steps))


class _Draw(NamedTuple):
    """One pair with one draw of labels."""

    folder: Path
    pair: _Direction
    seed: int
    methods: tuple[str, ...]


class _SourceSide:
    """What a draw's folds share. Each part is made only if a chosen method needs it."""

    def __init__(self, draw: _Draw) -> None:
        self._draw = draw
        self.model_cache = StageCache()
        self.paper_cache = StageCache()

    @cached_property
    def model(self) -> Model:
        """Trained on every source animal."""
        return _source_model(self._draw.folder, self._draw.pair.source)

    @cached_property
    def sample(self) -> WindowSet:
        """The windows that the model carries, in the target's signal."""
        return source_windows(self.model, load(self._draw.folder, self._draw.pair.target, as_bird=True).spec)

    @cached_property
    def paper_split(self) -> AnimalSplit:
        """All the source's recordings, as the paper's recipe takes them."""
        data = load(self._draw.folder, self._draw.pair.source, as_bird=True, overlap=OVERLAP)
        return split_by_animal(data, np.random.default_rng(self._draw.seed))


@dataclass(frozen=True, kw_only=True)
class _LeftOut:
    """One fold. Each of its methods gives (windows, classes) chances for `windows`."""

    source: _SourceSide
    pool: WindowSet  # the other target animals, with every label
    few: WindowSet  # the same, with the drawn labels only
    windows: np.ndarray  # the left-out animal's
    seed: int

    def chances_by(self, model: Model) -> np.ndarray:
        """Those of `model`, whose classes may be in another order, or fewer."""
        chances = np.zeros((len(self.windows), len(self.pool.classes)))
        chances[:, [self.pool.classes.index(name) for name in model.description.classes]] = model.chances(self.windows)
        return chances

    def adapted(self) -> np.ndarray:
        """`ethoedge adapt` with its defaults."""
        model = adapt_model(
            self.source.model,
            source=self.source.sample,
            target=self.few,
            method=defaults.ADAPTATION_METHOD,
            settings=AdaptationSettings(seed=self.seed),
        )
        return self.chances_by(model)

    def from_our_model(self, method: str) -> np.ndarray:
        """`method`, going on from our source model."""
        pipeline = GivenModelPipeline(
            pair=SpeciesPair(source=all_for_training(self.source.sample), target=all_for_training(self.few)),
            settings=AdaptationSettings(seed=self.seed, step_cap=PEER_STEPS),
            source_model=self.source.model,
            cache=self.source.model_cache,
        )
        return self.chances_by(exportable_model(method, pipeline))

    def by_the_paper(self) -> np.ndarray:
        """DANN by the paper's recipe, with its best encoder."""
        pipeline = PaperPipeline(
            pair=SpeciesPair(source=self.source.paper_split, target=all_for_training(self.few)),
            settings=AdaptationSettings(encoder="gru-attention", seed=self.seed, step_cap=PAPER_STEPS, paper=True),
            cache=self.source.paper_cache,
        )
        return self.chances_by(exportable_model("dann", pipeline))


METHODS: dict[str, Callable[[_LeftOut], np.ndarray]] = {
    "ethoedge adapt": lambda fold: fold.adapted(),
    "source model as it is": lambda fold: fold.chances_by(fold.source.model),
    "DANN from our source model": lambda fold: fold.from_our_model("dann"),
    "DANN by the paper's recipe": lambda fold: fold.by_the_paper(),
    "fine-tuning": lambda fold: fold.from_our_model("fine-tune"),
    "forest on the few labels": lambda fold: forest_on_statistics(fold.few, fold.windows, fold.seed),
    "forest on every label": lambda fold: forest_on_statistics(fold.pool, fold.windows, fold.seed),
    "forest on every label, on our features": lambda fold: forest_on_our_features(fold.pool, fold.windows, fold.seed),
}


def _compare(draw: _Draw) -> dict[str, float]:
    """Each method's macro-F1 over the pooled windows of the left-out animals."""
    source = _SourceSide(draw)
    data = load(draw.folder, draw.pair.target, as_bird=True)
    scored = data.labelled & data.tiled
    chances = {method: np.zeros(data.targets.shape) for method in draw.methods}
    for animal in range(len(data.animals)):
        pool = data[data.animal != animal]
        few = draw_labels(pool, LABELS_PER_CLASS, np.random.default_rng([draw.seed, animal]))
        rows = scored & (data.animal == animal)
        fold = _LeftOut(source=source, pool=pool, few=few, windows=data.values[rows], seed=draw.seed)
        for method in draw.methods:
            chances[method][rows] = METHODS[method](fold)
    targets = data.targets[scored]
    return {method: macro_f1(targets, decide(found[scored], multi_label=False)) for method, found in chances.items()}


def _show_comparison(folder: Path, methods: tuple[str, ...], seeds: int) -> None:
    draws = [_Draw(folder=folder, pair=pair, seed=seed, methods=methods) for pair in PAIRS for seed in range(seeds)]
    scores = dict(zip(draws, run_jobs("Pairs", _compare, draws, processes=True), strict=True))
    rows = []
    for method in methods:
        by_pair = {str(pair): np.mean([scores[draw][method] for draw in draws if draw.pair == pair]) for pair in PAIRS}
        rows.append({"method": method, **by_pair, "mean": np.mean(list(by_pair.values()))})
    show(rows)


class _ChainJob(NamedTuple):
    folder: Path
    pair: _Direction
    fold: HerdFold  # of the target. Neither model learns the class that it withholds.
    seed: int  # of the draw of labels


def _chain(job: _ChainJob) -> list[HerdResult]:
    """Adapt to the training half, whose withheld windows stay in the unlabelled pool, and search the other half."""
    data = load(job.folder, job.pair.target, as_bird=True)
    behaviour = None if job.fold.withheld is None else data.classes[job.fold.withheld]
    start = _source_model(job.folder, job.pair.source, withheld=behaviour, steps=PEER_STEPS)
    few = draw_labels(job.fold.training_half(data), LABELS_PER_CLASS, job.fold.rng(job.seed))
    source = source_windows(start, data.spec)
    adapted = adapt_model(start, source=source, target=few, method="aligned", settings=AdaptationSettings())
    return our_herd_results(data[data.tiled], job.fold, export_bundle(adapted).discovery, [WHOLE], defaults.SEED)


def _show_chain(folder: Path, targets: list[str], seeds: int) -> None:
    rows = []
    for pair in CHAINS:
        if pair.target not in targets:
            continue
        folds = herd_folds(load(folder, pair.target, as_bird=True, overlap=1))
        by_behaviour = sorted(folds, key=lambda fold: str(fold.withheld))  # Neighbours can then share a source model.
        jobs = [
            _ChainJob(folder=folder, pair=pair, fold=fold, seed=seed) for fold in by_behaviour for seed in range(seeds)
        ]
        results = [result for found in run_jobs("Chain", _chain, jobs, processes=True) for result in found]
        rows.append({"pair": str(pair)} | summarise_herd(results))
    show(rows)


def main() -> None:
    """Print the tables."""
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3, help="draws of labels")
    arguments.add_argument("--only-chain", action="store_true", help="leave out the comparison of methods")
    arguments.add_argument(
        "--method", action="append", choices=METHODS, help="measure only this row, and not the chain; may be repeated"
    )
    targets = [pair.target for pair in CHAINS]
    arguments.add_argument("--chain-to", action="append", choices=targets, help="run the chain to only this species")
    options = arguments.parse_args()
    if not options.only_chain:
        _show_comparison(options.data, tuple(options.method or METHODS), options.seeds)
    if not options.method:
        _show_chain(options.data, options.chain_to or targets, options.seeds)


if __name__ == "__main__":
    main()

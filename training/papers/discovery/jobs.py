"""One fold of `experiment discovery`, as a job that any process or machine can run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.settings import SETTINGS
from ethoedge.training.fitting import seeded
from ethoedge.training.papers.cache import remembered
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, judged, our_herd_results, search_blocks
from ethoedge.training.papers.discovery.herd_scores import HerdResult
from ethoedge.training.papers.discovery.herd_variants import SOME_BLOCKS, some_blocks
from ethoedge.training.papers.discovery.method import BLOCK, BlockwiseDiscovery, halves
from ethoedge.training.papers.discovery.our_method import as_exported, fit_our_method
from ethoedge.training.papers.discovery.results import (
    FieldResult,
    FieldTrial,
    PairResult,
    PaperOutcome,
    ReplayResult,
    TimedTrial,
    TrialAndControl,
    WithheldResult,
)
from ethoedge.training.papers.discovery.streams import HISTORY_WINDOWS, TAG, USUAL_VARIANT, VARIANTS, FieldFold, splice
from ethoedge.training.papers.discovery.withheld_protocol import our_withheld, paper_withheld

_PAIR_TRIALS = 2  # one with the block first, and one with it last
_BLOCK_FIRST_TRIAL = 1
_TIMING_REPEATS = 9

FoldResult = HerdResult | WithheldResult | FieldResult | ReplayResult | PairResult


class FoldJob(NamedTuple):
    """One method on one fold of one protocol."""

    protocol: str
    method: str
    animal: int | None  # that is left out; None in the paper's protocol, which pools the animals
    withheld: tuple[int, ...]  # classes

    @property
    def left_out(self) -> field.LeftOut:
        """The fold of a job that leaves out an animal."""
        assert self.animal is not None
        return field.LeftOut(animal=self.animal, withheld=self.withheld)


class HerdJob(NamedTuple):
    """One method on one trial of the herd protocol."""

    method: str
    fold: HerdFold
    protocol: str = "herd"


@dataclass(frozen=True)
class FoldRunner:
    """All that jobs share. It is sent to wherever they run."""

    data: WindowSet
    design: Design
    folder: Path  # keeps the finished folds of the paper's method, which take minutes each
    data_digest: str  # changes whenever the data do
    threshold: float  # of the paper's method

    def run(self, job: FoldJob | HerdJob) -> Sequence[FoldResult]:
        """The results of one `job`."""
        with seeded(self.design.seed):
            if isinstance(job, HerdJob):
                return self._herd(job)
            if job.protocol == "withheld":
                return [self._withheld(job)]
            if job.protocol == "field":
                return self._field(job)
            fold = field.our_fold(self.data, job.left_out, self.design.budget)
            if job.protocol == "replay":
                return [field.replay(fold, animal=self.data.animals[job.left_out.animal])]
            return field.pair_trials(fold, job.withheld, trials=range(_PAIR_TRIALS))

    def _herd(self, job: HerdJob) -> list[HerdResult]:
        design = self.design
        known = job.fold.training_half(self.data, design.drop_withheld)
        if job.method == "paper":
            compute = partial(self._paper_herd_result, job.fold, known)
            return [self._remembered([job, design.trials], compute, HerdResult)]
        start = fit_our_method(as_exported(known), design.budget)
        return our_herd_results(self.data, job.fold, start, design.variants, design.seed)

    def _paper_herd_result(self, fold: HerdFold, known: WindowSet) -> HerdResult:
        herd = self.data[fold.is_herd(self.data)]
        sample = some_blocks(herd, fold.withheld, count=self.design.trials, rng=fold.rng(self.design.seed))
        search = partial(search_blocks, self._paper_method(known))
        return judged(herd, fold, sample, search, method="paper", variant=SOME_BLOCKS)

    def _withheld(self, job: FoldJob) -> WithheldResult:
        (label,) = job.withheld
        if job.method == "paper":
            compute = partial(paper_withheld, self.data, self.design, label)
            outcomes = self._remembered(job, compute, TrialAndControl[PaperOutcome])
        else:
            outcomes = our_withheld(self.data, self.design, label)
        return WithheldResult(method=job.method, behaviour=self.data.classes[label], outcomes=outcomes)

    def _field(self, job: FoldJob) -> list[FieldResult]:
        (label,) = job.withheld
        timed_trials: list[TimedTrial]
        if job.method == "paper":
            timed_trials = self._remembered(job, partial(self._paper_field_trials, job.left_out), list[TimedTrial])
        else:
            timed_trials = self._our_field_trials(job.left_out)
        animal = self.data.animals[job.left_out.animal]
        behaviour = self.data.classes[label]
        return [FieldResult(**trial, animal=animal, behaviour=behaviour, method=job.method) for trial in timed_trials]

    def _our_field_trials(self, left_out: field.LeftOut) -> list[TimedTrial]:
        (label,) = left_out.withheld
        fold = field.our_fold(self.data, left_out, self.design.budget)
        seconds = _our_decision_seconds(fold)
        trials = field.field_trials(fold, label, variants=list(VARIANTS), trials=range(self.design.trials))
        trials.append(field.whole_recording(fold, label))
        return [TimedTrial(**trial, seconds=seconds) for trial in trials]

    def _paper_field_trials(self, left_out: field.LeftOut) -> list[TimedTrial]:
        """The paper's method keeps no state, so only the block matters: one with the behaviour, and one control."""
        (label,) = left_out.withheld
        method = self._paper_method(field.training_windows(self.data, left_out))
        fold = replace(field.our_fold(self.data, left_out, self.design.budget), start=lambda: method)

        def draw_block(control: bool) -> np.ndarray:
            stream = splice(fold, [label], VARIANTS[USUAL_VARIANT], trial=_BLOCK_FIRST_TRIAL, control=control)
            assert stream is not None  # The fold is eligible.
            return stream[:BLOCK]

        block = draw_block(control=False)
        control = draw_block(control=True)
        began = time.process_time()
        hit = field.any_hit(fold.candidates(block), label)
        seconds = time.process_time() - began
        false = len(fold.candidates(control))
        trial = FieldTrial(variant=USUAL_VARIANT, trial=_BLOCK_FIRST_TRIAL, hit=hit, false=false, windows=len(control))
        return [TimedTrial(**trial, seconds=seconds)]

    def _paper_method(self, known: WindowSet) -> BlockwiseDiscovery:
        known = known[known.labelled]
        labelled = halves(known.labels, np.random.default_rng(self.design.seed))
        embed = self.design.train_paper_embedder(known[labelled])
        return BlockwiseDiscovery(self.data.spec, embed, known, labelled=labelled, threshold=self.threshold)

    def _remembered(self, job: object, compute: Callable[[], object], result_type: Any) -> Any:
        design = self.design
        paper_settings = [design.encoder, design.embedding, design.epochs, design.seed, self.threshold]
        key = [self.data_digest, self.data.spec, self.data.classes, job, paper_settings]
        return remembered(self.folder, key, compute, result_type)


def _our_decision_seconds(fold: FieldFold) -> float:
    """The time for one block, from a tag with a history behind it. Our method looks more than once in that time."""
    records = np.resize(fold.records, HISTORY_WINDOWS + BLOCK)
    seconds = []
    for _ in range(_TIMING_REPEATS):
        method = fold.start()
        method.observe(TAG, records[:HISTORY_WINDOWS])
        began = time.process_time()
        for first in range(HISTORY_WINDOWS, len(records), SETTINGS.stride):
            method.observe(TAG, records[first : first + SETTINGS.stride])
        seconds.append(time.process_time() - began)
    return float(np.median(seconds))

"""The TOML file of `experiment transfer`. docs/adaptation.md describes its keys."""

from pathlib import Path
from typing import Annotated

import msgspec

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.settings import load_settings
from ethoedge.core.text_tables import read_text
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import read_study
from ethoedge.signals.sensors import ACCELERATION, ordered_channels
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.adaptation.methods import METHODS
from ethoedge.training.adaptation.species_pair import OWN_PCA_CHOICES
from ethoedge.training.network import check_encoder
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP, skipped_steps
from ethoedge.training.papers.cache import fingerprint

_PAPER_ENCODERS = ("bilstm-attention", "gru-attention", "cnn1d", "transformer")
_PAPER_STAGES = ("transfer", "dann", "dpst")
_BUILT_IN_MAPPING = "paper"

_Positive = Annotated[int, msgspec.Meta(ge=1)]
_Seed = Annotated[int, msgspec.Meta(ge=0)]


class PlannedSet(msgspec.Struct, forbid_unknown_fields=True):
    """One species' recordings. The fields are as the options of the same names."""

    data: list[str]
    mapping: str | None = None
    columns: str = ""
    units: str = ""

    @property
    def mapping_file(self) -> Path | None:
        """None where there is no mapping, or it is the built-in one."""
        return Path(self.mapping) if self.mapping and self.mapping != _BUILT_IN_MAPPING else None

    def identity(self) -> list[object]:
        """What decides this set's windows, wherever its files lie."""
        mapping = read_text(self.mapping_file) if self.mapping_file else self.mapping
        return [self.columns, self.units, fingerprint(self.data), mapping]


class PlannedPair(msgspec.Struct, forbid_unknown_fields=True):
    """A transfer from one of the plan's sets to another."""

    source: str
    target: str
    window: float  # seconds
    rate: float  # Hz
    channels: list[str] = msgspec.field(default_factory=lambda: list(ACCELERATION.channels))
    pca_on: str = defaults.PCA_ON  # source, target, both, or the name of a third set
    diagnose: bool = False  # the sweep, ablations, baselines, silhouettes and SHAP

    @property
    def name(self) -> str:
        """As the tables show it."""
        return f"{self.source} to {self.target}"

    @property
    def signal(self) -> SignalSpec:
        """What both sets are cut to."""
        samples = round(self.window * self.rate)
        return SignalSpec(channels=ordered_channels(self.channels), rate_hz=self.rate, window=samples)


class TransferPlan(msgspec.Struct, forbid_unknown_fields=True):
    """Every pair is run with every encoder, stage and seed."""

    sets: dict[str, PlannedSet]
    pairs: Annotated[list[PlannedPair], msgspec.Meta(min_length=1)]
    encoders: list[str] = msgspec.field(default_factory=lambda: list(_PAPER_ENCODERS))
    stages: list[str] = msgspec.field(default_factory=lambda: list(_PAPER_STAGES))  # keys of `METHODS`
    seeds: list[_Seed] = msgspec.field(default_factory=lambda: [defaults.SEED])
    skip: list[str] = []
    target_weight: float = defaults.TARGET_WEIGHT
    labels_per_class: _Positive | None = None  # None keeps every label of the target's training animals.
    step_cap: _Positive | None = None  # None gives each stage the paper's schedule.

    def windows(self, name: str, signal: SignalSpec) -> WindowSet:
        """Read the set called `name`, and cut it to `signal`."""
        planned = self.sets[name]
        study = read_study(planned.data, ReadOptions(columns=planned.columns, units=planned.units))
        return cut_windows(study, signal, load_mapping(planned.mapping), OVERLAP).with_shown_classes()


def _check_names(plan: TransferPlan, path: Path) -> None:
    skipped_steps(plan.skip)
    for encoder in plan.encoders:
        check_encoder(encoder)
    unknown_stages = sorted(set(plan.stages) - set(METHODS))
    if unknown_stages:
        raise UserError(f"{path}: stages has {unknown_stages[0]!r}; choose from {', '.join(METHODS)}")
    for pair in plan.pairs:
        named = {pair.source, pair.target}
        if pair.pca_on not in OWN_PCA_CHOICES:
            named.add(pair.pca_on)
        unknown_sets = sorted(named - set(plan.sets))
        if unknown_sets:
            raise UserError(f"{path}: a pair names {unknown_sets[0]!r}, which is not under [sets]")


def load_plan(path: Path) -> TransferPlan:
    """Read and check the plan at `path`. The paths in it start from its own folder."""
    plan = load_settings(path, TransferPlan)
    _check_names(plan, path)
    folder = path.resolve().parent
    for planned in plan.sets.values():
        planned.data = [str(folder / entry) for entry in planned.data]
        if planned.mapping_file:
            planned.mapping = str(folder / planned.mapping_file)
    return plan

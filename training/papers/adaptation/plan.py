"""The TOML file of `experiment transfer`."""

from pathlib import Path
from typing import Annotated

import msgspec

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.settings import load_settings
from ethoedge.core.text_tables import read_text
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import read_study
from ethoedge.signals.sensors import ordered_channels
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.adaptation.methods import METHODS
from ethoedge.training.network import check_encoder
from ethoedge.training.papers.adaptation.preprocessing import OVERLAP, skipped_steps
from ethoedge.training.papers.cache import fingerprint


class PlannedSet(msgspec.Struct, forbid_unknown_fields=True):
    data: list[str]
    mapping: str | None = None
    columns: str = ""
    units: str = ""

    def identity(self) -> list[object]:
        """What decides this set's windows, wherever its files lie."""
        mapping = read_text(Path(self.mapping)) if self.mapping and self.mapping != "paper" else self.mapping
        return [msgspec.structs.replace(self, data=[], mapping=None), fingerprint(self.data), mapping]


class PlannedPair(msgspec.Struct, forbid_unknown_fields=True):
    source: str
    target: str
    window: float
    rate: float
    channels: list[str] = msgspec.field(default_factory=lambda: ["ax", "ay", "az"])
    pca_on: str = "source"  # source, target, both, or the name of a third set
    diagnose: bool = False  # the sweeps, ablations, baselines, silhouettes and SHAP

    @property
    def name(self) -> str:
        return f"{self.source} to {self.target}"

    @property
    def signal(self) -> SignalSpec:
        return SignalSpec(ordered_channels(self.channels), self.rate, round(self.window * self.rate))


class TransferPlan(msgspec.Struct, forbid_unknown_fields=True):
    sets: dict[str, PlannedSet]
    pairs: Annotated[list[PlannedPair], msgspec.Meta(min_length=1)]
    encoders: list[str] = msgspec.field(
        default_factory=lambda: ["bilstm-attention", "gru-attention", "cnn1d", "transformer"]
    )
    stages: list[str] = msgspec.field(default_factory=lambda: ["transfer", "dann", "dpst"])
    seeds: list[Annotated[int, msgspec.Meta(ge=0)]] = msgspec.field(default_factory=lambda: [0])
    skip: list[str] = []
    target_weight: float = 0.2
    labels_per_class: Annotated[int, msgspec.Meta(ge=1)] | None = None
    step_cap: Annotated[int, msgspec.Meta(ge=1)] | None = None

    def windows(self, name: str, signal: SignalSpec) -> WindowSet:
        chosen = self.sets[name]
        study = read_study(chosen.data, ReadOptions(chosen.columns, chosen.units))
        return cut_windows(study, signal, load_mapping(chosen.mapping), OVERLAP).with_shown_classes()


def load_plan(path: Path) -> TransferPlan:
    plan = load_settings(path, TransferPlan)
    skipped_steps(plan.skip)
    for encoder in plan.encoders:
        check_encoder(encoder)
    if unknown := set(plan.stages) - set(METHODS):
        raise UserError(f"{path}: stages has {sorted(unknown)[0]!r}; choose from {', '.join(METHODS)}")
    for pair in plan.pairs:
        if unknown := ({pair.source, pair.target} | ({pair.pca_on} - {"source", "target", "both"})) - set(plan.sets):
            raise UserError(f"{path}: a pair names {sorted(unknown)[0]!r}, which is not under [sets]")
    for chosen in plan.sets.values():
        chosen.data = [str(path.resolve().parent / entry) for entry in chosen.data]
        if chosen.mapping and chosen.mapping != "paper":
            chosen.mapping = str(path.resolve().parent / chosen.mapping)
    return plan

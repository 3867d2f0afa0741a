"""The settings of `experiment discovery`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.training.network import check_encoder
from ethoedge.training.papers.discovery.method import train_encoder

PROTOCOLS = ("withheld", "field", "replay", "pairs")


@dataclass(frozen=True)
class Design:
    protocols: tuple[str, ...] = PROTOCOLS
    methods: tuple[str, ...] = ("ours", "paper")
    trials: int = 6
    budget: float = defaults.FALSE_CANDIDATES
    encoder: str = "paper-tcn"
    embedding: str = "logits"
    epochs: int = defaults.PAPER_EPOCHS
    paper_folds: int = 6  # Its method takes minutes a fold, so it gets a sample of the field folds.
    calibrate: bool = False
    seed: int = 0
    withhold: tuple[int, ...] = ()  # the classes of the paper's protocol; all by default

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if not set(self.protocols) <= set(PROTOCOLS) or not set(self.methods) <= {"ours", "paper"}:
            raise UserError(f"--protocol is among {', '.join(PROTOCOLS)}, and --method is ours or paper")
        if self.embedding not in ("logits", "features") or min(self.trials, self.epochs, self.paper_folds) < 1:
            raise UserError("--embedding is logits or features; --trials, --epochs and --paper-folds are at least 1")

    def paper_embedding(self, known: WindowSet) -> Callable[[np.ndarray], np.ndarray]:
        model = train_encoder(known, self.encoder, self.epochs, self.seed)
        return lambda windows: model.outputs(windows)[self.embedding == "features"]

"""The settings of `experiment discovery`."""

from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.training.network import check_encoder
from ethoedge.training.papers.discovery.herd_variants import HERD_VARIANTS
from ethoedge.training.papers.discovery.method import Embedder, train_encoder

PROTOCOLS = ("herd", "withheld", "field", "replay", "pairs")
METHODS = ("ours", "paper")
_EMBEDDINGS = ("logits", "features")


@dataclass(frozen=True)
class Design:
    """What the experiment runs. The report prints these fields, in this order."""

    protocols: tuple[str, ...] = PROTOCOLS
    methods: tuple[str, ...] = METHODS
    trials: int = defaults.FIELD_TRIALS  # streams for each field fold, and the paper's blocks in a herd trial
    budget: float = defaults.FALSE_CANDIDATES  # our method's false candidates per 10,000 windows
    encoder: str = defaults.PAPER_ENCODER  # of the paper's method
    embedding: str = defaults.PAPER_EMBEDDING  # what the paper's method clusters
    epochs: int = defaults.PAPER_EPOCHS
    paper_folds: int = defaults.PAPER_FOLDS  # how many field folds, and herd trials, the paper's method runs on
    calibrate: bool = False  # whether the paper's threshold is set from its negative controls
    seed: int = defaults.SEED
    withhold: tuple[int, ...] = ()  # the classes that the herd and the paper's protocol withhold; all by default
    variants: tuple[str, ...] = tuple(HERD_VARIANTS)  # of the herd protocol
    drop_withheld: bool = False  # whether its training half loses the withheld windows, and not just their labels

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if not set(self.protocols) <= set(PROTOCOLS) or not set(self.methods) <= set(METHODS):
            raise UserError(f"--protocol is among {', '.join(PROTOCOLS)}, and --method is ours or paper")
        if not set(self.variants) <= set(HERD_VARIANTS):
            raise UserError(f"--variant is among {', '.join(HERD_VARIANTS)}")
        if self.embedding not in _EMBEDDINGS or min(self.trials, self.epochs, self.paper_folds) < 1:
            raise UserError("--embedding is logits or features; --trials, --epochs and --paper-folds are at least 1")

    def train_paper_embedder(self, known: WindowSet) -> Embedder:
        """Train the network of the paper's method on the labelled windows `known`."""
        model = train_encoder(known, encoder=self.encoder, epochs=self.epochs, seed=self.seed)

        def embed(windows: np.ndarray) -> np.ndarray:
            outputs = model.outputs(windows)
            return outputs.embeddings if self.embedding == "features" else outputs.logits

        return embed

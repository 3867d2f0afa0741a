"""The user's choices for one adaptation."""

from dataclasses import dataclass

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.training.network import check_encoder


@dataclass(frozen=True, kw_only=True)
class AdaptationSettings:
    """What every method and baseline is run with."""

    encoder: str = defaults.ENCODER
    seed: int = defaults.SEED
    target_weight: float = defaults.TARGET_WEIGHT  # of the target's labels, in DANN and its kin
    step_cap: int | None = None  # the most steps that any one stage may take; None leaves each its own schedule
    paper: bool = False  # the paper's preprocessing and transfer stage, in place of the given source network
    skip: frozenset[str] = frozenset()  # steps of the paper's preprocessing that are switched off
    pca_on: str = defaults.PCA_ON  # source, target or both; anything else stands for a third set

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if self.target_weight < 0 or self.seed < 0 or (self.step_cap is not None and self.step_cap < 1):
            raise UserError("--target-weight and --seed must be at least 0, and --steps at least 1")

    def capped(self, steps: int) -> int:
        """`steps`, or the step cap if that is lower."""
        return steps if self.step_cap is None else min(steps, self.step_cap)

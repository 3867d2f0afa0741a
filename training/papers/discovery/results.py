"""What `experiment discovery` measures, before it is summed up for the report."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypedDict, TypeVar

import msgspec

from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.herd_scores import HerdResult


class OurOutcome(msgspec.Struct):
    """What our method finds in a pool. Its find is the candidate with most windows of the withheld class."""

    flagged: bool  # whether there is any candidate
    containment: float | None
    share: float  # of the withheld class's windows, that the find holds
    purity: float  # the share of the find that is of the withheld class


class PaperOutcome(msgspec.Struct):
    """What the paper's method finds in a pool. Its find is the free cluster.

    Each list has an entry a point: first the labelled points, then the pool.
    """

    containment: float
    share: float | None  # None for a pool without the withheld class
    purity: float
    plane: list[list[float]]  # t-SNE's two coordinates
    truth: list[int]  # in the whole data's classes
    clusters: list[int]  # likewise, with the withheld class's number for the free cluster
    labelled: int  # how many of the points


_Outcome = TypeVar("_Outcome")


class TrialAndControl(msgspec.Struct, Generic[_Outcome]):
    """A method's outcomes on a pool with the withheld class, and on the same pool without it."""

    trial: _Outcome
    control: _Outcome


@dataclass
class WithheldResult:
    """The paper's protocol, for one method and one withheld behaviour."""

    method: str
    behaviour: str
    outcomes: TrialAndControl[OurOutcome] | TrialAndControl[PaperOutcome]


class FieldTrial(TypedDict):
    """One stream with the withheld behaviour, and its control. It is a dict so that a caller can add columns."""

    variant: str
    trial: int
    hit: bool  # whether the behaviour was found
    false: int  # candidates in the control
    windows: int  # in the control


class TimedTrial(FieldTrial):
    """A field trial, with what its method costs."""

    seconds: float  # of processor time, to decide on one block


class AttributedTrial(FieldTrial):
    """A field trial, with its fold."""

    animal: str
    behaviour: str


class FieldResult(TimedTrial, AttributedTrial):
    """A field trial, with all that the report needs of it."""

    method: str


class TrialSummary(TypedDict):
    """Many field trials together, as columns of a table."""

    found: float  # the mean of `behaviours`
    false_per_10000: float
    trials: int
    control_windows: int
    behaviours: dict[str, float]  # the share of its trials in which each was found


@dataclass
class PairResult:
    """One stream with two withheld behaviours."""

    both_raised: bool  # whether each has enough windows in some candidate, perhaps the same one
    separate: bool  # whether each has a candidate of its own


@dataclass
class ReplayResult:
    """An animal's whole recording with nothing withheld, so that a candidate of labelled windows is false."""

    animal: str
    candidates: int  # of which at least half is labelled
    held: int  # labelled windows in any candidate
    known: int  # labelled windows in all
    unlabelled_candidates: list[int]  # the sizes of the other candidates


class HerdPoint(NamedTuple):
    """Totals so far, at one moment in the replay of a growing herd."""

    hours: float
    tags: int
    candidates: int
    messages: int


@dataclass
class ExperimentResults:
    """Everything that was measured. The list of a protocol that did not run is empty."""

    design: Design
    classes: list[str]
    threshold: float  # of the paper's method
    herd: list[HerdResult]
    withheld: list[WithheldResult]
    field: list[FieldResult]
    replay: list[ReplayResult]
    pairs: list[PairResult]
    growth: list[HerdPoint]

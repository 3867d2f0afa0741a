"""Every number that discovery depends on. docs/discovery.md explains the method.

Distances are in the reference's units: 1 is the typical distance to another animal's windows of the same behaviour.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DiscoverySettings:
    """Bundles are calibrated, and gateway state is stored, under these values. Users set only the budget."""

    # The reference
    reference_points: int = 600  # at most
    dimensions: int = 40  # at most, of the space in which windows are compared
    region_mass: float = 0.95  # the share of a behaviour's windows that its region holds
    region_neighbours: int = 5  # whose distance measures how dense a region is
    shift_neighbours: int = 15  # whose mean a window is compared with
    animal_shift: float = 0.3  # Another animal doing the same thing typically lies this far to one side.
    windows_to_show_class: int = 10  # An animal with fewer says nothing about how animals differ.
    # How much of each nuisance is whitened away, beside the spread within a behaviour, which counts as 1.
    animal_nuisance: float = 1.0
    size_nuisance: float = 4.0
    shrinkage: float = 0.3
    posture_weight: float = 7.0  # distance for each g of tilt, in a still animal
    still_g: float = 0.15  # Movement of this size halves that weight.

    # A tag's memory, in windows
    stride: int = 50  # from one search to the next
    focus: int = 100  # the latest ones, which the change search looks among; a multiple of the stride
    opening: int = 300  # A tag's first focus is searched again once it has sent this many.
    history: int = 350  # what thinning leaves of the older ones
    history_slack: int = 150  # Thinning is slow, so it waits for this many more.
    unusual_novelty: float = 0.9  # from which a window is kept as evidence
    unusual_kept: int = 48

    # Both searches
    seed_size: int = 12  # the neighbours that make a group to try
    seeds_tried: int = 5  # in one search
    min_members: int = 10  # of a group that is reported
    close_neighbours: int = 3  # whose distance says how well a set of points explains a window
    growth_rounds: int = 12
    link_neighbours: int = 6  # A group grows only through each window's nearest few,
    link_share: float = 0.06  # or this share of all windows, if that is more,
    links_needed: int = 2  # of which this many must be members already.
    straggler_ratio: float = 3.0  # No member lies farther out than this many times the seed's own spacing.

    # The change search
    least_background: int = 20  # windows to compare with
    own_neighbours: int = 4  # of the tag's own past, whose mean a window is compared with
    crowd: int = 10  # the neighbours among which recent windows are counted
    crowding_weight: float = 0.5  # of that count in the score, beside the log of the shift
    reference_slack: float = 1.5  # Other animals' windows are expected to lie this much farther off than a tag's own.
    member_slack: float = 1.05  # A window joins a group that explains it almost as well as the past does.
    least_share_of_shift: float = 0.25  # A member lies at least this far along its group's shift.
    posture_share: float = 0.7  # A shift with more of its length in posture may be a tag that has turned.
    familiar_ratio: float = 1.3  # A window is familiar if the past is no more than this much farther than the present.
    familiar_needed: int = 3  # on each side of a new posture

    # The far search
    scatter_weight: float = 0.5  # of a group's log scatter, which counts against its log shift
    least_scatter: float = 0.5  # Near-identical windows must not score for that alone.

    # Candidates
    open_candidates: int = 100  # Past this, the smallest is displaced.
    exemplars: int = 96  # raw windows that a candidate keeps
    sightings: int = 100
    tags_listed: int = 2000
    match_neighbours: int = 8  # of a candidate's exemplars, whose mean a window is compared with
    same_shift: float = 0.45  # Groups this close are one behaviour, whatever the reference says.
    different_shift: float = 0.9  # Groups this far apart are two, though both lie farther still from the reference,
    far_share: float = 0.55  # unless they are apart by less than this share of that distance.
    settled_slack: float = 1.25  # What a user has answered should stay answered on the next animal.
    confirming_margin: float = 0.5  # A group that scores this much too low may still confirm another tag's candidate.
    radius_quantile: float = 0.9  # A lone window joins within this quantile of the exemplars' own spacing,
    radius_slack: float = 1.2  # times this,
    joining_ratio: float = 0.9  # if it is also this much nearer to them than to the reference.
    rejudge_growth: float = 1.05  # A large candidate's exemplars change slowly, so it is judged again only this often.
    announce_growth: float = 1.5  # Messages then grow with the logarithm of a candidate's size.

    # Transitions between known behaviours
    longest_transition: int = 3  # unlabelled windows
    real_transitions: int = 150  # at most
    spliced_transitions: int = 150
    change_distance: float = 2.5  # Windows this far apart are taken for different behaviours.

    # The survey's sample
    known_windows: int = 1500  # at most, that the herd is contrasted with
    sample_windows: int = 5000
    sample_bytes: int = 4 << 20  # Long windows make the sample smaller.
    sample_block: int = 25  # consecutive windows
    least_survey_windows: int = 200
    least_other_windows: int = 50  # from tags other than the one that sent most

    # Drift
    least_gain_drift: float = 0.07
    least_tilt_drift: float = 8.0  # degrees
    tilt_misfit_left: float = 0.75  # A turn suits a tag if it leaves less than this of its postures' misfit,
    tags_tilted: float = 0.75  # and it is the herd's if it suits this share of the windows' tags.

    # Contrast
    contrast_trees: int = 20
    contrast_depth: int = 16
    least_to_split: int = 32  # windows in a node
    cuts_tried: int = 4  # at each node
    contrast_folds: int = 8  # of tags; a window is scored without its own
    contrast_prior: float = 3.0  # windows

    # The herd's space and its cells
    herd_dimensions: int = 16
    herd_shrinkage: float = 0.1
    herd_animal_nuisance: float = 10.0
    herd_posture_weight: float = 1.5
    smoothing_reach: int = 2  # windows on each side
    cells_per_class: int = 2
    spare_cells: int = 18
    least_cell_windows: int = 25  # on average
    cell_reach: float = 3.0  # times the RMS distance of a cell's windows to its centre

    # Some animals' own way of doing a known behaviour
    variant_posture_weight: float = 2.0  # distance for each g
    least_distance: float = 0.3  # A group this near the known behaviours is one of them, however common it is.
    variant_distance: float = 1.5  # One that is farther is new, whatever else its animals do.
    usual_per_member: float = 0.15  # In between, a tag counts if it has this many usual windows for each in the group,
    least_usual: int = 5  # and this many in all,
    least_beside_known: float = 0.4  # and this share of the group must come from such tags.

    # The list
    contrast_threshold: float = 0.62  # at the default budget, in a herd that is otherwise like the labelled animals
    herd_wide_share: float = 0.5  # of the contrast of the herd's median cell, which adds to the threshold
    lowest_herd_wide: float = 0.45  # A median under this counts as this.
    contrast_per_budget: float = 0.03  # The threshold falls by this for a budget e times as large.
    joining_margin: float = 0.07  # A cell this far under the threshold may join a group.
    staying_margin: float = 0.02  # A listed candidate stays until it is this far under, so that none flickers.
    one_behaviour_separation: float = 1.5  # Cells that are farther apart, for their spread, have a valley between.
    one_behaviour_share: float = 0.9  # Groups apart by less than this share of their distance from the known are one.
    odd_share: float = 0.8  # A tag is odd if this share of its windows lie in cells of which it has this share.
    lead_windows_scored: int = 32
    # A lead is evidence already, so it may be this far under the threshold.
    lead_margin: Mapping[str, float] = field(default_factory=lambda: {"change": 0.08, "far": 0.0})
    same_group_share: float = 0.7  # of an earlier candidate's exemplars, that make a group the same behaviour
    most_listed: int = 8

    # Calibration
    change_budget_share: float = 0.75  # of the false candidates; the far search has the rest
    most_folds: int = 8
    windows_to_know_class: int = 20  # A class with fewer in a fold's reference really is new to it.
    # False candidates come early in a tag's life and then level off, so a short recording stands for this many windows.
    nominal_windows: int = 2500
    shuffled_bout: int = 4  # windows
    lowest_change_score: float = -0.5  # that calibration notes
    lowest_far_score: float = -1.0
    groups_per_stream: int = 30  # the best, among which distinct ones are sought
    scores_kept: int = 200
    tail_scale: float = 0.1  # Beyond the highest false score, this much more cuts the rate by e.
    uncalibrated_threshold: float = 0.6


SETTINGS = DiscoverySettings()

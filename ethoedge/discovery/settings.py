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
    history: int = 250  # what thinning leaves of the older ones
    history_slack: int = 100  # Thinning is slow, so it waits for this many more.
    unusual_novelty: float = 0.9  # from which a window is kept as evidence
    unusual_kept: int = 48
    # Past this many tags, the herd is evidence enough and each tag keeps less: no more than this many openings wait,
    large_herd: int = 250
    unusual_kept_in_large_herd: int = 20  # and a tag keeps only this many unusual windows from search to search.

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
    longest_passing: int = 4  # windows of a group, between two known behaviours
    most_in_passing: float = 0.5  # A group with more of its windows there is a change of behaviour.
    real_transitions: int = 150  # at most
    spliced_transitions: int = 150
    change_distance: float = 2.5  # Windows this far apart are taken for different behaviours.

    # The survey's sample
    known_windows: int = 1500  # at most, that the herd is contrasted with
    unlabelled_windows: int = 1000  # at most, of the training animals
    least_unlabelled_windows: int = 30
    sample_windows: int = 5000
    sample_bytes: int = 4 << 20  # Long windows make the sample smaller.
    sample_block: int = 25  # consecutive windows
    least_survey_windows: int = 100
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
    herd_dimensions: int = 24
    herd_shrinkage: float = 0.1
    herd_animal_nuisance: float = 10.0
    herd_posture_weight: float = 1.5
    smoothing_reach: int = 2  # windows on each side
    cells: int = 100
    least_cell_windows: int = 15  # on average
    cell_contrast_weight: float = 8.0  # the distance between no contrast and all
    cell_reach: float = 3.0  # times the RMS distance of a cell's windows to its centre
    bout_growth: int = 3  # windows at each end
    largest_group_share: float = 0.7  # of the sample

    # A group's score: the weight of each sign that it is new
    herd_weight: float = 0.7
    unlabelled_weight: float = 2.0
    shift_weight: float = 0.22
    bout_weight: float = 0.7
    tags_weight: float = 0.06
    variant_weight: float = 0.4
    ordinary_score: float = 0.48  # Most groups of known windows score less.
    usual_known_contrast: float = 0.3  # Known windows count towards their own contrast, which is therefore under 0.5.
    tag_prior: float = 20.0  # windows of even contrast, added to a tag's own
    known_neighbours: int = 10  # whose mean a window is compared with
    full_bout_share: float = 0.7  # Bouts of three or four windows are long enough; changes of behaviour are shorter.
    usual_per_member: float = 0.1  # A tag also does the known behaviour if it has this many for each group window,
    least_usual: int = 3  # and this many in all.
    usual_share_of_shift: float = 0.4  # A window that lies farther along the group's shift is not the usual way.
    enough_tags: int = 8
    enough_windows: int = 1000
    lone_margin: float = 0.25  # With no other animal, a group must score this much more.
    # A lead is evidence already, and gains this much.
    lead_margin: Mapping[str, float] = field(default_factory=lambda: {"change": 0.15, "far": 0.05})
    lead_windows_scored: int = 32

    # The list
    strength_needed: float = 2.0  # at the default budget; a budget four times as large halves it
    staying_share: float = 0.8  # of that, on which a listed candidate stays, so that none flickers
    one_behaviour_share: float = 0.8  # Groups apart by less than this share of their distance from the known are one.
    one_behaviour_separation: float = 1.5  # Groups that are farther apart, for their spread, have a valley between.
    odd_ratio: float = 2.0  # of a tag's distance from the rest of the herd, to the usual tag's
    # A group's edges move from survey to survey, so it needs only this share of a candidate's exemplars to keep its id.
    same_candidate_share: float = 0.2
    lead_in_group_share: float = 0.7  # of a lead's exemplars, for a group to take it over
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

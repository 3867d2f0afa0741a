"""Discovery over a herd, for files and for the gateway: the short list that the survey and the tags' searches make."""

import math
from collections.abc import Sequence

import numpy as np

from ethoedge.core import defaults
from ethoedge.discovery.calibration import Calibration
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.drift import Drift
from ethoedge.discovery.herd_map import NO_GROUP, HerdMap
from ethoedge.discovery.records import record_type
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.sample import HerdSample, SampledWindows
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.discovery.survey import Survey, SurveyVerdict, survey_herd
from ethoedge.discovery.tag_searches import CandidateGrowth, TagSearches
from ethoedge.discovery.transitions import lie_at_changes
from ethoedge.signals.faults import lies_dead_still
from ethoedge.signals.spec import SignalSpec


class HerdDiscovery:
    """Turns the windows of any number of tags into a short list of candidates.

    Each tag is searched on its own as its windows come, and what those searches find are leads. Now and then a survey
    of the whole herd finds the common behaviours, and says which leads are worth listing.

    Args:
        spec: The windows' signal.
        reference: The known behaviours, taught ones included.
        names: The behaviours' names, by class number.
        calibration: Gives the tags' searches their thresholds.
        budget: The false candidates allowed per 10,000 windows; None for the calibration's own.
        settled: The (windows, descriptors) of each group that a user has named or dismissed.
        untaught: The reference as it was before those lessons, if it differs.

    Attributes:
        searches: The tags' own, which hold the leads.
        sample: What the next survey will look at.
        surveyed: The candidates that surveys have found, by id. Those no longer listed keep their ids for later.
        drift: As the latest survey found it.
    """

    def __init__(
        self,
        spec: SignalSpec,
        reference: Reference,
        names: Sequence[str],
        calibration: Calibration,
        budget: float | None = None,
        settled: Sequence[np.ndarray] = (),
        untaught: Reference | None = None,
    ) -> None:
        self.spec = spec
        self.reference = reference
        self.searches = TagSearches(spec, reference, names, calibration.thresholds(budget), settled, untaught)
        leniency = (calibration.budget if budget is None else budget) / defaults.FALSE_CANDIDATES
        self._strength_needed = SETTINGS.strength_needed / math.sqrt(leniency)
        self.sample = HerdSample(record_type(spec))
        self.surveyed: dict[str, Candidate] = {}
        self.drift = Drift()
        self._map: HerdMap | None = None
        self._by_group: dict[int, Candidate] = {}  # the listed ones, by their number in the map
        self._seen_at_survey = 0

    @property
    def candidates(self) -> list[Candidate]:
        """The listed ones, likeliest first."""
        everything = [*self.surveyed.values(), *self.searches.candidates.values()]
        return sorted((found for found in everything if found.listed), key=lambda found: found.rank)

    @property
    def can_survey(self) -> bool:
        """Whether there are enough windows for a survey. Until then, every lead is listed."""
        return self.sample.seen >= SETTINGS.least_survey_windows

    @property
    def unsurveyed_share(self) -> float:
        """Of all the windows so far, those that came after the latest survey began."""
        return 1 - self._seen_at_survey / max(self.sample.seen, 1)

    @property
    def unsurveyed_windows(self) -> int:
        """The same, as a count."""
        return self.sample.seen - self._seen_at_survey

    def adopt(self, candidate: Candidate) -> None:
        """Carry on with a stored `candidate`, and judge it against this reference."""
        if candidate.found_by == "survey":
            self.searches.judge(candidate)
            self.surveyed[candidate.id] = candidate
        else:
            self.searches.adopt(candidate)

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]:
        """Take the `records` of the next sound windows of `tag`, in time order."""
        return self._noted(self.searches.observe(tag, records, before_search=self._take_stride))

    def finish(self, tag: str) -> list[CandidateGrowth]:
        """Judge what `tag` has sent so far, without waiting for more."""
        return self._noted(self.searches.finish(tag, before_search=self._take_stride))

    def release(self, tag: str) -> list[CandidateGrowth]:
        """Finish with `tag`, and forget what its own searches had learnt."""
        grown = self.finish(tag)
        self.searches.forget(tag)
        return grown

    def sort_into_candidates(self, records: np.ndarray) -> list[tuple[Candidate, np.ndarray]]:
        """Each surveyed candidate that any of one tag's consecutive `records` are in, with a mask of those."""
        if self._map is None or not self._by_group or not len(records):
            return []
        numbers = self._map.groups_in_stream(records)
        present = [number for number in np.unique(numbers).tolist() if number in self._by_group]
        return [(self._by_group[number], numbers == number) for number in present]

    def note_time_share(self, candidate: Candidate) -> None:
        """Work out how much of their time the tags that show `candidate` spend on it."""
        windows = sum(self.sample.windows_by_tag.get(tag, 0) for tag in candidate.tags)
        if windows:
            candidate.time_share = round(min(1.0, sum(candidate.tags.values()) / windows), 4)

    def _take_stride(self, tag: str, fresh: np.ndarray) -> list[CandidateGrowth]:
        """Sample the windows. The tag's own searches pass over transitions, and what joins a surveyed candidate."""
        if not len(fresh):
            return []
        self.sample.add(tag, fresh)
        fresh["claimed"] |= lie_at_changes(self.reference.embed_with_posture(fresh["descriptors"]))
        grown = []
        for candidate, rows in self.sort_into_candidates(fresh):
            fresh["claimed"] |= rows
            candidate.add(tag, self.searches.animals.get(tag), fresh[rows])
            grown.append(CandidateGrowth(candidate, tag, fresh[rows]))
        return grown

    def _noted(self, grown: list[CandidateGrowth]) -> list[CandidateGrowth]:
        for growth in grown:
            candidate = growth.candidate
            is_new = candidate.size == len(growth.members)
            if is_new and self.can_survey:
                candidate.listed = False  # until a survey has judged it
        return grown

    def survey(self) -> Steps[None]:
        """Survey the herd, and make the list afresh. Windows may be observed between steps. See `can_survey`."""
        self._seen_at_survey = self.sample.seen
        sample = self.sample.windows()
        leads = list(self.searches.candidates.values())
        least_strength = self._strength_needed * SETTINGS.staying_share
        survey = yield from survey_herd(self.spec, self.reference, sample, leads, least_strength)

        found: dict[int, Candidate] = {}
        for number, (rows, verdict) in enumerate(zip(survey.group_rows, survey.group_verdicts)):
            if self._could_be_new(sample, rows):
                found[number] = self._candidate_from(sample, rows, verdict)
            yield
        homes: dict[str, int] = {}
        for earlier in [*self.surveyed.values(), *leads]:
            share = SETTINGS.same_candidate_share if earlier.found_by == "survey" else SETTINGS.lead_in_group_share
            homes[earlier.id] = survey.herd_map.home_of(earlier.exemplars, share)
            yield
        self._make_list(survey, found, homes, leads)
        drift = survey.herd_map.drift
        self.drift = drift if sample.is_herd else Drift(gain=drift.gain)  # Any one collar sits at an angle of its own.

    def _is_enough(self, verdict: SurveyVerdict, was_listed: bool) -> bool:
        return verdict.strength > self._strength_needed * (SETTINGS.staying_share if was_listed else 1)

    def _could_be_new(self, sample: SampledWindows, rows: np.ndarray) -> bool:
        if len(rows) < SETTINGS.min_members:
            return False
        descriptors = sample.records["descriptors"][rows[:: len(rows) // SETTINGS.exemplars + 1]]
        return not lies_dead_still(descriptors) and not self.searches.is_settled(descriptors)

    def _candidate_from(self, sample: SampledWindows, rows: np.ndarray, verdict: SurveyVerdict) -> Candidate:
        """Where the sample is not all the windows, the candidate's counts are scaled up to them."""
        members = sample.records[rows]
        tag_numbers = sample.tag_numbers[rows]
        candidate = Candidate.open(self.spec, sample.tags[tag_numbers[0]], members)
        candidate.found_by = "survey"
        _note_verdict(candidate, verdict)
        by_tag = {sample.tags[number]: members[tag_numbers == number] for number in np.unique(tag_numbers)}
        candidate.fill(by_tag, self.searches.animals)
        candidate.size = round(candidate.size / sample.share)
        candidate.tags = {tag: round(count / sample.share) for tag, count in candidate.tags.items()}
        self.searches.judge(candidate)
        return candidate

    def _make_list(
        self, survey: Survey, found: dict[int, Candidate], homes: dict[str, int], leads: list[Candidate]
    ) -> None:
        """`homes` gives the group that each earlier candidate and lead now lies in, if any."""
        self._map = survey.herd_map
        self._by_group = {}
        earlier = sorted([*self.surveyed.values(), *leads], key=lambda old: (not old.listed, -old.announced_size))
        was_listed = {old.id for old in earlier if old.listed and old.revision}
        for old in self.surveyed.values():
            old.listed = False

        for number, candidate in found.items():
            forerunners = [old for old in earlier if homes.get(old.id) == number]
            stays = any(old.id in was_listed for old in forerunners)
            if not self._is_enough(survey.group_verdicts[number], was_listed=stays):
                continue
            if forerunners:
                candidate.succeed(forerunners[0])
            for old in forerunners:
                self.surveyed.pop(old.id, None)
                self.searches.remove(old.id)
            self.surveyed[candidate.id] = candidate
            self._by_group[number] = candidate

        for lead, verdict in zip(leads, survey.lead_verdicts):
            _note_verdict(lead, verdict)
            home = homes[lead.id]
            in_answered_group = home != NO_GROUP and home not in found
            lead.listed = self._is_enough(verdict, lead.id in was_listed) and not in_answered_group
        for candidate in self.candidates[SETTINGS.most_listed :]:
            candidate.listed = False
        self._by_group = {number: candidate for number, candidate in self._by_group.items() if candidate.listed}

        unlisted = [old for old in self.surveyed.values() if not old.listed]
        for old in unlisted[: -SETTINGS.most_listed]:
            del self.surveyed[old.id]


def _note_verdict(candidate: Candidate, verdict: SurveyVerdict) -> None:
    candidate.strength = round(float(verdict.strength), 3)
    candidate.contrast = None if verdict.contrast is None else round(verdict.contrast, 3)

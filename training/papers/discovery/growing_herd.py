"""How candidates and messages grow as more and more tags report to one gateway."""

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import run_to_end
from ethoedge.training.papers.discovery.our_method import fit_our_method
from ethoedge.training.papers.discovery.results import HerdPoint

_PASSES = 5  # The report's text names this number.
_SURVEY_SHARE = 0.2  # As on a gateway, the herd is surveyed again once this share of its windows is new.
_SECONDS_PER_HOUR = 3600


def observe_as_gateway(discovery: HerdDiscovery, tag: str, records: np.ndarray) -> list[str]:
    """Give `discovery` the next `records` of `tag`, survey if that is due, and return the ids worth a message."""
    discovery.observe(tag, records)
    if discovery.can_survey and discovery.unsurveyed_share >= _SURVEY_SHARE:
        run_to_end(discovery.survey())
    return [candidate.id for candidate in discovery.candidates if candidate.announce()]


def grow_herd(data: WindowSet, budget: float) -> list[HerdPoint]:
    """Fit our method on half the animals, and replay the others again and again, each time as a new tag.

    Args:
        data: All the animals.
        budget: False candidates per 10,000 windows.
    """
    animals = np.unique(data.animal)
    known_animals = animals[::2]
    replayed_animals = animals[1::2]
    start = fit_our_method(data[np.isin(data.animal, known_animals)], budget)
    discovery = start()
    rng = np.random.default_rng(0)
    points = []
    hours = 0.0
    messages = 0
    for tag, animal in enumerate(np.tile(replayed_animals, _PASSES), start=1):
        records = as_records(data.spec, discovery.reference, data.values[data.animal == animal])
        from_another_start = np.roll(records, rng.integers(len(records)))
        for part in np.array_split(from_another_start, max(1, len(records) // SETTINGS.stride)):
            messages += len(observe_as_gateway(discovery, str(tag), part))
            hours += len(part) * data.spec.seconds / _SECONDS_PER_HOUR
            points.append(
                HerdPoint(hours=round(hours, 3), tags=tag, candidates=len(discovery.candidates), messages=messages)
            )
    return points

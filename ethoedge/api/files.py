"""Looking at recordings, and applying a bundle to them."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ethoedge.analysis.discovering import discover_in_files
from ethoedge.analysis.inspecting import Inspection, inspect_study
from ethoedge.analysis.results import ClassifySummary, classify_files
from ethoedge.api.bundles import BundleLike, CandidateSource, as_bundle
from ethoedge.api.verbs import protect_inputs, verb
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.discovery.findings import Findings
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.tag_searches import DiscoveryMethod
from ethoedge.edge.candidate_sources import gather
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.finding import Data, find_files
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import read_study
from ethoedge.reports.label_plot import plot_labels
from ethoedge.reports.review import review_page

_DEFAULT_READ = ReadOptions()
_PLOT_ENDINGS = (".png", ".svg", ".pdf")


@verb("inspect")
def inspect(data: Data, *, plot: Path | str | None = None, read: ReadOptions = _DEFAULT_READ) -> Inspection:
    """Say what recordings hold: their animals, rate, gaps, units and labels. Do this first with any new data.

    Args:
        data: The recordings: a file, a folder, a pattern such as "tags/*.csv", or a list of these.
        plot: A .png, .svg or .pdf file in which to draw the labels over the signal. It shows whether annotations
            made from video are in step with the tag.
        read: What the files do not say themselves, such as their units, time zone and annotations.

    Returns:
        A summary, with `rate_hz`, `samples`, `animals`, `labels` (samples by name), `by_animal`, the columns that
        were `used` and `unused`, and `notes`. Its `units_problem` is None unless the values cannot be in g and deg/s.
    """
    if plot is not None and Path(plot).suffix.lower() not in _PLOT_ENDINGS:
        raise UserError("--plot takes a .png, .svg or .pdf file")
    files = find_files(data, read)
    protect_inputs(plot, *files, *read.side_tables)
    study = read_study(files, read)
    if plot is not None:
        plot_labels(study, Path(plot))
    return inspect_study(study)


@verb("classify")
def classify(
    bundle: BundleLike,
    data: Data,
    out: Path | str,
    *,
    bouts: Path | str | None = None,
    budget: Path | str | None = None,
    movebank: Path | str | None = None,
    local_time: str | None = None,
    cluster: str | None = None,
    read: ReadOptions = _DEFAULT_READ,
) -> ClassifySummary:
    """Say what each animal was doing in each window of its recordings, and write that as tables.

    Each table may be a .csv, .csv.gz or .parquet file. Times keep the input's form, with dates in UTC.

    Args:
        bundle: What `export_bundle` or `teach` returned, or its file.
        data: The recordings: a file, a folder, a pattern such as "tags/*.csv", or a list of these. They may be
            larger than memory.
        out: The table with a row a window: animal, recording, start, end, behaviour, confidence and novelty. The
            behaviour is empty where the sensor is at fault.
        bouts: A table to write too, with a row for each unbroken run of one behaviour.
        budget: A time budget to write too: the seconds and the share of each behaviour, by animal and day.
        movebank: A table to write too, with Movebank's annotation columns. The recordings must have dates.
        local_time: The time zone in which the budget's days begin and end, such as "Europe/Amsterdam". None takes
            `read.timezone`.
        cluster: The address of a Dask scheduler to spread the files over. None uses this machine's cores.
        read: What the files do not say themselves, such as their units and time zone.

    Returns:
        Counts of `windows`, by `behaviours` and by sensor `faults`, with the `files` written and any `notes`.
    """
    tables = {"windows": out, "bouts": bouts, "budget": budget, "movebank": movebank}
    outputs = {name: Path(path) for name, path in tables.items() if path is not None}
    files = find_files(data, read)
    for path in outputs.values():
        protect_inputs(path, bundle, *files, *read.side_tables)
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise UserError("two outputs have the same name")
    day_zone = local_time or read.timezone
    return classify_files(as_bundle(bundle), files, read, outputs, day_zone, cluster)


@verb("discover")
def discover(
    bundle: BundleLike,
    data: Data,
    out: Path | str | None = None,
    *,
    method: str = defaults.DISCOVERY_METHOD,
    false_candidates: float | None = None,
    model: Path | str | None = None,
    cluster: str | None = None,
    read: ReadOptions = _DEFAULT_READ,
) -> Findings:
    """Find candidates: groups of windows that are like each other, and unlike the behaviours that a bundle knows.

    Look at them with `review`, and then name or dismiss each with `teach`.

    Args:
        bundle: What `export_bundle` or `teach` returned, or its file.
        data: The recordings: a file, a folder, a pattern such as "tags/*.csv", or a list of these. They need no labels.
        out: A .json file in which to save the findings for `review` and `teach`. With None, they are only returned.
        method: "ours" is the search that a gateway runs. "paper" is the published method, for comparison; it is far
            slower, and needs the [train] extra.
        false_candidates: For "ours": the budget of false alarms. In one animal, it is how many to allow in 10,000
            windows; in a herd, the default gives about one in all. A larger budget finds more real behaviours too.
            None keeps the budget that the bundle was exported with.
        model: For "paper": the folder of the bundle's model, whose sample gives it more known windows than the
            bundle's few examples.
        cluster: The address of a Dask scheduler to spread the files over. None uses this machine's cores.
        read: What the files do not say themselves, such as their units and time zone.

    Returns:
        The number of `windows` searched, and the `candidates`, likeliest first. Each has an `id`, the `nearest` known
        behaviour, its `animals`, `bouts` and `time_share`, its `members` (the animal, recording and start of each
        window), and a `containment` that is near 0 where it moves like nothing known. `too_little_data` says when
        an empty list means nothing, and `drift` when the herd's tags differ from the labelled animals'.
    """
    files = find_files(data, read)
    protect_inputs(out, bundle, model, *files, *read.side_tables)
    bundle = as_bundle(bundle)
    search = _discovery_method(method, bundle, false_candidates, model)
    findings = discover_in_files(bundle, files, read, search, method, cluster)
    if out is not None:
        with atomic_file(Path(out)) as scratch:
            scratch.write_bytes(msgspec.json.encode(findings))
    return findings


def _discovery_method(
    name: str, bundle: Bundle, false_candidates: float | None, model: Path | str | None
) -> HerdDiscovery | DiscoveryMethod:
    if name == "ours":
        return bundle.discovery(false_candidates)
    if name == "paper":
        from ethoedge.training.model import load_model
        from ethoedge.training.papers.discovery.method import BlockwiseDiscovery

        return BlockwiseDiscovery.for_bundle(bundle, load_model(model) if model else None)
    raise UserError(f"unknown method {name!r}; choose ours or paper")


@verb("review")
def review(
    bundle: BundleLike,
    sources: CandidateSource | Sequence[CandidateSource],
    out: Path | str,
    *,
    broker: dict | None = None,
) -> int:
    """Write a web page that shows each candidate beside the known behaviours, with the times at which it was seen.

    Args:
        bundle: The bundle to judge the candidates against, or its file.
        sources: Where the candidates are: what `discover` returned or saved, a gateway's state folder, a broker's URL
            such as "mqtt://HOST:1883", or a list of these.
        out: The .html file to write. It holds its own pictures, so it can be sent by email.
        broker: Where a source is a URL that needs them, the keys of a gateway's [broker] table, such as
            `{"ca_file": "ca.pem", "username": "me"}`.

    Returns:
        The number of behaviours on the page. Candidates that are alike, as from two gateways, count as one.
    """
    listed = [sources] if isinstance(sources, CandidateSource) else list(sources)
    protect_inputs(out, bundle, *listed)
    # The page gives `teach` commands to copy, which need the bundle's file.
    name_in_commands = str(bundle) if isinstance(bundle, Path | str) else "BUNDLE"
    bundle = as_bundle(bundle)
    offered = [candidate for source in listed for candidate in gather(source, bundle, broker)]
    page, behaviours = review_page(bundle, offered, name_in_commands)
    with atomic_file(Path(out)) as scratch:
        scratch.write_text(page, "utf-8")
    return behaviours

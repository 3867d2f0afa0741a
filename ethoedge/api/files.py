"""Looking at recordings, and applying a bundle to them."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ethoedge.analysis.discovering import discover_in_files
from ethoedge.analysis.inspecting import Inspection, inspect_study
from ethoedge.analysis.results import ClassifySummary, classify_files
from ethoedge.api.bundles import BundleLike, as_bundle
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file, refuse_overwriting
from ethoedge.core.progress import showing_progress
from ethoedge.discovery.findings import Findings
from ethoedge.discovery.herd import DiscoveryMethod
from ethoedge.edge.candidate_sources import gather
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data, find_files, read_study
from ethoedge.reports.label_plot import plot_labels
from ethoedge.reports.review import review_page

_DEFAULT = ReadOptions()


def _guard(out: Path | str | None, *inputs: object) -> None:
    if out is not None:
        refuse_overwriting(Path(out), [Path(entry) for entry in inputs if isinstance(entry, Path | str)])


@showing_progress()
def inspect(data: Data, *, plot: Path | str | None = None, read: ReadOptions = _DEFAULT) -> Inspection:
    """Animals, rate, gaps, units and labels. `plot` is an image file for the labels over the signal."""
    if plot is not None and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError("--plot takes a .png, .svg or .pdf file")
    study = read_study(data, read)
    if plot is not None:
        plot_labels(study, Path(plot))
    return inspect_study(study)


@showing_progress()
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
    read: ReadOptions = _DEFAULT,
) -> ClassifySummary:
    """Write a row a window to `out`, and the other tables if named. The budget's days are in the zone `local_time`."""
    named = {"windows": out, "bouts": bouts, "budget": budget, "movebank": movebank}
    outputs = {name: Path(path) for name, path in named.items() if path is not None}
    for path in outputs.values():
        _guard(path, bundle)
    return classify_files(as_bundle(bundle), data, read, outputs, local_time or read.timezone, cluster)


@showing_progress()
def discover(
    bundle: BundleLike,
    data: Data,
    out: Path | str | None = None,
    *,
    method: str = "ours",
    false_candidates: float | None = None,
    model: Path | str | None = None,
    cluster: str | None = None,
    read: ReadOptions = _DEFAULT,
) -> Findings:
    """Candidate behaviours. `model` gives the paper's method all the known windows, not just the bundle's examples."""
    _guard(out, bundle, *find_files(data, read))
    bundle = as_bundle(bundle)
    searcher: DiscoveryMethod
    if method == "paper":
        from ethoedge.training.model import load_model
        from ethoedge.training.papers.discovery.method import BlockwiseDiscovery

        searcher = BlockwiseDiscovery.for_bundle(bundle, load_model(model) if model else None)
    elif method == "ours":
        searcher = bundle.discovery(false_candidates)
    else:
        raise UserError(f"unknown method {method!r}; choose ours or paper")
    findings = discover_in_files(bundle, data, read, searcher, method, cluster)
    if out is not None:
        with atomic_file(Path(out)) as scratch:
            scratch.write_bytes(msgspec.json.encode(findings))
    return findings


@showing_progress()
def review(
    bundle: BundleLike,
    sources: Findings | Path | str | Sequence[Findings | Path | str],
    out: Path | str,
    *,
    broker: dict | None = None,
) -> int:
    """Write one self-contained page, and return the number of behaviours on it."""
    listed = [sources] if isinstance(sources, Findings | Path | str) else list(sources)
    _guard(out, bundle, *listed)
    loaded = as_bundle(bundle)
    offered = [found for source in listed for found in gather(source, loaded, broker)]
    page, count = review_page(loaded, offered, str(bundle) if isinstance(bundle, Path | str) else "BUNDLE")
    with atomic_file(Path(out)) as scratch:
        scratch.write_text(page, "utf-8")
    return count

"""Looking at recordings, and applying a bundle to them."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from .analysis.discovering import discover_in_files
from .analysis.inspecting import Inspection, inspect_study
from .analysis.label_plot import plot_labels
from .analysis.results import Classified, classify_files
from .analysis.review import review_page
from .bundles import BundleLike, as_bundle
from .core.discovery import Searcher
from .core.errors import UserError
from .core.files import atomic_file, refuse_overwriting
from .core.findings import Findings
from .core.progress import showing_progress
from .edge.gathering import gather
from .recordings.options import ReadOptions
from .recordings.study import Data, find_files, read_study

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
) -> Classified:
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
    searcher: Searcher
    if method == "paper":
        from .training.experiments.paper_method import BlockwiseDiscovery
        from .training.model import load_model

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

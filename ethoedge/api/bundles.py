"""Making and teaching bundles."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.progress import showing_progress
from ethoedge.discovery.findings import Findings
from ethoedge.edge.candidate_sources import gather
from ethoedge.inference import teaching
from ethoedge.inference.bundle import Bundle, load_bundle

if TYPE_CHECKING:
    from ethoedge.training.model import Model

BundleLike = Bundle | Path | str


def as_bundle(bundle: BundleLike) -> Bundle:
    return bundle if isinstance(bundle, Bundle) else load_bundle(bundle)


def _saved(bundle: Bundle, out: Path | str | None) -> Bundle:
    if out is not None:
        bundle.save(Path(out))
    return bundle


@showing_progress()
def export_bundle(
    model: "Model | Path | str",
    out: Path | str | None = None,
    *,
    formats: Sequence[str] = ("onnx",),
    precision: str = "int8",
    false_candidates: float = defaults.FALSE_CANDIDATES,
    taught_from: BundleLike | None = None,
    loose: Path | str | None = None,
) -> Bundle:
    """Quantize, verify and calibrate a model. `taught_from` carries over what an earlier bundle was taught.

    `false_candidates` is the budget per 10,000 windows of a new tag. `loose` is a folder for the bare network files.
    """
    from ethoedge.export import bundling
    from ethoedge.training.model import Model, load_model

    earlier = as_bundle(taught_from) if taught_from is not None else None
    bundle = bundling.export_bundle(
        model if isinstance(model, Model) else load_model(model), formats, precision, false_candidates
    )
    bundle = _saved(teaching.carry_lessons(earlier, bundle) if earlier else bundle, out)
    if loose is not None:
        described = {name: getattr(bundle.manifest, name) for name in ("signal", "classes", "multi_label", "inputs")}
        files = {f"network.{kind}": network for kind, network in bundle.networks.items()}
        for name, data in (files | {"inputs.json": msgspec.json.format(msgspec.json.encode(described))}).items():
            with atomic_file(Path(loose, name)) as scratch:
                scratch.write_bytes(data)
    return bundle


def teach(
    bundle: BundleLike,
    candidate: str,
    source: Findings | Path | str,
    name: str | None,
    out: Path | str | None = None,
    *,
    broker: dict | None = None,
) -> Bundle:
    """Make a candidate the behaviour `name`, new or known, or dismiss it with None.

    `source` is what `discover` returned or saved, a gateway's state folder, or a broker's URL.
    """
    if name is not None and not name.strip():
        raise UserError("the name is empty; give one, or dismiss the candidate")
    bundle = as_bundle(bundle)
    offered = gather(source, bundle, broker, archived=True)
    return _saved(teaching.teach(bundle, candidate, offered, (name or "").strip()), out)


def undo(bundle: BundleLike, candidate: str, out: Path | str | None = None) -> Bundle:
    """Take back what was taught for a candidate, or under a name."""
    return _saved(teaching.undo(as_bundle(bundle), candidate), out)

"""Making and teaching bundles. Teaching works on a plain install."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ethoedge.api.verbs import protect_inputs, verb
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.discovery.findings import Findings
from ethoedge.edge.candidate_sources import gather
from ethoedge.inference import teaching
from ethoedge.inference.bundle import Bundle, load_bundle

if TYPE_CHECKING:
    from ethoedge.training.model import Model

BundleLike = Bundle | Path | str
CandidateSource = Findings | Path | str


def as_bundle(bundle: BundleLike) -> Bundle:
    """`bundle` itself, or the bundle in the file that it names."""
    return bundle if isinstance(bundle, Bundle) else load_bundle(bundle)


@verb("export")
def export_bundle(
    model: "Model | Path | str",
    out: Path | str | None = None,
    *,
    formats: Sequence[str] = defaults.EXPORT_FORMATS,
    precision: str = defaults.PRECISION,
    false_candidates: float = defaults.FALSE_CANDIDATES,
    taught_from: BundleLike | None = None,
    loose: Path | str | None = None,
) -> Bundle:
    """Turn a model into a bundle: the one file that `classify`, `discover` and a gateway need.

    The network is converted, made smaller, and checked against the model. If it does not pass, nothing is written.

    Args:
        model: What `train` or `adapt` returned, or the folder that it wrote.
        out: The bundle file to write, such as "herd.eeb". With None, the bundle is only returned.
        formats: A list of "onnx", "tflite" or both. A gateway on 32-bit Arm needs "tflite", which takes the [tflite]
            extra to make.
        precision: "int8" stores the weights in about a quarter of the space; "float32" leaves them as they are.
        false_candidates: How many false alarms of a new behaviour to allow in 10,000 windows of a new tag. A larger
            budget finds more real behaviours too, and leaves you more to dismiss.
        taught_from: An earlier bundle, or its file, whose named and dismissed candidates to carry over.
        loose: A folder in which to write the bare networks too, with an `inputs.json` that describes them, for use
            in other programs.

    Returns:
        The bundle. Its `manifest.networks` says what quantizing cost.
    """
    from ethoedge.export import bundling
    from ethoedge.training.model import Model, load_model

    protect_inputs(out, model)
    earlier = None if taught_from is None else as_bundle(taught_from)
    if not isinstance(model, Model):
        model = load_model(model)
    bundle = bundling.export_bundle(model, formats, precision, false_candidates)
    if earlier is not None:
        bundle = teaching.carry_lessons(earlier, bundle)
    _save(bundle, out)
    if loose is not None:
        _write_loose_files(bundle, Path(loose))
    return bundle


def teach(
    bundle: BundleLike,
    candidate: str,
    source: CandidateSource,
    name: str | None,
    out: Path | str | None = None,
    *,
    broker: dict | None = None,
) -> Bundle:
    """Give a candidate a name, or dismiss it, with no retraining. Either way it is not raised again.

    Args:
        bundle: A bundle, or its file. It is left as it is, unless `out` is the same file.
        candidate: The candidate's `id`, as `discover` and the review page give it.
        source: Where the candidate is: what `discover` returned or saved, a gateway's state folder, or a broker's
            URL such as "mqtt://HOST:1883".
        name: The name of a new behaviour, or of a known one that the candidate is a form of. None dismisses it.
        out: The bundle file to write. With None, the bundle is only returned.
        broker: Where `source` is a URL that needs them, the keys of a gateway's [broker] table, such as
            `{"ca_file": "ca.pem", "username": "me"}`.

    Returns:
        A new bundle, which knows all that the old one did.
    """
    if name is not None and not name.strip():
        raise UserError("the name is empty; give one, or dismiss the candidate")
    protect_inputs(out, source)
    bundle = as_bundle(bundle)
    offered = gather(source, bundle, broker, archived=True)
    lesson_name = "" if name is None else name.strip()  # A lesson with no name dismisses.
    taught = teaching.teach(bundle, candidate, offered, lesson_name)
    _save(taught, out)
    return taught


def undo(bundle: BundleLike, candidate: str, out: Path | str | None = None) -> Bundle:
    """Take back what `teach` did.

    Args:
        bundle: A taught bundle, or its file. It is left as it is, unless `out` is the same file.
        candidate: The `id` of a named or dismissed candidate. Or a name, to take back every candidate given it.
        out: The bundle file to write. With None, the bundle is only returned.

    Returns:
        A new bundle, without those lessons.
    """
    protect_inputs(out)
    untaught = teaching.undo(as_bundle(bundle), candidate)
    _save(untaught, out)
    return untaught


def _save(bundle: Bundle, out: Path | str | None) -> None:
    if out is not None:
        bundle.save(Path(out))


def _write_loose_files(bundle: Bundle, folder: Path) -> None:
    manifest = bundle.manifest
    description = {
        "signal": manifest.signal,
        "classes": manifest.classes,
        "multi_label": manifest.multi_label,
        "inputs": manifest.inputs,
    }
    files = {f"network.{kind}": network for kind, network in bundle.networks.items()}
    files["inputs.json"] = msgspec.json.format(msgspec.json.encode(description))
    for name, content in files.items():
        with atomic_file(folder / name) as scratch:
            scratch.write_bytes(content)

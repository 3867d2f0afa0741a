"""export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ethoedge.cli import output
from ethoedge.cli.options import FALSE_CANDIDATES_HELP, Json, ModelPath
from ethoedge.core import defaults
from ethoedge.core.progress import showing_progress, task

if TYPE_CHECKING:
    from ethoedge.inference.bundle import Bundle

_FORMAT_HELP = f"Give it twice for both. [default: {','.join(defaults.EXPORT_FORMATS)}]"


def export(
    model: ModelPath,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle file to write.")],
    formats: Annotated[list[str] | None, Option("--format", metavar="onnx|tflite", help=_FORMAT_HELP)] = None,
    precision: Annotated[str, Option(metavar="int8|float32")] = defaults.PRECISION,
    false_candidates: Annotated[float, Option(help=FALSE_CANDIDATES_HELP)] = defaults.FALSE_CANDIDATES,
    taught_from: Annotated[
        Path | None, Option(metavar="BUNDLE", help="Carry over what that bundle was taught.")
    ] = None,
    loose: Annotated[Path | None, Option(metavar="DIR", help="Also write the bare network files here.")] = None,
    json: Json = False,
) -> None:
    """Quantize a model, verify it, and write a bundle for the gateway."""
    from ethoedge.api.bundles import export_bundle

    # One --format may hold a comma list.
    listed = [name for given in formats or defaults.EXPORT_FORMATS for name in given.split(",")]
    with showing_progress(), task("Exporting"):
        bundle = export_bundle(
            model,
            out,
            formats=listed,
            precision=precision,
            false_candidates=false_candidates,
            taught_from=taught_from,
            loose=loose,
        )
    if json:
        _emit_bundle(bundle, out, false_candidates)
    else:
        _print_bundle(bundle, out, false_candidates)


def _emit_bundle(bundle: "Bundle", out: Path, budget: float) -> None:
    calibration = bundle.manifest.calibration
    output.emit_json(
        {
            "bundle": str(out),
            "id": bundle.id,
            "bytes": out.stat().st_size,
            "behaviours": bundle.names,
            "networks": bundle.manifest.networks,
            "calibration": {
                "false_candidates": budget,
                "windows": calibration.windows,
                "animals": calibration.animals,
                "thresholds": calibration.thresholds(),
            },
        }
    )


def _print_bundle(bundle: "Bundle", out: Path, budget: float) -> None:
    output.table(
        {
            "format": network.format,
            "recipe": network.recipe,
            "kB": round(network.bytes / 1e3),
            "int8 weights": f"{network.int8_weights:.0%}",
            "arithmetic": "int8" if network.int8_arithmetic else "float",
            "F1 before": network.macro_f1_before,
            "F1 after": network.macro_f1_after,
            "ms": network.latency_ms,
        }
        for network in bundle.manifest.networks
    )
    output.say("F1 is on the model's own sample: it shows what quantizing costs, not accuracy on new animals.")
    calibration = bundle.manifest.calibration
    if calibration.windows:
        support = (
            f"is calibrated on {calibration.windows:,} windows of {calibration.animals} animals, each left out in turn."
        )
    else:
        support = "cannot be calibrated without a second labelled animal, so built-in thresholds stand in."
    output.say(f"The budget of {budget:g} false candidates per 10,000 windows {support}")
    output.say(f"wrote {out}: bundle {bundle.id}, {out.stat().st_size / 1e3:.0f} kB")

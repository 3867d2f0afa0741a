"""train, adapt, evaluate and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import (
    Channels,
    Data,
    FalseCandidates,
    Json,
    Mapping,
    ModelPath,
    Seed,
    Window,
    comma_list,
    reads_tables,
)
from ethoedge.core.errors import UserError
from ethoedge.core.files import refuse_overwriting
from ethoedge.core.progress import showing_progress, task

if TYPE_CHECKING:
    from ethoedge.training.model import Model

_ENCODERS = "tcn, gru-attention, bilstm-attention, cnn1d, transformer or paper-tcn."
Recipe = Annotated[str, Option(help="`paper` is the adaptation paper's preprocessing and settings.")]
Skip = Annotated[
    list[str] | None, Option(metavar="STEP", help="A step of --recipe paper to switch off. May be repeated.")
]
Steps = Annotated[int | None, Option(help="Training steps; for the paper's stages, a cap.", min=1, max=10**6)]


def _report(model: "Model", out: Path, json: bool) -> None:
    import msgspec

    about, signal = model.description, model.description.signal
    if json:
        described = {name: value for name, value in msgspec.structs.asdict(about).items() if name != "inputs"}
        output.emit_json({"model": str(out), "macro_f1": about.scores and about.scores.macro_f1, **described})
        return
    if about.scores:
        output.say("Validation, each window by a model that never saw its label:")
        output.scores(about.scores)
    chosen = about.training["method"]
    output.table(
        {"method": name, "macro-F1": f1, "": "chosen" * (name == chosen)} for name, f1 in about.comparison.items()
    )
    output.table({"step": name, "windows": count} for name, count in about.training.items() if "windows after" in name)
    output.notes(about.notes)
    shape = f"{signal.seconds:g} s windows of {','.join(signal.channels)} at {signal.rate_hz:g} Hz"
    output.say(f"wrote {out}: {about.architecture.encoder}, {len(about.classes)} behaviours, {shape}")


@reads_tables(labels=True)
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    encoder: Annotated[str, Option(help=_ENCODERS)] = "tcn",
    window: Window = None,
    channels: Channels = None,
    seed: Seed = 0,
    steps: Steps = None,
    folds: Annotated[int, Option(help="Groups of animals to validate on; 0 skips validation.", min=0)] = 3,
    mapping: Mapping = None,
    recipe: Recipe = "default",
    skip: Skip = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Train a classifier on labelled recordings."""
    with task("Loading PyTorch"):
        from ethoedge.api import models

    trained = models.train(
        data,
        out,
        encoder=encoder,
        window=window,
        rate=read.rate,
        channels=comma_list(channels),
        seed=seed,
        steps=steps,
        folds=folds,
        mapping=mapping,
        recipe=recipe,
        skip=skip or (),
        read=read,
    )
    _report(trained, out, json)


@reads_tables(labels=True)
def adapt(
    model: ModelPath,
    data: Data,
    out: Annotated[Path | None, Option(help="The model folder to write; when suggesting, a CSV file.")] = None,
    method: Annotated[
        str, Option(help="auto, aligned, dann, fine-tune, forest and others: see docs/adaptation.md.")
    ] = "auto",
    labels_per_class: Annotated[
        int | None, Option(metavar="N", help="Use only N random labelled windows a class.")
    ] = None,
    suggest: Annotated[int | None, Option(metavar="N", help="Only list the N windows most worth labelling.")] = None,
    suggest_mapping: Annotated[
        bool, Option("--suggest-mapping", help="Only match the data's labels to the model's.")
    ] = False,
    seed: Seed = 0,
    encoder: Annotated[str | None, Option(help=f"{_ENCODERS} The default is the model's.")] = None,
    window: Window = None,
    channels: Channels = None,
    mapping: Mapping = None,
    source: Annotated[
        list[str] | None, Option(metavar="DATA", help="The source recordings, in place of the model's sample.")
    ] = None,
    recipe: Recipe = "default",
    skip: Skip = None,
    pca_on: Annotated[str, Option(help="source, target, both, or the path of a third set.")] = "source",
    target_weight: Annotated[float, Option(help="The weight of the target's labels in DANN and its kin.")] = 0.2,
    steps: Steps = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Adapt a model to another species from a few labels."""
    if out is None and suggest is None and not suggest_mapping:
        raise UserError("give --out MODEL, or --suggest N")
    with task("Loading PyTorch"):
        from ethoedge.api import models
        from ethoedge.recordings.writing import write_rows

    if out and suggest is None and not suggest_mapping:
        adapted = models.adapt(
            model,
            data,
            out,
            method=method,
            labels_per_class=labels_per_class,
            seed=seed,
            encoder=encoder,
            window=window,
            rate=read.rate,
            channels=comma_list(channels),
            mapping=mapping,
            source_data=source,
            recipe=recipe,
            skip=skip or (),
            pca_on=pca_on,
            target_weight=target_weight,
            steps=steps,
            read=read,
        )
        _report(adapted, out, json)
        return
    if out:
        refuse_overwriting(out, [*map(Path, data), *read.annotations])
    if suggest_mapping:
        rows = models.suggest_mapping(model, data, read=read)
    else:
        rows = models.suggest(model, data, suggest or 0, seed=seed, read=read)
    if out:
        write_rows(rows, out)
    output.emit_json({"suggestions": rows}) if json else output.table(rows)


@reads_tables(labels=True)
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL|BUNDLE")],
    data: Data,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the scores and confusion matrix as a page.")
    ] = None,
    mapping: Mapping = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Score a model or a bundle, by behaviour and by animal."""
    with task("Scoring"):
        from ethoedge.api import scoring

        scores = scoring.evaluate(model, data, report=report, mapping=mapping, read=read)
    if json:
        output.emit_json(scores)
    else:
        output.scores(scores)
        output.notes(scores.notes)


def export(
    model: ModelPath,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle file to write.")],
    formats: Annotated[
        list[str] | None, Option("--format", metavar="onnx|tflite", help="Give it twice for both. [default: onnx]")
    ] = None,
    precision: Annotated[str, Option(metavar="int8|float32")] = "int8",
    false_candidates: FalseCandidates = None,
    taught_from: Annotated[
        Path | None, Option(metavar="BUNDLE", help="Carry over what that bundle was taught.")
    ] = None,
    loose: Annotated[Path | None, Option(metavar="DIR", help="Also write the bare network files here.")] = None,
    json: Json = False,
) -> None:
    """Quantize a model, verify it, and write a bundle for the gateway."""
    from ethoedge.api.bundles import export_bundle
    from ethoedge.core import defaults

    budget = defaults.FALSE_CANDIDATES if false_candidates is None else false_candidates
    kinds = ",".join(formats or ["onnx"]).split(",")
    with showing_progress(), task("Exporting"):
        bundle = export_bundle(
            model,
            out,
            formats=kinds,
            precision=precision,
            false_candidates=budget,
            taught_from=taught_from,
            loose=loose,
        )
    networks, calibration = bundle.manifest.networks, bundle.manifest.calibration
    if json:
        novelty = {"false_candidates": budget, "windows": calibration.windows, "animals": calibration.animals}
        about = {"bundle": str(out), "id": bundle.id, "bytes": out.stat().st_size, "behaviours": bundle.names}
        output.emit_json(
            about | {"networks": networks, "calibration": novelty | {"thresholds": calibration.thresholds()}}
        )
        return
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
        for network in networks
    )
    output.say("F1 is on the model's own sample: it shows what quantizing costs, not accuracy on new animals.")
    support = (
        f"is calibrated on {calibration.windows:,} windows of {calibration.animals} animals, each left out in turn."
    )
    lacking = "cannot be calibrated without a second labelled animal, so built-in thresholds stand in."
    output.say(
        f"The budget of {budget:g} false candidates per 10,000 windows " + (support if calibration.windows else lacking)
    )
    output.say(f"wrote {out}: bundle {bundle.id}, {out.stat().st_size / 1e3:.0f} kB")

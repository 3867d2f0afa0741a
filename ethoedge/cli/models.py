"""train, adapt and evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ethoedge.cli import output
from ethoedge.cli.options import (
    Channels,
    Data,
    Json,
    Mapping,
    ModelPath,
    Seed,
    Window,
    comma_list,
    reads_tables,
)
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.recordings.options import ReadOptions

if TYPE_CHECKING:
    from ethoedge.training.model import Model

_ENCODERS = "tcn, gru-attention, bilstm-attention, cnn1d, transformer or paper-tcn."
Recipe = Annotated[str, Option(help="`paper` is the adaptation paper's preprocessing and settings.")]
Skip = Annotated[
    list[str] | None, Option(metavar="STEP", help="A step of --recipe paper to switch off. May be repeated.")
]
Steps = Annotated[int | None, Option(help="Training steps; for the paper's stages, a cap.", min=1, max=10**6)]


@reads_tables(labels=True, makes_model=True)
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    encoder: Annotated[str, Option(help=_ENCODERS)] = defaults.ENCODER,
    window: Window = None,
    channels: Channels = None,
    seed: Seed = defaults.SEED,
    steps: Steps = None,
    folds: Annotated[
        int, Option(help="Groups of animals to validate on; 0 skips validation.", min=0)
    ] = defaults.VALIDATION_FOLDS,
    mapping: Mapping = None,
    recipe: Recipe = defaults.RECIPE,
    skip: Skip = None,
    json: Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Train a classifier on labelled recordings."""
    with task("Loading PyTorch"):
        from ethoedge.api import models

    trained = models.train(
        data,
        out,
        encoder=encoder,
        window=window,
        rate=read.assumed_rate,
        channels=comma_list(channels),
        seed=seed,
        steps=steps,
        folds=folds,
        mapping=mapping,
        recipe=recipe,
        skip=skip or (),
        read=read,
    )
    _report_model(trained, out, json)


@reads_tables(labels=True, makes_model=True)
def adapt(
    model: ModelPath,
    data: Data,
    out: Annotated[Path | None, Option(help="The model folder to write; when suggesting, a CSV file.")] = None,
    method: Annotated[
        str, Option(help="auto, aligned, dann, fine-tune, forest and others: see docs/adaptation.md.")
    ] = defaults.ADAPTATION_METHOD,
    labels_per_class: Annotated[
        int | None, Option(metavar="N", help="Use only N random labelled windows a class.")
    ] = None,
    suggest: Annotated[int | None, Option(metavar="N", help="Only list the N windows most worth labelling.")] = None,
    suggest_mapping: Annotated[
        bool, Option("--suggest-mapping", help="Only match the data's labels to the model's.")
    ] = False,
    seed: Seed = defaults.SEED,
    encoder: Annotated[str | None, Option(help=f"{_ENCODERS} The default is the model's.")] = None,
    window: Window = None,
    channels: Channels = None,
    mapping: Mapping = None,
    source: Annotated[
        list[str] | None, Option(metavar="DATA", help="The source recordings, in place of the model's sample.")
    ] = None,
    recipe: Recipe = defaults.RECIPE,
    skip: Skip = None,
    pca_on: Annotated[str, Option(help="source, target, both, or the path of a third set.")] = defaults.PCA_ON,
    target_weight: Annotated[
        float, Option(help="The weight of the target's labels in DANN and its kin.")
    ] = defaults.TARGET_WEIGHT,
    steps: Steps = None,
    json: Json = False,
    *,
    read: ReadOptions,
) -> None:
    """Adapt a model to another species from a few labels."""
    if suggest_mapping or suggest is not None:
        count = None if suggest_mapping else suggest
        _suggest(model, data, out, count=count, seed=seed, json=json, read=read)
        return
    if out is None:
        raise UserError("give --out MODEL, or --suggest N")
    with task("Loading PyTorch"):
        from ethoedge.api import models

    adapted = models.adapt(
        model,
        data,
        out,
        method=method,
        labels_per_class=labels_per_class,
        seed=seed,
        encoder=encoder,
        window=window,
        rate=read.assumed_rate,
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
    _report_model(adapted, out, json)


def _suggest(
    model: Path, data: list[str], out: Path | None, *, count: int | None, seed: int, json: bool, read: ReadOptions
) -> None:
    """List the `count` windows most worth labelling or, with None, a mapping of the data's labels."""
    with task("Loading PyTorch"):
        from ethoedge.api import models
        from ethoedge.api.verbs import protect_inputs
        from ethoedge.recordings.finding import find_files
        from ethoedge.recordings.writing import write_rows

    protect_inputs(out, model, *find_files(data, read), *read.side_tables)
    if count is None:
        rows = models.suggest_mapping(model, data, read=read)
    else:
        rows = models.suggest(model, data, count, seed=seed, read=read)
    if out:
        write_rows(rows, out)
    if json:
        output.emit_json({"suggestions": rows})
    else:
        output.table(rows)


@reads_tables(labels=True)
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL|BUNDLE")],
    data: Data,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the scores and confusion matrix as a page.")
    ] = None,
    mapping: Mapping = None,
    json: Json = False,
    *,
    read: ReadOptions,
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


def _report_model(model: "Model", out: Path, json: bool) -> None:
    if json:
        _emit_model(model, out)
    else:
        _print_model(model, out)


def _emit_model(model: "Model", out: Path) -> None:
    import msgspec

    about = model.description
    fields = msgspec.structs.asdict(about)
    del fields["inputs"]  # long lists of scales, of no use to a reader
    macro_f1 = about.scores.macro_f1 if about.scores else None
    output.emit_json({"model": str(out), "macro_f1": macro_f1, **fields})


def _print_model(model: "Model", out: Path) -> None:
    about = model.description
    if about.scores:
        output.say("Validation, each window by a model that never saw its label:")
        output.scores(about.scores)
    chosen = about.training["method"]
    output.table(
        {"method": name, "macro-F1": f1, "": "chosen" if name == chosen else ""}
        for name, f1 in about.comparison.items()
    )
    output.table({"step": name, "windows": count} for name, count in about.training.items() if "windows after" in name)
    output.notes(about.notes)
    signal = about.signal
    shape = f"{signal.seconds:g} s windows of {','.join(signal.channels)} at {signal.rate_hz:g} Hz"
    output.say(f"wrote {out}: {about.architecture.encoder}, {len(about.classes)} behaviours, {shape}")

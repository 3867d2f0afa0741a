"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ethoedge.core.progress import showing_progress

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or patterns.")]
BundlePath = Annotated[Path, Argument(metavar="BUNDLE")]
ModelPath = Annotated[Path, Argument(metavar="MODEL")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0, max=2**32 - 1)]
Window = Annotated[float | None, Option(metavar="SECONDS", help="Window length.", min=0.001, max=1e4)]
Channels = Annotated[str | None, Option(metavar="LIST", help="Inputs, such as ax,ay,az.")]
Mapping = Annotated[str | None, Option(metavar="FILE|paper", help="A label,class table that merges or drops labels.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to use in place of the local cores.")]
FalseCandidates = Annotated[
    float | None, Option(help="The budget of false candidates per 10,000 windows of a new tag.")
]
CaFile = Annotated[str | None, Option(help="The CA certificate of an mqtts:// broker.")]

_TABLE = {
    "columns": (str, "", "LIST", "Columns by header (time=Stamp,ax=X) or by position (time,ax,ay,az)."),
    "units": (str, "", "LIST", "Units other than g and deg/s: m/s2, mg, rad/s, km/h, or counts such as 512/g@2048."),
    "rate": (
        float | None,
        None,
        "HZ",
        "The sample rate of a table with no times; in train and adapt, the model's too.",
    ),
    "date_order": (str, "", "dmy|mdy|ymd", "Where dates could be read two ways."),
    "timezone": (str, "UTC", "ZONE", "The zone of times that name none."),
    "deployments": (Path | None, None, "FILE", "A table of tag, animal, from, to."),
}
_LABELS = {
    "annotations": (list[Path] | None, None, "FILE", "BORIS, ELAN, Audacity or start,end,label. May be repeated."),
    "offset": (str, "", "TIME", "The data's time at which the video starts: a date, or seconds."),
    "sync": (Path | None, None, "FILE", "A table of observation, subject, animal, start."),
    "point_seconds": (float, 0.0, "SECONDS", "The length given to point events; 0 leaves them out."),
}


def reads_tables(labels: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the reader's options, gathered into its `read` parameter, and progress bars."""
    added = _TABLE | (_LABELS if labels else {})

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            from ethoedge.recordings.options import ReadOptions

            chosen = {name: given.pop(name) for name in added}
            chosen["annotations"] = tuple(chosen.get("annotations") or ())
            with showing_progress():
                command(**given, read=ReadOptions(**chosen))

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "read"]
        extra = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=default,
                annotation=Annotated[kind, Option(metavar=metavar, help=text)],
            )
            for name, (kind, default, metavar, text) in added.items()
        ]
        with_options.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in (*own, *extra)}
        return with_options

    return decorate


def comma_list(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]

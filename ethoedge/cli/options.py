"""Arguments and options that several groups of commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ethoedge.core.progress import showing_progress
from ethoedge.recordings.options import ReadOptions

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or patterns.")]
BundlePath = Annotated[Path, Argument(metavar="BUNDLE")]
ModelPath = Annotated[Path, Argument(metavar="MODEL")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0, max=2**32 - 1)]
Window = Annotated[float | None, Option(metavar="SECONDS", help="Window length.", min=0.001, max=1e4)]
Channels = Annotated[str | None, Option(metavar="LIST", help="Inputs, such as ax,ay,az.")]
Mapping = Annotated[str | None, Option(metavar="FILE|paper", help="A label,class table that merges or drops labels.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to use in place of the local cores.")]
FALSE_CANDIDATES_HELP = "More lists weaker candidates. For a lone tag: the false ones per 10,000 windows."
FalseCandidates = Annotated[float | None, Option(help=FALSE_CANDIDATES_HELP)]  # None keeps the bundle's
CaFile = Annotated[str | None, Option(help="The CA certificate of an mqtts:// broker.")]
Seconds = Annotated[float | None, Option(help="Stop after this long.", min=0.001)]

_FILE_RATE_HELP = "The files' sample rate, where their times cannot tell it."
# The option for each field of ReadOptions, which holds the defaults.
_TABLE_OPTIONS = {
    "columns": Annotated[
        str, Option(metavar="LIST", help="Columns by header (time=Stamp,ax=X) or by position (time,ax,ay,az).")
    ],
    "units": Annotated[
        str,
        Option(
            metavar="LIST", help="Units other than g and deg/s: m/s2, mg, rad/s, km/h, or counts such as 512/g@2048."
        ),
    ],
    "axes": Annotated[
        str, Option(metavar="LIST", help="How the tags are worn: y,-x,z makes their y the x, and so on.")
    ],
    "calibration": Annotated[Path | None, Option(metavar="FILE", help="A table of tag or animal, units and axes.")],
    "rate": Annotated[float | None, Option("--rate", "--file-rate", metavar="HZ", help=_FILE_RATE_HELP)],
    "pattern": Annotated[
        str, Option(metavar="PATH", help="What the paths say: {animal}/{recording}.csv or *_{label}_{animal}.csv.")
    ],
    "date_order": Annotated[str, Option(metavar="dmy|mdy|ymd|ydm", help="Where dates could be read two ways.")],
    "timezone": Annotated[str, Option(metavar="ZONE", help="The zone of times that name none.")],
    "deployments": Annotated[Path | None, Option(metavar="FILE", help="A table of tag, animal, from, to.")],
}
_MODEL_OPTIONS = {
    "rate": Annotated[float | None, Option("--file-rate", metavar="HZ", help=_FILE_RATE_HELP)],
    "assumed_rate": Annotated[
        float | None,
        Option(
            "--rate", metavar="HZ", help="The model's rate; without --file-rate, that of a table with no times too."
        ),
    ],
}
_LABEL_OPTIONS = {
    "annotations": Annotated[
        list[Path] | None, Option(metavar="FILE", help="BORIS, ELAN and others, or start,end,label. May be repeated.")
    ],
    "offset": Annotated[
        str, Option(metavar="TIME", help="The data's time at which the video starts: a date, or seconds.")
    ],
    "sync": Annotated[Path | None, Option(metavar="FILE", help="A table of observation, subject, animal, start.")],
    "point_seconds": Annotated[
        float, Option(metavar="SECONDS", help="The length given to point events; 0 leaves them out.")
    ],
    "modifiers": Annotated[bool, Option("--modifiers", help="Make modifiers part of the label, as in groom:head.")],
}


def reads_tables(
    labels: bool = False, makes_model: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the reader's options, gathered into its `read` parameter, and progress bars.

    Args:
        labels: Whether the command uses labels, and so takes the options for annotations too.
        makes_model: Whether its --rate is the model's, which it finds in `read.assumed_rate`.
    """
    options = _TABLE_OPTIONS | (_MODEL_OPTIONS if makes_model else {}) | (_LABEL_OPTIONS if labels else {})
    default = ReadOptions()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=getattr(default, name), annotation=option)
        for name, option in options.items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            reading = {name: given.pop(name) for name in options}
            reading["annotations"] = tuple(reading.get("annotations") or ())
            with showing_progress():
                command(**given, read=ReadOptions(**reading))

        # Typer makes a command's options from its signature, so there `read` gives way to its fields.
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "read"]
        parameters = [*own, *added]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate


def comma_list(text: str | None) -> list[str] | None:
    """The parts of an option's `text`, such as "ax, ay"; None where the option was not given."""
    return None if text is None else [part.strip() for part in text.split(",")]

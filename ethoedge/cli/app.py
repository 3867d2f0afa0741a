"""The `ethoedge` command, and the one place where errors become a line and an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import NamedTuple

import typer

from ethoedge.cli import candidates, demo, experiments, export, files, gateway, models, tags
from ethoedge.cli.output import EXIT_FAILED, EXIT_INTERRUPTED
from ethoedge.core.errors import UserError
from ethoedge.core.extras import missing_extra


class CommandGroup(NamedTuple):
    """Commands that share a first word."""

    name: str
    purpose: str
    commands: list[Callable[..., None]]


# In the order that --help lists them. A function's name is the command's, and its docstring is the command's help.
COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    files.inspect,
    models.train,
    models.adapt,
    models.evaluate,
    export.export,
    files.classify,
    candidates.discover,
    candidates.review,
    candidates.teach,
    gateway.run,
    gateway.check,
    tags.record,
    tags.replay,
    gateway.watch,
]
GROUPS = [
    CommandGroup("experiment", "Run the papers' protocols.", [experiments.discovery, experiments.transfer]),
    CommandGroup("data", "Download public recordings.", [files.fetch]),
]

_RUN_FOR_MONTHS = ("run", "record", "watch")
_ALLOCATIONS_PER_COLLECTION = 50_000  # for the other commands


def build_app(first_word: str) -> typer.Typer:
    """The app, with one command alone if `first_word` names it: building the rest takes a tenth of a short run."""
    app = _plain_typer("Classify and discover animal behaviour from IMU tags, from workstation to field gateway.")
    app.callback()(lambda: None)  # Without one, typer would not expect a lone command's name.
    for command in COMMANDS:
        if command.__name__ == first_word:
            app.command()(command)
            return app

    for command in COMMANDS:
        app.command()(command)
    for group in GROUPS:
        branch = _plain_typer(group.purpose)
        for command in group.commands:
            branch.command()(command)
        app.add_typer(branch, name=group.name)
    return app


def _plain_typer(purpose: str) -> typer.Typer:
    return typer.Typer(help=purpose, rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)


def _prepare_process(first_word: str) -> None:
    # Our matrices are small: BLAS threads would only spin.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    # Collecting among all the objects that torch imports takes seconds, as it loads and again on exit.
    atexit.register(gc.freeze)
    if first_word not in _RUN_FOR_MONTHS:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def _explain(error: Exception, first_word: str) -> str | None:
    """What to tell a user of their mistake; None for a fault of ours."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return missing_extra(error, first_word)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if hasattr(error, "format_message"):  # a usage error, whose class differs between releases of typer
        return f"{error.format_message()} See --help."
    return None


def _one_line(message: str) -> str:
    joined = " ".join(message.split())
    return "".join(character for character in joined if character.isprintable())


def main() -> None:
    """Run the command that the process was started with, and exit."""
    arguments = sys.argv[1:] or ["--help"]
    first_word = arguments[0]
    _prepare_process(first_word)
    try:
        app = build_app(first_word)
        sys.exit(app(arguments, prog_name="ethoedge", standalone_mode=False))
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(EXIT_INTERRUPTED)
    except Exception as error:
        message = _explain(error, first_word)
        if message is None:
            raise
        print("error:", _one_line(message), file=sys.stderr)
        sys.exit(EXIT_FAILED)

"""The `ethoedge` command, and the one place where errors become a line and an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer

from ethoedge.cli import candidates, demo_command, experiments, files, gateway, models
from ethoedge.core.errors import UserError
from ethoedge.core.extras import missing_extra

_STYLE: dict[str, Any] = {"rich_markup_mode": None, "add_completion": False, "pretty_exceptions_enable": False}

_RUN_FOR_MONTHS = ("run", "record", "watch")
_COMMANDS: list[Callable[..., None]] = [
    *(demo_command.demo, files.inspect, models.train, models.adapt, models.evaluate, models.export),
    *(files.classify, candidates.discover, candidates.review, candidates.teach),
    *(gateway.run, gateway.check, gateway.record, gateway.replay, gateway.watch),
]
_GROUPS: list[tuple[str, str, list[Callable[..., None]]]] = [
    ("experiment", "Run the papers' protocols.", [experiments.discovery, experiments.transfer]),
    ("data", "Download public recordings.", [files.fetch]),
]


def _app(named: str) -> typer.Typer:
    """With the named command alone, where there is one: building the rest takes a tenth of a short run."""
    app = typer.Typer(
        help="Classify and discover animal behaviour from IMU tags, from workstation to field gateway.", **_STYLE
    )
    app.callback()(lambda: None)
    only = [command for command in _COMMANDS if command.__name__ == named]
    for command in only or _COMMANDS:
        app.command()(command)
    for name, purpose, commands in [] if only else _GROUPS:
        app.add_typer(group := typer.Typer(help=purpose, **_STYLE), name=name)
        for command in commands:
            group.command()(command)
    return app


def _explain(error: Exception) -> str | None:
    """One line for a user's mistake; None for a fault of ours."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return missing_extra(error, sys.argv[1])
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if hasattr(error, "format_message"):
        return f"{error.format_message()} See --help."
    return None


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    # Our matrices are small: BLAS threads would only spin.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    # Collecting among all the objects that torch imports takes seconds, as it loads and again on exit.
    atexit.register(gc.freeze)
    if arguments[0] not in _RUN_FOR_MONTHS:
        gc.set_threshold(50_000)
    try:
        sys.exit(_app(arguments[0])(arguments, prog_name="ethoedge", standalone_mode=False))
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        print("error:", "".join(c for c in " ".join(message.split()) if c.isprintable()), file=sys.stderr)
        sys.exit(2)

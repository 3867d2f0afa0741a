"""run, check and watch. They work on a plain install."""

import logging
import math
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ethoedge.cli import output
from ethoedge.cli.options import CaFile, FalseCandidates, Json, Seconds
from ethoedge.cli.port_options import (
    Axes,
    Baud,
    Columns,
    Deployments,
    Ports,
    Protocol,
    Rate,
    Units,
    link_settings,
    only_given,
    port_tables,
)
from ethoedge.core.errors import UserError
from ethoedge.core.platforms import require_unix
from ethoedge.core.progress import showing_progress, task

ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="All settings, in one file.")]
Runtime = Annotated[
    str | None, Option(help="onnxruntime, ai-edge-litert or tflite-runtime. [default: the first installed]")
]


def run(
    bundle: Annotated[str | None, Argument(metavar="[BUNDLE]")] = None,
    ports: Ports = None,
    broker: Annotated[str | None, Option(metavar="URL", help="mqtt://HOST:PORT or mqtts://USER@HOST:PORT.")] = None,
    protocol: Protocol = None,
    state: Annotated[str | None, Option(metavar="DIR", help="[default: ~/.local/state/ethoedge/GATEWAY]")] = None,
    gateway: Annotated[str | None, Option(metavar="NAME", help="The name in topics. [default: the host's]")] = None,
    baud: Baud = None,
    columns: Columns = None,
    units: Units = None,
    rate: Rate = None,
    axes: Axes = None,
    deployments: Deployments = None,
    record: Annotated[str | None, Option(metavar="DIR", help="Also record the samples here.")] = None,
    false_candidates: FalseCandidates = None,
    runtime: Runtime = None,
    config: ConfigFile = None,
) -> None:
    """Run the gateway: tags in over serial, behaviours and candidates out over MQTT."""
    require_unix("the gateway")
    from ethoedge.core.settings import settings
    from ethoedge.edge.config import Config, load_config
    from ethoedge.edge.daemon import Gateway
    from ethoedge.edge.service import ProcessSignals

    signals = ProcessSignals()  # From here on, a signal waits for the main loop.
    link = link_settings(protocol=protocol, baud=baud, columns=columns, units=units, rate=rate, axes=axes)
    given = only_given(
        bundle=bundle,
        state=state,
        gateway=gateway,
        deployments=deployments,
        runtime=runtime,
        false_candidates=false_candidates,
        record={"folder": record} if record else record,  # The settings refuse an empty name.
    )
    if config:
        if link or given or ports or broker:
            raise UserError("--config holds all the settings; move the other options into that file")
        chosen = load_config(config)
    elif bundle and ports and broker:
        chosen = settings({**given, "ports": port_tables(ports, link), "broker": {"url": broker}}, Config)
    else:
        raise UserError("give BUNDLE, --port and --broker, or --config FILE.toml")
    output.log_to_stderr()
    Gateway(chosen).run(signals)


def check(
    bundle: Annotated[Path | None, Argument(metavar="[BUNDLE]")] = None,
    config: ConfigFile = None,
    seconds: Annotated[float, Option(help="How long to listen to the ports.", min=0.1)] = 4.0,
    herd: Annotated[
        int | None, Option(metavar="TAGS", help="The number of tags that the box and its links must carry.", min=1)
    ] = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Test a bundle on this box, or a whole gateway with --config."""
    if config:
        require_unix("the gateway")
    from ethoedge.edge import checks
    from ethoedge.edge.config import load_config

    logging.disable(logging.WARNING)  # The report says all that the log would.
    with showing_progress(), task("Checking"):
        if bundle and not config:
            report = checks.check_bundle(bundle, runtime, herd)
        elif config and not bundle:
            chosen = load_config(config)
            chosen.runtime = runtime or chosen.runtime
            report = checks.check_gateway(chosen, seconds, herd)
        else:
            raise UserError("give either BUNDLE or --config FILE.toml")
    if json:
        output.emit_json(report)
    else:
        for result in report.checks:
            verdict = "ok" if result.ok else "FAIL"
            output.say(f"{verdict:<4}  {result.name}: {result.detail}")
    if not report.ok:
        raise Exit(output.EXIT_FAILED)


def watch(
    broker: Annotated[str, Option(metavar="URL")],
    gateway: Annotated[str | None, Option(metavar="NAME", help="Only this gateway.")] = None,
    ca_file: CaFile = None,
    seconds: Seconds = None,
    json: Annotated[bool, Option("--json", help="Print what was seen as one JSON document, at the end.")] = False,
) -> None:
    """Show what gateways publish, live."""
    from ethoedge.cli.dashboard import Dashboard, subscribe

    board = Dashboard()
    with closing(subscribe(broker, gateway, ca_file)) as subscriber, suppress(KeyboardInterrupt):
        deadline = time.monotonic() + (seconds or math.inf)
        board.follow(subscriber, finished=lambda: time.monotonic() > deadline, shown=not json)
    if json:
        output.emit_json(board.tables())

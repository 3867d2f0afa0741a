"""run, check, record, replay and watch. All but replay work on a plain install."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ethoedge.cli import output
from ethoedge.cli.options import CaFile, Channels, Data, FalseCandidates, Json, comma_list, reads_tables
from ethoedge.core.errors import UserError
from ethoedge.core.progress import showing_progress, task

Ports = Annotated[
    list[str] | None, Option("--port", metavar="PATH|URL", help="A serial device or pyserial URL. May be repeated.")
]
Protocol = Annotated[str | None, Option(metavar="csv|framed|witmotion", help="[default: csv]")]
Baud = Annotated[int | None, Option(help="[default: 115200]")]
Columns = Annotated[str | None, Option(metavar="LIST", help="A csv line's columns, such as tag,time,ax,ay,az,-,rssi.")]
Units = Annotated[str | None, Option(metavar="LIST", help="A csv line's units, such as m/s2 or 2048/g.")]
Rate = Annotated[float | None, Option(metavar="HZ", help="The tags' sample rate.")]
Axes = Annotated[
    str | None, Option(metavar="LIST", help="The sensor axes that are the model's x, y and z, such as y,-x,z.")
]
Deployments = Annotated[str | None, Option(metavar="FILE", help="A table of tag, animal, from, to.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="All settings, in one file.")]
Runtime = Annotated[
    str | None, Option(help="onnxruntime, ai-edge-litert or tflite-runtime. [default: the first installed]")
]
Seconds = Annotated[float | None, Option(help="Stop after this long.", min=0.001)]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _log_to_stderr() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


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
    from ethoedge.core.settings import settings
    from ethoedge.edge.config import Config, load_config
    from ethoedge.edge.daemon import Gateway
    from ethoedge.edge.service import ProcessSignals

    signals = ProcessSignals()
    link = _given(protocol=protocol, baud=baud, columns=comma_list(columns), units=units, rate=rate, axes=axes)
    box = _given(bundle=bundle, state=state, gateway=gateway, deployments=deployments, runtime=runtime)
    box |= _given(false_candidates=false_candidates, record=record and {"folder": record})
    if config and (link or box or ports or broker):
        raise UserError("--config holds all the settings; move the other options into that file")
    if not (config or (bundle and ports and broker)):
        raise UserError("give BUNDLE, --port and --broker, or --config FILE.toml")
    ends = {"ports": [{"url": url, **link} for url in ports or ()], "broker": {"url": broker}}
    chosen = load_config(config) if config else settings(box | ends, Config)
    _log_to_stderr()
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
    from ethoedge.edge import checks
    from ethoedge.edge.config import load_config

    if bool(bundle) == bool(config):
        raise UserError("give either BUNDLE or --config FILE.toml")
    logging.disable(logging.WARNING)
    with showing_progress(), task("Checking"):
        if config:
            chosen = load_config(config)
            chosen.runtime = runtime or chosen.runtime
            checked = checks.check_gateway(chosen, seconds, herd)
        else:
            checked = checks.check_bundle(bundle or Path(), runtime, herd)
    if json:
        output.emit_json(checked)
    else:
        output.say(*(f"{'ok  ' if found.ok else 'FAIL'}  {found.name}: {found.detail}" for found in checked.checks))
    raise Exit(0 if checked.ok else 2)


def record(
    out: Annotated[str, Option(metavar="DIR", help="The folder for the files.")],
    ports: Ports = None,
    protocol: Protocol = None,
    baud: Baud = None,
    columns: Columns = None,
    units: Units = None,
    rate: Rate = None,
    axes: Axes = None,
    deployments: Deployments = None,
    max_mb: Annotated[float, Option(help="Past this, the oldest files are deleted.")] = 4000,
    file_mb: Annotated[float, Option(help="The size at which a new file starts.")] = 50,
    seconds: Seconds = None,
    json: Json = False,
) -> None:
    """Record tags as the plain table, with no bundle."""
    from ethoedge.core.settings import settings
    from ethoedge.edge import recorder
    from ethoedge.edge.config import Sources
    from ethoedge.edge.service import ProcessSignals

    link = _given(protocol=protocol, baud=baud, columns=comma_list(columns), units=units, rate=rate, axes=axes)
    if not ports:
        raise UserError("give --port")
    files = {"folder": out, "max_mb": max_mb, "file_mb": file_mb}
    sources = settings(
        {"ports": [{"url": url, **link} for url in ports], "deployments": deployments, "record": files}, Sources
    )
    _log_to_stderr()
    with showing_progress():
        written = recorder.record(sources, seconds, ProcessSignals())
    done = {"folder": out, "samples": written.samples, "deleted_files": written.deleted_files}
    output.emit_json(done) if json else output.say(f"recorded {written.samples:,} samples in {out}")


@reads_tables()
def replay(
    data: Data,
    port: Annotated[
        str, Option(metavar="PATH", help="A serial port; if nothing is there, a pty is made under this name.")
    ],
    protocol: Protocol = None,
    speed: Annotated[
        float, Option(metavar="FACTOR", help="1 is real time; 0 is as fast as the port takes it.", min=0)
    ] = 1.0,
    channels: Channels = None,
    animals: Annotated[list[str] | None, Option("--animal", help="Play only this animal. May be repeated.")] = None,
    baud: Baud = None,
    json: Json = False,
    read: Any = None,
) -> None:
    """Play recordings into a port as tags would."""
    from ethoedge.firmware_bridge import replay as player
    from ethoedge.firmware_bridge.outlet import port_writer
    from ethoedge.firmware_bridge.protocols import PROTOCOLS
    from ethoedge.recordings.study import read_study
    from ethoedge.signals.sensors import ordered_channels

    if (protocol := protocol or "csv") not in PROTOCOLS:
        raise UserError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    study = read_study(data, read)
    if unknown := set(animals or ()) - set(study.animals):
        raise UserError(f"there is no animal {sorted(unknown)[0]!r}; the data have {', '.join(study.animals[:12])}")
    chosen = [series for series in study.series if not animals or series.animal in animals]
    stream = player.transmissions(chosen, protocol, ordered_channels(comma_list(channels) or study.channels))
    samples = 0
    waiting = (lambda: None) if json else (lambda: output.say(f"made a pty at {port}; waiting for a reader"))
    with (
        port_writer(port, baud or 115200, waiting) as write,
        task("Playing", sum(s.rows for s in chosen)) as progress,
    ):
        for count in player.play(stream, write, speed):
            samples += count
            progress.advance(count)
    output.emit_json({"samples": samples}) if json else output.say(f"played {samples:,} samples")


def watch(
    broker: Annotated[str, Option(metavar="URL")],
    gateway: Annotated[str | None, Option(metavar="NAME", help="Only this gateway.")] = None,
    ca_file: CaFile = None,
    seconds: Seconds = None,
    json: Annotated[bool, Option("--json", help="Print what was seen as one JSON document, at the end.")] = False,
) -> None:
    """Show what gateways publish, live."""
    import time
    from contextlib import suppress

    from ethoedge.cli.dashboard import Dashboard
    from ethoedge.core.settings import settings
    from ethoedge.edge.config import BrokerSettings
    from ethoedge.edge.events import topic_level
    from ethoedge.edge.mqtt.subscriber import Subscriber

    topic = f"ethoedge/{topic_level(gateway)}/#" if gateway else "ethoedge/#"
    subscriber, board = Subscriber(settings({"url": broker, "ca_file": ca_file}, BrokerSettings), topic), Dashboard()
    deadline = time.monotonic() + (seconds or float("inf"))
    with suppress(KeyboardInterrupt):
        board.follow(subscriber, lambda: time.monotonic() > deadline, shown=not json)
    subscriber.close()
    if json:
        output.emit_json(board.tables())

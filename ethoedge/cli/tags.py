"""record and replay: from tags to files, and back. Recording works on a plain install."""

from typing import Annotated

from typer import Option

from ethoedge.cli import output
from ethoedge.cli.options import Channels, Data, Json, Seconds, comma_list, reads_tables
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
    port_tables,
)
from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.core.platforms import require_unix
from ethoedge.core.progress import showing_progress
from ethoedge.recordings.options import ReadOptions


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
    max_mb: Annotated[float, Option(help="Past this, the oldest files are deleted.")] = defaults.RECORD_MAX_MB,
    file_mb: Annotated[float, Option(help="The size at which a new file starts.")] = defaults.RECORD_FILE_MB,
    seconds: Seconds = None,
    json: Json = False,
) -> None:
    """Record tags as the plain table, with no bundle."""
    require_unix("recording from ports")
    from ethoedge.core.settings import settings
    from ethoedge.edge import recorder
    from ethoedge.edge.config import Sources
    from ethoedge.edge.service import ProcessSignals

    if not ports:
        raise UserError("give --port")
    link = link_settings(protocol=protocol, baud=baud, columns=columns, units=units, rate=rate, axes=axes)
    files = {"folder": out, "max_mb": max_mb, "file_mb": file_mb}
    sources = settings({"ports": port_tables(ports, link), "deployments": deployments, "record": files}, Sources)
    output.log_to_stderr()
    with showing_progress():
        written = recorder.record(sources, seconds, ProcessSignals())
    if json:
        output.emit_json({"folder": out, "samples": written.samples, "deleted_files": written.deleted_files})
    else:
        output.say(f"recorded {written.samples:,} samples in {out}")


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
    *,
    read: ReadOptions,
) -> None:
    """Play recordings into a port as tags would."""
    from ethoedge.api import replaying

    def announce_pty() -> None:
        if not json:
            output.say(f"made a pty at {port}; waiting for a reader")

    samples = replaying.replay(
        data,
        port,
        protocol=protocol or defaults.PROTOCOL,
        baud=baud or defaults.BAUD,
        speed=speed,
        channels=comma_list(channels),
        animals=animals,
        on_new_pty=announce_pty,
        read=read,
    )
    if json:
        output.emit_json({"samples": samples})
    else:
        output.say(f"played {samples:,} samples")

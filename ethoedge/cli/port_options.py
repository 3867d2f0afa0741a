"""The options of the commands that use serial ports, and the gateway's settings that they stand for.

Each is None unless given, so that `run` can tell when one is mixed with --config. The settings hold the defaults.
"""

from typing import Annotated, Any

from typer import Option

from ethoedge.cli.options import comma_list
from ethoedge.core import defaults

Ports = Annotated[
    list[str] | None, Option("--port", metavar="PATH|URL", help="A serial device or pyserial URL. May be repeated.")
]
Protocol = Annotated[str | None, Option(metavar="csv|framed|witmotion", help=f"[default: {defaults.PROTOCOL}]")]
Baud = Annotated[int | None, Option(help=f"[default: {defaults.BAUD}]")]
Columns = Annotated[str | None, Option(metavar="LIST", help="A csv line's columns, such as tag,time,ax,ay,az,-,rssi.")]
Units = Annotated[str | None, Option(metavar="LIST", help="A csv line's units, such as m/s2 or 2048/g.")]
Rate = Annotated[float | None, Option(metavar="HZ", help="The tags' sample rate.")]
Axes = Annotated[
    str | None, Option(metavar="LIST", help="The sensor axes that are the model's x, y and z, such as y,-x,z.")
]
Deployments = Annotated[str | None, Option(metavar="FILE", help="A table of tag, animal, from, to.")]


def only_given(**options: Any) -> dict[str, Any]:
    """Those of `options` that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def link_settings(*, columns: str | None, **options: Any) -> dict[str, Any]:
    """The settings that every port on the command line shares, as the keys of a [[ports]] table.

    Args:
        columns: A comma list, or None.
        **options: The other options, which the table takes as they are.
    """
    return only_given(columns=comma_list(columns), **options)


def port_tables(urls: list[str], link: dict[str, Any]) -> list[dict[str, Any]]:
    """A [[ports]] table for each of `urls`, with the settings in `link`."""
    return [{"url": url, **link} for url in urls]

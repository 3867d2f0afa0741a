"""demo. Its work is in demo_run.py, which loads torch."""

from typing import Annotated

from typer import Option

from ethoedge.cli import output
from ethoedge.cli.options import Json
from ethoedge.core import defaults
from ethoedge.core.platforms import require_pty
from ethoedge.core.progress import showing_progress, task


def demo(
    data: Annotated[str | None, Option(metavar="FILE", help="Labelled recordings. [default: a simulated herd]")] = None,
    broker: Annotated[str | None, Option(metavar="URL", help="A broker to use in place of the embedded one.")] = None,
    withhold: Annotated[str | None, Option(metavar="BEHAVIOUR", help="[default: the liveliest common one]")] = None,
    encoder: Annotated[str, Option(help="As in train.")] = defaults.ENCODER,
    json: Json = False,
) -> None:
    """Train, export, stream unseen animals to the daemon, and watch it find a behaviour it was never taught."""
    require_pty("the demo")
    with showing_progress():
        with task("Loading PyTorch"):
            from ethoedge.cli.demo_run import run_demo

        outcome = run_demo(data=data, broker=broker, withhold=withhold, encoder=encoder, narrated=not json)
    if json:
        output.emit_json(outcome)

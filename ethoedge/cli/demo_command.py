"""demo."""

from typing import Annotated

from typer import Option

from ethoedge.cli import output
from ethoedge.cli.options import Json
from ethoedge.core.progress import showing_progress, task


def demo(
    data: Annotated[str | None, Option(metavar="FILE", help="Labelled recordings. [default: a simulated herd]")] = None,
    broker: Annotated[str | None, Option(metavar="URL", help="A broker to use in place of the embedded one.")] = None,
    withhold: Annotated[str | None, Option(metavar="BEHAVIOUR", help="[default: the liveliest common one]")] = None,
    encoder: Annotated[str, Option(help="As in train.")] = "tcn",
    json: Json = False,
) -> None:
    """Train, export, stream unseen animals to the daemon, and watch it find a behaviour it was never taught."""
    with showing_progress():
        with task("Loading PyTorch"):
            from ethoedge.cli.demo import run_demo

        outcome = run_demo(
            data, broker, withhold, encoder, (lambda *lines: None) if json else output.say, shown=not json
        )
    if json:
        output.emit_json(outcome)

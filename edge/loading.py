"""The files that a gateway's settings name, read at the start and again on a reload."""

from collections.abc import Sequence
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.edge.config import Config, Sources
from ethoedge.inference.bundle import load_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.deployments import Deployments, read_deployments


def deployments_of(config: Sources) -> Deployments:
    """The deployments that `config` names; none if it names no file."""
    return read_deployments(Path(config.deployments)) if config.deployments else {}


def load_classifier(config: Config, assumed_channels: Sequence[str] = ()) -> Classifier:
    """Load the bundle, and refuse it if it needs a channel that a text port does not send.

    Args:
        config: The gateway's settings.
        assumed_channels: What a text port with no columns sends. By default, whatever the bundle takes.
    """
    classifier = Classifier(load_bundle(config.bundle), config.runtime)
    signal = classifier.bundle.signal
    for port in config.ports:
        columns = port.columns or assumed_channels or signal.channels
        missing = [name for name in signal.layout.continuous_channels if name not in columns]
        if missing and port.protocol == "csv":
            raise UserError(
                f"the bundle needs {', '.join(missing)}, and the columns of {port.url} are {','.join(columns)}"
            )
    return classifier

"""The files that a gateway's settings name, read at the start and again on a reload."""

from collections.abc import Sequence
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.edge.config import Config, Sources
from ethoedge.inference.bundle import load_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.deployments import Deployments, read_deployments


def deployments_of(config: Sources) -> Deployments:
    return read_deployments(Path(config.deployments)) if config.deployments else {}


def load_classifier(config: Config, assumed: Sequence[str] = ()) -> Classifier:
    """Refuses a bundle that needs more than a text port sends: its columns, or else the `assumed` ones."""
    classifier = Classifier(load_bundle(config.bundle), config.runtime)
    signal = classifier.bundle.signal
    for port in config.ports:
        columns = port.columns or assumed or signal.channels
        missing = [name for name in signal.channels[: signal.motion_channels] if name not in columns]
        if missing and port.protocol == "csv":
            raise UserError(
                f"the bundle needs {', '.join(missing)}, and the columns of {port.url} are {','.join(columns)}"
            )
    return classifier

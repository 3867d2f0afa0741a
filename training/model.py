"""A trained model, and the folder that stores it."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from ethoedge.analysis.scores import Scores
from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.core import formats
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_folder
from ethoedge.inference.inputs import InputSpec
from ethoedge.inference.labels import probabilities
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.fitting import prepare
from ethoedge.training.network import Architecture, LogitsAndEmbeddings, Network

_DESCRIPTION_FILE = "model.json"
_WEIGHTS_FILE = "weights.safetensors"
_SAMPLE_FILE = "sample.safetensors"
_REPORT_FILE = "report.html"
FILES = {_DESCRIPTION_FILE, _WEIGHTS_FILE, _SAMPLE_FILE, _REPORT_FILE}  # all that a model's folder may hold

_WINDOWS_AT_ONCE = 4096  # so that the inputs of a long recording are never all in memory


class ModelDescription(msgspec.Struct):
    """The content of model.json."""

    signal: SignalSpec
    classes: list[str]
    multi_label: bool  # whether a window can be of several classes
    inputs: InputSpec
    architecture: Architecture
    animals: list[str]  # by the number that the sample's windows carry
    training: dict[str, float | int | str | bool] = {}  # how it was trained, for people to read
    scores: Scores | None = None  # on animals that training did not see
    comparison: dict[str, float] = {}  # macro-F1 of the methods that `adapt` tried
    notes: list[str] = []
    format: int = formats.MODEL.version


@dataclass
class Model:
    """A trained network, what it was trained for, and a sample of its data."""

    description: ModelDescription
    network: Network
    sample: WindowSet  # for export and adapt, in each animal's time order
    seen: np.ndarray  # (sample's windows,): whether training saw each one's label

    def outputs(self, windows: np.ndarray) -> LogitsAndEmbeddings:
        """Run the network on `windows`, which are (windows, channels, samples) in the model's signal."""
        parts = []
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            batch = windows[first : first + _WINDOWS_AT_ONCE]
            parts.append(self.network.infer(prepare(self.description.signal, self.description.inputs, batch)))
        return LogitsAndEmbeddings(
            logits=np.concatenate([part.logits for part in parts]),
            embeddings=np.concatenate([part.embeddings for part in parts]),
        )

    def chances(self, windows: np.ndarray) -> np.ndarray:
        """The (windows, classes) probabilities of `windows`, which are (windows, channels, samples)."""
        return probabilities(self.outputs(windows).logits, self.description.multi_label)

    def save(self, folder: Path | str, report: str | None = None) -> None:
        """Write the model's folder, whole or not at all.

        Args:
            folder: A new folder, or a model's to replace.
            report: An HTML page to keep beside the model.
        """
        members = _encode(self)
        if report:
            members[_REPORT_FILE] = report.encode()
        with atomic_folder(Path(folder), FILES) as scratch:
            for name, content in members.items():
                (scratch / name).write_bytes(content)


def load_model(folder: Path | str) -> Model:
    """The model that this release, or an earlier one, saved in `folder`."""
    folder = Path(folder)
    if not (folder / _DESCRIPTION_FILE).is_file():
        raise UserError(f"{folder} is not a model folder; make one with `ethoedge train DATA --out {folder}`")
    members = {name: (folder / name).read_bytes() for name in FILES - {_REPORT_FILE} if (folder / name).is_file()}
    try:
        version = formats.stated_format(members[_DESCRIPTION_FILE])
        return _decode(formats.MODEL.upgraded(members, version, folder))
    except (msgspec.MsgspecError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{folder} is damaged ({str(error).splitlines()[0]}); copy or train it again") from None


def _encode(model: Model) -> formats.Members:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.network.state_dict().items()}
    sample = model.sample
    arrays = {
        "values": sample.values.astype(np.float16),
        "targets": sample.targets & sample.labelled[:, None],  # Purity is not stored, so mixed windows lose labels.
        "animal": sample.animal.astype(np.int32),
        "start": sample.start,
        "seen": model.seen,
    }
    return {
        _DESCRIPTION_FILE: msgspec.json.format(msgspec.json.encode(model.description)),
        _WEIGHTS_FILE: safetensors.torch.save(weights),
        _SAMPLE_FILE: safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()}),
    }


def _decode(members: formats.Members) -> Model:
    description = msgspec.json.decode(members[_DESCRIPTION_FILE], type=ModelDescription)
    network = Network(description.architecture).eval()
    network.load_state_dict(safetensors.torch.load(members[_WEIGHTS_FILE]))

    arrays = safetensors.numpy.load(members[_SAMPLE_FILE])
    no_labels = np.full(len(arrays["values"]), UNLABELLED)
    sample = replace(
        WindowSet.of(description.signal, description.classes, arrays["values"], no_labels),
        animals=description.animals,
        targets=arrays["targets"],
        animal=arrays["animal"],
        start=arrays["start"],
    )
    return Model(description=description, network=network, sample=sample, seen=arrays["seen"])

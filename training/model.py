"""A trained model, and the folder that stores it."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from ethoedge.analysis.scores import Scores
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_folder
from ethoedge.core.formats import refuse_newer, stated_format
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.inference.inputs import InputSpec
from ethoedge.inference.labels import probabilities
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.fitting import prepare
from ethoedge.training.network import Architecture, Network

FORMAT = 1
FILES = {"model.json", "weights.safetensors", "sample.safetensors", "report.html"}
_SAMPLE_VALUES, _SAMPLE_WINDOWS = 1 << 23, 20_000
_SAMPLE_RUN = 200


class Description(msgspec.Struct):
    signal: SignalSpec
    classes: list[str]
    multi_label: bool
    inputs: InputSpec
    architecture: Architecture
    animals: list[str]
    training: dict[str, float | int | str | bool] = {}
    scores: Scores | None = None  # on animals that training did not see
    comparison: dict[str, float] = {}  # macro-F1 of the methods that `adapt` tried
    notes: list[str] = []
    format: int = FORMAT


@dataclass
class Model:
    description: Description
    network: Network
    sample: WindowSet  # for export and adapt, in each animal's time order
    seen: np.ndarray  # whether training saw each of the sample's labels

    def outputs(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Logits and embeddings."""
        about = self.description
        parts = [
            self.network.infer(prepare(about.signal, about.inputs, windows[at : at + 4096]))
            for at in range(0, len(windows), 4096)
        ]
        logits, embeddings = map(np.concatenate, zip(*parts))
        return logits, embeddings

    def chances(self, windows: np.ndarray) -> np.ndarray:
        return probabilities(self.outputs(windows)[0], self.description.multi_label)

    def save(self, folder: Path | str, report: str | None = None) -> None:
        sample = self.sample
        arrays = {"values": sample.values.astype(np.float16), "targets": sample.targets & sample.labelled[:, None]}
        arrays |= {"animal": sample.animal.astype(np.int32), "start": sample.start, "seen": self.seen}
        state = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        with atomic_folder(Path(folder), FILES) as scratch:
            (scratch / "model.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.description)))
            (scratch / "weights.safetensors").write_bytes(safetensors.torch.save(state))
            packed = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
            (scratch / "sample.safetensors").write_bytes(packed)
            if report:
                (scratch / "report.html").write_text(report, "utf-8")


def capped_rows(data: WindowSet) -> np.ndarray:
    """The rows to store with a model: whole runs, so that export can replay them, with every class and animal."""
    rows = np.flatnonzero(data.tiled)
    if lacking := np.flatnonzero(~data.targets[rows][data.labelled[rows]].any(0)).tolist():
        rows = np.flatnonzero(data.tiled | (data.labelled & data.targets[:, lacking].any(1)))
    limit = min(_SAMPLE_WINDOWS, _SAMPLE_VALUES // data.values[0].size)
    if len(rows) <= limit:
        return rows
    rng, labels, animal = np.random.default_rng(0), data.labels[rows] + 1, data.animal[rows]
    runs = np.arange(len(rows)) // _SAMPLE_RUN
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    chosen = spread_evenly(labels[starts], animal[starts], int(0.85 * limit) // _SAMPLE_RUN, rng)
    return rows[
        np.union1d(np.flatnonzero(np.isin(runs, chosen)), spread_evenly(labels, animal, int(0.15 * limit), rng))
    ]


def load_model(folder: Path | str) -> Model:
    folder = Path(folder)
    if not (folder / "model.json").is_file():
        raise UserError(f"{folder} is not a model folder; make one with `ethoedge train DATA --out {folder}`")
    try:
        text = (folder / "model.json").read_bytes()
        refuse_newer(folder, "model", stated_format(text), FORMAT)
        about = msgspec.json.decode(text, type=Description)
        network = Network(about.architecture).eval()
        network.load_state_dict(safetensors.torch.load((folder / "weights.safetensors").read_bytes()))
        arrays = safetensors.numpy.load((folder / "sample.safetensors").read_bytes())
        bare = WindowSet.of(about.signal, about.classes, arrays["values"], arrays["animal"])
        sample = replace(
            bare, animals=about.animals, targets=arrays["targets"], animal=arrays["animal"], start=arrays["start"]
        )
        return Model(about, network, sample, arrays["seen"])
    except (msgspec.MsgspecError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{folder} is damaged ({str(error).splitlines()[0]}); copy or train it again") from None

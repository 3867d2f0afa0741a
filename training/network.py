"""The classifier: an encoder over the signal, beside a small network over motion features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from ethoedge.core.errors import UserError
from ethoedge.training.encoders import ENCODERS, Encoder
from ethoedge.training.layers import Dropout

_FEATURE_HIDDEN_WIDTH = 128
_FEATURE_OUTPUT_WIDTH = 64
_INFERENCE_BATCH = 1024  # windows


class Architecture(msgspec.Struct, frozen=True):
    """All that is needed to make a network again. It is stored with a model."""

    encoder: str
    channels: int  # of the encoder's input
    steps: int  # of the encoder's input
    features: int  # 0 for a network with no feature branch
    classes: int
    width: int = 32  # of the encoder's layers
    stem: bool = True  # whether a strided convolution first shortens the sequence
    dropout: float = 0.2


class LogitsAndEmbeddings(NamedTuple):
    """What a network says of some windows."""

    logits: np.ndarray  # (windows, classes)
    embeddings: np.ndarray  # (windows, the branches' sizes together)


def check_encoder(name: str) -> None:
    """Refuse `name` unless an encoder has it."""
    if name not in ENCODERS:
        raise UserError(f"unknown encoder {name!r}; choose from {', '.join(ENCODERS)}")


def architecture_for(encoder: str, inputs: list[np.ndarray], classes: int, **settings: Any) -> Architecture:
    """The architecture that takes these inputs.

    Args:
        encoder: The encoder's name.
        inputs: The signal, (windows, channels, steps), and for a feature branch also (windows, features).
        classes: How many there are.
        **settings: `width`, `stem` or `dropout`, where they are not the usual ones.
    """
    _, channels, steps = inputs[0].shape
    features = inputs[1].shape[1] if len(inputs) > 1 else 0
    return Architecture(encoder=encoder, channels=channels, steps=steps, features=features, classes=classes, **settings)


class Network(nn.Module):
    """One or two branches, whose outputs side by side are the embedding, and a linear head over that."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(
            shape.encoder, channels=shape.channels, steps=shape.steps, width=shape.width, stem=shape.stem
        )
        self.dropout = Dropout(shape.dropout)
        self.branch_sizes = [self.encoder.size]
        if shape.features:
            self.features = nn.Sequential(
                nn.Linear(shape.features, _FEATURE_HIDDEN_WIDTH),
                nn.ReLU(),
                self.dropout,
                nn.Linear(_FEATURE_HIDDEN_WIDTH, _FEATURE_OUTPUT_WIDTH),
                nn.ReLU(),
            )
            self.branch_sizes.append(_FEATURE_OUTPUT_WIDTH)
        self.head = nn.Linear(sum(self.branch_sizes), shape.classes)

    def embed(self, signal: Tensor, features: Tensor | None = None) -> Tensor:
        """The branches' outputs side by side, one row a window.

        Args:
            signal: (windows, channels, steps).
            features: (windows, features), or None for a network with no feature branch.
        """
        encoded = self.encoder(signal)
        if features is None:
            return encoded
        return torch.cat([encoded, self.features(features)], dim=1)

    def forward(self, signal: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The logits and the embedding, from `signal` and `features` as `embed` takes them."""
        embedding = self.embed(signal, features)
        return self.head(self.dropout(embedding)), embedding

    def branch_logits(self, *inputs: Tensor) -> list[Tensor]:
        """What each branch alone says of `inputs`. `forward` gives their mean: trained apart, they are an ensemble."""
        embeddings = self.dropout(self.embed(*inputs)).split(self.branch_sizes, dim=1)
        weights = self.head.weight.split(self.branch_sizes, dim=1)
        branches = len(self.branch_sizes)
        return [
            nn.functional.linear(embedding, weight * branches, self.head.bias)
            for embedding, weight in zip(embeddings, weights)
        ]

    def drop_out_by(self, generator: torch.Generator | None) -> None:
        """Have every dropout layer draw from `generator`, or with None from torch's global one."""
        for layer in self.modules():
            if isinstance(layer, Dropout):
                layer.generator = generator

    def with_classes(self, rows: list[int]) -> "Network":
        """A copy with another list of classes.

        Args:
            rows: For each class of the copy, the class of this network that it continues, or -1 to start a new one.
        """
        copy = Network(msgspec.structs.replace(self.shape, classes=len(rows))).to(self.head.weight.device)
        state = self.state_dict()
        for name in ("head.weight", "head.bias"):
            trained = state[name]
            untrained = copy.state_dict()[name]
            state[name] = torch.stack(
                [trained[old_row] if old_row >= 0 else untrained[new_row] for new_row, old_row in enumerate(rows)]
            )
        copy.load_state_dict(state)
        return copy

    @torch.no_grad()
    def infer(self, inputs: Sequence[np.ndarray | Tensor]) -> LogitsAndEmbeddings:
        """Run on any number of windows, with `inputs` as `embed` takes them. It leaves the network in `eval` mode."""
        self.eval()
        device = self.head.weight.device
        batches_of_each_input = [torch.as_tensor(values).split(_INFERENCE_BATCH) for values in inputs]
        logits = []
        embeddings = []
        for batch in zip(*batches_of_each_input):
            batch_logits, batch_embeddings = self(*(values.to(device) for values in batch))
            logits.append(batch_logits)
            embeddings.append(batch_embeddings)
        return LogitsAndEmbeddings(
            logits=torch.cat(logits).cpu().numpy(), embeddings=torch.cat(embeddings).cpu().numpy()
        )

"""The classifier: an encoder over the signal, beside a small network over motion features."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from ethoedge.core.errors import UserError
from ethoedge.training.encoders import ENCODERS, Encoder
from ethoedge.training.layers import Dropout

_FEATURE_WIDTHS = (128, 64)


class Architecture(msgspec.Struct, frozen=True):
    encoder: str
    channels: int
    steps: int
    features: int  # 0 for a network with no feature branch
    classes: int
    width: int = 32
    stem: bool = True
    dropout: float = 0.2


def check_encoder(name: str) -> None:
    if name not in ENCODERS:
        raise UserError(f"unknown encoder {name!r}; choose from {', '.join(ENCODERS)}")


class Network(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(shape.encoder, shape.channels, shape.steps, shape.width, shape.stem)
        self.dropout = Dropout(shape.dropout)
        self.sizes = [self.encoder.size]
        if shape.features:
            first, second = _FEATURE_WIDTHS
            hidden = nn.Linear(shape.features, first), nn.ReLU(), self.dropout, nn.Linear(first, second), nn.ReLU()
            self.features = nn.Sequential(*hidden)
            self.sizes.append(second)
        self.head = nn.Linear(sum(self.sizes), shape.classes)

    def embed(self, signal: Tensor, features: Tensor | None = None) -> Tensor:
        encoded = self.encoder(signal)
        return encoded if features is None else torch.cat([encoded, self.features(features)], 1)

    def forward(self, signal: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        embedding = self.embed(signal, features)
        return self.head(self.dropout(embedding)), embedding

    def branch_logits(self, *inputs: Tensor) -> list[Tensor]:
        """What each branch says alone. `forward` gives their mean: trained apart, they act as an ensemble."""
        parts = zip(self.dropout(self.embed(*inputs)).split(self.sizes, 1), self.head.weight.split(self.sizes, 1))
        return [nn.functional.linear(part, weight * len(self.sizes), self.head.bias) for part, weight in parts]

    def drop_out_by(self, generator: torch.Generator | None) -> None:
        for layer in self.modules():
            if isinstance(layer, Dropout):
                layer.generator = generator

    def with_classes(self, rows: list[int]) -> "Network":
        """A copy whose head has the given rows of this one's; -1 starts a new class."""
        copy = Network(msgspec.structs.replace(self.shape, classes=len(rows))).to(self.head.weight.device)
        state = self.state_dict()
        for name in ("head.weight", "head.bias"):
            fresh = copy.state_dict()[name]
            state[name] = torch.stack([state[name][row] if row >= 0 else fresh[at] for at, row in enumerate(rows)])
        copy.load_state_dict(state)
        return copy

    @torch.no_grad()
    def infer(self, inputs: Sequence[np.ndarray | Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """Logits and embeddings."""
        self.eval()
        batches = zip(*(torch.as_tensor(values).split(1024) for values in inputs))
        outputs = [self(*(values.to(self.head.weight.device) for values in batch)) for batch in batches]
        logits, embeddings = (torch.cat(part).cpu().numpy() for part in zip(*outputs))
        return logits, embeddings


def architecture_for(encoder: str, inputs: list[np.ndarray], classes: int, **settings: Any) -> Architecture:
    features = inputs[1].shape[1] if len(inputs) > 1 else 0
    return Architecture(encoder, inputs[0].shape[1], inputs[0].shape[2], features, classes, **settings)

"""Sequence encoders: (windows, channels, steps) in, one vector a window out."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ethoedge.training.layers import Convolution, Dropout


class Attention(nn.Module):
    """A weighted mean over (windows, steps, width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, steps: Tensor) -> Tensor:
        weights = torch.softmax(self.score(steps).transpose(1, 2), -1)
        return (weights @ steps).flatten(1)


class Body(nn.Module):
    size: int  # of the vector


class Convolutional(Body):
    def __init__(self, layers: list[nn.Module], width: int, peaks: bool) -> None:
        super().__init__()
        self.layers, self.peaks, self.size = nn.Sequential(*layers), peaks, width * (1 + peaks)

    def forward(self, signal: Tensor) -> Tensor:
        steps = self.layers(signal)
        return torch.cat([steps.mean(2), steps.amax(2)], 1) if self.peaks else steps.mean(2)


class Recurrent(Body):
    def __init__(self, cell: nn.RNNBase) -> None:
        super().__init__()
        self.cell, self.size = cell, cell.hidden_size * (1 + cell.bidirectional)
        self.attention = Attention(self.size)

    def forward(self, signal: Tensor) -> Tensor:
        return self.attention(self.cell(signal.transpose(1, 2))[0])


class Transformer(Body):
    def __init__(self, channels: int, width: int, steps: int) -> None:
        super().__init__()
        self.size, self.embed = width, nn.Linear(channels, width)
        self.position = nn.Parameter(0.1 * torch.randn(steps, width))
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width), enable_nested_tensor=False)

    def forward(self, signal: Tensor) -> Tensor:
        return self.layers(self.embed(signal.transpose(1, 2)) + self.position).mean(1)


def _tcn(channels: int, width: int, steps: int) -> Body:
    layers: list[nn.Module] = [Convolution(channels, width), Convolution(width, width, dilation=2)]
    return Convolutional(layers, width, peaks=True)


def _cnn1d(channels: int, width: int, steps: int) -> Body:
    layers: list[nn.Module] = [Convolution(channels, width, 5), Convolution(width, 2 * width, stride=2)]
    return Convolutional(layers, 2 * width, peaks=False)


def _paper_tcn(channels: int, width: int, steps: int) -> Body:
    blocks = [(Convolution(inputs, width), Dropout(0.25)) for inputs in (channels, width, width)]
    return Convolutional([layer for block in blocks for layer in block], width, peaks=False)


# name: (builder, the steps that a stem leaves it)
ENCODERS: dict[str, tuple[Callable[[int, int, int], Body], int]] = {
    "tcn": (_tcn, 25),
    "gru-attention": (lambda channels, width, _: Recurrent(nn.GRU(channels, width, batch_first=True)), 12),
    "bilstm-attention": (lambda c, width, _: Recurrent(nn.LSTM(c, width, batch_first=True, bidirectional=True)), 12),
    "cnn1d": (_cnn1d, 25),
    "transformer": (Transformer, 12),
    "paper-tcn": (_paper_tcn, 0),
}


class Encoder(nn.Module):
    """A named encoder, behind a strided convolution that shortens the sequence when `stem` is set."""

    def __init__(self, name: str, channels: int, steps: int, width: int, stem: bool) -> None:
        super().__init__()
        build, wanted = ENCODERS[name]
        self.stem: nn.Module = nn.Identity()
        if stem and wanted:
            stride = max(1, round(steps / wanted))
            self.stem = Convolution(channels, width, min(2 * stride + 1, stride + 3) | 1, stride)
            channels, steps = width, (steps - 1) // stride + 1
        self.body = build(channels, width, steps)
        self.size = self.body.size

    def forward(self, signal: Tensor) -> Tensor:
        return self.body(self.stem(signal))

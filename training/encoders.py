"""Sequence encoders: (windows, channels, steps) in, one vector a window out.

Stored weights are found by the names of the attributes that hold layers, and a seed's first weights depend on the order
in which layers are made.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ethoedge.training.layers import Convolution, Dropout

PAPER_TCN = "paper-tcn"  # the discovery paper's encoder
_PAPER_TCN_DROPOUT = 0.25
_POSITION_SPREAD = 0.1  # of the transformer's learnt positions, before training


class AttentionPooling(nn.Module):
    """A mean over the steps, with weights that are learnt."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, steps: Tensor) -> Tensor:
        """Take `steps` from (windows, steps, width) to (windows, width)."""
        weights = torch.softmax(self.score(steps).transpose(1, 2), dim=-1)  # (windows, 1, steps)
        return (weights @ steps).flatten(1)


class EncoderBody(nn.Module):
    """The part of an encoder that follows its stem."""

    size: int  # of each window's vector


class Convolutional(EncoderBody):
    """Convolutions, then each channel's mean over the steps, and with `peaks` its highest value too."""

    def __init__(self, layers: list[nn.Module], width: int, peaks: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.peaks = peaks
        self.size = 2 * width if peaks else width

    def forward(self, signal: Tensor) -> Tensor:
        """Take `signal` from (windows, channels, steps) to (windows, size)."""
        steps = self.layers(signal)
        means = steps.mean(dim=2)
        if self.peaks:
            return torch.cat([means, steps.amax(dim=2)], dim=1)
        return means


class Recurrent(EncoderBody):
    """A GRU or an LSTM, pooled by attention."""

    def __init__(self, cell: nn.RNNBase) -> None:
        super().__init__()
        self.cell = cell
        self.size = 2 * cell.hidden_size if cell.bidirectional else cell.hidden_size
        self.attention = AttentionPooling(self.size)

    def forward(self, signal: Tensor) -> Tensor:
        """Take `signal` from (windows, channels, steps) to (windows, size)."""
        steps, _last_state = self.cell(signal.transpose(1, 2))
        return self.attention(steps)


class Transformer(EncoderBody):
    """Two layers of self-attention with learnt positions, then the mean over the steps."""

    def __init__(self, channels: int, width: int, steps: int) -> None:
        super().__init__()
        self.size = width
        self.embed = nn.Linear(channels, width)
        self.position = nn.Parameter(_POSITION_SPREAD * torch.randn(steps, width))
        layer = nn.TransformerEncoderLayer(
            d_model=width, nhead=2, dim_feedforward=2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, num_layers=2, norm=nn.LayerNorm(width), enable_nested_tensor=False)

    def forward(self, signal: Tensor) -> Tensor:
        """Take `signal` from (windows, channels, steps) to (windows, size)."""
        steps = self.embed(signal.transpose(1, 2)) + self.position
        return self.layers(steps).mean(dim=1)


def _tcn(channels: int, width: int, steps: int) -> EncoderBody:
    layers: list[nn.Module] = [Convolution(channels, width), Convolution(width, width, dilation=2)]
    return Convolutional(layers, width, peaks=True)


def _gru_attention(channels: int, width: int, steps: int) -> EncoderBody:
    return Recurrent(nn.GRU(channels, width, batch_first=True))


def _bilstm_attention(channels: int, width: int, steps: int) -> EncoderBody:
    return Recurrent(nn.LSTM(channels, width, batch_first=True, bidirectional=True))


def _cnn1d(channels: int, width: int, steps: int) -> EncoderBody:
    layers: list[nn.Module] = [Convolution(channels, width, kernel=5), Convolution(width, 2 * width, stride=2)]
    return Convolutional(layers, 2 * width, peaks=False)


def _paper_tcn(channels: int, width: int, steps: int) -> EncoderBody:
    layers: list[nn.Module] = []
    for inputs in (channels, width, width):
        layers += [Convolution(inputs, width), Dropout(_PAPER_TCN_DROPOUT)]
    return Convolutional(layers, width, peaks=False)


class EncoderKind(NamedTuple):
    """How one of the named encoders is made."""

    build_body: Callable[[int, int, int], EncoderBody]  # from its input's channels, its width and its input's steps
    steps_after_stem: int | None  # roughly; None for an encoder that never has a stem


ENCODERS = {
    "tcn": EncoderKind(_tcn, steps_after_stem=25),
    "gru-attention": EncoderKind(_gru_attention, steps_after_stem=12),
    "bilstm-attention": EncoderKind(_bilstm_attention, steps_after_stem=12),
    "cnn1d": EncoderKind(_cnn1d, steps_after_stem=25),
    "transformer": EncoderKind(Transformer, steps_after_stem=12),
    PAPER_TCN: EncoderKind(_paper_tcn, steps_after_stem=None),
}


def _stem_kernel(stride: int) -> int:
    """A little wider than the stride, so that no sample is skipped, and odd, so that it has a centre."""
    kernel = min(2 * stride + 1, stride + 3)
    return kernel if kernel % 2 else kernel + 1


class Encoder(nn.Module):
    """A named encoder, behind a strided convolution that shortens the sequence when `stem` is set."""

    def __init__(self, name: str, channels: int, steps: int, width: int, stem: bool) -> None:
        super().__init__()
        kind = ENCODERS[name]
        self.stem: nn.Module = nn.Identity()
        if stem and kind.steps_after_stem is not None:
            stride = max(1, round(steps / kind.steps_after_stem))
            self.stem = Convolution(channels, width, kernel=_stem_kernel(stride), stride=stride)
            channels = width
            steps = (steps - 1) // stride + 1
        self.body = kind.build_body(channels, width, steps)
        self.size = self.body.size

    def forward(self, signal: Tensor) -> Tensor:
        """Take `signal` from (windows, channels, steps) to (windows, size)."""
        return self.body(self.stem(signal))

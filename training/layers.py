"""Two standard layers, arranged to train quickly on a CPU and side by side on threads."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Sequential):
    """Convolution, batch normalisation and ReLU, padded so that only the stride shortens the sequence."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> None:
        padding = dilation * (kernel - 1) // 2
        super().__init__(
            nn.Conv1d(inputs, outputs, kernel, stride=stride, padding=padding, dilation=dilation, bias=False),
            nn.BatchNorm1d(outputs),
            nn.ReLU(),
        )
        self._stride = stride
        self._padding = padding
        self._dilation = dilation

    def forward(self, signal: Tensor) -> Tensor:
        """Take `signal` from (windows, inputs, steps) to (windows, outputs, steps / stride)."""
        if self.training:
            return self._forward_channels_last(signal)
        return super().forward(signal)

    def _forward_channels_last(self, signal: Tensor) -> Tensor:
        """The same sums on an image one row high: only the 2-D kernel takes channels-last memory, a quarter quicker."""
        convolve, normalise, _ = self
        image = signal[:, :, None].contiguous(memory_format=torch.channels_last)  # (windows, inputs, 1, steps)
        convolved = functional.conv2d(
            image,
            convolve.get_parameter("weight")[:, :, None],
            stride=(1, self._stride),
            padding=(0, self._padding),
            dilation=(1, self._dilation),
        )
        steps = convolved.squeeze(2).transpose(1, 2)  # (windows, steps, outputs), as they lie in memory
        activated = normalise(steps.flatten(0, 1)).relu_()
        return activated.view(steps.shape).transpose(1, 2)


class Dropout(nn.Module):
    """Dropout that can have a generator of its own, so that fits on other threads do not change its draws."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generator: torch.Generator | None = None  # None is torch's global one.

    def forward(self, values: Tensor) -> Tensor:
        """While training, zero a share of `values` and scale up the rest to keep their mean."""
        if not (self.training and self.share):
            return values
        kept = torch.empty_like(values).uniform_(generator=self.generator).ge_(self.share)
        return values * kept.div_(1 - self.share)

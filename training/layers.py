"""Two standard layers, arranged to train quickly on a CPU and side by side on threads."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Convolution(nn.Sequential):
    """Convolution, batch normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> None:
        padding = dilation * (kernel - 1) // 2
        convolve = nn.Conv1d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        super().__init__(convolve, nn.BatchNorm1d(outputs), nn.ReLU())
        self._geometry = (1, stride), (0, padding), (1, dilation)

    def forward(self, signal: Tensor) -> Tensor:
        if not self.training:
            return super().forward(signal)
        # Only the 2-D kernel takes channels-last memory, which is a quarter quicker.
        weight, normalise = self.get_parameter("0.weight"), self[1]
        image = signal[:, :, None].contiguous(memory_format=torch.channels_last)
        steps = functional.conv2d(image, weight[:, :, None], None, *self._geometry).squeeze(2).transpose(1, 2)
        return normalise(steps.flatten(0, 1)).relu_().view(steps.shape).transpose(1, 2)


class Dropout(nn.Module):
    """Dropout that can have a generator of its own, so that fits on other threads do not change its draws."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.generator: torch.Generator | None = None

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.share):
            return values
        kept = torch.empty_like(values).uniform_(generator=self.generator).ge_(self.share)
        return values * kept.div_(1 - self.share)

"""The supervised training loop, and what makes it repeatable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from ..core.features import Motion
from ..core.inputs import Inputs, InputSpec
from ..core.progress import task
from ..core.signal import SignalSpec
from .network import Network

BATCH = 96
_SMOOTHING = 0.1


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """One thread, since these networks are too small to gain from more and sums then keep their order."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            torch.random.fork_rng(devices=range(torch.cuda.device_count())),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            threadpool_limits(1),
        ):
            torch.manual_seed(seed)
            yield np.random.default_rng(seed)
    finally:
        torch.set_num_threads(threads)


def prepare(spec: SignalSpec, inputs: InputSpec, windows: np.ndarray) -> list[np.ndarray]:
    convert = Inputs(inputs)
    batches = [convert(Motion(spec, windows[at : at + 256].astype(np.float32))) for at in range(0, len(windows), 256)]
    return [np.concatenate(parts) for parts in zip(*batches)]


def on_device(*arrays: np.ndarray) -> list[Tensor]:
    return [torch.as_tensor(array, dtype=torch.float32, device=device()) for array in arrays]


def supervised_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets * (1 - _SMOOTHING / 2) + _SMOOTHING / 4)
    return functional.cross_entropy(logits, targets, label_smoothing=_SMOOTHING)


def fit(
    network: Network,
    inputs: list[np.ndarray],
    targets: np.ndarray,
    multi_label: bool,
    steps: int,
    learning_rate: float = 6e-3,
) -> None:
    *tensors, wanted = on_device(*inputs, targets)
    network.to(device()).train()
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=max(steps, 20), pct_start=0.15)
    with task("Training", steps) as progress:
        for rows in torch.randint(len(wanted), (steps, BATCH), device=wanted.device):
            branches = network.branch_logits(*(tensor[rows] for tensor in tensors))
            loss = supervised_loss(torch.cat(branches), wanted[rows].repeat(len(branches), 1), multi_label)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            progress.advance()
    network.eval()

"""The supervised training loop, and what makes it repeatable."""

import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from ethoedge.core.progress import task
from ethoedge.core.workers import run_jobs
from ethoedge.inference.inputs import Inputs, InputSpec
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.network import Architecture, Network

BATCH = 96
_SMOOTHING, LEARNING_RATE = 0.1, 6e-3
_GLOBAL_GENERATOR = threading.RLock()


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread a network, since these are too small to gain from more and sums then keep their order."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False), threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """Seeds torch's global generator, which other threads then wait for."""
    with _GLOBAL_GENERATOR, repeatable(), torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


def side_by_side(title: str, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run fits on a thread each. Their results are those that they would give alone."""
    with repeatable():
        return list(run_jobs(title, operator.call, jobs))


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


def new_network(shape: Architecture, seed: int) -> Network:
    with seeded(seed):
        return Network(shape)


def fit(
    network: Network,
    inputs: list[np.ndarray],
    targets: np.ndarray,
    multi_label: bool,
    steps: int,
    seed: int,
    learning_rate: float = LEARNING_RATE,
) -> None:
    network.to(device()).train()
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=max(steps, 20), pct_start=0.15)
    generator = torch.Generator(device()).manual_seed(seed + 1)
    network.drop_out_by(generator)
    *tensors, wanted = on_device(*inputs, targets)
    with repeatable(), task("Training", steps) as progress:
        for _ in range(steps):
            rows = torch.randint(len(wanted), (BATCH,), generator=generator, device=wanted.device)
            branches = network.branch_logits(*(tensor.index_select(0, rows) for tensor in tensors))
            loss = supervised_loss(torch.cat(branches), wanted[rows].repeat(len(branches), 1), multi_label)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            progress.advance()
    network.drop_out_by(None)
    network.eval()

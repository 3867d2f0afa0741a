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

BATCH = 96  # windows a step
LEARNING_RATE = 6e-3  # at the schedule's peak
_WARM_UP_SHARE = 0.15  # of the steps, before that peak
_SHORTEST_SCHEDULE = 20  # steps; a shorter one has no room to warm up
_WEIGHT_DECAY = 0.05
_LABEL_SMOOTHING = 0.1
_PREPARED_AT_ONCE = 256  # windows, so that the features' working arrays stay small

_GLOBAL_GENERATOR_LOCK = threading.RLock()


def device() -> torch.device:
    """Where networks train: on CUDA if there is any."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread a network, since these are too small to gain from more and sums then keep their order."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats only with a fixed workspace.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False), threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """Give `seed` to torch's global generator, which other threads then wait for, and to the numpy one it yields."""
    with _GLOBAL_GENERATOR_LOCK, repeatable(), torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


def side_by_side(title: str, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run fits on a thread each. Their results are those that they would give alone.

    Args:
        title: For the progress bar.
        jobs: The fits. Their results come back in this order.
    """
    with repeatable():
        return list(run_jobs(title, operator.call, jobs))


def prepare(spec: SignalSpec, inputs: InputSpec, windows: np.ndarray) -> list[np.ndarray]:
    """One array for each of a network's inputs, with a row a window.

    Args:
        spec: The windows' signal.
        inputs: How windows become this network's inputs.
        windows: (windows, channels, samples), at least one.
    """
    convert = Inputs(inputs)
    batches = []
    for first in range(0, len(windows), _PREPARED_AT_ONCE):
        batch = windows[first : first + _PREPARED_AT_ONCE].astype(np.float32)
        batches.append(convert(Motion(spec, batch)))
    return [np.concatenate(batches_of_one_input) for batches_of_one_input in zip(*batches)]


def on_device(*arrays: np.ndarray) -> list[Tensor]:
    """Each of `arrays` as a float32 tensor where networks train."""
    return [torch.as_tensor(array, dtype=torch.float32, device=device()) for array in arrays]


def supervised_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """The mean cross-entropy against smoothed labels.

    Args:
        logits: (windows, classes).
        targets: (windows, classes): 1 for a window's classes, and 0 for the others.
        multi_label: Whether each class is a yes or no of its own. Each is then smoothed half as much.
    """
    if multi_label:
        smoothing = _LABEL_SMOOTHING / 2
        return functional.binary_cross_entropy_with_logits(logits, targets * (1 - smoothing) + smoothing / 2)
    return functional.cross_entropy(logits, targets, label_smoothing=_LABEL_SMOOTHING)


def new_network(shape: Architecture, seed: int) -> Network:
    """An untrained network of this `shape`, whose weights depend on `seed` alone."""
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
    """Train a network in place, each branch on its own loss, and leave it in `eval` mode.

    Args:
        network: New, or trained before.
        inputs: From `prepare`.
        targets: (windows, classes): whether each window is of each class.
        multi_label: Whether a window can be of several classes.
        steps: How many batches to train on.
        seed: For the batches and the dropout.
        learning_rate: The highest that the one-cycle schedule reaches.
    """
    network.to(device()).train()
    optimiser = torch.optim.AdamW(network.parameters(), lr=learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=learning_rate, total_steps=max(steps, _SHORTEST_SCHEDULE), pct_start=_WARM_UP_SHARE
    )
    generator = torch.Generator(device()).manual_seed(seed + 1)  # `seed` itself drew the first weights.
    network.drop_out_by(generator)
    input_tensors = on_device(*inputs)
    (target_tensor,) = on_device(targets)
    with repeatable(), task("Training", steps) as progress:
        for _ in range(steps):
            rows = torch.randint(len(target_tensor), (BATCH,), generator=generator, device=target_tensor.device)
            batch = [tensor.index_select(0, rows) for tensor in input_tensors]
            branches = network.branch_logits(*batch)
            targets_of_branches = target_tensor[rows].repeat(len(branches), 1)
            loss = supervised_loss(torch.cat(branches), targets_of_branches, multi_label)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            progress.advance()
    network.drop_out_by(None)
    network.eval()

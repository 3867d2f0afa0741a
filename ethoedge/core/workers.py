"""Spread independent jobs over this machine's cores or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from multiprocessing import get_context
from threading import Event
from typing import TypeVar

from threadpoolctl import threadpool_limits

from ethoedge.core.errors import UserError
from ethoedge.core.progress import on_another_thread, task

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2  # the longest that Ctrl-C goes unnoticed

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _cluster_executor(address: str) -> Iterator[Executor]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, client.get_executor(pure=False) as executor:
        yield executor


@contextmanager
def _cancelling_the_rest(executor: Executor) -> Iterator[Executor]:
    """An executor's own `with` would still run every waiting job after a failure."""
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def _executor(cluster: str | None, processes: bool) -> AbstractContextManager[Executor]:
    if cluster:
        return _cluster_executor(cluster)
    if processes:
        return _cancelling_the_rest(ProcessPoolExecutor(cores(), get_context("spawn")))
    return _cancelling_the_rest(ThreadPoolExecutor(cores()))


def _on_one_core(work: Callable[[_Job], _Result], job: _Job) -> _Result:
    """Each worker has a core. numpy's own threads would only fight the other workers for theirs."""
    with threadpool_limits(1):
        return work(job)


def _wait_interruptibly(future: Future) -> None:
    """polars' signal handler keeps Ctrl-C from ending an untimed wait."""
    while not future.done():
        wait([future], timeout=_POLL_SECONDS)


def run_jobs(
    title: str,
    work: Callable[[_Job], _Result],
    jobs: Sequence[_Job],
    cluster: str | None = None,
    processes: bool = False,
) -> Iterator[_Result]:
    """Do jobs side by side, and yield their results in the jobs' order. The first failure ends the rest.

    Args:
        title: For the progress bar.
        work: Does one job. For a cluster or processes it must pickle, as must the jobs and results.
        jobs: What `work` is called with, one at a time.
        cluster: The address of a Dask scheduler, or None for this machine.
        processes: Use processes and not threads, as work that is mostly Python needs.
    """
    is_single = len(jobs) <= 1
    with threadpool_limits(1), task(title, total=None if is_single else len(jobs)) as progress:
        if is_single and not cluster:
            yield from map(work, jobs)
            return
        abandoned = Event()
        work = partial(_on_one_core, work) if cluster or processes else on_another_thread(work, abandoned)
        with _executor(cluster, processes) as executor:
            try:
                futures = [executor.submit(work, job) for job in jobs]
                for future in futures:
                    _wait_interruptibly(future)
                    progress.advance()
                    yield future.result()
            finally:
                abandoned.set()


def map_ahead(work: Callable[[_Job], _Result], jobs: Iterator[_Job], threads: int) -> Iterator[_Result]:
    """Like Executor.map, which would take every job at once, but with only a few in memory.

    Args:
        work: Does one job.
        jobs: Taken only as results are used, at most one more than `threads` ahead.
        threads: How many jobs run at once.
    """
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[_Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > threads:
                yield running.popleft().result()
        for future in running:
            yield future.result()

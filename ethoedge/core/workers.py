"""Spread independent jobs over this machine's cores or a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from multiprocessing import get_context
from threading import Event
from typing import TypeVar

from threadpoolctl import threadpool_limits

from ethoedge.core.errors import UserError
from ethoedge.core.progress import on_another_thread, task

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _executor(cluster: str | None, processes: bool) -> Iterator[Executor]:
    if cluster:
        from distributed import Client

        try:
            client = Client(cluster, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot reach a Dask scheduler at {cluster}: {error}") from None
        with client, client.get_executor(pure=False) as remote:
            yield remote
        return
    local = ProcessPoolExecutor(cores(), get_context("spawn")) if processes else ThreadPoolExecutor(cores())
    try:
        yield local
    finally:
        local.shutdown(cancel_futures=True)


def run_jobs(
    title: str,
    work: Callable[[_Job], _Result],
    jobs: Sequence[_Job],
    cluster: str | None = None,
    processes: bool = False,
) -> Iterator[_Result]:
    """Results in the jobs' order. Work that is mostly Python needs `processes`."""
    with threadpool_limits(1), task(title, len(jobs) if len(jobs) > 1 else None) as progress:
        if len(jobs) <= 1 and not cluster:
            yield from map(work, jobs)
            return
        abandoned = Event()
        work = work if cluster or processes else on_another_thread(work, abandoned)
        with _executor(cluster, processes) as executor:
            try:
                for future in [executor.submit(work, job) for job in jobs]:
                    while not future.done():  # polars' signal handler keeps Ctrl-C from ending an untimed wait.
                        wait([future], timeout=0.2)
                    progress.advance()
                    yield future.result()
            finally:
                abandoned.set()


def map_ahead(work: Callable[[_Job], _Result], jobs: Iterator[_Job], threads: int) -> Iterator[_Result]:
    """Like Executor.map, which would take every job at once, with only a few in memory."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[_Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)

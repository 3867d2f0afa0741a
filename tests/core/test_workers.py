import os
import threading
import time

import pytest
from kit import numpy_threads

from ethoedge import UserError
from ethoedge.core import workers
from ethoedge.core.progress import task
from ethoedge.core.workers import cores, map_ahead, run_jobs

PATIENCE_SECONDS = 60  # Only a test that fails waits this long.


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


def job_that_ends_after_the_next():
    """Work on the jobs 0 and 1, which can end only if they run side by side."""
    second_is_done = threading.Event()

    def work(job):
        if job == 0:
            assert second_is_done.wait(PATIENCE_SECONDS)
        second_is_done.set()
        return f"result {job}"

    return work


def test_jobs_run_side_by_side_and_results_come_in_the_jobs_order():
    assert list(run_jobs("Testing", job_that_ends_after_the_next(), [0, 1])) == ["result 0", "result 1"]


def test_a_single_job_runs_on_the_callers_thread():
    assert list(run_jobs("Testing", lambda job: threading.get_ident(), ["only"])) == [threading.get_ident()]


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="needs /proc")
def test_processes_are_other_processes():
    process_ids = list(run_jobs("Testing", os.readlink, ["/proc/self", "/proc/self"], processes=True))
    assert len(process_ids) == 2
    assert os.readlink("/proc/self") not in process_ids


@pytest.mark.skipif(cores() < 2, reason="needs two cores")
def test_a_worker_process_keeps_numpy_to_one_core(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert list(run_jobs("Testing", numpy_threads, ["first", "second"], processes=True)) == [{1}, {1}]


def test_a_failure_stops_a_running_job_at_its_next_step():
    long_job_began = threading.Event()
    outcomes = []

    def work(job):
        if job == "failing":
            assert long_job_began.wait(PATIENCE_SECONDS)
            raise UserError("a bad file")
        long_job_began.set()
        deadline = time.monotonic() + PATIENCE_SECONDS
        with task("A long job") as progress:
            while time.monotonic() < deadline:
                progress.advance()
                time.sleep(0.001)
        outcomes.append("ran to its end")

    with pytest.raises(UserError, match="a bad file"):
        list(run_jobs("Testing", work, ["failing", "long"]))
    assert outcomes == []
    with task("Later work on this thread") as progress:
        progress.advance()


def test_map_ahead_runs_side_by_side_and_keeps_the_order():
    assert list(map_ahead(job_that_ends_after_the_next(), iter([0, 1]), threads=2)) == ["result 0", "result 1"]


def test_map_ahead_takes_only_one_job_more_than_it_has_threads():
    taken = []

    def jobs():
        for number in range(10):
            taken.append(number)
            yield number

    squares = map_ahead(lambda number: number**2, jobs(), threads=2)
    assert next(squares) == 0
    assert taken == [0, 1, 2]
    assert list(squares) == [1, 4, 9, 16, 25, 36, 49, 64, 81]

"""Small helpers that the tests share."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from rig import ETHOEDGE, MOSQUITTO
from threadpoolctl import threadpool_info

from ethoedge.recordings.samples import Samples

ROOT = Path(__file__).resolve().parents[1]
needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto: apt install mosquitto")
XYZ = ("ax", "ay", "az")


def shared(name):
    if not (path := ROOT.parent / "shared" / name).exists():
        pytest.skip(f"needs the real recordings: ../shared/{name} is absent")
    return path


def cli(*arguments, cwd=None, command=ETHOEDGE):
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=600)


def cli_json(*arguments, **options):
    done = cli(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, **options):
    """The one line with which a command refuses."""
    done = cli(*arguments, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    return done.stderr


def samples_of(series):
    return Samples.join(list(series.chunks()))


def wobble(samples, seed=0, channels=3):
    """A lively animal with gravity on the third axis."""
    values = np.random.default_rng(seed).normal(0, 0.2, (samples, channels)).round(3).astype(np.float32)
    values[:, 2] += 1
    return values


def numpy_threads(job):
    """A job that a worker process can import."""
    return {pool["num_threads"] for pool in threadpool_info()}

import fcntl
import os

import polars as pl
import pytest
from hypothesis import settings
from kit import needs_broker, shared
from rig import MOSQUITTO, Rig

import ethoedge
from ethoedge.recordings.simulated import simulated_herd

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Build a file once for all test workers."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def build(name, make):
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                make(folder / name)
        return folder / name

    return build


@pytest.fixture(scope="session")
def herd():
    return simulated_herd(animals=5, minutes=16)


@pytest.fixture(scope="session")
def known_csv(once, herd):
    """Three simulated animals, with shaking unrecorded."""
    rows = herd.filter(pl.col("animal").is_in(["sim1", "sim2", "sim3"]), pl.col("label") != "shaking")
    return once("known.csv", rows.write_csv)


@pytest.fixture(scope="session")
def unseen_csv(once, herd):
    return once("unseen.csv", herd.filter(pl.col("animal").is_in(["sim4", "sim5"])).write_csv)


@pytest.fixture(scope="session")
def model_path(once, known_csv):
    return once("model", lambda out: ethoedge.train(known_csv, out, steps=150, folds=0))


@pytest.fixture(scope="session")
def bundle_path(once, model_path):
    return once("herd.eeb", lambda out: ethoedge.export_bundle(model_path, out))


@pytest.fixture(scope="session")
def bundle(bundle_path):
    return ethoedge.load_bundle(bundle_path)


@pytest.fixture(scope="session")
def gulls(once):
    """Real gulls: (birds to train on, an unseen bird)."""
    table, unseen = pl.scan_csv(shared("data/gulls.csv.gz"), infer_schema=False), pl.col("animal") == "344"
    return once("gulls.csv", table.filter(~unseen).sink_csv), once("gull.csv", table.filter(unseen).sink_csv)


@pytest.fixture(scope="session")
def gull_bundle(once, gulls):
    def of(encoder):
        def make(out):
            model = ethoedge.train(gulls[0], encoder=encoder, window=1, steps=300, folds=0)
            ethoedge.export_bundle(model, out, formats=["onnx", "tflite"])

        return once(f"gulls-{encoder}.eeb", make)

    return of


@pytest.fixture
def rig(tmp_path):
    if not MOSQUITTO:
        pytest.skip(needs_broker.kwargs["reason"])
    with Rig(tmp_path) as made:
        yield made
        if made.daemon:
            assert "Traceback" not in made.daemon.log.read_text()

import pytest
from distributed import LocalCluster
from kit import ROOT, cli_json

import ethoedge
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.training.papers.adaptation.plan import load_plan


@pytest.fixture(scope="module")
def small(once):
    return once("small.csv", simulated_herd(3, 7).write_csv)


def test_the_papers_plan_has_its_72_runs():
    plan = load_plan(ROOT / "docs/adaptation-paper.toml")
    assert len(plan.pairs) * len(plan.encoders) * len(plan.stages) * len(plan.seeds) == 72
    assert {pair.signal.window for pair in plan.pairs} == {128}


def test_the_benchmarks_plan_keeps_the_papers_schedule():
    plan = load_plan(ROOT / "benchmarks/transfer.toml")
    assert plan.step_cap is None
    assert len(plan.encoders) == 4


def test_transfer_runs_on_a_cluster_and_resumes_and_files_spread_too(
    small, known_csv, unseen_csv, bundle_path, tmp_path
):
    (tmp_path / "plan.toml").write_text(f"""
        encoders = ["cnn1d"]
        step_cap = 5
        sets.a.data = ["{small}"]
        sets.b.data = ["{known_csv}"]
        pairs = [
            {{ source = "a", target = "b", window = 2, rate = 25, diagnose = true }},
            {{ source = "b", target = "a", window = 2, rate = 25 }},
        ]
    """)
    command = ["experiment", "transfer", tmp_path / "plan.toml", "--out", tmp_path]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        first = cli_json(*command, "--cluster", cluster.scheduler_address)
        data = [known_csv, unseen_csv]
        cli_json(
            "classify", bundle_path, *data, "--out", "far.csv", "--cluster", cluster.scheduler_address, cwd=tmp_path
        )
    ethoedge.classify(bundle_path, data, tmp_path / "near.csv")
    assert (tmp_path / "far.csv").read_bytes() == (tmp_path / "near.csv").read_bytes()
    assert [len(first[table]) for table in ("runs", "sweep", "ablations", "baselines")] == [6, 5, 5, 8]
    assert all(word in (tmp_path / "report.html").read_text() for word in ("SHAP", "Silhouettes", "PCA screening"))

    runs = sorted((tmp_path / "runs").iterdir(), key=lambda path: path.stat().st_size)
    runs.pop(0).unlink()
    written = [path.stat().st_mtime_ns for path in runs]
    assert cli_json(*command) == first
    assert [path.stat().st_mtime_ns for path in runs] == written

import numpy as np
import pytest
from distributed import LocalCluster
from kit import ROOT, cli_json

import ethoedge
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.training.experiments import field_protocol as field
from ethoedge.training.experiments.paper_method import guided_k_means, kde_containment
from ethoedge.training.experiments.transfer_plan import load_plan


@pytest.fixture(scope="module")
def small(once):
    return once("small.csv", simulated_herd(3, 7).write_csv)


def test_the_free_cluster_takes_what_no_class_explains():
    rng = np.random.default_rng(0)
    blobs = [np.float32(rng.normal(centre, 1, (80, 2))) for centre in ([0, 0], [12, 0], [0, 0], [0, 30])]
    clusters = guided_k_means(np.vstack(blobs[:2]), np.repeat([0, 1], 80), np.vstack(blobs[2:]), rng)
    assert clusters.tolist() == [0] * 80 + [2] * 80
    assert kde_containment(blobs[3], blobs[:2]).max() < 0.01
    assert kde_containment(blobs[2] / 4, blobs[:2]).round(1).tolist() == [1, 0]


@pytest.mark.parametrize("trial", [0, 1])
def test_splices_follow_the_protocol(trial):
    fold = field.Fold(None, None, np.repeat([0, 1, 2, -1], 200), np.ones(800, bool))
    stream, control = (field.splice(fold, [2], field.Variant(), kind, trial) for kind in (False, True))
    block = stream[:100] if trial else stream[200:]
    assert len(set(stream)) == len(set(control)) == 300
    assert (fold.labels[stream] == 2).sum() == (fold.labels[block] == 2).sum() == 30
    assert set(fold.labels[control]) == {0, 1}


def test_the_discovery_experiment_runs_both_methods(small, tmp_path):
    options = [
        "--out",
        tmp_path,
        "--epochs",
        30,
        "--paper-folds",
        1,
        "--trials",
        2,
        "--embedding",
        "features",
        "--calibrate",
    ]
    results = cli_json("experiment", "discovery", small, *options)
    assert (
        {row["method"] for row in results["field"]}
        == {row["method"] for row in results["withheld"]}
        == {"ours", "paper"}
    )
    assert not any(row["control_flagged"] for row in results["withheld"] if row["method"] == "paper")
    assert (tmp_path / "report.html").read_text().count("<img") == 4 * 3 + 1


def test_discover_with_the_papers_method(bundle_path, small, tmp_path):
    (tmp_path / "short.csv").write_text("".join(small.read_text().splitlines(True)[:10_001]))
    findings = ethoedge.discover(bundle_path, tmp_path / "short.csv", method="paper")
    assert (findings.windows, findings.method) == (200, "paper")
    assert findings.candidates and all(found.containment < 0.3 for found in findings.candidates)


def test_the_papers_plan_has_its_72_runs():
    plan = load_plan(ROOT / "experiments/adaptation-paper.toml")
    assert len(plan.pairs) * len(plan.encoders) * len(plan.stages) * len(plan.seeds) == 72
    assert {pair.signal.window for pair in plan.pairs} == {128}


def test_transfer_runs_on_a_cluster_and_resumes_and_files_spread_too(
    small, known_csv, unseen_csv, bundle_path, tmp_path
):
    pairs = [("a", "b", "true"), ("b", "a", "false")]
    (tmp_path / "plan.toml").write_text(
        f'encoders = ["cnn1d"]\nstep_cap = 5\n[sets]\na.data = ["{small}"]\nb.data = ["{known_csv}"]\n'
        + "".join(
            f'[[pairs]]\nsource = "{s}"\ntarget = "{t}"\nwindow = 2\nrate = 25\ndiagnose = {d}\n' for s, t, d in pairs
        )
    )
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

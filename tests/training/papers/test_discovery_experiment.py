import numpy as np
import pytest
from kit import cli_json

import ethoedge
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.papers.discovery.clustering import guided_k_means
from ethoedge.training.papers.discovery.containment import kde_containment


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

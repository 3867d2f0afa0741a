"""`experiment discovery`, and `discover` with the paper's method, from end to end."""

import pytest
from kit import cli_json

import ethoedge
from ethoedge.recordings.simulated import simulated_herd


@pytest.fixture(scope="module")
def small(once):
    return once("small.csv", simulated_herd(animals=3, minutes=7).write_csv)


def test_the_discovery_experiment_runs_both_methods(small, tmp_path):
    options = ["--epochs=30", "--paper-folds=1", "--trials=2", "--embedding=features", "--calibrate"]
    results = cli_json("experiment", "discovery", small, "--out", tmp_path, *options)
    assert list(results)[2] == "herd"
    herd = {(row["method"], row["variant"]): row for row in results["herd"]}
    assert herd["paper", "some blocks"]["trials"] == herd["ours", "whole, the paper's trials"]["trials"] == 1
    assert herd["ours", "whole"]["trials"] > 1
    assert {row["method"] for row in results["field"]} == {"ours", "paper"}
    assert {row["method"] for row in results["withheld"]} == {"ours", "paper"}

    papers = [row for row in results["withheld"] if row["method"] == "paper"]
    assert results["paper_threshold"] == pytest.approx(0.9 * min(row["control_containment"] for row in papers))
    assert not any(row["control_flagged"] for row in papers)
    # Three pictures for each of four behaviours, and one of the growing herd.
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 3 * 4 + 1
    assert page.index("Herd protocol") < page.index("Field protocol")


def test_discover_with_the_papers_method(bundle_path, small, tmp_path):
    header_and_two_blocks = small.read_text().splitlines(keepends=True)[:10_001]
    (tmp_path / "short.csv").write_text("".join(header_and_two_blocks))
    findings = ethoedge.discover(bundle_path, tmp_path / "short.csv", method="paper")
    assert (findings.windows, findings.method) == (200, "paper")
    assert findings.candidates
    assert all(found.containment < 0.3 for found in findings.candidates)

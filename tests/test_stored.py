"""Files that release 0.1.0 wrote, from the simulated herd. Later releases must open them; never remake them."""

import json
import shutil
import zipfile
from collections import Counter

import msgspec
import numpy as np
from kit import ROOT

import ethoedge
from ethoedge.discovery.findings import load_findings
from ethoedge.edge.store.outbox import Outbox
from ethoedge.edge.store.state import StateStore
from ethoedge.inference.classifier import Classifier
from ethoedge.signals.features import describe
from ethoedge.training.model import load_model

FORMAT_1 = ROOT / "tests/stored/1"


def test_a_format_1_model_and_bundle_give_the_outputs_that_they_stored():
    bundle, model = ethoedge.load_bundle(FORMAT_1 / "taught.eeb"), load_model(FORMAT_1 / "model")
    assert Classifier(bundle).test_error < 1e-3
    np.testing.assert_allclose(model.outputs(bundle.examples)[0], bundle.expected["onnx"], atol=0.05)
    records = bundle.lessons[0].records
    windows = records["window"].astype(np.float32)
    np.testing.assert_allclose(describe(bundle.signal, windows), records["descriptors"], atol=0.03)
    assert set(Classifier(bundle)(windows).behaviour) == {"shaking"}


def test_format_1_state_and_findings(tmp_path):
    shutil.copytree(FORMAT_1 / "state", tmp_path, dirs_exist_ok=True)
    state, found = StateStore(tmp_path), load_findings(FORMAT_1 / "found.json").candidates[0]
    candidate, is_open = state.candidates()["c43dade9ce"]
    assert is_open and candidate.size == found.size == len(found.members) == len(candidate.exemplars)
    assert list(state.tags()) == ["sim3"] and state.memory("sim3", candidate.signal).seen > 100
    topics = {row.topic for row in Outbox.on_disk(tmp_path, 1e9, Counter())[0].after(0, True, 99)}
    assert f"ethoedge/g/candidate/{candidate.id}" in topics


def test_format_1_is_written_again_under_the_same_names(tmp_path):
    """A renamed field would otherwise change a format without a word."""
    ethoedge.load_bundle(FORMAT_1 / "taught.eeb").save(tmp_path / "again.eeb")
    with zipfile.ZipFile(FORMAT_1 / "taught.eeb") as stored, zipfile.ZipFile(tmp_path / "again.eeb") as again:
        before, after = (json.loads(archive.read("manifest.json")) for archive in (stored, again))
    assert after.pop("checksums").items() >= before.pop("checksums").items()
    assert after == before | {"format": 2}

    load_model(FORMAT_1 / "model").save(tmp_path / "model")
    for name in ("model.json", "weights.safetensors", "sample.safetensors"):
        assert (tmp_path / "model" / name).read_bytes() == (FORMAT_1 / "model" / name).read_bytes()

    stored = json.loads((FORMAT_1 / "found.json").read_bytes())
    assert_holds(json.loads(msgspec.json.encode(load_findings(FORMAT_1 / "found.json"))), stored | {"format": 2})


def assert_holds(now, stored):
    """Everything that was stored is still there, whatever has been added."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(now[key], value)
    elif isinstance(stored, list):
        for item_now, item in zip(now, stored, strict=True):
            assert_holds(item_now, item)
    else:
        assert now == stored


def test_a_format_1_bundle_surveys_a_herd(unseen_csv):
    untaught = ethoedge.load_bundle(FORMAT_1 / "taught.eeb").with_lessons([])
    likeliest = ethoedge.discover(untaught, unseen_csv).candidates[0]
    assert (likeliest.evidence.found_by, likeliest.animals) == ("survey", ["sim4", "sim5"])
    assert likeliest.containment < 0.3

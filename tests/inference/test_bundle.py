import json
import zipfile

import numpy as np
import pytest

from ethoedge import UserError, load_bundle


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in dict.fromkeys([*old.namelist(), name]):
            data = old.read(entry) if entry in old.namelist() else b""
            new.writestr(entry, change(data) if entry == name else data)
    return target


def test_saving_again_changes_nothing(bundle, bundle_path, tmp_path):
    bundle.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == bundle_path.read_bytes()


@pytest.mark.parametrize("name", ["network.onnx", "manifest.json", "reference/projection.npy"])
def test_an_altered_member_is_refused(bundle_path, tmp_path, name):
    with pytest.raises(UserError, match="checksum"):
        load_bundle(rewritten(bundle_path, tmp_path / "b", name, lambda data: data + b" "))


def test_any_damage_is_refused_or_harmless(bundle, bundle_path, tmp_path):
    data, rng, refused = bundle_path.read_bytes(), np.random.default_rng(0), 0
    for at in [*rng.integers(len(data), size=60), *(len(data) - rng.integers(1, 800, size=120))]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]):
            (tmp_path / "b").write_bytes(damaged)
            try:
                assert load_bundle(tmp_path / "b").networks == bundle.networks
            except UserError:
                refused += 1
    assert refused > 240


def test_a_newer_format_asks_for_an_upgrade(bundle_path, tmp_path):
    newer = rewritten(bundle_path, tmp_path / "b", "manifest.json", lambda _: json.dumps({"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        load_bundle(newer)


def test_loading_unpacks_nothing(bundle, bundle_path, tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    assert load_bundle(rewritten(bundle_path, inner / "b", "../escaped", lambda _: b"x")).id == bundle.id
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b", "inner"]

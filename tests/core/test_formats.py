import json

import pytest
from kit import ROOT

from ethoedge import UserError, load_bundle
from ethoedge.core import formats
from ethoedge.core.formats import StoredFormat
from ethoedge.discovery.findings import load_findings

FORMAT_1 = ROOT / "tests/stored/1"
THIRD = StoredFormat("list", version=3, migrations={1: lambda old: [*old, "to 2"], 2: lambda old: [*old, "to 3"]})


def test_migrations_run_in_order_from_the_stored_version():
    assert [THIRD.upgraded([], version, "file") for version in (1, 2, 3)] == [["to 2", "to 3"], ["to 3"], []]


@pytest.mark.parametrize(("version", "message"), [(4, "upgrade ethoedge"), (0, "no release wrote")])
def test_a_version_with_no_way_here_is_refused(version, message):
    with pytest.raises(UserError, match=message):
        THIRD.upgraded([], version, "file")


def test_every_format_has_a_migration_from_each_earlier_version():
    stored_formats = [value for value in vars(formats).values() if isinstance(value, StoredFormat)]
    assert len(stored_formats) == 5
    for stored in stored_formats:
        assert sorted(stored.migrations) == list(range(1, stored.version)), stored.kind


def next_version(stored, migration):
    return StoredFormat(stored.kind, stored.version + 1, {**stored.migrations, stored.version: migration})


def test_a_bundle_is_migrated_as_it_opens_and_keeps_its_id(monkeypatch):
    stored_id = load_bundle(FORMAT_1 / "taught.eeb").id
    later = next_version(formats.BUNDLE, lambda members: members | {"network.onnx": b"migrated"})
    monkeypatch.setattr(formats, "BUNDLE", later)
    bundle = load_bundle(FORMAT_1 / "taught.eeb")
    assert (bundle.networks["onnx"], bundle.id) == (b"migrated", stored_id)


def test_findings_are_migrated_as_they_open(monkeypatch):
    later = next_version(formats.FINDINGS, lambda text: json.dumps(json.loads(text) | {"notes": ["migrated"]}).encode())
    monkeypatch.setattr(formats, "FINDINGS", later)
    assert load_findings(FORMAT_1 / "found.json").notes == ["migrated"]

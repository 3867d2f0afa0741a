"""What the public functions are given stays as it is, and may come in any form that Python has for it."""

import shutil

import pytest

import ethoedge


def test_a_report_never_replaces_the_bundle_that_it_scores(bundle_path, known_csv, tmp_path):
    bundle = shutil.copy(bundle_path, tmp_path)
    with pytest.raises(ethoedge.UserError, match="one of the inputs"):
        ethoedge.evaluate(bundle, known_csv, report=bundle)
    assert ethoedge.load_bundle(bundle).id


def test_data_may_be_a_generator(bundle, known_csv, tmp_path):
    def files():
        return known_csv.parent.glob(known_csv.name)

    windows = ethoedge.classify(bundle, files(), tmp_path / "windows.csv").windows
    assert ethoedge.discover(bundle, files()).windows == windows
    assert ethoedge.evaluate(bundle, files(), report=tmp_path / "scores.html").windows > windows / 2

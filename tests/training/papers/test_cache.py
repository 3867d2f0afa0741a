from ethoedge.training.papers.cache import fingerprint, remembered


def test_a_result_is_computed_once_for_each_key(tmp_path):
    assert remembered(tmp_path, {"seed": 0, "steps": 5}, lambda: "first") == "first"
    assert remembered(tmp_path, {"steps": 5, "seed": 0}, lambda: "again") == "first"
    assert remembered(tmp_path, {"seed": 1, "steps": 5}, lambda: "other") == "other"


def test_a_fingerprint_changes_with_its_file(tmp_path):
    table = tmp_path / "herd.csv"
    table.write_text("time,ax\n")
    before = fingerprint(table)
    assert fingerprint(table) == before
    table.write_text("time,ax\n0,1\n")
    assert fingerprint(table) != before

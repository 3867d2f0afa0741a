import gzip

import polars as pl
import pytest

from ethoedge import UserError
from ethoedge.recordings.deployments import read_deployments, wearers
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.writing import write_rows, write_table


def saved(folder, content):
    path = folder / "side.csv"
    path.write_text(content)
    return path


def test_a_deployment_includes_its_start_and_not_its_end(tmp_path):
    deployments = read_deployments(saved(tmp_path, "tag,animal,from,to\nt1,bob,30,\nt1,ann,10,20\n"))
    assert wearers(deployments, "t1", [9, 10, 19, 20, 30, 99]) == [
        (None, slice(0, 1)),
        ("ann", slice(1, 3)),
        (None, slice(3, 4)),
        ("bob", slice(4, 6)),
    ]
    assert wearers(deployments, "t2", [10, 11]) == [(None, slice(0, 2))]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("t1,bob,15,\nt1,ann,10,20\n", "on ann and bob at once"),
        ("t1,ann,20,10\n", "line 2: .*`from` before `to`"),
        ("t1,,10,20\n", "line 2: .*an animal"),
    ],
)
def test_impossible_deployments_are_refused(tmp_path, rows, cause):
    with pytest.raises(UserError, match=cause):
        read_deployments(saved(tmp_path, "tag,animal,from,to\n" + rows))


def test_a_mapping_renames_drops_and_keeps(tmp_path):
    class_of = load_mapping(saved(tmp_path, "label,class\nTrot,run\nother,\n"))
    assert [class_of(label) for label in ("TROT", "other", "Lie")] == ["run", "", "Lie"]
    assert [load_mapping("paper")(label) for label in ("Walking-Rider", "flying")] == ["walking", ""]
    with pytest.raises(UserError, match="line 3: 'TROT' is mapped twice"):
        load_mapping(saved(tmp_path, "label,class\ntrot,run\nTROT,walk\n"))


def test_formulas_are_defused_in_csv_and_not_in_parquet(tmp_path):
    rows = [{"animal": "=1+1", "label": ""}]
    write_rows(rows, tmp_path / "out.csv.gz")
    write_rows(rows, tmp_path / "out.parquet")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == b"animal,label\n'=1+1,\n"
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == rows


def test_a_table_with_no_rows_has_its_header(tmp_path):
    write_table(pl.LazyFrame(schema={"animal": pl.String, "start": pl.Float64}), tmp_path / "out.csv", names=set())
    assert (tmp_path / "out.csv").read_text() == "animal,start\n"

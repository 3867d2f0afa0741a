import numpy as np
import polars as pl
import pytest
from kit import XYZ, shared, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.recordings.annotations import read_annotations

START = 1_715_611_440  # 2024-05-13T14:44:00Z


@pytest.fixture
def labels(tmp_path):
    def inspect(annotations, animals=("ann", "bob"), sync=None, **options):
        table = pl.DataFrame(wobble(600), XYZ).with_columns(time=START + np.arange(600) / 10)
        pl.concat(table.with_columns(animal=pl.lit(name)) for name in animals).write_csv(tmp_path / "data.csv")
        (tmp_path / "notes.txt").write_text(annotations)
        (tmp_path / "sync.csv").write_text(sync or "")
        read = ReadOptions(annotations=(tmp_path / "notes.txt",), sync=sync and tmp_path / "sync.csv", **options)
        return ethoedge.inspect(tmp_path / "data.csv", plot=tmp_path / "plot.png", read=read)

    return inspect


@pytest.mark.parametrize(
    "content",
    [
        "start,end,label\n1.5,4,walk\n",
        "Video 3\n\nSTART;END;LABEL\n\n1,5;4;walk\n",
        "start,end,label\n00:00:01.500,00:00:04,walk\n",
        "start,end,label\n2024-05-13T14:44:01.5Z,2024-05-13 16:44:04+02:00,walk\n",
        "1.5\t4.0\twalk\n\\\t10\t20\n",
        "tier\tann\t1500\t4000\t2500\twalk\n",
        "Time,Subject,Behavior,Status\n1.5,ann,walk,START\n4,ann,walk,STOP\n",
    ],
)
def test_each_form_labels_the_same_samples(labels, content):
    assert labels(content, ["ann"], offset="2024-05-13T14:44:00Z").labels == {"walk": 25}


def test_a_subject_labels_only_its_own_animal_and_overlaps_are_both(labels):
    found = labels(
        "start,end,label,subject\n0,4,walk,bob\n2,6,chew,bob\n0,9,walk,cat\n500,600,walk,bob\n3,3,moo,bob\n", offset="0"
    )
    assert found.labels == {"chew": 40, "walk": 40}
    assert (found.by_animal["ann"].labelled, found.by_animal["bob"].labelled) == (0, 60)
    assert found.annotations == {"read": 5, "landed": 2, "points_left_out": 1}
    assert labels("start,end,label,subject\n3,3,moo,bob\n", offset="0", point_seconds=2).labels == {"moo": 20}


def test_a_sync_table_places_each_video(labels):
    notes = "observation,subject,start,end,label\nv1,red,0,2,walk\nv2,red,0,3,lie\n"
    sync = "observation,subject,animal,start\nv1,red,ann,2024-05-13T14:44:10Z\nv2,red,bob,2024-05-13T14:44:59Z\n"
    found = labels(notes, sync=sync)
    assert (found.labels, found.by_animal["bob"].labelled) == ({"lie": 10, "walk": 20}, 10)
    with pytest.raises(UserError, match="2 observations"):
        labels(notes, offset="0")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("start,end,label,subject\n0,1,walk,ann\n", {}, "--offset"),
        ("start,end,label,subject\n0,1,walk,ann\n", {"offset": "2020-01-01"}, "none of the 1"),
        ("start,end,label\n0,1,walk\n", {"offset": "0"}, "names no subject"),
        ("start,end,label\n5,1,walk\n", {}, "line 2: it ends before"),
        ("Time,Behavior,Status\n1,walk,START\n", {}, "never stops"),
    ],
)
def test_refusals(labels, content, options, cause):
    with pytest.raises(UserError, match=cause):
        labels(content, **options)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("boris_aggregated.tsv", (1.8, 8.125, "s", "")),
        ("boris_tabular.csv", (3.3, 7.75, "s", "subject1")),
        ("audacity_labels.txt", (0, 0.7698181682, "SIL", "")),
        ("audacity_labels_spectral.txt", (0.101385, 0.36752, "SP", "")),
        ("elan_tab_export.txt", (0.21, 1.02, "0.", "MA1")),
    ],
)
def test_real_exports(name, first):
    assert read_annotations(shared(f"formats/{name}"))[0][:4] == first

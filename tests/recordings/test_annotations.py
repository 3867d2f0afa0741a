import numpy as np
import polars as pl
import pytest
from kit import XYZ, samples_of, shared, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.recordings.annotations import read_annotations
from ethoedge.recordings.study import read_study

START = 1_715_611_440  # 2024-05-13T14:44:00Z


def minute_of(animal, start=START, **constants):
    """A minute of samples at 10 Hz."""
    frame = pl.DataFrame(wobble(600), XYZ).with_columns(time=start + np.arange(600) / 10, animal=pl.lit(animal))
    return frame.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


def save(folder, frames, annotations, sync=None, **options):
    """Write the data and their side tables, and return the options that read them."""
    pl.concat(frames).write_csv(folder / "data.csv")
    (folder / "notes.txt").write_text(annotations)
    if sync:
        options["sync"] = folder / "sync.csv"
        options["sync"].write_text(sync)
    return ReadOptions(annotations=(folder / "notes.txt",), **options)


def labels_of(series):
    return [series.label_names[code] for code in samples_of(series).labels]


@pytest.fixture
def labels(tmp_path):
    def inspect(annotations, animals=("ann", "bob"), plot=None, **options):
        read = save(tmp_path, map(minute_of, animals), annotations, **options)
        return ethoedge.inspect(tmp_path / "data.csv", plot=plot, read=read)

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


def test_a_sync_table_places_each_video(labels, tmp_path):
    notes = "observation,subject,start,end,label\nv1,red,0,2,walk\nv2,red,0,3,lie\n"
    sync = "observation,subject,animal,start\nv1,red,ann,2024-05-13T14:44:10Z\nv2,red,bob,2024-05-13T14:44:59Z\n"
    found = labels(notes, sync=sync, plot=tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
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
        ("Time,Behavior,Status\n1,walk,STOP\n", {}, "line 2: 'walk' stops without"),
        ("1\t2\twalk\nlater\n", {}, "line 2 is not like"),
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
    found = read_annotations(shared(f"formats/{name}"))[0]
    assert (found.start, found.end, found.label, found.subject) == first


def test_annotations_replace_a_tables_own_labels_only_where_they_fall(tmp_path):
    notes = "start,end,label\n1,3,walk\n2,4,chew\n"
    read = save(tmp_path, [minute_of("ann", label="lie")], notes, offset="0.5")
    (series,) = read_study(tmp_path / "data.csv", read).series
    assert labels_of(series) == ["lie"] * 15 + ["walk"] * 10 + ["chew|walk"] * 10 + ["chew"] * 10 + ["lie"] * 555


def test_an_offset_in_seconds_corrects_dated_annotations(tmp_path):
    read = save(tmp_path, [minute_of("ann")], f"start,end,label\n{START + 1},{START + 2},walk\n", offset="3")
    (series,) = read_study(tmp_path / "data.csv", read).series
    assert labels_of(series) == [""] * 40 + ["walk"] * 10 + [""] * 550


def test_undated_recordings_are_matched_with_videos_by_name(tmp_path):
    frames = [minute_of("ann", start=0, recording=name) for name in ("v1", "v2")]
    read = save(tmp_path, frames, "observation,start,end,label\nv1,0,1,walk\nv2,0,2,lie\n")
    first, second = read_study(tmp_path / "data.csv", read).series
    assert labels_of(first) == ["walk"] * 10 + [""] * 590
    assert labels_of(second) == ["lie"] * 20 + [""] * 580

    read = save(tmp_path, frames, "observation,start,end,label\nv3,0,1,walk\n")
    with pytest.raises(UserError, match="several recordings that count from 0"):
        read_study(tmp_path / "data.csv", read)

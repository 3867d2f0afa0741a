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
    assert labels(content, ["ann"], offset="" if "2024" in content else "2024-05-13T14:44:00Z").labels == {"walk": 25}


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


BORIS = "Observation id,Time offset (s),Subject,Behavior,Modifier #1,Behavior type,Time\n"
GRAZE_AND_WALK = {
    "ELAN with no participant": "act\t2000\t12000\t10000\tgraze\nact\t15000\t21500\t6500\twalk\n",
    "ELAN with no duration": "act\tann\t2000\t12000\tgraze\nact\tann\t15000\t21500\twalk\n",
    "ELAN with no end": "act\t\t2.0\t10.0\tgraze\nact\t\t15.0\t6.5\twalk\n",
    "ELAN with a tier a label": "graze\t\t2000\t12000\t10000\t\nwalk\t\t15000\t21500\t6500\t\n",
    "ELAN with two formats and a file": (
        "act\t\t00:00:02.000\t2000\t00:00:12.000\t12000\tgraze\tv.eaf\n"
        "act\t\t00:00:15.000\t15000\t00:00:21.500\t21500\twalk\tv.eaf\n"
    ),
    "ELAN with commas": '"act","ann",2.0,12.0,10.0,"graze"\n"act","ann",15.0,21.5,6.5,"walk"\n',
    "ELAN with a column a tier": (
        "Begin Time - msec,End Time - msec,Duration - msec,mouth,legs\n2000,12000,10000,graze,\n"
        "15000,21500,6500,,walk\n"
    ),
    "BORIS with an offset": BORIS
    + "v,30,ann,graze,,START,32\nv,30,ann,graze,,STOP,42\nv,30,ann,walk,,START,45\nv,30,ann,walk,,STOP,51.5\n",
    "old BORIS with an offset": (
        "Time offset (s),-2\n\nTime,Behavior,Status\n0,graze,START\n10,graze,STOP\n13,walk,START\n19.5,walk,STOP\n"
    ),
    "Observer": (
        "Time_Relative_sf;Duration_sf;Behavior;Event_Type\n2;10;graze;State start\n12;0;graze;State stop\n"
        "15;6,5;walk;State start\n21,5;0;walk;State stop\n"
    ),
    "Raven": (
        "Selection\tView\tBegin Time (s)\tEnd Time (s)\tAnnotation\n1\tWaveform 1\t2\t12\tgraze\n"
        "2\tWaveform 1\t15\t21.5\twalk\n"
    ),
    "durations in ms": "start_ms,duration_ms,label\n2000,10000,graze\n15000,6500,walk\n",
    "minutes and seconds": "start,end,label\n00:02.0,00:12.0,graze\n00:15.0,00:21.5,walk\n",
    "day first": (
        "start,end,label\n13/05/2024 14:44:02,13/05/2024 14:44:12,graze\n"
        "13/05/2024 14:44:15,13/05/2024 14:44:21.5,walk\n"
    ),
    "a spreadsheet's days": (
        "start,end,label\n45425.613912037,45425.614027778,graze\n45425.6140625,45425.614137731,walk\n"
    ),
    "spellings": "Time,Subject,Behavior,Status\n2,ANN,graze,START\n12,ann.,Graze,STOP\n"
    "15,ａｎｎ,walk\0,START\n21.5,ann,walk,STOP\n",
    "a column of dates": (
        "date,start,end,label\n13 May 2024,14:44:02,14:44:12,graze\n13 May 2024,14:44:15,14:44:21.5,walk\n"
    ),
}


@pytest.mark.parametrize("form", GRAZE_AND_WALK)
def test_each_tools_choices_label_the_same_samples(tmp_path, form):
    read = save(tmp_path, [minute_of("ann")], GRAZE_AND_WALK[form], offset="0")
    (series,) = read_study(tmp_path / "data.csv", read).series
    assert labels_of(series) == [""] * 20 + ["graze"] * 100 + [""] * 30 + ["walk"] * 65 + [""] * 385


def test_a_number_may_be_a_participant_or_a_value_in_elan(tmp_path):
    (tmp_path / "v.txt").write_text("act\t101\t2000\t12000\t7\nact\t101\t15000\t21500\t8\n")
    assert [found[:4] for found in read_annotations(tmp_path / "v.txt")] == [
        (2, 12, "7", "101"),
        (15, 21.5, "8", "101"),
    ]


def test_states_pair_by_their_modifiers_which_may_be_part_of_the_label(labels):
    rows = ["head,START,5", "leg,START,9", "head,STOP,10", "leg,STOP,15"]
    events = BORIS + "".join(f"v,0,ann,groom,{row}\n" for row in rows)
    plain = labels(events, ["ann"], offset="0")
    assert plain.labels == {"groom": 100}
    assert "--modifiers" in plain.notes[-1]
    assert labels(events, ["ann"], offset="0", modifiers=True).labels == {"groom:head": 50, "groom:leg": 60}


def test_the_date_order_and_the_zone_are_those_of_the_options(labels):
    notes = "start,end,label\n05/13/24 16:44:00,05/13/24 16:44:01,walk\n"
    with pytest.raises(UserError, match=r"line 2: day and month.*--date-order"):
        labels(notes, ["ann"])
    assert labels(notes, ["ann"], date_order="mdy", timezone="Europe/Amsterdam").labels == {"walk": 10}
    in_utc = "start (UTC),end (UTC),label\n2024-05-13 14:44:00,2024-05-13 14:44:01,walk\n"
    assert labels(in_utc, ["ann"], timezone="Europe/Amsterdam").labels == {"walk": 10}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (GRAZE_AND_WALK["BORIS with an offset"], {}, "BORIS has added a time offset of 30"),
        (GRAZE_AND_WALK["day first"], {"offset": "2024-05-13T14:44:00Z"}, "dates of their own"),
        (GRAZE_AND_WALK["Raven"], {"offset": "0", "modifiers": True}, "no annotation has a modifier"),
        (GRAZE_AND_WALK["Raven"], {"offset": "0", "sync": "animal,start\nann,0\n"}, "only one"),
        ("act\t\t00:00:02:10\t00:00:12:00\tgraze\n", {"offset": "0"}, "in frames"),
    ],
)
def test_an_option_is_never_ignored(labels, content, options, cause):
    with pytest.raises(UserError, match=cause):
        labels(content, ["ann"], **options)


def test_an_offset_needs_annotations(known_csv):
    with pytest.raises(UserError, match="give --annotations"):
        read_study(known_csv, ReadOptions(offset="3"))

import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

import ethoedge
from ethoedge.discovery.candidates import Candidate, Sighting
from ethoedge.discovery.findings import SourcedCandidate
from ethoedge.discovery.records import as_records
from ethoedge.reports.review import group_alike, in_plain_words, review_page

SCRIPT = '=cmd|"<script>document.title=1</script>$\\x$'
EVENING = 1_715_637_300  # 2024-05-13T21:55:00Z


@pytest.fixture(scope="module")
def candidate_of(bundle, herd):
    """Make a candidate of some windows of one simulated behaviour."""

    def make(name, behaviour, size):
        signal = bundle.signal
        samples = herd.filter(animal="sim4", label=behaviour).select(signal.channels).to_numpy()
        windows = samples[: size * signal.window].reshape(size, signal.window, -1).transpose(0, 2, 1)
        candidate = Candidate(id=name, signal=signal)
        candidate.add("sim4", "sim4", as_records(signal, bundle.reference, windows.astype(np.float32)))
        return candidate

    return make


def grouped_ids(bundle, offered):
    return [[found.candidate.id for found in group] for group in group_alike(bundle, offered)]


def without_images(html):
    return re.sub(r'src="data:.*?"', "", html)


def test_one_behaviour_from_two_gateways_is_one_group_and_the_largest_comes_first(bundle, candidate_of):
    offered = [
        SourcedCandidate(candidate_of("small", "shaking", size=20), source="broker", gateway="north"),
        SourcedCandidate(candidate_of("other", "resting", size=25), source="broker", gateway="east"),
        SourcedCandidate(candidate_of("large", "shaking", size=30), source="broker", gateway="south"),
    ]
    assert grouped_ids(bundle, offered) == [["large", "small"], ["other"]]


def test_candidates_that_one_search_kept_apart_stay_apart(bundle, candidate_of):
    offered = [
        SourcedCandidate(candidate_of("small", "shaking", size=20), source="broker", gateway="north"),
        SourcedCandidate(candidate_of("large", "shaking", size=30), source="broker", gateway="north"),
    ]
    assert grouped_ids(bundle, offered) == [["large"], ["small"]]


def test_a_section_counts_a_candidate_once_and_says_where_to_look(bundle, candidate_of):
    candidate = candidate_of("c1", "shaking", size=30)
    in_a_file = replace(candidate, sightings=[Sighting(tag="Ada", animal="Ada", start=12.0, end=16.0, recording=1)])
    on_a_gateway = replace(candidate, sightings=[Sighting(tag="collar", start=EVENING, end=EVENING + 6)])
    of_another_signal = replace(candidate, signal=replace(bundle.signal, rate_hz=5.0))
    offered = [
        SourcedCandidate(in_a_file, source="may/found.json", recordings=[("first", "date"), ("second", "relative")]),
        SourcedCandidate(on_a_gateway, source="broker", gateway="north"),
        SourcedCandidate(of_another_signal, source="broker", gateway="south"),
    ]
    page = review_page(bundle, offered, "herd.eeb")
    html = without_images(page.html)
    assert page.behaviours == 1
    assert "1 more need a bundle" in html
    assert "30 windows (1.0 minutes)" in html
    assert "ethoedge teach herd.eeb c1 --from may/found.json --name NAME" in html
    assert [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>(.*?)</tr>", html)] == [
        ["animal", "tag", "recording", "source", "start", "seconds"],
        ["Ada", "", "second", "found.json", "12.0", "4.0"],
        ["", "collar", "", "north", "2024-05-13T21:55:00.000Z", "6.0"],
    ]


@pytest.mark.parametrize(
    ("containment", "verdict"), [(0.29, "likely to be new"), (0.3, "a variant of walking"), (0.7, "much as walking")]
)
def test_the_verdict_follows_the_containment(containment, verdict):
    assert verdict in in_plain_words(containment, "walking")


def as_a_browser_sees_it(path):
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={path.parent}/profile",
    ]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, "--dump-dom", path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_review_page_in_a_browser(bundle, herd, tmp_path):
    sources = []
    for animal in ("sim4", "sim5"):
        herd.filter(animal=animal).with_columns(animal=pl.lit(SCRIPT + animal)).write_csv(tmp_path / "one.csv")
        sources.append(tmp_path / f"{animal}.json")
        ethoedge.discover(bundle, tmp_path / "one.csv", sources[-1])
    count = ethoedge.review(bundle, sources, tmp_path / "review.html")

    page = without_images(as_a_browser_sees_it(tmp_path / "review.html"))
    assert "<title>Candidate behaviours</title>" in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")
    assert page.count("<img") == count
    # One behaviour from two sources is shown once.
    first_section = page.split("<h2>")[1]
    assert "&lt;/script&gt;$\\x$sim4" in first_section
    assert "sim5" in first_section
    assert "1970" not in first_section

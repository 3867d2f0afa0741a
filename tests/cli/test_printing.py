"""What commands print for people, run in this process."""

import json
import sys

import polars as pl
import pytest
from kit import cli

import ethoedge
from ethoedge import UserError
from ethoedge.cli import output
from ethoedge.cli.app import build_app


@pytest.fixture
def run(capsys, monkeypatch, tmp_path, bundle):
    """Run a command line in a folder that has herd.eeb, and give what it prints."""
    monkeypatch.chdir(tmp_path)
    bundle.save(tmp_path / "herd.eeb")

    def run_line(line):
        words = line.split()
        build_app(words[0])(words, standalone_mode=False)
        return capsys.readouterr().out

    return run_line


def rows_of(printed):
    return [line.split() for line in printed.splitlines()]


def test_help_loads_nothing_that_only_a_commands_work_needs():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import ethoedge.cli.__main__"
    done = cli("--help", command=[sys.executable, "-c", script])
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "ethoedge.cli.app" in loaded
    assert not loaded & {"numpy", "msgspec", "rich", "polars", "paho", "serial", "ethoedge.api"}


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.12345, "0.123"), (-1234.6, "-1,235"), (1234567, "1,234,567"), (True, "True"), (None, ""), ("é\x1b\n", "é??")],
)
def test_a_value_as_people_read_it(value, text):
    assert output.printable(value) == text


def test_names_are_not_read_as_markup_or_control_codes(capsys):
    output.table([{"[b]animal": "[red]cow\x1b[2J"}])
    rows = rows_of(capsys.readouterr().out)
    assert ["[b]animal"] in rows and ["[red]cow?[2J"] in rows


def test_notes_past_the_twelfth_are_counted(capsys):
    output.notes([str(number) for number in range(1, 16)])
    assert capsys.readouterr().out.splitlines()[-2:] == ["note: 12", "note: and 3 more; --json lists them all"]


def test_inspect_uses_the_readers_options(run, tmp_path):
    (tmp_path / "cow.csv").write_text("X,Y,Z\n" + "0.1,0.2,9.8\n0.2,0.1,9.7\n" * 50)
    (tmp_path / "seen.csv").write_text("start,end,label\n0,3,grazing\n")
    printed = run("inspect cow.csv --columns ax=X,ay=Y,az=Z --rate 10 --units m/s2 --annotations seen.csv")
    assert "samples   100 of ax, ay, az\nrate      10 Hz\nunits     acceleration in g\n" in printed
    assert ["grazing", "30"] in rows_of(printed) and ["(none)", "70"] in rows_of(printed)


def test_classify_prints_each_behaviours_share(run, herd, bundle):
    own = herd.filter(animal="sim4")
    window = bundle.signal.window
    samples = pl.concat([own.filter(label="resting").head(3 * window), own.filter(label="walking").head(window)])
    samples.with_columns(time=pl.int_range(pl.len()) / bundle.signal.rate_hz).write_csv("cow.csv")
    rows = rows_of(run("classify herd.eeb cow.csv --out windows.csv"))
    assert ["resting", "3", "0.750"] in rows and ["walking", "1", "0.250"] in rows
    assert rows[-1] == ["wrote", "windows.csv:", "4", "windows"]


def test_from_discover_to_teach_and_back(run, unseen_csv, bundle):
    printed = run(f"discover herd.eeb {unseen_csv} --out found.json")
    assert printed.endswith("next: ethoedge review herd.eeb --from found.json --out review.html\n")
    with open("found.json") as file:
        candidate = json.load(file)["candidates"][0]["id"]

    dismissed = run(f"teach herd.eeb {candidate} --from found.json --dismiss --out dismissed.eeb")
    assert [candidate, "(dismissed)"] in [row[:2] for row in rows_of(dismissed)]
    run(f"teach herd.eeb {candidate} --from found.json --name shaking --out named.eeb")
    assert run("teach named.eeb").endswith("walking, shaking\n")
    run("teach named.eeb shaking --undo --out named.eeb")
    assert ethoedge.load_bundle("named.eeb").id == bundle.id


@pytest.mark.parametrize(
    "arguments",
    [
        "c1 --from found.json --out new.eeb",
        "c1 --from found.json --out new.eeb --name a --dismiss",
        "c1 --from found.json --out new.eeb --name a --undo",
        "c1 --from found.json --name a",
        "c1 --out new.eeb --dismiss",
        "--from found.json --out new.eeb --name a",
    ],
)
def test_teach_takes_one_action_with_all_that_it_needs(run, arguments):
    with pytest.raises(UserError, match="give CANDIDATE and --out"):
        run(f"teach herd.eeb {arguments}")

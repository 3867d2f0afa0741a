import pytest

from ethoedge import UserError
from ethoedge.core.text_tables import locate, named_rows, read_text, spreadsheet_safe

ALIASES = {"animal": ("animal", "subject"), "label": ("behaviour",), "note": ("note",)}


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_rows_are_found_under_a_title_and_keep_their_line_numbers(separator):
    lines = [
        "Observations of May",
        "SUBJECT,Behaviour (seen)",
        "320.0, walking",
        "",
        "# the camera moved",
        "SUBJECT,Behaviour (seen)",
        "#7,resting",
        "Zoe\u0308,NA",
        "Ada",
    ]
    text = "\n".join(lines).replace(",", separator)
    assert list(named_rows(text, ALIASES, {"animal", "label"})) == [
        (3, {"animal": "320", "label": "walking"}),
        (7, {"animal": "#7", "label": "resting"}),
        (8, {"animal": "Zo\u00eb", "label": ""}),
        (9, {"animal": "Ada", "label": ""}),
    ]


def test_a_table_without_the_required_roles_is_not_read():
    assert named_rows("animal,note\nAda,lame", ALIASES, {"animal", "label"}) is None


def test_a_row_with_too_many_cells_is_refused_by_its_line():
    with pytest.raises(UserError, match="line 3 has more cells"):
        list(named_rows("animal,behaviour\nAda,walking,\nAda,walking,fast", ALIASES, {"animal"}))


def test_the_earlier_alias_wins_and_a_doubled_column_is_refused():
    assert locate(["Subject", "Animal"], ALIASES) == {"animal": 1}
    with pytest.raises(UserError, match="two columns are called 'Animal'"):
        locate(["Animal", "animal [id]"], ALIASES)


@pytest.mark.parametrize(
    ("text", "written"), [("=1+1", "'=1+1"), ("@home", "'@home"), ("-1+1", "'-1+1"), ("-12", "-12"), ("a=b", "a=b")]
)
def test_only_formulas_are_defused(text, written):
    assert spreadsheet_safe(text) == written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_text_is_read_however_it_was_saved(tmp_path, encoding):
    text = "label,class\r\nruminée,Wiederkäuen\r\nBjørn,señal\r\n"
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "table.csv") == text.replace("\r", "")


@pytest.mark.parametrize("name", ["пастьба", "行走", "🐄🐄", "Ωé中ß☃"])
def test_utf8_in_any_script_stays_as_it_is(tmp_path, name):
    (tmp_path / "table.csv").write_bytes(f"label\n{name}\n".encode())
    assert read_text(tmp_path / "table.csv") == f"label\n{name}\n"

import msgspec
import pytest

from ethoedge import UserError
from ethoedge.core.settings import load_settings, settings


class Radio(msgspec.Struct):
    baud: int = 9600


class Mast(msgspec.Struct):
    name: str = "north"
    radio: Radio = msgspec.field(default_factory=Radio)


def test_none_leaves_the_default_and_zero_does_not():
    assert settings({"name": None, "radio": {"baud": 0}}, Mast) == Mast(name="north", radio=Radio(baud=0))


@pytest.mark.parametrize(("text", "named"), [('[radio]\nbaud = "fast"', "`radio.baud`"), ("name = north", "line 1")])
def test_a_mistake_names_the_file_and_the_place(tmp_path, text, named):
    (tmp_path / "mast.toml").write_text(text)
    with pytest.raises(UserError, match=f"mast.toml: .*{named}"):
        load_settings(tmp_path / "mast.toml", Mast)

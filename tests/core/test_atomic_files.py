import pytest

from ethoedge import UserError
from ethoedge.core.files import atomic_file, atomic_folder
from ethoedge.recordings.overwriting import refuse_overwriting

OWN_FILES = {"weights", "sample"}


def contents(folder):
    """The text of every file below a folder, hidden ones too, by its relative path."""
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "weights").write_text("old weights")
    (folder / "sample").write_text("old sample")
    return folder


def test_a_file_keeps_its_old_content_until_the_block_ends(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_text("old")
    with atomic_file(path) as scratch:
        scratch.write_text("new")
        assert path.read_text() == "old"
        assert scratch.suffix == ".gz"  # Writers choose their format by it.
    assert contents(tmp_path) == {"table.csv.gz": "new"}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path, failure):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(failure), atomic_file(path) as scratch:
        scratch.write_text("half")
        raise failure
    assert contents(tmp_path) == {"table.csv": "old"}


def test_missing_folders_are_made(tmp_path):
    with atomic_file(tmp_path / "one" / "two" / "table.csv") as scratch:
        scratch.write_text("new")
    assert contents(tmp_path) == {"one/two/table.csv": "new"}


def test_a_file_never_replaces_a_folder(model):
    with pytest.raises(UserError, match="is a folder"), atomic_file(model):
        pass


def test_a_folder_is_replaced_whole(model, tmp_path):
    with atomic_folder(model, OWN_FILES) as scratch:
        (scratch / "weights").write_text("new weights")
        assert (model / "weights").read_text() == "old weights"
    assert contents(tmp_path) == {"model/weights": "new weights"}


def test_a_failed_write_leaves_the_old_folder_and_no_scratch(model, tmp_path):
    with pytest.raises(OSError), atomic_folder(model, OWN_FILES) as scratch:
        (scratch / "weights").write_text("half")
        raise OSError
    assert contents(tmp_path) == {"model/weights": "old weights", "model/sample": "old sample"}


def test_a_folder_with_a_users_file_in_it_is_refused(model):
    (model / "thesis.txt").write_text("three years")
    with pytest.raises(UserError, match="holds other things"), atomic_folder(model, OWN_FILES):
        pass
    assert (model / "thesis.txt").read_text() == "three years"


def test_a_link_to_a_folder_stays_a_link(model, tmp_path):
    link = tmp_path / "latest"
    link.symlink_to(model)
    with atomic_folder(link, OWN_FILES) as scratch:
        (scratch / "weights").write_text("new weights")
    assert link.is_symlink()
    assert contents(model) == {"weights": "new weights"}


def test_an_input_is_not_overwritten_under_another_name(model, tmp_path):
    inputs = [tmp_path / "absent", model / "weights"]
    (tmp_path / "link").symlink_to(model / "weights")
    with pytest.raises(UserError, match="one of the inputs"):
        refuse_overwriting(tmp_path / "link", inputs)
    refuse_overwriting(model / "sample", inputs)

import pytest

from harness.cases.output import open_folder
from harness.errors import InputError

RECEIPT = ".receipt"


def write(out, **files):
    with open_folder(out, RECEIPT) as folder:
        for name, text in files.items():
            folder.path(name).write_text(text)


def contents(out):
    return {path.name: path.read_text() for path in out.iterdir() if path.name != RECEIPT}


def test_a_second_export_replaces_its_own_files_and_keeps_the_rest(tmp_path):
    write(tmp_path, kept="1", stale="1", edited="1")
    (tmp_path / "OWNERS").write_text("me")
    (tmp_path / "edited").write_text("mine")
    write(tmp_path, kept="2")
    assert contents(tmp_path) == {"kept": "2", "OWNERS": "me", "edited": "mine"}


@pytest.mark.parametrize("name", ["edited", "foreign"])
def test_a_file_that_someone_else_wrote_stops_the_whole_export(tmp_path, name):
    write(tmp_path, first="1", edited="1")
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: it exists"):
        write(tmp_path, first="2", **{name: "2"})
    assert contents(tmp_path) == before


def test_an_interrupted_export_leaves_the_earlier_one(tmp_path):
    write(tmp_path, first="1")
    with pytest.raises(KeyboardInterrupt), open_folder(tmp_path, RECEIPT) as folder:
        folder.path("first").write_text("2")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"first": "1"}


def test_a_receipt_cannot_remove_a_file_outside_the_folder(tmp_path):
    write(tmp_path, precious="1")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "link").symlink_to(tmp_path)
    line = (tmp_path / RECEIPT).read_text()
    names = ("../precious", "link/precious", str(tmp_path / "precious"))
    (tmp_path / "out" / RECEIPT).write_text("".join(line.replace("precious", name) for name in names))
    write(tmp_path / "out", new="1")
    assert (tmp_path / "precious").exists()


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="another --out"):
        write(tmp_path / "out", new="1")

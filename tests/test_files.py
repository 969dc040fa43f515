import os

import pytest

from harness.errors import InputError
from harness.files import read_lines, write_atomically, writing_atomically


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == (b"text", True)


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError(13, "Permission denied", source)

    monkeypatch.setattr("pathlib.Path.replace", refuse)
    with pytest.raises(PermissionError, match=r"list\.txt"):
        write_atomically(tmp_path / "list.txt", "text")
    assert not list(tmp_path.iterdir())


def test_a_streamed_write_that_is_interrupted_leaves_the_old_content(tmp_path):
    write_atomically(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), writing_atomically(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_lines_read_alike_whatever_their_endings(tmp_path):
    (tmp_path / "a").write_bytes("\ufeffa\r\nb\rc\x0c\nd".encode())
    assert list(read_lines(tmp_path / "a")) == ["a\n", "b\n", "c\x0c\n", "d"]


@pytest.mark.parametrize(
    ("data", "fact"), [(b"a\n\xff", "a:2: not UTF"), (b"a\n" * 6, "larger than"), (None, "No such")]
)
def test_lines_that_cannot_be_read_are_refused(tmp_path, monkeypatch, data, fact):
    monkeypatch.setattr("harness.files.MAX_TEXT_BYTES", 10)
    if data:
        (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError, match=fact):
        list(read_lines(tmp_path / "a"))

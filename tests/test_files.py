import os

import pytest

from harness.files import write_atomically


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

import errno
import json
import os
import subprocess
import sys

import pytest
import typer

from harness.cli.exits import guarded
from harness.cli.output import print_json
from harness.errors import InputError, LabError, missing_extra
from tests.support import cli


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (InputError("a\x1b[2J\udce9"), 2, r"a\x1b[2J\udce9"),
        (LabError("no device"), 3, "no device"),
        (OSError(errno.ENAMETOOLONG, "File name too long", "x"), 2, "x: File name too long"),
        (OSError(errno.ENOSPC, "No space left"), 3, "No space left"),
        (BrokenPipeError(errno.EPIPE, "Broken pipe"), 3, "Broken pipe"),
        (UnicodeEncodeError("utf-8", "caf\udce9", 3, 4, "surrogates not allowed"), 2, "not UTF-8"),
        (KeyboardInterrupt(), 3, "interrupted"),
        (MemoryError(), 3, "out of memory"),
        (EOFError(), 3, "has a bug"),
        (KeyError("x"), 3, "has a bug"),
    ],
)
def test_no_accident_exits_as_a_test_result(capsys, error, code, words):
    def command():
        raise error

    with pytest.raises(typer.Exit) as stopped:
        guarded(command)()
    said = capsys.readouterr().err
    assert (stopped.value.exit_code, words in said, "Traceback" in said) == (code, True, words == "has a bug")


def test_a_loop_of_links_is_bad_input(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(typer.Exit) as stopped:
        guarded(lambda: (tmp_path / "loop").resolve(strict=True))()
    assert stopped.value.exit_code == 2


def test_a_closed_pipe_leaves_the_exit_code_alone(data):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "harness", "inspect", data / "models/litert/add.bin"]
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_json_escapes_a_name_that_is_not_utf8(capsys):
    print_json({"out": "caf\udce9"})
    assert json.loads(capsys.readouterr().out) == {"out": "caf\udce9"}


def test_advice_on_an_extra_needs_no_package_index():
    assert "pip install -e '.[cluster]'" in str(missing_extra("[cluster]", "Dask", "cluster"))


def test_ctrl_c_while_the_command_is_still_loading_prints_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = cli("--help", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr.count("\n"), "interrupted" in done.stderr) == (3, 1, True)

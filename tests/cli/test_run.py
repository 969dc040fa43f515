import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from harness import api
from harness.cli.app import app
from harness.execute.folder import Run
from harness.text import printable
from tests.support import cli, profile, require


def test_the_summary_gives_a_command_that_repeats_the_failure(tmp_path):
    folder = tmp_path / "my $devices; 'here'"
    folder.mkdir()
    device = profile(folder, {"ops": ["MAX_POOL_2D"], "effect": "scale", "amount": 2})
    done = cli("run", "max_pool", "floor", "--smoke", "--device", device, cwd=tmp_path)
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert "not a phone" in lines[0]
    assert "Accelerated" in lines[1]
    assert "mismatch: MAX_POOL_2D" in done.stdout

    command = next(line for line in lines if line.strip().startswith("nnapi-harness run"))
    command = command.replace("nnapi-harness", f"{shlex.quote(sys.executable)} -m harness", 1)
    again = subprocess.run(f"{command} --json --probe-seconds 0", shell=True, cwd=tmp_path, capture_output=True)
    assert json.loads(again.stdout)["targets"][0]["outcomes"] == {"mismatch": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["convv"], "conv"),
        (["add", "--shard", "half"], "I/N"),
        (["add", "--accelerator", "dsp"], "virtual-npu"),
        (["--resume", "x", "--fp16"], "--fp16"),
    ],
)
def test_bad_usage_exits_2_with_the_next_step_and_writes_nothing(tmp_path, arguments, message):
    done = cli("run", *arguments, "--device", "virtual", cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, "3"), (signal.SIGTERM, "1")])
def test_an_interrupted_run_exits_3_and_can_be_resumed(tmp_path, number, jobs):
    device = profile(tmp_path, {"ops": ["*"], "effect": "delay", "amount": 0.02})
    command = [sys.executable, "-m", "harness", "run", "add", "--device", device, "--out", tmp_path / "run"]
    command += ["--jobs", jobs]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path, start_new_session=True)
    results = tmp_path / "run/results.jsonl"
    while process.poll() is None and not (results.exists() and results.stat().st_size):
        time.sleep(0.01)
    os.killpg(process.pid, number)
    assert "--resume" in process.communicate()[0]
    assert process.returncode == 3
    run = api.resume(tmp_path / "run", jobs=8)
    assert [result.attempts for result in run.results()] == [("pass",)] * run.info.cases


def test_a_full_disk_exits_3_and_loses_no_result(tmp_path):
    require(subprocess.run("unshare -Urm true", shell=True).returncode == 0, "it needs a mount namespace")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=48k none disk && "$0" -m harness run add --device virtual --out disk/run'
    script += "; code=$?; cp -r disk/run run; exit $code"
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True)
    assert done.returncode == 3
    assert b"No space left" in done.stderr + done.stdout
    kept = [result.case for result in Run.open(tmp_path / "run").results()]
    run = api.resume(tmp_path / "run")
    labels = [result.case for result in run.results()]
    assert 0 < len(kept) < len(labels) == len(set(labels)) == run.info.cases
    assert labels[: len(kept)] == kept


def test_a_label_cannot_steer_the_terminal():
    assert printable("a\x1b[2J\r\n±") == "a\\x1b[2J\\r\\n±"


def test_help_shows_every_option_once_under_its_purpose():
    text = CliRunner().invoke(app, ["run", "--help"]).output
    names = [option.opts[0] for option in get_command(app).commands["run"].params if option.name != "inputs"]
    assert sorted(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) == sorted([*names, "--help"])
    assert re.search(r"^Time:\n  --jobs", text, re.MULTILINE)


def test_help_imports_nothing_heavy():
    code = "import sys, harness.cli.app; print(*{'numpy', 'msgspec', 'rich', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"

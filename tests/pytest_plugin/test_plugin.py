import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.cases.ziptest import write_zip_tests
from harness.execute.folder import Run
from harness.generate.suite import build, recipes
from tests.lists.runs import write

TANH, ADD = ([recipe.label for recipe in recipes(f"{family}/*tf.float32*")][:3] for family in ("tanh", "add"))
OWN = "manifests/virtual/virtual-npu/known_failures.txt"


def run_pytest(folder, *args, plugins=()):
    loaded = [f"-p{name}" for name in ("harness.pytest_plugin", *plugins)]
    command = [sys.executable, "-m", "pytest", *loaded, "--junitxml=pytest.xml", *args]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)


def statuses(folder):
    cases = ElementTree.parse(folder / "pytest.xml").iter("testcase")
    return [(case.get("name"), " ".join(child.get("type", child.tag) for child in case)) for case in cases]


def test_without_a_device_it_collects_nothing_and_imports_nothing_heavy(tmp_path):
    check = "import sys\ndef test_light():\n    assert not {'numpy', 'msgspec', 'harness.api'} & sys.modules.keys()"
    write(tmp_path, {"test_light.py": check, "test_manifest.txt": "tanh", "model.tflite": ""})
    assert run_pytest(tmp_path).returncode == 0
    assert statuses(tmp_path) == [("test_light", "")]


def test_manifests_zips_and_models_share_a_run_and_known_failures_are_xfail(tmp_path):
    profile = '[[defect]]\nops = ["TANH"]\neffect = "nan"'
    lists = f"{TANH[0]} mismatch\n{ADD[0]} crash"
    write(tmp_path, {"test_manifest.txt": "\n".join([*TANH[:2], ADD[0]]), "nan.toml": profile, OWN: lists})
    write_zip_tests([build(ADD[1])], tmp_path / "cases.zip")
    (tmp_path / "unrelated.zip").write_bytes(b"PK\5\6" + bytes(18))
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.tflite").write_bytes(build(ADD[2] if name == "a" else TANH[2]).flatbuffer)

    done = run_pytest(tmp_path, "--nnapi-device=virtual:nan.toml", "--nnapi-out=out")
    assert statuses(tmp_path) == [
        ("model.tflite", ""),
        ("model.tflite", "failure"),
        (ADD[1], ""),
        (TANH[0], "pytest.xfail"),
        (TANH[1], "failure"),
        (ADD[0], ""),
    ]
    assert (done.returncode, "1 xpassed" in done.stdout) == (1, True)
    assert [Run.open(tmp_path / name).info.cases for name in ("out", "out-2")] == [5, 1]


def test_a_rule_and_a_cause_count_as_they_do_in_a_run(tmp_path):
    profile = 'defect = [{ ops = ["TANH"], effect = "nan" }, { ops = ["ADD"], effect = "unsupported" }]'
    neg = recipes("neg/*tf.float32*")[0].label
    write(tmp_path, {"test_manifest.txt": "\n".join([TANH[0], ADD[0], neg]), "p.toml": profile})
    assert run_pytest(tmp_path, "--nnapi-device=virtual:p.toml", "--nnapi-out=red").returncode == 1
    write(tmp_path, {OWN: "TANH mismatch", OWN.replace("known_failures", "not_supported"): "ADD[dtype=float32]"})
    assert run_pytest(tmp_path, "--nnapi-device=virtual:p.toml", "--nnapi-out=green").returncode == 0
    assert dict(statuses(tmp_path))[TANH[0]] == "pytest.xfail"
    assert Run.open(tmp_path / "green").exit_code == 0


def test_only_what_k_selects_is_sent_and_a_vanished_accelerator_fails_the_session(tmp_path):
    write(tmp_path, {"mine.txt": "\n".join(TANH + ADD), "manifests/virtual/dsp/known_failures.txt": ""})
    done = run_pytest(tmp_path, "mine.txt", "--nnapi-device=virtual", "--nnapi-out=out", "-k", "tanh/")
    assert statuses(tmp_path) == [(label, "") for label in TANH]
    assert [result.case for result in Run.open(tmp_path / "out").results()] == TANH
    assert (done.returncode, "dsp" in done.stdout) == (1, True)


def test_a_device_that_cannot_be_used_ends_the_session_with_the_reason(tmp_path):
    write(tmp_path, {"test_manifest.txt": TANH[0]})
    done = run_pytest(tmp_path, "--nnapi-device=virtual:missing.toml")
    assert (done.returncode, "missing.toml" in done.stdout, "Traceback" in done.stdout) == (2, True, False)


def test_xdist_is_refused(tmp_path):
    done = run_pytest(tmp_path, "--nnapi-device=virtual", "-n2", plugins=["xdist.plugin"])
    assert (done.returncode, "-n 0" in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True)

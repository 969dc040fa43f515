"""The commands and code in the manual, run as a reader would run them."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.generate import suite
from harness.virtual.profile_file import load_profile
from tests.adbd import AdbHost

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("nnapi-harness")]


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command, shell=True, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )


def test_the_walk_through_goes_as_it_says(tmp_path):
    printed = ""
    for command in commands("docs/walkthrough.md"):
        done = shell(command, tmp_path)
        assert done.returncode == command.endswith("# exits 1"), f"{command}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    (causes,) = blocks("docs/walkthrough.md", "text")
    for cause in causes.splitlines():
        assert re.search(rf"{re.escape(cause)}: .*Blame: the driver", printed)
    assert len(list(tmp_path.glob("bugs/*/report.md"))) == len(causes.splitlines())


def test_the_readmes_commands_work_on_the_one_attached_device(tmp_path):
    label = suite.recipes("fused/*float32*first='conv'*then='tanh'*")[0].label
    (tmp_path / "model.tflite").write_bytes(suite.build(label).flatbuffer)
    with AdbHost(tmp_path / "host") as host:
        host.add_phone(load_profile("flawed"))
        with host.entered():
            quick = [each.replace("harness run", "harness run --probe-seconds 0") for each in commands("README.md")]
            done = [shell(command, tmp_path) for command in quick]
    assert [each.returncode for each in done] == [0, 1, 0, 1, 0], [each.stderr for each in done]
    assert list(tmp_path.glob("manifests/*/virtual-npu/known_failures.txt"))
    assert "CONV_2D" in (tmp_path / "bug/report.md").read_text()


def test_the_python_example_runs_as_a_plain_script(tmp_path):
    (tmp_path / "example.py").write_text(blocks("docs/python.md", "python")[0])
    assert subprocess.run([sys.executable, "example.py"], cwd=tmp_path).returncode == 0


def test_every_function_that_the_python_page_names_exists():
    names = re.findall(r"`(harness\.[\w.]+)\.(\w+)`", (ROOT / "docs/python.md").read_text())
    names += [("harness.api", name) for name in re.findall(r"`api\.(\w+)", (ROOT / "docs/python.md").read_text())]
    assert len(names) > 10
    assert [name for module, name in names if not hasattr(importlib.import_module(module), name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

"""The commands and code in the manual, run as a reader would run them."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cli import reference
from harness.generate import suite
from harness.graph.attributes import DERIVED
from harness.lists.expectations import Expectations
from harness.virtual.profile_file import load_profile
from tests.adbd import AdbHost
from tests.lists.runs import PHONE, write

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


def as_regex(shown):
    """`...` stands for any text. Numbers, digests and spacing may change with the suite."""
    pieces = (re.split(r"\b[0-9a-f]{12}\b|\d{2,}", piece) for piece in " ".join(shown.split()).split("..."))
    return ".*".join(r"\w+".join(map(re.escape, piece)) for piece in pieces)


def follow(page, folder):
    """Runs the commands of a page's console blocks, and checks that each prints the lines under it, in order."""
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert steps
    for command, shown in steps:
        done = shell(command, folder)
        assert done.returncode == ("FAILED:" in shown), f"{command}\n{done.stdout}{done.stderr}"
        printed = (" ".join(line.split()) for line in done.stdout.splitlines())
        for line in shown.splitlines():
            if line not in ("", "..."):
                assert any(re.fullmatch(as_regex(line), each) for each in printed), f"{line}\n{done.stdout}"


def test_the_guides_commands_print_what_they_show(tmp_path):
    for page in ("running", "analysis", "reduce", "ci", "lists"):
        follow(f"docs/{page}.md", tmp_path)


def test_the_readme_prints_what_it_shows(tmp_path):
    follow("README.md", tmp_path)


def test_the_lab_guides_first_night_goes_as_it_shows(tmp_path):
    (tmp_path / "lab.toml").write_text(blocks("docs/lab.md", "toml")[0])
    follow("docs/lab.md", tmp_path)


def test_the_command_reference_is_current():
    written = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert written == reference.page(), "Run: python -m harness.cli.reference > docs/commands.md"


def test_the_command_reference_gives_shared_options_once_and_names_them_for_each_command():
    page = reference.page()
    assert page.count("- `--device D`") == 1
    assert "`--device`" in page.partition("## reduce")[2].partition("## ")[0]
    assert "- `--reconnect SECONDS`" in page and "Default: 120." in page


def test_the_readmes_commands_work_on_the_one_attached_device(tmp_path):
    label = suite.recipes("fused/*float32*first='conv'*then='tanh'*")[0].label
    (tmp_path / "model.tflite").write_bytes(suite.build(label).flatbuffer)
    with AdbHost(tmp_path / "host") as host:
        host.add_phone(load_profile("flawed"))
        with host.entered():
            on_phone = [each for each in commands("README.md") if "--device" not in each]
            quick = [each.replace("harness run", "harness run --probe-seconds 0") for each in on_phone]
            done = [shell(command, tmp_path) for command in quick]
    assert [each.returncode for each in done] == [0, 1, 0, 1, 0], [each.stderr for each in done]
    assert list(tmp_path.glob("manifests/*/virtual-npu/known_failures.txt"))
    assert "CONV_2D" in (tmp_path / "bug/report.md").read_text()


def test_the_page_of_patterns_explains_every_attribute():
    page = (ROOT / "docs/graphs.md").read_text()
    assert [name for name in DERIVED if not re.search(rf"[`\[]{name.removeprefix('output_')}[`=]", page)] == []


def test_the_example_rules_are_rules(tmp_path):
    (rules,) = blocks("docs/lists.md", "text")
    write(tmp_path, {"not_supported.txt": rules})
    assert len(Expectations.load(tmp_path, PHONE).patterns.rules) == len(rules.splitlines())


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

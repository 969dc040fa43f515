import re
import subprocess

import pytest

from harness.devices.build import ABIS, runner_binary
from harness.files import shipped
from tests.devices.tools import tool

MACHINES = {"arm64-v8a": "AArch64", "armeabi-v7a": "ARM", "x86_64": "X86-64"}


@pytest.mark.parametrize("abi", ABIS)
def test_the_runner_is_an_android_program_that_loads_with_16_kb_pages(abi):
    facts = tool("readelf", "-hldW", runner_binary(abi))
    assert MACHINES[abi] in facts and "/system/bin/linker" in facts and "[libc.so]" in facts
    assert {line.split()[-1] for line in facts.splitlines() if line.split()[:1] == ["LOAD"]} == {"0x4000"}


@pytest.mark.parametrize("abi", ABIS)
def test_the_runner_needs_no_helper_of_the_compilers_that_bionic_lacks(abi):
    symbols = tool("readelf", "--dyn-syms", "-W", runner_binary(abi))
    declared = re.findall(r"(\w+)\(", (shipped("device") / "runner/libc.h").read_text())
    others = set(re.findall(r"UND (\w+)", symbols)) - set(declared)
    assert {name for name in others if not name.startswith("__aeabi_mem")} == {"__libc_init"}


def test_the_runner_also_compiles_against_a_real_c_librarys_headers(tmp_path):
    sources = (shipped("device") / "runner").glob("*.c")
    tool("gcc", "-Wall", "-Wextra", "-Werror", *sources, "-o", tmp_path / "runner", "-ldl", "-lm")
    assert subprocess.run([tmp_path / "runner", "--help"], capture_output=True).stdout.startswith(b"usage:")

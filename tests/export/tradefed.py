"""Installs an exported module as Soong lays it out, and runs it as Tradefed's GTest does."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from xml.etree import ElementTree

from harness.devices.virtual import LOADER, DriverService, build_libraries
from harness.virtual.profile_file import load_profile
from tests.support import require

DELEGATION = "Setup.delegation"
STATUSES = {"[       OK ]": "passed", "[  SKIPPED ]": "skipped", "[  FAILED  ]": "failed"}
MARKERS = (*STATUSES, "[ RUN      ]", "[    OK    ]", "[ TIMEOUT  ]", "[==========]")


def compile_module(module, program, *flags):
    """From the module's own sources and flags, against a real C library's headers."""
    blueprint = (module / "Android.bp").read_text()
    sources = module.glob(re.search(r'srcs: \["(.*\.c)"\]', blueprint)[1])
    warnings = re.findall(r'"(-W\w+)"', blueprint)
    require(shutil.which("gcc"), "it needs gcc")
    subprocess.run(["gcc", "-std=gnu17", *warnings, *flags, *sources, "-o", program, "-ldl", "-lm"], check=True)
    return program


def install(module, program, folder, abi="x86_64"):
    """Follows the module's Android.bp and AndroidTest.xml. Returns the one file that Tradefed would run."""
    blueprint = (module / "Android.bp").read_text()
    name, library = re.findall(r'^    name: "(.*)"', blueprint, re.MULTILINE)
    options = {option.get("name"): option for option in ElementTree.parse(module / "AndroidTest.xml").iter("option")}
    assert options["push-file"].get("key") == name
    pushed = folder / options["push-file"].get("value").lstrip("/") / abi
    for file in module.glob(re.search(r'data: \["(.*)"\]', blueprint)[1]):
        (pushed / file.relative_to(module)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, pushed / file.relative_to(module))
    (prebuilt,) = module.glob(re.search(rf'srcs: \["(.*/{abi}/.*)"\]', blueprint)[1])
    shutil.copyfile(prebuilt, pushed / f"{library}.so")
    shutil.copy(program, pushed / name)
    wanted = options["module-name"].get("value")
    searched = folder / options["native-test-device-path"].get("value").lstrip("/") / wanted
    (found,) = (path for path in searched.rglob(f"{wanted}*") if path.is_file() and path.stat().st_mode & 0o100)
    return found


def start(program, *flags, device="virtual", **environment):
    """The output of a run on a virtual device."""
    with DriverService(load_profile(device.partition(":")[2] or None)) as service:
        command = [LOADER, "--library-path", build_libraries(), program, "--gtest_print_time", *flags]
        environment = os.environ | service.environment | environment
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, env=environment, timeout=600, **merged).stdout.decode(errors="replace")


@dataclass
class Results:
    announced: int
    status: dict = field(default_factory=dict)
    output: dict = field(default_factory=dict)

    def named(self, status):
        return [name for name, each in self.status.items() if each == status]


def parse(text):
    """Stricter than Tradefed: a marker anywhere but in its place is an error."""
    first, *lines, last, _ = text.rstrip("\n").split("\n")
    results = Results(int(re.fullmatch(r"\[==========\] Running (\d+) tests? from \d+ test suites?\.", first)[1]))
    running = None
    for line in lines:
        if not any(marker in line for marker in MARKERS):
            results.output[running] += line + "\n"
        elif running is None:
            running = re.fullmatch(r"\[ RUN      \] (\w+\.\w+)", line)[1]
            assert running not in results.output
            results.output[running] = ""
        else:
            results.status[running] = STATUSES[re.fullmatch(rf"(.{{12}}) {running} \(\d+ ms\)", line)[1]]
            running = None
    assert re.fullmatch(rf"\[==========\] {len(results.status)} tests? ran\. \(\d+ ms total\)", last) and not running
    return results


def parse_list(text):
    names = []
    for line in text.splitlines():
        if re.fullmatch(r"[a-zA-Z]\w*\.", line):
            suite = line
        else:
            names.append(suite + re.fullmatch(r"  (\w+)", line)[1])
    return names

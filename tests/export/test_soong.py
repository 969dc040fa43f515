import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness.export import soong

ROOT = Path(__file__).parents[2]
DEBIAN_GO = Path("/usr/share/gocode")


def test_the_repositorys_build_files_are_current():
    for name, text in soong.build_files().items():
        assert (ROOT / name).read_text() == text, "Run python -m harness.export.soong"


def test_an_aar_with_one_abi_gives_a_module_for_that_abi(tmp_path):
    with zipfile.ZipFile(tmp_path / "own.aar", "w") as aar:
        aar.writestr("jni/arm64-v8a/libtensorflowlite_jni.so", "a library")
    libraries = soong.libraries(tmp_path / "own.aar")
    blueprint = soong.build_files(abis=libraries)["Android.bp"]
    assert list(libraries) == ["arm64-v8a"] and "arm64:" in blueprint and "x86_64" not in blueprint


@pytest.mark.skipif(
    not (shutil.which("go") and (DEBIAN_GO / "src/github.com/google/blueprint").is_dir()),
    reason="it needs Go and Debian's golang-github-google-blueprint-dev",
)
def test_blueprints_own_formatter_parses_android_bp_and_changes_nothing():
    environment = os.environ | {"GO111MODULE": "off", "GOPATH": str(DEBIAN_GO), "GOFLAGS": ""}
    command = ["go", "run", "github.com/google/blueprint/bpfmt", "-o", ROOT / "Android.bp"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, (ROOT / "Android.bp").read_text())

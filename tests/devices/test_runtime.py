import zipfile

import pytest
from jgo.maven import Artifact, MavenContext

from harness import api
from harness.delegates import Delegate
from harness.devices.cache import CACHE_VARIABLE
from harness.devices.device import open_device
from harness.devices.runtime import gpu_library, tflite_library
from harness.errors import InputError, LabError
from harness.options import Backend

MEMBER = "jni/x86_64/libtensorflowlite_jni.so"


def aar(path, content, name=MEMBER):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return path


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


def test_offline_the_error_suggests_the_users_own_aar_which_needs_no_network(empty_cache, tmp_path, monkeypatch):
    def offline(_):
        raise ConnectionError

    monkeypatch.setattr(Artifact, "resolve", offline)
    with pytest.raises(LabError, match=r"tensorflow-lite:2\.16\.1.*--runtime FILE"):
        tflite_library("x86_64")
    for content in (b"first", b"second"):
        assert tflite_library("x86_64", aar(tmp_path / "own.aar", content)).read_bytes() == content


def test_a_download_with_another_digest_is_never_used(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(Artifact, "resolve", lambda _: aar(tmp_path / "other.aar", b"other"))
    for _ in range(2):
        with pytest.raises(LabError, match="SHA-256"):
            tflite_library("x86_64")


def test_a_bad_aar_is_named_with_what_is_wrong(empty_cache, tmp_path):
    (tmp_path / "text.aar").write_text("text")
    aar(tmp_path / "arm.aar", b"", MEMBER.replace("x86_64", "arm64-v8a"))
    for name, said in {"text": "not a readable AAR", "arm": f"no {MEMBER}", "absent": "No such file"}.items():
        with pytest.raises(InputError, match=f"{name}.aar: .*{said}"):
            tflite_library("x86_64", tmp_path / f"{name}.aar")


def test_a_library_that_does_not_load_points_at_the_users_aar(tmp_path):
    with pytest.raises(LabError, match=r"libtensorflowlite_jni\.so.*--runtime"):
        open_device("virtual", aar(tmp_path / "own.aar", b"not a library"))


def test_the_gpu_delegate_comes_from_the_runtimes_own_release_or_is_refused(empty_cache, tmp_path):
    member = "jni/x86_64/libtensorflowlite_gpu_jni.so"
    runtime = aar(tmp_path / "litert-1.4.0.aar", b"runtime")
    with pytest.raises(InputError, match=r"beside it, as litert-gpu-1\.4\.0\.aar"):
        gpu_library("x86_64", runtime, default_fits=False)
    aar(tmp_path / "litert-gpu-1.4.0.aar", b"beside", member)
    assert gpu_library("x86_64", runtime, default_fits=False).read_bytes() == b"beside"
    assert gpu_library("x86_64", aar(tmp_path / "both.aar", b"inside", member)).read_bytes() == b"inside"


def test_with_16_kb_pages_the_default_gpu_delegate_is_not_taken(host, tmp_path):
    phone = host.add_phone()
    phone.add_program("getconf", "echo 16384")
    runtime = aar(tmp_path / "own.aar", tflite_library("x86_64").read_bytes())
    with open_device(phone.tcp, runtime) as device, pytest.raises(InputError, match=r"4 KB pages.*own-gpu\.aar"):
        device.require(Backend(delegate=Delegate.GPU))


def test_an_older_release_runs_on_the_virtual_device(tmp_path):
    release = MavenContext(repo_cache=tmp_path).project("org.tensorflow", "tensorflow-lite").at_version("2.13.0")
    old = release.artifact(packaging="aar").resolve()
    run = api.run("tanh", device="virtual", runtime=old, out=tmp_path / "run")
    assert (run.exit_code, run.info.targets[0].device.runtime) == (0, "2.13.0")

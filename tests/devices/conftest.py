import pytest

from tests.adbd import AdbHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The test runs inside its network, where no real device or adb server can be reached."""
    for name in ("ANDROID_SERIAL", "ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT"):
        monkeypatch.delenv(name, raising=False)
    with AdbHost(tmp_path / "host") as started, started.entered():
        monkeypatch.setenv("ANDROID_USER_HOME", str(started.folder / ".android"))
        yield started


@pytest.fixture(params=["serial", "tcp"])
def route(request):
    """The attribute of a phone that is its `--device` by this route."""
    return request.param

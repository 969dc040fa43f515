import os

import pytest

from harness.devices.cache import CACHE_VARIABLE, cache_root
from tests.adbd import AdbHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The test runs inside its network, where no real device or adb server can be reached."""
    for name in list(os.environ):
        if name.startswith(("ANDROID_SERIAL", "ANDROID_ADB_SERVER_", "ADB_SERVER_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv(CACHE_VARIABLE, str(cache_root()))
    with AdbHost(tmp_path / "host") as started, started.entered():
        monkeypatch.setenv("HOME", str(started.folder))
        yield started


@pytest.fixture(params=["serial", "tcp"])
def route(request):
    """The attribute of a phone that is its `--device` by this route."""
    return request.param

"""The pytest plugin. Every pytest session loads this module, so it only adds options until a device is named."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nnapi", "nnapi-harness")
    group.addoption("--nnapi-device", metavar="D", help="Collect manifests, zip tests and models, and run them on D.")
    group.addoption(
        "--nnapi-accelerator",
        metavar="NAME",
        action="append",
        default=[],
        help="Run on this accelerator. May be repeated. Default: all but nnapi-reference.",
    )
    group.addoption("--nnapi-lists", metavar="DIR", default="manifests", help="Your lists. Default: ./manifests.")
    group.addoption("--nnapi-out", metavar="RUN", help="The run folder. Default: a temporary one.")
    group.addoption("--nnapi-runtime", metavar="FILE", help="Your own TFLite or LiteRT AAR.")
    group.addoption("--nnapi-fp16", action="store_true", help="Allow fp16 arithmetic, with its own tolerance.")
    group.addoption("--nnapi-strict", action="store_true", help="Also fail a listed case that is fixed.")
    parser.addini(
        "nnapi_files",
        "Glob patterns of the files that --nnapi-device collects from folders.",
        type="args",
        default=["*manifest.txt", "*.zip", "*.tflite"],
    )


def pytest_configure(config: pytest.Config) -> None:
    device = config.getoption("nnapi_device")
    if device is None:
        return
    if not device:
        raise pytest.UsageError("--nnapi-device is empty. Give an adb serial, tcp:HOST:PORT or virtual.")
    if config.getoption("dist", "no") != "no":
        raise pytest.UsageError("--nnapi-device cannot be used with xdist: a device takes one run at a time. Add -n 0.")
    from harness.pytest_plugin.session import DeviceSession

    config.pluginmanager.register(DeviceSession(config), "nnapi-session")

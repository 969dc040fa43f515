"""`qemu:ROOT`: the Arm runner under qemu-user, on the libraries of an Android root folder."""

import shutil
from pathlib import Path

from harness.devices.build import ABIS
from harness.devices.local import LocalTransport
from harness.errors import InputError, LabError
from harness.files import read_text
from harness.judge.record import DeviceKind

_EMULATORS = {"arm64-v8a": "qemu-aarch64", "armeabi-v7a": "qemu-arm"}
_DEFAULTS = {"ro.product.device": "qemu", "ro.product.cpu.abi": "arm64-v8a"}


def open_qemu(folder: str) -> LocalTransport:
    root = Path(folder).expanduser().absolute()
    spec, properties = f"qemu:{root}", _DEFAULTS | _build_properties(root / "system" / "build.prop")
    abi = properties["ro.product.cpu.abi"]
    if abi not in _EMULATORS:
        raise InputError(f"{spec}: its ABI is {abi}. Give a root folder for {' or '.join(_EMULATORS)}.")
    _, loader = ABIS[abi]
    if not Path(f"{root}{loader}").is_file():
        raise InputError(f"{spec}: there is no {loader[1:]} in it. Give the root folder of an Android system.")
    emulator = shutil.which(_EMULATORS[abi]) or shutil.which(f"{_EMULATORS[abi]}-static")
    if not emulator:
        raise LabError(f"{spec}: {_EMULATORS[abi]} is not on PATH. Install qemu-user, which runs on Linux only.")
    # Android's loader would obey these too, and find the host's libraries.
    launcher = [emulator, "-L", str(root), "-U", "LD_LIBRARY_PATH", "-U", "LD_PRELOAD"]
    return LocalTransport(spec, DeviceKind.QEMU, launcher, properties)


def _build_properties(path: Path) -> dict[str, str]:
    lines = read_text(path).splitlines() if path.is_file() else []
    pairs = (line.partition("=") for line in lines)
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}

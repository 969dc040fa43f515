"""Checks and names the library files of a vendor's delegate, before they go to a device."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.files import read_bytes

MAX_LIBRARY_BYTES = 1 << 30

_ELF_MACHINES = {183: "arm64-v8a", 40: "armeabi-v7a", 62: "x86_64", 3: "x86"}


def describe_libraries(files: Sequence[Path], abi: str) -> str:
    """The delegate's file name and a digest of all the files. Raises InputError for a file that cannot be used.

    Only the first must suit the ABI. The others may be a DSP's code, or data.
    """
    digests: dict[str, bytes] = {}
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such file. Give --delegate-library the path of a library on this computer.")
        if not re.fullmatch(r"\w[\w.+-]*", file.name, re.ASCII):
            raise InputError(f"{file}: its name may hold only letters, digits and _.+- on the device. Rename it.")
        if file.name in digests:
            raise InputError(f"{file}: two libraries have this name, and they go into one folder. Give only one.")
        content = read_bytes(file, MAX_LIBRARY_BYTES)
        if not digests:
            _check_abi(file, content, abi)
        digests[file.name] = hashlib.sha256(content).digest()
    digest = hashlib.sha256(b"".join(digests[name] for name in sorted(digests)))
    return f"{files[0].name} {digest.hexdigest()[:12]}"


def _check_abi(file: Path, content: bytes, abi: str) -> None:
    if not content.startswith(b"\x7fELF"):
        raise InputError(f"{file}: not a shared library. Give the delegate's .so file, from jni/{abi} if it is an AAR.")
    found = _ELF_MACHINES.get(int.from_bytes(content[18:20], "little"), "another processor")
    if found != abi:
        raise InputError(f"{file}: it is built for {found}, and the device is {abi}. Give the build for {abi} first.")

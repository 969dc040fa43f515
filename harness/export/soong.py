"""The module's files that do not depend on its cases. `python -m harness.export.soong` writes the repository's own."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.devices.runtime import tflite_library
from harness.errors import InputError
from harness.files import shipped, write_atomically

MODULE_NAME = "TfliteGeneratedNnapiTest"
ARCHITECTURES = {"arm64-v8a": "arm64", "armeabi-v7a": "arm", "x86_64": "x86_64"}
"""Soong's name for each ABI."""

_TEMPLATES = Environment(
    loader=PackageLoader("harness.export"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def check_module_name(name: str) -> None:
    """It goes unquoted into Blueprint, XML, Make and the device's shell."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", name):
        raise InputError(
            f"--module-name {name!r}: not a module's name. Use a letter, then up to 99 letters, digits, _ or -."
        )


def library_module(name: str) -> str:
    """Soong names the installed file after it, with `.so`."""
    return f"lib{name}_tflite"


def render(file: str, name: str, **facts: object) -> str:
    return _TEMPLATES.get_template(f"{file}.jinja").render(name=name, library=library_module(name), **facts)


def build_files(name: str = MODULE_NAME, abis: Collection[str] = ARCHITECTURES) -> dict[str, str]:
    architectures = {abi: ARCHITECTURES[abi] for abi in abis}
    return {file: render(file, name, architectures=architectures) for file in ("Android.bp", "AndroidTest.xml")}


def sources() -> dict[str, Path]:
    """By their names in a module, which are their names in the repository."""
    return {f"device/runner/{path.name}": path for path in sorted((shipped("device") / "runner").glob("*.[ch]"))}


def libraries(runtime: Path | None) -> dict[str, Path]:
    """By ABI. A user's own AAR need not have every one."""
    found = {}
    for abi in ARCHITECTURES:
        with suppress(InputError):
            found[abi] = tflite_library(abi, runtime)
    return found or {abi: tflite_library(abi, runtime) for abi in ARCHITECTURES}


if __name__ == "__main__":
    for file, text in build_files().items():
        write_atomically(shipped("device").parent / file, text)

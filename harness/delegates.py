"""The table of the TFLite delegates that a run can test. The runner has its own, in device/runner/delegate.c."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import PurePath
from typing import NamedTuple

from harness.errors import InputError

MAX_OPTIONS = 256
"""The runner has the same limit."""


class Traits(NamedTuple):
    """What the host needs to know about a delegate."""

    has_accelerators: bool = False
    """It reaches drivers by name, each in a service of its own that may die. Each driver is a target."""
    has_compilation_cache: bool = False
    has_package_lists: bool = False
    """The package ships lists of its known faults."""
    dequantizes: bool = False
    """It computes quantized models in floats, and so in fp16 where that is allowed."""


class Delegate(StrEnum):
    """A way to run a model on the device. The value is what `--delegate` takes and the runner receives."""

    traits: Traits

    NNAPI = "nnapi", Traits(has_accelerators=True, has_compilation_cache=True, has_package_lists=True)
    XNNPACK = "xnnpack", Traits(has_package_lists=True)
    GPU = "gpu", Traits(has_compilation_cache=True, has_package_lists=True, dequantizes=True)
    EXTERNAL = "external", Traits()
    """A vendor's library, through `tflite_plugin_create_delegate`."""
    CPU = "cpu", Traits()
    """No delegate: the device's own TFLite kernels. Only the harness chooses it, to find whose fault a failure is."""

    def __new__(cls, value: str, traits: Traits | None = None) -> Delegate:
        member = str.__new__(cls, value)
        member._value_ = value
        member.traits = traits or Traits()
        return member

    @property
    def package_lists(self) -> str | None:
        """The folder of its lists inside the package's manifests/, or None if it has none."""
        if not self.traits.has_package_lists:
            return None
        return "." if self is Delegate.NNAPI else f"delegate-{self}"


CHOICES = tuple(delegate.value for delegate in Delegate if delegate is not Delegate.CPU)
"""What `--delegate` takes."""


def target_name(delegate: Delegate, libraries: Sequence[str] = (), options: Sequence[str] = ()) -> str:
    """What stands for the accelerator in the name of a target that has none.

    An external delegate's options are part of it, since they often choose the hardware.
    """
    if delegate is not Delegate.EXTERNAL or not libraries:
        return f"delegate-{delegate}"
    library = PurePath(libraries[0]).name.removeprefix("lib").removesuffix(".so")
    settings = "".join(f"+{option}" for option in sorted(options))
    if not re.fullmatch(r"[\w.=+-]{0,60}", settings, re.ASCII):
        settings = f"+options-{zlib.crc32(settings.encode(errors='replace')):08x}"
    return f"delegate-external-{library}{settings}"


def check_settings(delegate: Delegate, libraries: Sequence[str], options: Sequence[str]) -> None:
    """Raises InputError unless `--delegate-library` and `--delegate-option` suit the delegate."""
    if delegate is not Delegate.EXTERNAL:
        if libraries or options:
            flag = "--delegate-library" if libraries else "--delegate-option"
            raise InputError(f"{flag}: --delegate {delegate} does not take it. Add --delegate external, or drop it.")
        return
    if not libraries:
        raise InputError("--delegate external: no library is named. Add --delegate-library LIB.so.")
    if len(options) > MAX_OPTIONS:
        raise InputError(f"--delegate-option: there are {len(options):,}. Give at most {MAX_OPTIONS}.")
    keys = set()
    for option in options:
        key, equals, _ = option.partition("=")
        if not equals or not key or key != key.strip() or not option.isprintable():
            raise InputError(f"--delegate-option: {option!r} is not KEY=VALUE. Write it like backend_type=htp.")
        if key in keys:
            raise InputError(f"--delegate-option: {key!r} is given twice. Keep one.")
        keys.add(key)

"""The table of the TFLite delegates that a run can test. The runner has its own, in device/runner/delegate.c."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class Traits(NamedTuple):
    """What the host needs to know about a delegate."""

    has_accelerators: bool = False
    """It reaches drivers by name, each in a service of its own that may die. Each driver is a target."""
    has_compilation_cache: bool = False
    has_package_lists: bool = False
    """The package ships lists of its known faults."""


class Delegate(StrEnum):
    """A way to run a model on the device. The value is what `--delegate` takes and the runner receives."""

    traits: Traits

    NNAPI = "nnapi", Traits(has_accelerators=True, has_compilation_cache=True, has_package_lists=True)
    XNNPACK = "xnnpack", Traits(has_package_lists=True)
    GPU = "gpu", Traits(has_compilation_cache=True, has_package_lists=True)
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

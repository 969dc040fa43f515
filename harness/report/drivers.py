"""Which driver a target runs on, as every report names it."""

from harness.judge.record import Accelerator, Target
from harness.options import AUTO


def accelerator_of(target: Target) -> Accelerator:
    named = (each for each in target.device.accelerators if each.name == target.backend.accelerator)
    return next(named, Accelerator(AUTO))


def driver_of(target: Target) -> str:
    """Its version. Where NNAPI chooses, those of all that it may choose."""
    if not target.backend.delegate.traits.has_accelerators:
        return target.driver
    if target.backend.accelerator == AUTO:
        return ", ".join(f"{each.name} {each.version}" for each in target.device.accelerators)
    return accelerator_of(target).version

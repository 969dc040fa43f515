"""The lists of a target whose name has a suffix: its own, on top of those of its ro.product.device."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.execute.targets import vanished_problems
from harness.judge.record import Target
from harness.lab.naming import product_of
from harness.lists.entry import Scope
from harness.lists.expectations import Expectations, read_entries, stack


def _plain(target: Target) -> Target:
    return replace(target, device=replace(target.device, name=product_of(target.device.name)))


def load_expectations(folder: Path, target: Target) -> Expectations:
    files = stack(folder, target)
    # They describe another build, so a line of theirs that passes here is not "fixed".
    files += [replace(file, scope=Scope.SHARED) for file in stack(folder, _plain(target)) if file not in files]
    return Expectations(entry for file in files for entry in read_entries(file))


def inherited_problems(folder: Path, targets: Sequence[Target]) -> list[str]:
    """An update that drops an accelerator also moves the phone to a new group, which must not hide the loss."""
    return [
        f"On {target.device.name}: {problem}"
        for target in {target.device.name: target for target in targets if target != _plain(target)}.values()
        for problem in vanished_problems(folder, [_plain(target)])
    ]

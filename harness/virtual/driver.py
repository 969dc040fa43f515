"""What all the clients of a virtual device share: its accelerators, their state, and where operations are placed."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from harness.virtual.defects import locate
from harness.virtual.model import NnapiError, Status
from harness.virtual.profile import AcceleratorProfile, Defect, Effect, Profile
from harness.virtual.program import Program, Step
from harness.virtual.python_defects import OperationView, PythonDefects
from harness.virtual.support import can_run


@dataclass(frozen=True, slots=True)
class Model:
    """A finished model, with the defects that strike each step and the accelerators that support it."""

    program: Program
    defects: dict[Step, list[Defect]]
    support: dict[Step, list[str]]
    """In order of preference."""


@dataclass(frozen=True, slots=True)
class Placement:
    """A step on the accelerator that will run it, with the defects that it meets there."""

    step: Step
    accelerator: AcceleratorProfile
    defects: list[Defect]


class Driver:
    """The accelerators of one virtual device. It says what they support, and knows which of them are dead."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.accelerators = {each.name: each for each in profile.accelerators}
        self.python = PythonDefects(profile.defects)
        self.deaths: Counter[str] = Counter()
        self._bits = {name: 1 << position for position, name in enumerate(self.accelerators)}
        self._back_at = dict.fromkeys(self.accelerators, 0.0)
        self._compilations_are_sure = not any(map(_can_disturb_a_compilation, profile.defects))

    def named(self, bits: int) -> list[str]:
        return [name for name, bit in self._bits.items() if bits & bit]

    def kill(self, accelerator: str, seconds: float) -> None:
        self._back_at[accelerator] = time.monotonic() + seconds
        self.deaths[accelerator] += 1

    def seconds_until_alive(self, accelerator: str) -> float:
        return max(self._back_at[accelerator] - time.monotonic(), 0.0)

    def build(self, program: Program) -> Model:
        defects = locate(self.profile.defects, program)
        support = {}
        for step in program.steps:
            declining = set()
            if step in defects:
                defects[step] = self._ask_python(defects[step], step, program)
                refusals = [each for each in defects[step] if each.effect is Effect.UNSUPPORTED]
                declining = {name for each in refusals for name in each.accelerators}
            support[step] = [
                name
                for name, accelerator in self.accelerators.items()
                if name not in declining and can_run(accelerator, step, program)
            ]
        return Model(program, defects, support)

    def _ask_python(self, defects: list[Defect], step: Step, program: Program) -> list[Defect]:
        """Replaces each Python defect of the compile stage with the effect that it names, if any."""
        decided = []
        for defect in defects:
            if not (defect.python and defect.acts_on_compilation):
                decided.append(defect)
            elif named := self.python.call(defect, OperationView(program, step, program.constant_inputs(step), None)):
                decided.append(named)
        return decided

    def support_bits(self, model: Model) -> bytes:
        """The answer to Build. Android answers for a dead driver that it supports nothing."""
        alive = {name: 0 if self.seconds_until_alive(name) else bit for name, bit in self._bits.items()}
        by_step = [sum(alive[name] for name in able) for able in model.support.values()]
        sure_to_compile = reduce(and_, by_step) if self._compilations_are_sure else 0
        return bytes([sure_to_compile, *by_step])

    def place(self, model: Model, allowed: Sequence[str], cached: bool) -> list[Placement]:
        placements = []
        for step in model.program.run_order:
            able = [name for name in allowed if name in model.support[step]]
            if not able:
                # A planted refusal does not count here. The delegate may rebuild a model, which draws a flake again.
                able = [name for name in allowed if can_run(self.accelerators[name], step, model.program)]
            if not able:
                raise NnapiError(Status.BAD_DATA, f"{step.definition.name} is not supported by {' or '.join(allowed)}")
            planted = model.defects.get(step, ())
            defects = [each for each in planted if able[0] in each.accelerators and each.when.cached in (None, cached)]
            placements.append(Placement(step, self.accelerators[able[0]], defects))
        return placements


def _can_disturb_a_compilation(defect: Defect) -> bool:
    """A defect that kills an accelerator can do so while another client compiles."""
    if defect.effect is Effect.UNSUPPORTED:
        return False
    return defect.acts_on_compilation or defect.effect is Effect.DEAD_OBJECT or defect.python is not None

"""The NNAPI runtime and its two accelerators: what supports, compiles and executes a model."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np

from harness.virtual.defects import corrupt, locate
from harness.virtual.model import DTYPES, FLOATS, QUANTIZED, NnapiError, Status, require
from harness.virtual.profile import Accelerator, Arithmetic, Defect, Effect, Profile
from harness.virtual.program import Program, Step
from harness.virtual.protocol import Argument, Await, Build, Check, Compile, Execute, Release, Request, pack_output
from harness.virtual.registry import validate
from harness.virtual.tensor import Tensor

RESTART_SECONDS = 0.3

_BITS = {accelerator: 1 << position for position, accelerator in enumerate(Accelerator)}
_FAIL_COMPILATIONS = (Effect.COMPILE_ERROR, Effect.DEAD_OBJECT)


@dataclass(frozen=True, slots=True)
class Model:
    program: Program
    defects: dict[Step, list[Defect]]
    support: dict[Step, list[Accelerator]]
    """In order of preference."""


@dataclass(frozen=True, slots=True)
class Placement:
    step: Step
    accelerator: Accelerator
    defects: list[Defect]


@dataclass(frozen=True, slots=True)
class Compilation:
    program: Program
    placements: list[Placement]
    fallback: list[Placement] | None
    """Where no accelerator was named, NNAPI meets an error by silently starting over on the CPU."""


class Driver:
    """What all the clients of one virtual device share."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.arithmetic = {Accelerator.NPU: profile.arithmetic, Accelerator.REFERENCE: Arithmetic.FULL}
        self._levels = {Accelerator.NPU: profile.npu_level, Accelerator.REFERENCE: profile.runtime_level}
        self._fails_compilations = any(each.effect in _FAIL_COMPILATIONS for each in profile.defects)
        self._back_at = dict.fromkeys(Accelerator, 0.0)

    def kill(self, accelerator: Accelerator, seconds: float) -> None:
        self._back_at[accelerator] = time.monotonic() + seconds

    def seconds_until_alive(self, accelerator: Accelerator) -> float:
        return max(self._back_at[accelerator] - time.monotonic(), 0.0)

    def require_alive(self, accelerator: Accelerator) -> None:
        if time.monotonic() < self._back_at[accelerator]:
            raise NnapiError(Status.DEAD_OBJECT, f"the service of {accelerator} is dead")

    def build(self, program: Program) -> Model:
        defects = locate(self.profile.defects, program)
        support = {}
        for step in program.steps:
            planted = defects.get(step, ())
            declining = {name for each in planted if each.effect is Effect.UNSUPPORTED for name in each.accelerators}
            support[step] = [name for name in _BITS if name not in declining and self._can_run(name, step, program)]
        return Model(program, defects, support)

    def support_bits(self, model: Model) -> bytes:
        """The answer to Build. Android answers for a dead driver that it supports nothing."""
        alive = {name: 0 if self.seconds_until_alive(name) else bit for name, bit in _BITS.items()}
        by_step = [sum(map(alive.__getitem__, able)) for able in model.support.values()]
        return bytes([0 if self._fails_compilations else reduce(and_, by_step), *by_step])

    def place(self, model: Model, allowed: Sequence[Accelerator], cached: bool) -> list[Placement]:
        placements = []
        for step in model.program.run_order:
            name = step.definition.name
            # A planted refusal only steers: the delegate may rebuild a model, and a flake would then be drawn again.
            able = [each for each in allowed if each in model.support[step]] or [
                each for each in allowed if self._can_run(each, step, model.program)
            ]
            if not able:
                raise NnapiError(Status.BAD_DATA, f"{name} is not supported by {' or '.join(allowed)}")
            accelerator = able[0]
            self.require_alive(accelerator)
            planted = model.defects.get(step, ())
            defects = [
                each for each in planted if accelerator in each.accelerators and each.when.cached in (None, cached)
            ]
            require(all(each.effect is not Effect.COMPILE_ERROR for each in defects), f"cannot compile {name}")
            placements.append(Placement(step, accelerator, defects))
        return placements

    def _can_run(self, accelerator: Accelerator, step: Step, program: Program) -> bool:
        if step.feature_level > self._levels[accelerator]:
            return False
        if self.arithmetic[accelerator] is Arithmetic.EIGHT_BIT:
            types = {program.operands[index].type for index in step.inputs + step.outputs}
            return types.isdisjoint(FLOATS) and any(DTYPES[kind].itemsize == 1 for kind in types & QUANTIZED)
        return True


class Session:
    """One client's models and compilations.

    `pause` waits for some seconds, or for ever if given None, and raises ConnectionError if the client goes away.
    """

    def __init__(self, driver: Driver, pause: Callable[[float | None], None]) -> None:
        self._driver, self._pause = driver, pause
        self._models: dict[int, Model] = {}
        self._compilations: dict[int, Compilation] = {}

    def handle(self, request: Request) -> bytes:
        """The answer, if the request has one. Raises NnapiError."""
        match request:
            case Execute():
                return self._execute(request)
            case Check():
                validate(request.code, request.inputs, request.outputs)
            case Build():
                model = self._models[request.id] = self._driver.build(Program(request))
                return self._driver.support_bits(model)
            case Compile():
                self._compile(request)
            case Release():
                self._models.pop(request.id, None)
                self._compilations.pop(request.id, None)
            case Await():
                self._pause(max(map(self._driver.seconds_until_alive, _named(request.accelerator))))
        return b""

    def _compile(self, request: Compile) -> None:
        model = self._models[request.model]
        fallback = None
        if request.accelerators:
            placements = self._driver.place(model, _named(request.accelerators), request.cached)
        else:
            with suppress(NnapiError):
                fallback = self._driver.place(model, [Accelerator.REFERENCE], request.cached)
            try:
                placements = self._driver.place(model, list(Accelerator), request.cached)
            except NnapiError:
                if fallback is None:
                    raise
                placements = fallback
        self._compilations[request.id] = Compilation(model.program, placements, fallback)

    def _execute(self, request: Execute) -> bytes:
        compilation = self._compilations.get(request.compilation)
        if compilation is None:
            raise NnapiError(Status.DEAD_OBJECT, "the service has restarted since the model was compiled")
        try:
            outputs = self._run(compilation.program, compilation.placements, request.inputs)
        except NnapiError as error:
            if compilation.fallback is None or error.status is Status.CRASH:
                raise
            outputs = self._run(compilation.program, compilation.fallback, request.inputs)
        for (_, data), length in zip(outputs, request.output_lengths, strict=True):
            require(not length or len(data) <= length, "an output buffer is too small", Status.OUTPUT_INSUFFICIENT_SIZE)
        return b"".join(pack_output(shape, data) for shape, data in outputs)

    def _run(
        self, program: Program, placements: list[Placement], arguments: list[Argument]
    ) -> list[tuple[tuple[int, ...], bytes]]:
        """Each output's shape and bytes. An unwritten one has no bytes."""
        tensors = dict(program.constants)
        for index, argument in zip(program.inputs, arguments, strict=True):
            if argument.data:
                tensors[index] = Tensor.from_bytes(program.operands[index], argument.shape, argument.data)
        unwritten: set[int] = set()
        with np.errstate(all="ignore"):
            for placement in placements:
                step = placement.step
                tensors.update(zip(step.outputs, self._run_step(program, placement, tensors), strict=True))
                for index in step.last_uses:
                    del tensors[index]
                if placement.defects and any(defect.effect is Effect.UNWRITTEN for defect in placement.defects):
                    unwritten.update(step.outputs)
        outputs = [(index in unwritten, tensors[index].stored) for index in program.outputs]
        return [(values.shape, b"" if skipped else values.tobytes()) for skipped, values in outputs]

    def _run_step(self, program: Program, placement: Placement, tensors: dict[int, Tensor]) -> list[Tensor]:
        self._driver.require_alive(placement.accelerator)
        inputs = list(map(tensors.get, placement.step.inputs))
        if self._driver.arithmetic[placement.accelerator] is Arithmetic.FP16:
            halved = [tensor and tensor.halved() for tensor in inputs]
            outputs = [tensor.halved() for tensor in program.compute(placement.step, halved)]
        else:
            outputs = program.compute(placement.step, inputs)
        for defect in placement.defects:
            self._disrupt(defect, placement)
            outputs = [corrupt(tensor, defect) for tensor in outputs]
        return outputs

    def _disrupt(self, defect: Defect, placement: Placement) -> None:
        name = placement.step.definition.name
        match defect.effect:
            case Effect.DELAY:
                self._pause(defect.amount)
            case Effect.HANG:
                self._pause(None)
            case Effect.CRASH:
                raise NnapiError(Status.CRASH, f"segmentation fault in {name}")
            case Effect.DEAD_OBJECT:
                self._driver.kill(placement.accelerator, RESTART_SECONDS if defect.amount is None else defect.amount)
                raise NnapiError(Status.DEAD_OBJECT, f"the service of {placement.accelerator} died in {name}")


def _named(bits: int) -> list[Accelerator]:
    return [accelerator for accelerator, bit in _BITS.items() if bits & bit]

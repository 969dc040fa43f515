"""One client of the driver: its models, and their compilation and execution."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from harness.virtual.compute import compute
from harness.virtual.defects import corrupt
from harness.virtual.driver import Driver, Model, Placement
from harness.virtual.model import NnapiError, Status, require
from harness.virtual.profile import Accelerator, Arithmetic, Defect, Effect
from harness.virtual.program import Program
from harness.virtual.protocol import Argument, Await, Build, Check, Compile, Execute, Release, Request, pack_output
from harness.virtual.python_defects import OperationView
from harness.virtual.registry import validate
from harness.virtual.tensor import Tensor

RESTART_SECONDS = 0.3
_LONGEST_PAUSE_SECONDS = 0.5
"""How long a waiting client may take to notice that its accelerator has died."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A compiled model: where each of its steps runs."""

    program: Program
    placements: list[Placement]
    deaths: dict[str, int]
    """How often each of its accelerators had died before. As on Android, the next death destroys the plan."""


@dataclass(frozen=True, slots=True)
class Compilation:
    """The plan that runs a model, and the one that takes over after an error."""

    plan: Plan
    fallback: Plan | None = None
    """Where no accelerator was named, NNAPI meets an error by silently starting over on the CPU."""


class Session:
    """Answers the requests of one client.

    `pause` waits for some seconds, and raises ConnectionError if the client goes away.
    """

    def __init__(self, driver: Driver, pause: Callable[[float], None]) -> None:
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
                self._compilations[request.id] = self._compile(request)
            case Release():
                self._models.pop(request.id, None)
                self._compilations.pop(request.id, None)
            case Await():
                self._pause(max(map(self._driver.seconds_until_alive, self._driver.named(request.accelerator))))
        return b""

    def _compile(self, request: Compile) -> Compilation:
        model = self._models.get(request.model)
        if model is None:
            raise NnapiError(Status.DEAD_OBJECT, "the service has restarted since the model was built")
        if request.accelerators:
            return Compilation(self._plan(model, self._driver.named(request.accelerators), request.cached))
        fallback = None
        with suppress(NnapiError):
            fallback = self._plan(model, [Accelerator.REFERENCE], request.cached)
        try:
            return Compilation(self._plan(model, list(self._driver.accelerators), request.cached), fallback)
        except NnapiError as error:
            if fallback is None or error.status is Status.CRASH:
                raise
            return Compilation(fallback)

    def _plan(self, model: Model, allowed: Sequence[str], cached: bool) -> Plan:
        placements = self._driver.place(model, allowed, cached)
        deaths = {each.accelerator.name: self._driver.deaths[each.accelerator.name] for each in placements}
        plan = Plan(model.program, placements, deaths)
        self._require_alive(plan)
        # Each defect acts once, at the first step that it strikes.
        first_struck: dict[Defect, Placement] = {}
        for placement in placements:
            for defect in placement.defects:
                if defect.acts_on_compilation:
                    first_struck.setdefault(defect, placement)
        for defect, placement in first_struck.items():
            self._disrupt(defect, placement, plan)
        return plan

    def _require_alive(self, plan: Plan) -> None:
        for name, deaths in plan.deaths.items():
            if self._driver.deaths[name] != deaths or self._driver.seconds_until_alive(name):
                raise NnapiError(Status.DEAD_OBJECT, f"the service of {name} is dead")

    def _execute(self, request: Execute) -> bytes:
        compilation = self._compilations.get(request.compilation)
        if compilation is None:
            raise NnapiError(Status.DEAD_OBJECT, "the service has restarted since the model was compiled")
        try:
            outputs = self._run(compilation.plan, request.inputs)
        except NnapiError as error:
            if compilation.fallback is None or error.status is Status.CRASH:
                raise
            outputs = self._run(compilation.fallback, request.inputs)
        for (_, data), length in zip(outputs, request.output_lengths, strict=True):
            require(not length or len(data) <= length, "an output buffer is too small", Status.OUTPUT_INSUFFICIENT_SIZE)
        return b"".join(pack_output(shape, data) for shape, data in outputs)

    def _run(self, plan: Plan, arguments: list[Argument]) -> list[tuple[tuple[int, ...], bytes]]:
        """Each output's shape and bytes. An unwritten one has no bytes."""
        program = plan.program
        tensors = dict(program.constants)
        for index, argument in zip(program.inputs, arguments, strict=True):
            if argument.data:
                tensors[index] = Tensor.from_bytes(program.operands[index], argument.shape, argument.data)
        unwritten: set[int] = set()
        self._require_alive(plan)
        with np.errstate(all="ignore"):
            for placement in plan.placements:
                step = placement.step
                results, written = self._run_step(plan, placement, [tensors.get(index) for index in step.inputs])
                self._require_alive(plan)
                tensors.update(zip(step.outputs, results, strict=True))
                for index in step.last_uses:
                    del tensors[index]
                if not written:
                    unwritten.update(step.outputs)
        outputs = {index: tensors[index].stored for index in program.outputs}
        return [(values.shape, b"" if index in unwritten else values.tobytes()) for index, values in outputs.items()]

    def _run_step(self, plan: Plan, placement: Placement, inputs: list[Tensor | None]) -> tuple[list[Tensor], bool]:
        """The step's outputs, and whether they count as written."""
        accelerator, step = placement.accelerator, placement.step
        in_fp16 = accelerator.arithmetic in (Arithmetic.FP16, Arithmetic.RELAXED)
        if in_fp16:
            inputs = [tensor.in_fp16() if tensor else None for tensor in inputs]
        declared = [plan.program.operands[index] for index in step.outputs]
        outputs = compute(step.definition, inputs, declared, accelerator.rounding)
        if in_fp16:
            outputs = [tensor.in_fp16() for tensor in outputs]
        written = True
        for planted in placement.defects:
            defect = None if planted.acts_on_compilation else planted
            if defect and defect.python:
                operation = OperationView(plan.program, step, inputs, outputs)
                defect = self._driver.python.call(defect, operation)
                outputs = operation.results()
            if defect:
                self._disrupt(defect, placement, plan)
                outputs = [corrupt(tensor, defect) for tensor in outputs]
                written = written and defect.effect is not Effect.UNWRITTEN
        return outputs, written

    def _disrupt(self, defect: Defect, placement: Placement, plan: Plan) -> None:
        """Applies the effects that leave values alone."""
        operation, accelerator = placement.step.definition.name, placement.accelerator.name
        match defect.effect:
            case Effect.DELAY | Effect.COMPILE_DELAY:
                self._wait(defect.amount or 0.0, plan)
            case Effect.HANG:
                self._wait(math.inf, plan)
            case Effect.COMPILE_ERROR:
                raise NnapiError(Status.OP_FAILED, f"cannot compile {operation}")
            case Effect.CRASH:
                raise NnapiError(Status.CRASH, f"segmentation fault in {operation}")
            case Effect.DEAD_OBJECT:
                self._driver.kill(accelerator, RESTART_SECONDS if defect.amount is None else defect.amount)
                raise NnapiError(Status.DEAD_OBJECT, f"the service of {accelerator} died in {operation}")

    def _wait(self, seconds: float, plan: Plan) -> None:
        """Holds up this client alone. The death of its accelerator ends the wait."""
        while seconds > 0:
            self._pause(min(seconds, _LONGEST_PAUSE_SECONDS))
            seconds -= _LONGEST_PAUSE_SECONDS
            self._require_alive(plan)

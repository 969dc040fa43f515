"""Defects written in Python: loading their functions, and what those see of an operation.

`python -m harness.virtual.python_defects` loads those of the profile on its stdin, to check them.
"""

import os
import reprlib
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
import numpy as np

from harness.virtual.model import DTYPES, Lifetime
from harness.virtual.profile import (
    AMOUNTS,
    COMPILE_EFFECTS,
    EFFECTS_OF_BOTH_STAGES,
    Defect,
    Effect,
    Profile,
    PythonFile,
)
from harness.virtual.program import Program, Step
from harness.virtual.tensor import Array, Tensor

_WHILE_COMPILING = (*COMPILE_EFFECTS, *EFFECTS_OF_BOTH_STAGES)
_WHILE_EXECUTING = tuple(effect for effect in Effect if effect not in (Effect.UNSUPPORTED, Effect.COMPILE_DELAY))


class BrokenDefect(Exception):
    """A mistake in a Python defect itself. It stops the run, because it is not a fault of the driver."""


class OperandView:
    """An operand as a Python defect sees it. Nothing is copied or looked up until the defect asks for it."""

    def __init__(self, program: Program, index: int, tensor: Tensor | None, writable: bool = False) -> None:
        self._program, self._index, self._tensor, self._writable = program, index, tensor, writable
        self._values: Array | None = None
        operand = self._operand = tensor.operand if tensor else program.operands[index]
        self.scale, self.zero_point = operand.scale, operand.zero_point
        self.constant = operand.lifetime is Lifetime.CONSTANT
        self.model_input = operand.lifetime is Lifetime.INPUT
        self.model_output = operand.lifetime is Lifetime.OUTPUT
        self.dtype = DTYPES[operand.type]
        self.shape: tuple[int, ...] = np.shape(tensor.stored) if tensor else operand.shape

    @property
    def values(self) -> Array:
        """The stored values. While compiling only constants have any, and the other operands read as zeros."""
        if self._values is None:
            stored = np.asarray(self._tensor.stored if self._tensor else 0, self.dtype)
            # An output may share memory with an input, as that of RESHAPE does.
            self._values = stored.copy() if self._writable else np.broadcast_to(stored, self.shape)
        return self._values

    @values.setter
    def values(self, values: Any) -> None:
        self.values[...] = values

    @property
    def channel_scales(self) -> Array | None:
        return np.frombuffer(self._operand.channel_scales, np.float32) if self._operand.channel_scales else None

    @property
    def producer(self) -> str | None:
        step = self._program.writers.get(self._index)
        return step.definition.name if step else None

    @property
    def consumers(self) -> list[str]:
        return [step.definition.name for step in self._program.readers.get(self._index, ())]

    def result(self) -> Tensor:
        """The output as the defect left it."""
        assert self._tensor
        return self._tensor if self._values is None else Tensor(self._operand, self._values)


class OperationView:
    """The argument of a Python defect: one operation with its operands."""

    def __init__(
        self, program: Program, step: Step, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor] | None
    ) -> None:
        """There are no `outputs` while compiling."""
        self.name = step.definition.name
        self._program, self._step, self._inputs, self._outputs = program, step, inputs, outputs
        self._output_views: list[OperandView] = []

    @cached_property
    def inputs(self) -> list[OperandView | None]:
        """An operand that is used twice is the same object twice."""
        views = {}
        for index, tensor in zip(self._step.inputs, self._inputs, strict=True):
            omitted = self._program.operands[index].lifetime is Lifetime.OMITTED
            if tensor or (self._outputs is None and not omitted):
                views[index] = OperandView(self._program, index, tensor)
        return [views.get(index) for index in self._step.inputs]

    @property
    def outputs(self) -> list[OperandView]:
        if not self._output_views:
            tensors: Sequence[Tensor | None] = self._outputs or [None] * len(self._step.outputs)
            for index, tensor in zip(self._step.outputs, tensors, strict=True):
                self._output_views.append(OperandView(self._program, index, tensor, writable=tensor is not None))
        return list(self._output_views)

    def results(self) -> list[Tensor]:
        """The outputs as the defect left them."""
        return [view.result() for view in self._output_views] or list(self._outputs or ())


class PythonDefects:
    """Loads the functions of a profile's Python defects, and calls them. Raises BrokenDefect."""

    def __init__(self, defects: Iterable[Defect]) -> None:
        self._functions: dict[str | None, Callable[[OperationView], object]] = {}
        modules: dict[str, ModuleType] = {}
        for defect in defects:
            if file := defect.file:
                if file.path not in modules:
                    modules[file.path] = _import(file, f"_defects_{len(modules)}")
                self._functions[defect.python] = _function(modules[file.path], defect.function_name)

    def call(self, defect: Defect, operation: OperationView) -> Defect | None:
        """Calls the function. If that names an effect, returns a plain defect that has it."""
        assert defect.file
        try:
            answer = self._functions[defect.python](operation)
        except BaseException as error:
            place, fact = _describe(error, defect.file)
            raise _broken(place, f"{defect.function_name} raised {fact} on {operation.name}") from None
        if answer is None or answer is False or answer is np.False_:
            return None
        return msgspec.structs.replace(defect, effect=_effect(answer, defect, operation.name), python=None, file=None)


def _effect(answer: object, defect: Defect, operation: str) -> Effect:
    assert defect.file
    allowed = _WHILE_COMPILING if defect.acts_on_compilation else _WHILE_EXECUTING
    fact = f"{defect.function_name} returned {reprlib.repr(answer)} on {operation}"
    if not isinstance(answer, str) or answer not in allowed:
        advice = f"Return None or one of {', '.join(allowed)}"
        if isinstance(answer, str) and answer in _WHILE_COMPILING:
            advice = 'That effect comes before execution: add stage = "compile" to the defect'
        raise _broken(defect.file.path, fact, advice)
    effect = Effect(answer)
    if effect in AMOUNTS and defect.amount is None:
        raise _broken(defect.file.path, fact, f"Add `amount` ({AMOUNTS[effect]}) to the defect in the profile")
    if effect in (Effect.DELAY, Effect.COMPILE_DELAY) and (defect.amount or 0) < 0:
        raise _broken(defect.file.path, fact, "Give the defect an `amount` that is not negative")
    return effect


def _import(file: PythonFile, name: str) -> ModuleType:
    """Runs the file as if the caller had started it: in the caller's directory, and able to import its neighbours."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file.path
    sys.path.append(str(Path(file.path).parent))
    try:
        os.chdir(file.directory)
        exec(compile(file.source, file.path, "exec"), vars(module))
    except BaseException as error:
        place, fact = _describe(error, file)
        raise _broken(place, f"importing it raised {fact}") from None
    return module


def _function(module: ModuleType, name: str) -> Callable[[OperationView], object]:
    function: Callable[[OperationView], object] | None = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        advice = f"It defines {', '.join(own[:12])}" if own else f"Add `def {name}(op):`"
        raise _broken(str(module.__file__), f"it has no function {name!r}", advice)
    return function


def _describe(error: BaseException, file: PythonFile) -> tuple[str, str]:
    """Where in the file the error arose, and what it says."""
    if isinstance(error, SyntaxError) and error.filename == file.path:
        return f"{file.path}:{error.lineno}", f"{type(error).__name__} ({error.msg})"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file.path]
    place = f"{file.path}:{lines[-1]}" if lines else file.path
    return place, f"{type(error).__name__} ({str(error)[:300]})"


def _broken(place: str, fact: str, advice: str = "Correct the file") -> BrokenDefect:
    return BrokenDefect(
        f"{place}: {fact}. This is a mistake in the Python defect, not a fault of the driver. {advice}."
    )


if __name__ == "__main__":
    try:
        PythonDefects(msgspec.json.decode(sys.stdin.buffer.read(), type=Profile).defects)
    except BrokenDefect as mistake:
        print("\n", *str(mistake).splitlines(), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # without waiting for threads that the file started

"""A validated model in the order in which it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from harness.virtual.kernels import DEFINITIONS
from harness.virtual.model import TENSORS, Lifetime, NnapiError, Operand, Operation, Status, Type
from harness.virtual.protocol import Build
from harness.virtual.registry import Definition, Inputs, stored_values, valid
from harness.virtual.tensor import Tensor

_COMPUTED = (Lifetime.TEMPORARY, Lifetime.OUTPUT)
_SIGNED_LEVEL = 30


@dataclass(slots=True, eq=False)
class Step:
    """One operation of a model, with the indices of its operands."""

    definition: Definition
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    feature_level: int
    """The lowest that has this operation for these types."""
    last_uses: list[int] = field(default_factory=list)
    """The temporaries that no later step reads."""


class Program:
    """A model that is ready to run. Building it makes the checks of ANeuralNetworksModel_finish."""

    def __init__(self, model: Build) -> None:
        self.operands, self.inputs, self.outputs = model.operands, model.inputs, model.outputs
        self.relaxed = model.relaxed
        self.steps = [self._step(operation) for operation in model.operations]
        """In the client's order."""
        valid(self.steps, "the model has no operations")
        self.constants: dict[int, Tensor] = {}
        for index, operand in enumerate(self.operands):
            if operand.type is Type.TENSOR_QUANT8_SYMM_PER_CHANNEL:
                valid(operand.channel_scales, f"operand {index} has no channel scales")
            if operand.lifetime is Lifetime.CONSTANT:
                self.constants[index] = Tensor.from_bytes(operand, operand.shape, operand.value)
        self.run_order = self._sort()
        last_readers = {index: step for step in self.run_order for index in step.inputs}
        for index, reader in last_readers.items():
            if self.operands[index].lifetime is Lifetime.TEMPORARY:
                reader.last_uses.append(index)

    def _step(self, operation: Operation) -> Step:
        definition, inputs, outputs = DEFINITIONS[operation.code], operation.inputs, operation.outputs
        signed = Type.TENSOR_QUANT8_ASYMM_SIGNED in [self.operands[index].type for index in inputs + outputs]
        return Step(definition, inputs, outputs, max(definition.feature_level, _SIGNED_LEVEL if signed else 0))

    def _sort(self) -> list[Step]:
        written = [index for step in self.steps for index in step.outputs]
        computed = [index for index, operand in enumerate(self.operands) if operand.lifetime in _COMPUTED]
        valid(sorted(written) == computed, "temporaries and outputs, and nothing else, must be written exactly once")
        if self._is_in_order(set(written)):
            return self.steps
        writers = self.writers
        sources = {step: [writers[index] for index in step.inputs if index in writers] for step in self.steps}
        try:
            return list(TopologicalSorter(sources).static_order())
        except CycleError:
            raise NnapiError(Status.BAD_DATA, "the operations form a cycle") from None

    def _is_in_order(self, unwritten: set[int]) -> bool:
        for step in self.steps:
            if not unwritten.isdisjoint(step.inputs):
                return False
            unwritten.difference_update(step.outputs)
        return True

    @cached_property
    def writers(self) -> dict[int, Step]:
        return {index: step for step in self.steps for index in step.outputs}

    @cached_property
    def readers(self) -> dict[int, list[Step]]:
        readers: dict[int, list[Step]] = {}
        for step in self.steps:
            for index in set(step.inputs):
                readers.setdefault(index, []).append(step)
        return readers

    def tensor_inputs(self, step: Step) -> list[Operand]:
        return [self.operands[index] for index in step.inputs if self.operands[index].type in TENSORS]

    def constant_inputs(self, step: Step) -> Inputs:
        """The step's inputs, with None for those that are not constant."""
        return [self.constants.get(index) for index in step.inputs]

    def strides(self, step: Step) -> Sequence[int]:
        """Empty if the operation has none, or gets them only at run time."""
        find = step.definition.strides
        return find(*stored_values(self.constant_inputs(step))) if find else ()

    def broadcasts(self, step: Step) -> bool:
        if not step.definition.broadcasts:
            return False
        first, second = self.tensor_inputs(step)[:2]
        return first.shape != second.shape

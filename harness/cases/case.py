"""A case: a model and the inputs to run it on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.cases.kind import CaseKind, family_of
from harness.cases.npz import Samples
from harness.cases.ports import invoked_graph
from harness.errors import InputError
from harness.graph.model import Array, Graph, Model
from harness.graph.tflite_reader import read_tflite
from harness.graph.tflite_writer import write_tflite
from harness.graph.wiring import check_wiring


@dataclass(frozen=True, slots=True)
class Expected:
    """What a zip test's author says that an output holds."""

    values: Array | None
    """Flat. Floating-point values for a quantized output are real values; integers are stored ones."""
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Invocation:
    """The inputs for one run of a model, and any outputs that are expected."""

    inputs: list[Array]
    """One for each input of the graph, in its order and of its type. An input is resized to the array's shape."""
    expected: dict[int, Expected] = field(default_factory=dict)
    """By position among the graph's outputs."""


@dataclass
class Case:
    """A model and the inputs to run it on. State starts at zero and carries from one invocation to the next."""

    label: str
    flatbuffer: bytes
    invocations: list[Invocation]
    signature: str | None = None
    """The signature to run. None is the main graph."""
    seeded: bool = False
    """The model came without inputs, so these were drawn at random."""
    samples: Samples | None = None
    """Set if the model came with many samples. `invocations` then holds only the first few."""
    left_out: dict[int, str] = field(default_factory=dict)
    """The custom operators that were taken out, by their node's index. The flatbuffer has stand-ins for them."""

    @classmethod
    def of(cls, label: str, model: Model, invocations: list[Invocation]) -> Case:
        case = cls(label, write_tflite(model), invocations)
        case.model = model
        return case

    @cached_property
    def model(self) -> Model:
        model = read_tflite(self.flatbuffer, self.label)
        for index, op in self.left_out.items():
            node = invoked_graph(model, self.signature).nodes[index]
            node.op, node.custom_options, node.inputs = op, b"", []
        return model

    @property
    def graph(self) -> Graph:
        return invoked_graph(self.model, self.signature)

    def check(self) -> None:
        """Refuses a model from a file that TFLite would run, but whose result would say nothing about a driver."""
        check_wiring(self.model, self.label)
        if not self.graph.outputs:
            raise InputError(f"{self.label}: it has no outputs, so there is nothing to compare. Give it one.")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "model"}


@dataclass(frozen=True)
class Recipe:
    """A case that is not built or read yet. It is small and can be pickled, so that a worker can load it."""

    label: str
    load: Callable[[], Case]
    """Raises InputError where the case's own files are at fault."""
    origin: str
    """The INPUT that gives this case again: its label if it is generated, or else the file that holds it."""
    kind: CaseKind = CaseKind.GENERATED
    digest: Callable[[], str] = str
    """Gives a hash of the content of the case's files, or "" if it is generated. It does not raise."""

    @property
    def family(self) -> str:
        return family_of(self.label, self.kind)

    @classmethod
    def stored(
        cls, label: str, load: Callable[[], Case], origin: Path, kind: CaseKind, digest: Callable[[], str]
    ) -> Recipe:
        """A file that is named like its case must not pass for a generated one."""
        return cls(label, load, f"./{origin}" if str(origin) == label else str(origin), kind, digest)

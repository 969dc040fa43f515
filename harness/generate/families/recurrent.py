"""Operators with state. It starts at zero and carries into the second invocation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.generate import layers
from harness.generate.builder import Builder, require
from harness.generate.families.grids import BOTH
from harness.generate.registry import Each, Grid, family
from harness.generate.shapes import Count
from harness.graph.model import DType, Shape, Tensor

CellActivation = Literal["NONE", "RELU", "RELU6", "TANH"]
CellWeights = Literal["constant", "runtime", "hybrid"]
State = Literal["carried", "input"]
"""`input` gives each invocation a drawn state, which tests a driver's kernel apart from the delegate's carrying."""
CellSizes = tuple[Count, Count, Count]
"""Batch, inputs and cells."""

SIZES = [(1, 5, 4), (3, 7, 9), (2, 16, 33)]
_STEP: Grid = {"sizes": SIZES, "weights": ["constant", "runtime"], "shuffled": BOTH}
_SEQUENCE: Grid = {"sizes": SIZES, "steps": [1, 3, 6], "time_major": Each(BOTH), "state": ["input"]}
_CARRIED: Grid = {"sizes": SIZES[1:2], "steps": [3], "time_major": BOTH, "state": ["carried"]}
_GATES: Grid = {"cifg": Each(BOTH), "peephole": BOTH, "projection": BOTH, "clip": BOTH}
_PLAIN_GATES: Grid = {key: [False] for key in _GATES}


def _matrix(g: Builder, shape: Shape, weights: CellWeights) -> Tensor:
    limit = 1.8 / math.sqrt(shape[1]) if len(shape) > 1 else 0.6
    return layers.weight_tensor(g, DType.FLOAT32, shape, 0, weights, limit)


def _vector(g: Builder, size: int, low: float = -0.5, high: float = 0.5) -> Tensor:
    return g.input((size,), span=(low, high), name="bias", constant=True)


def _state(g: Builder, shape: Shape, state: State) -> Tensor:
    if state == "carried":
        return g.state(shape)
    tensor = g.input(shape, span=(-1, 1), name="state")
    tensor.variable = True
    return tensor


def _steps(batch: int, steps: int, size: int, time_major: bool) -> Shape:
    return (steps, batch, size) if time_major else (batch, steps, size)


def rnn_operands(g: Builder, sizes: CellSizes, weights: CellWeights, state: State) -> list[Tensor]:
    batch, inputs, cells = sizes
    matrices = [_matrix(g, (cells, size), weights) for size in (inputs, cells)]
    return [*matrices, _vector(g, cells), _state(g, (batch, cells), state)]


@family(**_STEP, activation=["NONE", "RELU", "RELU6", "TANH"])
def rnn(g: Builder, sizes: CellSizes, weights: CellWeights, activation: CellActivation) -> Tensor:
    x = g.input(sizes[:2], span=layers.around_zero(6 if activation == "RELU6" else 1.5))
    operands = rnn_operands(g, sizes, weights, "carried")
    return g.op("RNN", x, *operands, shape=(sizes[0], sizes[2]), fused_activation_function=activation)


@family(**_SEQUENCE, activation=["RELU", "TANH"])
@family(**_CARRIED, activation=["TANH"])
def unidirectional_sequence_rnn(
    g: Builder, sizes: CellSizes, steps: Count, time_major: bool, state: State, activation: CellActivation
) -> Tensor:
    batch, inputs, cells = sizes
    x = g.input(_steps(batch, steps, inputs, time_major), span=(-1.5, 1.5))
    operands, shape = rnn_operands(g, sizes, "constant", state), _steps(batch, steps, cells, time_major)
    op = "UNIDIRECTIONAL_SEQUENCE_RNN"
    return g.op(op, x, *operands, shape=shape, time_major=time_major, fused_activation_function=activation)


def svdf_operands(g: Builder, sizes: CellSizes, weights: CellWeights, rank: int, memory: int) -> list[Tensor]:
    batch, inputs, units = sizes
    matrices = [_matrix(g, (units * rank, size), weights) for size in (inputs, memory)]
    return [*matrices, _vector(g, units, 0, 1), g.state((batch, memory * units * rank))]


@family(**_STEP, rank=[1, 2], memory=[2, 5], activation=["NONE", "RELU"])
def svdf(
    g: Builder, sizes: CellSizes, weights: CellWeights, rank: Count, memory: Count, activation: Literal["NONE", "RELU"]
) -> Tensor:
    batch, inputs, units = sizes
    x = g.input((batch, inputs), span=(-2, 2))
    operands = svdf_operands(g, sizes, weights, rank, memory)
    return g.op("SVDF", x, *operands, shape=(batch, units), rank=rank, fused_activation_function=activation)


@dataclass(frozen=True)
class Cell:
    """An LSTM cell's operands in TFLite's order. Its gates are input, forget, cell and output."""

    g: Builder
    sizes: CellSizes
    cifg: bool
    peephole: bool
    projection: bool

    @property
    def outputs(self) -> int:
        return self.sizes[2] // 2 + 1 if self.projection else self.sizes[2]

    @property
    def gates(self) -> tuple[bool, ...]:
        return (not self.cifg, True, True, True)

    def parameters(self, weights: CellWeights) -> list[Tensor | None]:
        g, (_, inputs, cells) = self.g, self.sizes
        sizes = (inputs, self.outputs)
        return [
            *(_matrix(g, (cells, size), weights) if used else None for size in sizes for used in self.gates),
            *(_matrix(g, (cells,), weights) if used and self.peephole else None for used in self.gates[:3]),
            *(_vector(g, cells) if used else None for used in self.gates),
            _matrix(g, (self.outputs, cells), weights) if self.projection else None,
            _vector(g, self.outputs, -0.2, 0.2) if self.projection else None,
        ]

    def states(self, state: State) -> list[Tensor]:
        return [_state(self.g, (self.sizes[0], size), state) for size in (self.outputs, self.sizes[2])]

    def norms(self, layer_norm: bool) -> list[Tensor | None]:
        return [_vector(self.g, self.sizes[2], 0.5, 1.5) if used and layer_norm else None for used in self.gates]

    def options(self, clip: bool) -> dict[str, float | str]:
        clips = {"cell_clip": 0.5 * clip, "proj_clip": 0.3 * (clip and self.projection)}
        return {"fused_activation_function": "TANH", **clips}


@family(**_STEP, **_GATES, layer_norm=BOTH)
@family(sizes=SIZES, weights=["hybrid"], **_GATES, layer_norm=[False])
def lstm(
    g: Builder,
    sizes: CellSizes,
    weights: CellWeights,
    cifg: bool,
    peephole: bool,
    projection: bool,
    clip: bool,
    layer_norm: bool,
) -> Tensor:
    cell, x = Cell(g, sizes, cifg, peephole, projection), g.input(sizes[:2], span=(-2, 2))
    inputs = [x, *cell.parameters(weights), *cell.states("carried"), *(cell.norms(True) if layer_norm else ())]
    return g.node("LSTM", inputs, [g.like(x, (sizes[0], cell.outputs))], **cell.options(clip))[0]


@family(**_SEQUENCE, **_GATES, layer_norm=BOTH)
@family(**_CARRIED, **_PLAIN_GATES, layer_norm=[False])
def unidirectional_sequence_lstm(
    g: Builder,
    sizes: CellSizes,
    steps: Count,
    time_major: bool,
    state: State,
    cifg: bool,
    peephole: bool,
    projection: bool,
    clip: bool,
    layer_norm: bool,
) -> Sequence[Tensor]:
    cell = Cell(g, sizes, cifg, peephole, projection)
    x = g.input(_steps(sizes[0], steps, sizes[1], time_major), span=(-2, 2))
    inputs = [x, *cell.parameters("constant"), *cell.states(state), *cell.norms(layer_norm)]
    output = g.like(x, _steps(sizes[0], steps, cell.outputs, time_major))
    return g.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [output], time_major=time_major, **cell.options(clip))


@family(**_SEQUENCE, **_GATES, merge=[False])
@family(**_SEQUENCE | {"time_major": [True]}, **_GATES, merge=[True])
@family(sizes=SIZES[:1], steps=[1, 3, 6], time_major=[False], state=["input"], **_PLAIN_GATES, merge=[True])
@family(**_CARRIED, **_PLAIN_GATES, merge=[False])
def bidirectional_sequence_lstm(
    g: Builder,
    sizes: CellSizes,
    steps: Count,
    time_major: bool,
    state: State,
    cifg: bool,
    peephole: bool,
    projection: bool,
    clip: bool,
    merge: bool,
) -> Sequence[Tensor]:
    # TFLite's kernel steps through the state by the merged output's width, and so leaves its buffer.
    require(time_major or not merge or sizes[0] == 1, "merge=True needs time_major=True or a batch of 1.")
    cell = Cell(g, sizes, cifg, peephole, projection)
    x = g.input(_steps(sizes[0], steps, sizes[1], time_major), span=(-2, 2))
    no_auxiliary_input = [None] * 9
    parameters = [*cell.parameters("constant"), *cell.parameters("constant")]
    inputs = [x, *parameters, *cell.states(state), *cell.states(state), *no_auxiliary_input]
    widths = [2 * cell.outputs] if merge else [cell.outputs] * 2
    outputs = [g.like(x, _steps(sizes[0], steps, width, time_major)) for width in widths]
    options = {"time_major": time_major, "merge_outputs": merge, **cell.options(clip)}
    return g.node("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, **options)

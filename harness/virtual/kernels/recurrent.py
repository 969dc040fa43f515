"""RNN, SVDF and the LSTMs. Their state is an input and an output like any other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.virtual.kernels.common import ACTIVATIONS, logistic
from harness.virtual.model import require
from harness.virtual.registry import FLOAT, Inputs, operation, real_values
from harness.virtual.tensor import Array

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)
_TANH = 4


def _activation(code: int) -> Callable[[Array], Array]:
    require(code in ACTIVATIONS, f"{code} is not an activation")
    return ACTIVATIONS[code]


def _by_time(x: Array, time_major: int) -> Array:
    """Puts the time axis first. Applied again, it puts it back."""
    require(x.ndim == 3, "a sequence has rank 3")
    return x if time_major else x.swapaxes(0, 1)


@operation("RNN", 24, "T{5} i>TT", FLOAT)
def rnn(x: Array, weights: Array, recurrent: Array, bias: Array, state: Array, activation: int) -> tuple[Array, Array]:
    state = _activation(activation)(x @ weights.T + state @ recurrent.T + bias)
    return state, state


@operation("UNIDIRECTIONAL_SEQUENCE_RNN", 93, "T{5} ii>TT?", FLOAT)
def sequence_rnn(
    x: Array, weights: Array, recurrent: Array, bias: Array, state: Array, activation: int, time_major: int
) -> tuple[Array, Array]:
    outputs = []
    for step in _by_time(x, time_major):
        state, output = rnn(step, weights, recurrent, bias, state, activation)
        outputs.append(output)
    return _by_time(np.stack(outputs), time_major), state


@operation("SVDF", 27, "T{5} ii>TT", FLOAT)
def svdf(
    x: Array, feature_weights: Array, time_weights: Array, bias: Array | None, state: Array, rank: int, activation: int
) -> tuple[Array, Array]:
    memory = state.reshape(len(x), *time_weights.shape).copy()
    memory[..., -1] = x @ feature_weights.T
    output = (memory * time_weights).sum(axis=2).reshape(len(x), -1, rank).sum(axis=2)
    memory[..., :-1] = memory[..., 1:]
    memory[..., -1] = 0
    return memory.reshape(state.shape), _activation(activation)(output if bias is None else output + bias)


def _clip(x: Array, limit: float) -> Array:
    return x.clip(-limit, limit) if limit > 0 else x


@dataclass(frozen=True, slots=True)
class Cell:
    """The weights and settings of an LSTM cell, and its computation in floats.

    Each sequence has an entry for each gate. Without input-gate weights, that gate is one minus the forget gate.
    """

    input_weights: Sequence[Any]
    recurrent_weights: Sequence[Any]
    biases: Sequence[Any]
    peepholes: Sequence[Any] = (None,) * 4
    norms: Sequence[Any] = (None,) * 4
    projection: Array | None = None
    projection_bias: Array | None = None
    activation: int = _TANH
    cell_clip: float = 0
    projection_clip: float = 0

    @classmethod
    def parse(cls, weights: Sequence[Any], settings: Sequence[Any], norms: Sequence[Any]) -> "Cell":
        """From the 17 weight operands that every float LSTM has, then its activation and two clips."""
        peepholes = (*weights[8:10], None, weights[10])
        for_input, recurrent, biases, projection = weights[:4], weights[4:8], weights[11:15], weights[15:]
        return cls(for_input, recurrent, biases, peepholes, norms or (None,) * 4, *projection, *settings)

    def _gate(self, gate: int, x: Array, output: Array, state: Array) -> Array:
        total = x @ self.input_weights[gate].T + output @ self.recurrent_weights[gate].T
        if self.peepholes[gate] is not None:
            total += self.peepholes[gate] * state
        if self.norms[gate] is not None:
            total -= total.mean(axis=1, keepdims=True)
            total *= self.norms[gate] / np.sqrt(total.var(axis=1, keepdims=True) + 1e-8)
        return total + self.biases[gate]

    def step(self, x: Array, output: Array, state: Array) -> tuple[Array, Array]:
        activate = _activation(self.activation)
        forget = logistic(self._gate(FORGET_GATE, x, output, state))
        coupled = self.input_weights[INPUT_GATE] is None
        admit = 1 - forget if coupled else logistic(self._gate(INPUT_GATE, x, output, state))
        state = _clip(forget * state + admit * activate(self._gate(CELL_GATE, x, output, state)), self.cell_clip)
        output = logistic(self._gate(OUTPUT_GATE, x, output, state)) * activate(state)
        if self.projection is not None:
            bias = 0 if self.projection_bias is None else self.projection_bias
            output = _clip(output @ self.projection.T + bias, self.projection_clip)
        return output, state

    def run(self, steps: Array, output: Array, state: Array) -> tuple[Array, Array, Array]:
        """Every output, the last one, and the last state."""
        outputs = []
        for x in steps:
            output, state = self.step(x, output, state)
            outputs.append(output)
        return np.stack(outputs), output, state


@operation("LSTM", 16, "T{20} i rr (T{4})?>T{4}", FLOAT)
def lstm(x: Array, *inputs: Any) -> tuple[Array, ...]:
    cell = Cell.parse(inputs[:17], inputs[19:22], inputs[22:])
    output, state = cell.step(x, *inputs[17:19])
    gates = sum(weights is not None for weights in cell.input_weights)
    scratch = np.zeros((len(x), gates * state.shape[1]))
    return scratch, output, state, output


@operation("UNIDIRECTIONAL_SEQUENCE_LSTM", 92, "T{20} i rr b T{4}>T(TT)?", FLOAT)
def sequence_lstm(x: Array, *inputs: Any) -> tuple[Array, ...]:
    cell, time_major = Cell.parse(inputs[:17], inputs[19:22], inputs[23:]), inputs[22]
    outputs, *last = cell.run(_by_time(x, time_major), *inputs[17:19])
    return _by_time(outputs, time_major), *last


def _with_auxiliary(weights: Sequence[Any], auxiliary: Sequence[Any]) -> list[Any]:
    """The weights for an input that has the auxiliary input appended."""
    pairs = zip(weights[:4], auxiliary, strict=True)
    return [*(None if own is None else np.hstack([own, other]) for own, other in pairs), *weights[4:]]


@operation("BIDIRECTIONAL_SEQUENCE_LSTM", 42, "T{48} i rr bb T{8}>TT?(T{4})?", FLOAT)
def bidirectional_lstm(x: Array, *inputs: Any) -> tuple[Array, ...]:
    forward: Sequence[Any] = inputs[:17]
    backward: Sequence[Any] = inputs[17:34]
    states, auxiliary, auxiliary_weights = inputs[34:38], inputs[38], inputs[39:47]
    settings, (merge, time_major), norms = inputs[47:50], inputs[50:52], inputs[52:]
    backward_x = x if auxiliary is None else auxiliary
    if auxiliary_weights[FORGET_GATE] is not None:
        x = backward_x = np.concatenate([x, auxiliary], axis=2)
        forward = _with_auxiliary(forward, auxiliary_weights[:4])
        backward = _with_auxiliary(backward, auxiliary_weights[4:])
    ahead, *last_ahead = Cell.parse(forward, settings, norms[:4]).run(_by_time(x, time_major), *states[:2])
    back, *last_back = Cell.parse(backward, settings, norms[4:]).run(
        _by_time(backward_x, time_major)[::-1], *states[2:]
    )
    outputs = [_by_time(ahead, time_major), _by_time(back[::-1], time_major)]
    return *([np.concatenate(outputs, axis=2)] if merge else outputs), *last_ahead, *last_back


def _with_real_biases(inputs: Inputs) -> list[Any]:
    values = real_values(inputs)
    values[9:13] = [bias.stored * bias.scales if bias else None for bias in inputs[9:13]]
    return values


@operation("QUANTIZED_16BIT_LSTM", 73, "U{9} I{4} Z U>Z U", "U", read=_with_real_biases)
def basic_quantized_lstm(x: Array, *inputs: Any) -> tuple[Array, Array]:
    state, output = inputs[12:]
    # Against its specification, Android applies [recurrent, input] weights to [input, output]. TFLite counts on that.
    joined = [np.hstack(pair) for pair in zip(inputs[4:8], inputs[:4], strict=True)]
    for_input, for_output = np.split(np.stack(joined), [x.shape[1]], axis=2)
    return Cell(list(for_input), list(for_output), inputs[8:12]).step(x, output, state)[::-1]

"""The two integer LSTM cells."""

import math
from typing import Literal

from harness.generate import layers
from harness.generate.builder import Builder, Span, per_tensor
from harness.generate.families.grids import BOTH
from harness.generate.families.recurrent import SIZES, Cell, CellSizes
from harness.generate.registry import Each, family
from harness.graph.model import DType, Tensor

LARGE_SIZES = [(275, 3, 4), (1, 1031, 4), (2, 3, 275)]


@family(sizes=SIZES, cifg=BOTH, projection=BOTH, gates=Each(["unbiased", "layer_norm"]), shuffled=BOTH)
@family(sizes=SIZES[1:2], cifg=BOTH, projection=[False], gates=["biased"])
@family(sizes=LARGE_SIZES, cifg=[False], projection=[False], gates=["unbiased"])
def quantized_lstm(
    g: Builder, sizes: CellSizes, cifg: bool, projection: bool, gates: Literal["unbiased", "biased", "layer_norm"]
) -> Tensor:
    """LSTM in int8 with a 16-bit cell state, which is NNAPI's QUANTIZED_LSTM."""
    (batch, inputs, cells), cell = sizes, Cell(g, sizes, cifg, False, projection)
    x = g.input((batch, inputs), DType.INT8, (-2, 2))

    def matrix(rows: int, columns: int) -> Tensor:
        return layers.weight_tensor(g, DType.INT8, (rows, columns), 0, "constant", 1.8 / math.sqrt(columns))

    def vector(size: int, dtype: DType, span: Span, scale: float) -> Tensor:
        return g.input((size,), dtype, span, name="vector", constant=True, quantization=per_tensor(scale))

    def bias(reach: float, size: int, scale: float) -> Tensor:
        return vector(size, DType.INT32, (-reach, reach), scale)

    # A gate's bias is added to a normalized value where there is one, and else to a sum of products.
    normed, norm_scale = gates == "layer_norm", 2**-14
    bias_scale = norm_scale / 1024 if normed else (4 / 255) * 1.8 / math.sqrt(inputs) / 127
    hidden = per_tensor(1 / 128)
    operands = [
        *(matrix(cells, size) if used else None for size in (inputs, cell.outputs) for used in cell.gates),
        *[None] * 3,
        *(bias(0 if gates == "unbiased" else 0.5, cells, bias_scale) if used else None for used in cell.gates),
        *((matrix(cell.outputs, cells), bias(2000, cell.outputs, 1)) if projection else (None, None)),
        g.state((batch, cell.outputs), DType.INT8, hidden),
        g.state((batch, cells), DType.INT16, per_tensor(2**-11)),
        *(vector(cells, DType.INT16, (0.5, 1.5), norm_scale) if used and normed else None for used in cell.gates),
    ]
    y = g.op("LSTM", x, *operands, shape=(batch, cell.outputs), quantization=hidden, fused_activation_function="TANH")
    sums = [g.tensor("gate", (0,), DType.INT16, quantization=per_tensor(2**-12)) for _ in range(4)]
    g.nodes[-1].intermediates = [*sums, g.tensor("hidden", (0,), DType.INT8, quantization=hidden)]
    return y


@family(sizes=SIZES, shuffled=BOTH)
@family(sizes=LARGE_SIZES)
def quantized_16bit_lstm(g: Builder, sizes: CellSizes) -> Tensor:
    """LSTM's basic kernel in uint8, whose scales TFLite and NNAPI prescribe. Both states are inputs."""
    batch, inputs, cells = sizes
    signal, memory = per_tensor(1 / 128, 128), per_tensor(2**-11)
    x, hidden = (g.input((batch, size), DType.UINT8, (-1, 1), quantization=signal) for size in (inputs, cells))
    weights, bias = layers.weights_and_bias(g, x, (4 * cells, inputs + cells), 0, "constant", 3)
    state = g.input((batch, cells), DType.INT16, (-2, 2), name="state", quantization=memory)
    outputs = [
        g.like(x, (batch, cells)),
        g.like(state, (batch, cells)),
        g.like(x, (batch, inputs + cells)),
        g.like(state, (batch, 4 * cells)),
    ]
    operands = [x, hidden, weights, bias, state]
    return g.node("LSTM", operands, outputs, fused_activation_function="TANH", kernel_type="BASIC")[0]

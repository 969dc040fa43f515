"""Each operator on each kind of unusual values that suits it."""

from collections.abc import Iterator

from harness.generate.registry import Row, listed_family
from harness.generate.sweep.graphs import operator_graph
from harness.generate.sweep.kinds import kinds_of_values, special_kinds
from harness.generate.sweep.table import TABLE, small_shape
from harness.graph.model import DType
from harness.graph.operators import Trait, operator

# The first of each has sums past 16 bits, and the second past 24 bits.
_LONG_SUMS: dict[str, list[Row]] = {
    "AVERAGE_POOL_2D": [{"shape": (1, n, n, c), "window": (n, n), "padding": "VALID"} for n, c in ((33, 4), (521, 1))],
    "BATCH_MATMUL": [{"shape": (1, 3, terms)} for terms in (69, 4501)],
    "CONV_2D": [{"shape": (1, 4, 4, channels)} for channels in (8, 515)],
    "DEPTHWISE_CONV_2D": [{"shape": (1, n + 1, n + 1, 4), "window": (n, n), "padding": "VALID"} for n in (5, 67)],
    "FULLY_CONNECTED": [{"shape": (3, terms)} for terms in (69, 4501)],
    "MEAN": [{"shape": (1, n, n, c), "axes": (1, 2)} for n, c in ((33, 4), (521, 1))],
    "TRANSPOSE_CONV": [{"shape": (1, 4, 4, channels), "stride": (1, 1)} for channels in (8, 515)],
}
_USING_THE_ZERO_POINT = ("CONCATENATION", "PAD", "PADV2", "SPACE_TO_BATCH_ND")


def _needless(op: str, dtype: DType) -> tuple[str, ...]:
    """The kinds that make no difference to an operator that only moves values. A large int32 may go through a float."""
    if not operator(op).traits & Trait.MOVES or dtype is DType.INT32:
        return ()
    if dtype.is_float:
        return "one_sign", "whole"
    if op in _USING_THE_ZERO_POINT:
        return "large", "small"
    return "large", "small", "zero_point_low" if dtype is DType.UINT8 else "zero_point_high"


def rows() -> Iterator[Row]:
    for op, entry in TABLE.items():
        for dtype in entry.dtypes:
            for values in (*kinds_of_values(op, dtype), *special_kinds(op, dtype)):
                if values not in _needless(op, dtype):
                    sizes = _LONG_SUMS[op] if values == "long_sums" else [{"shape": small_shape(op)}]
                    yield from ({"op": op, "dtype": dtype, "values": values, **row} for row in sizes)
    # Drivers have special code for these constant exponents.
    for exponent, values in ((2, "whole"), (2, "past_fp16"), (3, "whole"), (0.5, "large"), (-1, "large")):
        yield {"op": "POW", "dtype": DType.FLOAT32, "shape": small_shape("POW"), "values": values, "exponent": exponent}


listed_family("values", rows)(operator_graph)

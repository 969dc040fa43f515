"""Each operator in each rank, along each axis, and in each place in a graph."""

import itertools
from collections.abc import Iterator, Sequence

from harness.generate.builder import FLOAT_AND_QUANTIZED, QUANTIZED
from harness.generate.families.grids import NUMBERS
from harness.generate.registry import Row, listed_family
from harness.generate.shapes import with_size
from harness.generate.sweep.graphs import operator_graph
from harness.generate.sweep.kinds import COMPARISONS, RECURRENT, REPEATING, STEP_FUNCTIONS, changes_type
from harness.generate.sweep.table import TABLE, small_shape
from harness.graph.model import DType

_SIZES = (2, 4, 6, 10)
# The delegate or NNAPI refuses rank 5 in the other operators.
_WITH_RANK_5 = """
    ABS CAST ELU EQUAL EXP GATHER GREATER GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR LOG_SOFTMAX MAXIMUM MINIMUM MIRROR_PAD NEG NOT_EQUAL POW PRELU REVERSE_V2 RSQRT SIN SPLIT
    SPLIT_V SQRT TILE TOPK_V2
""".split()
_WITH_MATRICES = """
    ARG_MAX ARG_MIN CONCATENATION FULLY_CONNECTED GATHER MEAN MIRROR_PAD PAD PADV2 REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PROD REVERSE_V2 SPLIT SPLIT_V SUM TILE TRANSPOSE
""".split()
# By rank, the operators whose own families have each of its axes already.
_IN_OWN_FAMILY = {1: ["EXPAND_DIMS"], 2: _WITH_MATRICES, 3: ["SELECT"], 4: ["REVERSE_V2"]}
# The operators that are most common in phones' models. Each of the first is tested before each of the second.
_FIRST = "ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D MUL PAD RESHAPE TRANSPOSE".split()
_THEN = [*_FIRST, "AVERAGE_POOL_2D", "LOGISTIC", "MEAN", "RELU", "RESIZE_BILINEAR", "SOFTMAX"]
# The family `fused` has these already.
_FUSED = {
    *itertools.product(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), ("ADD", "LOGISTIC", "RELU")),
    *itertools.product(("CONV_2D", "DEPTHWISE_CONV_2D"), ("CONCATENATION", "CONV_2D", "MEAN")),
    *itertools.product(("CONV_2D", "DEPTHWISE_CONV_2D", "MUL", "PAD", "TRANSPOSE"), ("AVERAGE_POOL_2D", "MAX_POOL_2D")),
    *itertools.product(("MUL", "PAD", "TRANSPOSE"), ("CONV_2D", "DEPTHWISE_CONV_2D")),
}
_OTHER_PAIRS = {
    "ADD": "HARD_SWISH RELU6",
    "AVERAGE_POOL_2D": "CONCATENATION CONV_2D FULLY_CONNECTED RESHAPE SQUEEZE",
    "BATCH_MATMUL": "ADD MUL RESHAPE SOFTMAX TRANSPOSE",
    "CONV_2D": """
        ARG_MAX DEPTH_TO_SPACE LEAKY_RELU QUANTIZE RESIZE_NEAREST_NEIGHBOR SPLIT STRIDED_SLICE SUB TRANSPOSE_CONV
    """,
    "DEPTH_TO_SPACE": "CONV_2D",
    "EXP": "SUM",
    "FULLY_CONNECTED": "L2_NORMALIZATION",
    "GATHER": "RESHAPE",
    "HARD_SWISH": "CONV_2D DEPTHWISE_CONV_2D MEAN MUL",
    "LEAKY_RELU": "ADD CONV_2D MAX_POOL_2D",
    "LOGISTIC": "CONCATENATION MUL RESHAPE",
    "MEAN": "CONV_2D MUL RESHAPE SUB",
    "PADV2": "CONV_2D",
    "RELU": "ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D PAD",
    "RESHAPE": "BATCH_MATMUL",
    "RESIZE_BILINEAR": "ADD ARG_MAX CONCATENATION CONV_2D",
    "RESIZE_NEAREST_NEIGHBOR": "ADD CONCATENATION CONV_2D",
    "SOFTMAX": "ARG_MAX BATCH_MATMUL RESHAPE",
    "SPACE_TO_BATCH_ND": "DEPTHWISE_CONV_2D",
    "SPACE_TO_DEPTH": "CONV_2D",
    "SPLIT": "CONCATENATION CONV_2D LOGISTIC",
    "STRIDED_SLICE": "CONCATENATION CONV_2D RESHAPE",
    "SUB": "MUL",
    "TANH": "MUL",
    "TRANSPOSE": "BATCH_MATMUL",
    "TRANSPOSE_CONV": "ADD CONCATENATION LOGISTIC RELU",
}


def _ranks(op: str, dtype: DType) -> Iterator[Row]:
    """Each rank, and each axis or permutation of it."""
    entry = TABLE[op]
    for rank in entry.ranks:
        shape = _SIZES[-rank:]
        if op in _IN_OWN_FAMILY.get(rank, ()):
            continue
        if op == "TRANSPOSE":
            orders = list(itertools.permutations(range(rank)))
            # The two 8-bit types take turns with the orders of rank 3 and 4.
            own = orders[QUANTIZED.index(dtype) :: 2] if rank > 2 and dtype in QUANTIZED else orders
            yield from ({"shape": shape, "axes": axes} for axes in own)
        elif op == "SQUEEZE":
            yield from ({"shape": with_size(shape, axis, 1), "axis": axis} for axis in range(rank))
        elif "axis" in entry.settings and op != "EMBEDDING_LOOKUP":
            # The delegate does not map the last axis of UNPACK, or a new last axis of PACK.
            axes = rank + (op == "EXPAND_DIMS") - (op == "UNPACK")
            yield from ({"shape": shape, "axis": axis} for axis in range(axes))
        elif op in ("BATCH_MATMUL", "EMBEDDING_LOOKUP", "RESHAPE", "SELECT", "TOPK_V2"):
            # The families of the other operators have every rank already.
            yield {"shape": shape}
    if {"axis", "axes"} <= set(entry.settings):
        # Several axes at once. The families of the reductions have the usual ones of rank 4.
        for rank in (3, 4) if op in ("MEAN", "SUM") and dtype.is_float else (3,):
            for count in range(2, rank + 1):
                yield from (
                    {"shape": _SIZES[-rank:], "axes": axes} for axes in itertools.combinations(range(rank), count)
                )
    # TFLite 2.16.1's own quantized PRELU aborts at rank 5, where a driver declines it.
    if op in _WITH_RANK_5 and not (op == "PRELU" and dtype in QUANTIZED):
        yield {"shape": (2, 3, 2, 4, 6)}


def _broadcasts(op: str) -> Iterator[Row]:
    """Each pair of ranks. Where they are equal, each operand is stretched along some axis."""
    for first, second in itertools.product(range(1, 5), repeat=2):
        shape, other = _SIZES[4 - first :], _SIZES[4 - second :]
        if op == "PRELU":
            if second <= first:
                yield {"shape": shape, "other": other}
        elif first == second > 1:
            yield {"shape": with_size(shape, 0, 1), "other": with_size(other, -1, 1)}
        else:
            yield {"shape": shape, "other": other}
    if op not in ("LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM"):
        # The delegate gives only the other operators a scalar at run time.
        yield {"shape": _SIZES, "other": ()}
    if op in ("ADD", "DIV", "MUL", "SUB"):
        yield {"shape": (), "other": _SIZES}
        for part in ((2, 1, 1, 10), (1, 4, 6, 1), (1, 4, 1, 1), (1, 1, 6, 1), (1, 4, 6, 10), (1, 1, 1, 1)):
            yield {"shape": _SIZES, "other": part}


def _broadcast_types(op: str, usual: Sequence[DType], number: int) -> Sequence[DType]:
    if op in COMPARISONS:
        # The six are one kernel in most drivers, so they take turns with the types.
        return [NUMBERS[(number + COMPARISONS.index(op)) % len(NUMBERS)]]
    return NUMBERS if op in ("ADD", "MUL", "SUB") else usual


def _places(op: str, dtype: DType) -> Iterator[Row]:
    """The other families have each operator as the first and the last node."""
    keeps_type = not changes_type(op, dtype)
    if op in RECURRENT:
        yield {"first": "TRANSPOSE", "readers": 1}
        return
    if op in ("ARG_MAX", "ARG_MIN"):
        yield {"first": "QUANTIZE" if dtype in QUANTIZED else "DEQUANTIZE"}
        return
    yield {"readers": 2, "reread": True, "tap": True}
    if op in STEP_FUNCTIONS:
        yield from _places_of_a_step(op, dtype)
        return
    if dtype in QUANTIZED:
        yield {"first": "QUANTIZE"} | ({"then": "DEQUANTIZE"} if keeps_type else {"readers": 1})
    elif dtype is DType.FLOAT32:
        yield {"first": "DEQUANTIZE", "readers": 1}
    if keeps_type and op != "TOPK_V2":
        yield {"then": op} | ({"axis": 1} if op in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM") else {})
    if op in REPEATING:
        yield {"repeat": True}
    if op in ("ADD", "CONCATENATION", "MUL"):
        yield {"repeat": True, "first": "CONV_2D"}
    if op in ("DIV", "SQUARED_DIFFERENCE", "SUB"):
        # Alone, the result would be the same for every input.
        yield {"repeat": True, "then": "ADD"}
    if op in ("ADD", "CONV_2D", "FULLY_CONNECTED", "RELU", "RESHAPE"):
        yield {"readers": 17}
    elif op in _THEN:
        yield {"readers": 5}
    if op in ("SPLIT", "SPLIT_V", "UNPACK"):
        yield {"last": True, "readers": 1}
    if op == "TOPK_V2":
        yield {"last": True}
    if op == "CONCATENATION":
        yield {"count": 1, "then": "RELU"}
        yield {"count": 3, "repeat": True}
    if op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"):
        yield {"share": True}
    if op == "TRANSPOSE":
        yield {"depth": 67}


def _places_of_a_step(op: str, dtype: DType) -> Iterator[Row]:
    """A step function inside a model. Only an exact operator can come before it, if another follows."""
    if op in ("EQUAL", "NOT_EQUAL"):
        yield {"readers": 1}  # Computed operands would seldom be equal.
    elif dtype in QUANTIZED:
        yield {"first": "TRANSPOSE", "readers": 1}
    else:
        yield from ({"first": "TRANSPOSE"}, {"readers": 1})


def _pairs() -> Iterator[Row]:
    others = [(op, then) for op, followers in _OTHER_PAIRS.items() for then in followers.split()]
    for op, then in (*itertools.product(_FIRST, _THEN), *others):
        gives_matrix = op in ("FULLY_CONNECTED", "RESHAPE")
        if (op, then) in _FUSED or (gives_matrix and TABLE[then].ranks == (4,)):
            continue
        for dtype in FLOAT_AND_QUANTIZED:
            if dtype in TABLE[op].dtypes and dtype in TABLE[then].dtypes:
                yield {"op": op, "dtype": dtype, "shape": small_shape(op), "then": then}


def _narrow_pairs() -> Iterator[Row]:
    """A model starts on three channels, and often ends on one or two classes."""
    for op in ("ADD", "DIV", "MUL", "RESIZE_BILINEAR", "SUB"):
        for dtype in (dtype for dtype in FLOAT_AND_QUANTIZED if dtype in TABLE[op].dtypes):
            yield {"op": op, "dtype": dtype, "shape": (1, 5, 6, 3), "then": "CONV_2D"}
    for op, dtype in itertools.product(("CONV_2D", "FULLY_CONNECTED"), FLOAT_AND_QUANTIZED):
        for classes, then in ((1, "LOGISTIC"), (2, "SOFTMAX")):
            yield {"op": op, "dtype": dtype, "shape": small_shape(op), "filters": classes, "then": then}


def rows() -> Iterator[Row]:
    for op, entry in TABLE.items():
        # int32 data is mostly shapes and indices, which have a low rank and few neighbours.
        usual = [dtype for dtype in entry.dtypes if dtype in FLOAT_AND_QUANTIZED] or entry.dtypes
        for dtype in usual:
            yield from ({"op": op, "dtype": dtype, **row} for row in _ranks(op, dtype))
        if "other" in entry.settings:
            for number, row in enumerate(_broadcasts(op)):
                yield from ({"op": op, "dtype": dtype, **row} for dtype in _broadcast_types(op, usual, number))
        for dtype in usual:
            yield from ({"op": op, "dtype": dtype, "shape": small_shape(op), **row} for row in _places(op, dtype))
    yield from _pairs()
    yield from _narrow_pairs()


listed_family("form", rows)(operator_graph)

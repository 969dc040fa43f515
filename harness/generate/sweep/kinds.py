"""Which kinds of values, and which forms of graph, suit each operator and type."""

from harness.generate.builder import QUANTIZED
from harness.generate.sweep.inputs import Values
from harness.generate.sweep.table import TABLE
from harness.graph.model import DType

# These lists are part of what random labels mean, so they do not follow the table of operator traits.
WEIGHTED = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
RECURRENT = """
    BIDIRECTIONAL_SEQUENCE_LSTM LSTM RNN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN
""".split()
REPEATING = "ADD BATCH_MATMUL CONCATENATION LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL PACK POW SELECT".split()
"""The operators whose result still depends on the input if one tensor is all of their operands."""
STEP_FUNCTIONS = (*COMPARISONS, "ARG_MAX", "ARG_MIN", "CAST", "FLOOR")
"""A legal error before one of these can change its result, and all that follows, by any amount."""
_ORDERING = (*COMPARISONS, *"ARG_MAX ARG_MIN MAXIMUM MAX_POOL_2D MINIMUM REDUCE_MAX REDUCE_MIN TOPK_V2".split())
_ARITHMETIC = ("ADD", "MUL", "SUB")
_PAST_FP16 = """
    ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D DIV FULLY_CONNECTED MAXIMUM MAX_POOL_2D
    MEAN MUL POW REDUCE_MAX RELU RESHAPE SQRT SUB SUM TRANSPOSE
""".split()
_SOFTMAXES = ("LOG_SOFTMAX", "SOFTMAX")


def kinds_of_values(op: str, dtype: DType) -> list[Values]:
    """The kinds, other than the special ones, on which the operator has one right answer that shows a fault."""
    signed = TABLE[op].domain.span[0] < 0
    suits: dict[Values, bool]
    if dtype in QUANTIZED:
        rescales = op in _ARITHMETIC or (op == "CONCATENATION" and dtype is DType.UINT8)
        suits = {
            # TFLite's and Android's comparisons work only with scales a little below 1.
            "large": op not in COMPARISONS,
            "small": op not in COMPARISONS,
            "zero_point_low": signed,
            "zero_point_high": signed and op not in ("RELU", "RELU6"),
            "one_sign": op in _ORDERING and op not in COMPARISONS,
            "whole": op in COMPARISONS,
            "second_wider": rescales,
            "second_narrower": rescales,
            # NNAPI's MUL needs an output scale above the product of its inputs' scales.
            "few_steps": op in (*WEIGHTED, "ADD", "SUB", "LEAKY_RELU", "PRELU", "QUANTIZE"),
            "saturating": op == "ADD",
            "overflowing": op in (*WEIGHTED, "ADD", "SUB", "QUANTIZE"),
            "channels_apart": dtype is DType.INT8 and op in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"),
        }
    elif dtype is DType.INT32:
        suits = {"large": True, "far": op in (*_ORDERING, "ADD", "SUB")}
    elif dtype is DType.FLOAT32:
        suits = {
            # The delegate computes COS as the sine of π/2 minus the input, which rounds a large angle too much.
            "large": op != "COS",
            "small": op not in ("CAST", "COS", "REDUCE_PROD"),
            "one_sign": signed,
            "far": op in (*_ORDERING, *_SOFTMAXES, "MEAN", "SUB"),
            "whole": True,
            "mask": op in (*_SOFTMAXES, "ADD"),
            "overflowing": op == "QUANTIZE",
        }
    else:
        suits = {}
    return [kind for kind, wanted in suits.items() if wanted]


def special_kinds(op: str, dtype: DType) -> list[Values]:
    """The kinds that version 2 of the random graphs does not draw."""
    has_weights = op in WEIGHTED and op != "BATCH_MATMUL"
    suits: dict[Values, bool] = {
        "long_sums": dtype in QUANTIZED and op in (*WEIGHTED, "AVERAGE_POOL_2D", "MEAN"),
        "past_fp16": dtype.is_float and op in _PAST_FP16,
        "lowest_mask": dtype.is_float and op == "SOFTMAX",
        "zeros": op == "SQRT",
        "weights_low": has_weights and dtype is DType.UINT8,
        "weights_high": has_weights and dtype is DType.UINT8,
        "weights_large": has_weights and dtype.is_float,
        "weights_small": has_weights and dtype.is_float,
        "weights_pruned": has_weights,
    }
    return [kind for kind, wanted in suits.items() if wanted]


def changes_type(op: str, dtype: DType) -> bool:
    """Whether the operator's first output has another type than its data."""
    if op == "QUANTIZE":
        return dtype is DType.FLOAT32
    return op in ("ARG_MAX", "ARG_MIN", "CAST", "DEQUANTIZE") or (op in COMPARISONS and dtype is not DType.BOOL)

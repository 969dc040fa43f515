"""Names for the numbers in TFLite's schema, and operator options as plain dictionaries."""

import re
from functools import cache
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as fb

from harness.graph.model import DType


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


OPERATORS = _names(fb.BuiltinOperator)
OPERATOR_CODES = {name: code for code, name in OPERATORS.items()}
DTYPES = {code: DType[name] for code, name in _names(fb.TensorType).items() if name in DType.__members__}
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
OPTION_TABLES = (_names(fb.BuiltinOptions), _names(fb.BuiltinOptions2))

_ENUM_FIELDS: dict[str, dict[int, Any]] = {
    "fused_activation_function": _names(fb.ActivationFunctionType),
    "padding": _names(fb.Padding),
    "mode": _names(fb.MirrorPadMode),
    "weights_format": _names(fb.FullyConnectedOptionsWeightsFormat),
    "kernel_type": _names(fb.LSTMKernelType),
    "type": _names(fb.LSHProjectionType),
    "combiner": _names(fb.CombinerType),
    **dict.fromkeys(("in_data_type", "out_data_type", "out_type", "output_type", "idx_out_type"), DTYPES),
}
_ENUM_CODES = {name: {value: code for code, value in values.items()} for name, values in _ENUM_FIELDS.items()}

# Every other operator's table is its own name in camel case, or it has none.
_SHARED_TABLES = {
    "Pool2DOptions": ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "ReducerOptions": ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
    "MaximumMinimumOptions": ("MAXIMUM", "MINIMUM"),
    "RandomOptions": ("RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "MULTINOMIAL"),
    "Conv3DOptions": ("CONV_3D_TRANSPOSE",),
}


@cache
def option_table(op: str) -> tuple[int, int] | None:
    """Which of the schema's two unions holds this operator's options, and under which code."""
    wanted = next((table for table, ops in _SHARED_TABLES.items() if op in ops), op.replace("_", "") + "Options")
    for union, tables in enumerate(OPTION_TABLES):
        for code, table in tables.items():
            if table.lower() == wanted.lower():
                return union, code
    return None


@cache
def _fields(table: str) -> dict[str, str]:
    """From the schema's spelling (`stride_w`) to the generated code's (`strideW`)."""
    return {re.sub("([A-Z])", r"_\1", name).lower(): name for name in vars(getattr(fb, table + "T")())}


def option_names(op: str) -> list[str]:
    table = option_table(op) if op in OPERATOR_CODES else None
    return list(_fields(OPTION_TABLES[table[0]][table[1]])) if table else []


@cache
def holds_only_scalars(table: str) -> bool:
    return None not in vars(getattr(fb, table + "T")()).values()


def unpack_options(table: str, data: bytes, position: int) -> dict[str, Any]:
    reader = getattr(fb, table)()
    reader.Init(data, position)
    unpacked = getattr(fb, table + "T").InitFromObj(reader)
    options = {}
    for name, attribute in _fields(table).items():
        value = getattr(unpacked, attribute)
        if isinstance(value, np.ndarray):
            options[name] = tuple(value.tolist())
        elif value is not None:
            options[name] = _ENUM_FIELDS[name].get(value, value) if name in _ENUM_FIELDS else value
    return options


def pack_options(table: str, options: dict[str, Any], builder: Any) -> int:
    unpacked, fields = getattr(fb, table + "T")(), _fields(table)
    for name, value in options.items():
        if name not in fields:
            raise ValueError(f"{table} has no field '{name}'. It has: {', '.join(fields) or 'none'}.")
        setattr(
            unpacked,
            fields[name],
            _ENUM_CODES[name][value] if name in _ENUM_CODES and isinstance(value, str) else value,
        )
    return unpacked.Pack(builder)

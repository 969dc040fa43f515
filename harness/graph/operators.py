"""The table of operator traits: what the judge, the reducer, the patterns and the input generator know of each."""

from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cached_property


class Trait(Flag):
    """A fact about an operator that some part of the harness depends on."""

    NONE = 0
    MOVES = auto()  # It only rearranges, repeats or pads its data.
    SELECTS = auto()  # Each element of its first output is an element of an operand, or zero.
    BROADCASTS = auto()  # Its operands may have different shapes.
    CONVOLUTION_2D = auto()  # Axes 1 and 2 of its weights are the kernel.
    MATRIX_PRODUCT = auto()
    WEIGHTED = auto()  # It multiplies by its second operand, whose size decides how long it takes.
    SUMS = auto()  # It adds many terms, in an order that the driver chooses.
    RECURRENT = auto()
    FUSES = auto()  # It is elementwise, and a driver can fuse it into the matrix product before it.
    MONOTONE = auto()  # Its extremes are where each input is at one end of its range. `MOVES` implies this.
    STEPS = auto()  # A very small change of its input can change its output by a whole step.
    ROUNDS = auto()  # It rounds to whole numbers, so its inputs should cover several.
    GIVES_INDICES = auto()  # Its last output holds indices, and a tie has several right answers.
    ABSOLUTE_ERROR = auto()  # Hardware computes it to an absolute error, however small the result.
    INEXACT_REFERENCE = auto()  # TFLite's own quantized kernel can be several steps from the true value.
    UNPACKS = auto()  # Converters use it to expand constant weights.
    KEEPS_RANGE = auto()  # Its output is in a valid range if its data operands are.
    KEEPS_POSITIVE = auto()  # Its output is positive if its operands are.
    HIDES_RANGE = auto()  # Small inputs do not make its integer output small.
    REORDERED = auto()  # NNAPI's operation takes the data first, and TFLite's does not.


class Role(Enum):
    """What an operand is for."""

    DATA = auto()
    WEIGHTS = auto()
    INDEX = auto()  # Indices, keys or a condition, which choose among the data.
    SHAPE = auto()  # Sizes of the output.
    COUNT = auto()  # Other numbers that decide the output's size, such as paddings or repeats.
    SETTING = auto()  # Any other configuration, such as axes, starts or strides.


class CtsClass(Enum):
    """The accuracy criteria that Android's CTS fuzzer (TestRandomGraph.cpp) applies to an operation."""

    STRICT = auto()
    MEDIUM = auto()
    RELAXED = auto()
    CONV = auto()


@dataclass(frozen=True)
class Operator:
    """One row of the table."""

    traits: Trait = Trait.NONE
    roles: tuple[Role, ...] = ()
    """The roles of the first operands. Any further operand is data."""
    positive: int | None = None
    """The position of an operand that must be positive."""
    cts: CtsClass | None = None
    """None if the fuzzer does not test the operation."""

    def role(self, position: int) -> Role:
        return self.roles[position] if position < len(self.roles) else Role.DATA

    def positions(self, *roles: Role) -> list[int]:
        """The positions that the row gives one of these roles."""
        return [position for position, role in enumerate(self.roles) if role in roles]

    @cached_property
    def settings(self) -> list[int]:
        """The positions of the operands that configure the node, and hold no data."""
        return self.positions(Role.SHAPE, Role.COUNT, Role.SETTING)

    @cached_property
    def bias(self) -> int | None:
        """Where a node with weights takes its bias, whether or not it has one."""
        return max(self.data, 1) + 1 if Trait.WEIGHTED in self.traits and self.role(1) is Role.WEIGHTS else None

    @cached_property
    def data(self) -> int:
        """The position of the first data operand."""
        return (*self.roles, Role.DATA).index(Role.DATA)


def operator(name: str) -> Operator:
    """The operator's row. An unknown operator, such as a custom one, has no traits."""
    return OPERATORS.get(name, _PLAIN)


def operators_with(traits: Trait) -> frozenset[str]:
    """The names of the operators that have at least one of these traits."""
    return frozenset(name for name, row in OPERATORS.items() if row.traits & traits)


T = Trait
DATA, WEIGHTS, INDEX, SHAPE, COUNT, SETTING = Role
STRICT, MEDIUM, RELAXED, CONV = CtsClass
_PLAIN = Operator()

_WITHOUT_TRAITS = """
    ASSIGN_VARIABLE BITCAST BROADCAST_ARGS BUCKETIZE CALL CALL_ONCE COMPLEX_ABS CONCAT_EMBEDDINGS CUSTOM DELEGATE
    DILATE HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IF IMAG LEAKY_RELU MULTINOMIAL
    PLACEHOLDER_FOR_GREATER_OP_CODES READ_VARIABLE REAL REDUCE_WINDOW RELU_0_TO_1 RFFT2D SKIP_GRAM SQUARE
    STABLEHLO_ABS STABLEHLO_ADD STABLEHLO_AND STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CASE STABLEHLO_CBRT
    STABLEHLO_CLAMP STABLEHLO_COMPARE STABLEHLO_COMPOSITE STABLEHLO_CONCATENATE STABLEHLO_CONVERT
    STABLEHLO_CONVOLUTION STABLEHLO_COSINE STABLEHLO_CUSTOM_CALL STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_GATHER
    STABLEHLO_IOTA STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY
    STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_PAD STABLEHLO_POWER STABLEHLO_REDUCE STABLEHLO_REDUCE_WINDOW
    STABLEHLO_REMAINDER STABLEHLO_RESHAPE STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_RSQRT STABLEHLO_SCATTER
    STABLEHLO_SELECT STABLEHLO_SHIFT_LEFT STABLEHLO_SLICE STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH
    STABLEHLO_TRANSPOSE STABLEHLO_WHILE VAR_HANDLE WHILE
""".split()
_ONNX_BROADCASTING = "And Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Or PRelu Sum Where Xor"

OPERATORS: dict[str, Operator] = {
    **dict.fromkeys(_WITHOUT_TRAITS, _PLAIN),
    "ABS": Operator(T.KEEPS_RANGE, cts=MEDIUM),
    "ADD": Operator(T.BROADCASTS | T.FUSES | T.MONOTONE | T.KEEPS_POSITIVE, cts=MEDIUM),
    "ADD_N": Operator(T.SUMS | T.KEEPS_POSITIVE),
    "ARG_MAX": Operator(T.GIVES_INDICES | T.HIDES_RANGE, roles=(DATA, SETTING), cts=STRICT),
    "ARG_MIN": Operator(T.GIVES_INDICES | T.HIDES_RANGE, roles=(DATA, SETTING), cts=STRICT),
    "ATAN2": Operator(T.BROADCASTS),
    "AVERAGE_POOL_2D": Operator(T.SUMS | T.MONOTONE | T.KEEPS_POSITIVE, cts=RELAXED),
    "BATCH_MATMUL": Operator(T.MATRIX_PRODUCT | T.WEIGHTED | T.SUMS),
    "BATCH_TO_SPACE_ND": Operator(T.MOVES, roles=(DATA, SETTING, SETTING), cts=STRICT),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Operator(T.RECURRENT),
    "BIDIRECTIONAL_SEQUENCE_RNN": Operator(T.RECURRENT),
    "BITWISE_XOR": Operator(T.BROADCASTS),
    "BROADCAST_TO": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SHAPE)),
    "CAST": Operator(T.STEPS | T.KEEPS_RANGE, cts=MEDIUM),
    "CEIL": Operator(T.STEPS | T.ROUNDS),
    "CONCATENATION": Operator(T.MOVES | T.KEEPS_RANGE, cts=MEDIUM),
    "CONV_2D": Operator(T.CONVOLUTION_2D | T.WEIGHTED | T.SUMS, roles=(DATA, WEIGHTS), cts=CONV),
    "CONV_3D": Operator(T.WEIGHTED | T.SUMS, roles=(DATA, WEIGHTS)),
    "CONV_3D_TRANSPOSE": Operator(T.WEIGHTED | T.SUMS | T.REORDERED, roles=(SHAPE, WEIGHTS)),
    "COS": Operator(T.ABSOLUTE_ERROR),
    "CUMSUM": Operator(T.SUMS, roles=(DATA, SETTING)),
    "DENSIFY": Operator(T.UNPACKS),
    "DEPTHWISE_CONV_2D": Operator(T.CONVOLUTION_2D | T.WEIGHTED | T.SUMS, roles=(DATA, WEIGHTS), cts=CONV),
    "DEPTH_TO_SPACE": Operator(T.MOVES, cts=STRICT),
    "DEQUANTIZE": Operator(T.MONOTONE | T.UNPACKS | T.KEEPS_RANGE, cts=MEDIUM),
    "DIV": Operator(T.BROADCASTS | T.FUSES | T.KEEPS_POSITIVE, positive=1, cts=RELAXED),
    "DYNAMIC_UPDATE_SLICE": Operator(T.SELECTS, roles=(DATA, DATA, INDEX)),
    "ELU": Operator(T.ABSOLUTE_ERROR, cts=MEDIUM),
    "EMBEDDING_LOOKUP": Operator(T.SELECTS, roles=(INDEX,), cts=STRICT),
    "EMBEDDING_LOOKUP_SPARSE": Operator(roles=(INDEX, INDEX, SETTING, WEIGHTS)),
    "EQUAL": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "EXP": Operator(cts=RELAXED),
    "EXPAND_DIMS": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING), cts=STRICT),
    "FAKE_QUANT": Operator(T.STEPS),
    "FILL": Operator(T.SELECTS, roles=(SHAPE,), cts=STRICT),
    "FLOOR": Operator(T.STEPS | T.ROUNDS, cts=MEDIUM),
    "FLOOR_DIV": Operator(T.BROADCASTS | T.STEPS, positive=1),
    "FLOOR_MOD": Operator(T.BROADCASTS | T.STEPS | T.HIDES_RANGE, positive=1),
    "FULLY_CONNECTED": Operator(T.MATRIX_PRODUCT | T.WEIGHTED | T.SUMS, roles=(DATA, WEIGHTS), cts=RELAXED),
    "GATHER": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, INDEX), cts=STRICT),
    "GATHER_ND": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, INDEX)),
    "GELU": Operator(T.ABSOLUTE_ERROR),
    "GREATER": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "GREATER_EQUAL": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "HARD_SWISH": Operator(cts=MEDIUM),
    "HASHTABLE_LOOKUP": Operator(T.SELECTS, roles=(INDEX, INDEX), cts=STRICT),
    "L2_NORMALIZATION": Operator(cts=RELAXED),
    "L2_POOL_2D": Operator(cts=RELAXED),
    "LESS": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "LESS_EQUAL": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "LOCAL_RESPONSE_NORMALIZATION": Operator(cts=RELAXED),
    "LOG": Operator(T.ABSOLUTE_ERROR | T.INEXACT_REFERENCE, positive=0, cts=RELAXED),
    "LOGICAL_AND": Operator(T.BROADCASTS, cts=STRICT),
    "LOGICAL_NOT": Operator(cts=STRICT),
    "LOGICAL_OR": Operator(T.BROADCASTS, cts=STRICT),
    "LOGISTIC": Operator(T.MONOTONE | T.ABSOLUTE_ERROR, cts=RELAXED),
    "LOG_SOFTMAX": Operator(cts=RELAXED),
    "LSH_PROJECTION": Operator(T.STEPS),
    "LSTM": Operator(T.RECURRENT),
    "MATRIX_DIAG": Operator(T.SELECTS),
    "MATRIX_SET_DIAG": Operator(T.SELECTS),
    "MAXIMUM": Operator(T.SELECTS | T.BROADCASTS | T.MONOTONE | T.KEEPS_RANGE, cts=MEDIUM),
    "MAX_POOL_2D": Operator(T.SELECTS | T.MONOTONE | T.KEEPS_POSITIVE, cts=RELAXED),
    "MEAN": Operator(T.SUMS | T.MONOTONE | T.INEXACT_REFERENCE | T.KEEPS_POSITIVE, roles=(DATA, SETTING), cts=RELAXED),
    "MINIMUM": Operator(T.SELECTS | T.BROADCASTS | T.MONOTONE | T.KEEPS_RANGE, cts=MEDIUM),
    "MIRROR_PAD": Operator(T.MOVES, roles=(DATA, COUNT)),
    "MUL": Operator(T.BROADCASTS | T.FUSES | T.MONOTONE | T.KEEPS_POSITIVE, cts=MEDIUM),
    "NEG": Operator(cts=MEDIUM),
    "NON_MAX_SUPPRESSION_V4": Operator(T.STEPS),
    "NON_MAX_SUPPRESSION_V5": Operator(T.STEPS),
    "NOT_EQUAL": Operator(T.BROADCASTS | T.STEPS, cts=STRICT),
    "ONE_HOT": Operator(T.SELECTS, roles=(INDEX, COUNT)),
    "PACK": Operator(T.MOVES | T.KEEPS_RANGE),
    "PAD": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, COUNT), cts=STRICT),
    "PADV2": Operator(T.MOVES, roles=(DATA, COUNT), cts=STRICT),
    "POW": Operator(T.BROADCASTS | T.FUSES, positive=0, cts=RELAXED),
    "PRELU": Operator(T.BROADCASTS, cts=MEDIUM),
    "QUANTIZE": Operator(T.MONOTONE | T.KEEPS_RANGE, cts=MEDIUM),
    "RANDOM_STANDARD_NORMAL": Operator(roles=(SHAPE,)),
    "RANDOM_UNIFORM": Operator(roles=(SHAPE,)),
    "RANGE": Operator(roles=(COUNT, COUNT, COUNT)),
    "RANK": Operator(T.HIDES_RANGE, cts=STRICT),
    "REDUCE_ALL": Operator(roles=(DATA, SETTING), cts=RELAXED),
    "REDUCE_ANY": Operator(roles=(DATA, SETTING), cts=RELAXED),
    "REDUCE_MAX": Operator(T.SELECTS | T.MONOTONE, roles=(DATA, SETTING), cts=RELAXED),
    "REDUCE_MIN": Operator(T.SELECTS | T.MONOTONE, roles=(DATA, SETTING), cts=RELAXED),
    "REDUCE_PROD": Operator(roles=(DATA, SETTING), cts=RELAXED),
    "RELU": Operator(T.MONOTONE | T.KEEPS_RANGE, cts=MEDIUM),
    "RELU6": Operator(T.MONOTONE, cts=MEDIUM),
    "RELU_N1_TO_1": Operator(T.MONOTONE | T.INEXACT_REFERENCE, cts=MEDIUM),
    "RESHAPE": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SHAPE), cts=STRICT),
    "RESIZE_BILINEAR": Operator(T.MONOTONE | T.INEXACT_REFERENCE, roles=(DATA, SHAPE), cts=RELAXED),
    "RESIZE_NEAREST_NEIGHBOR": Operator(T.MOVES, roles=(DATA, SHAPE), cts=RELAXED),
    "REVERSE_SEQUENCE": Operator(T.SELECTS, roles=(DATA, INDEX)),
    "REVERSE_V2": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING)),
    "RIGHT_SHIFT": Operator(T.BROADCASTS),
    "RNN": Operator(T.RECURRENT),
    "ROUND": Operator(T.STEPS | T.ROUNDS),
    "RSQRT": Operator(positive=0, cts=RELAXED),
    "SCATTER_ND": Operator(roles=(INDEX, DATA, SETTING)),
    "SEGMENT_SUM": Operator(T.SUMS, roles=(DATA, INDEX)),
    "SELECT": Operator(T.SELECTS, roles=(INDEX,), cts=STRICT),
    "SELECT_V2": Operator(T.SELECTS | T.BROADCASTS, roles=(INDEX,)),
    "SHAPE": Operator(T.HIDES_RANGE),
    "SIGN": Operator(T.STEPS),
    "SIN": Operator(T.ABSOLUTE_ERROR, cts=RELAXED),
    "SLICE": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING, SHAPE), cts=STRICT),
    "SOFTMAX": Operator(cts=RELAXED),
    "SPACE_TO_BATCH_ND": Operator(T.MOVES, roles=(DATA, SETTING, SETTING), cts=STRICT),
    "SPACE_TO_DEPTH": Operator(T.MOVES, cts=STRICT),
    "SPARSE_TO_DENSE": Operator(T.SELECTS, roles=(INDEX, SETTING)),
    "SPLIT": Operator(T.MOVES | T.KEEPS_RANGE | T.REORDERED, roles=(SETTING,), cts=MEDIUM),
    "SPLIT_V": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING, SETTING)),
    "SQRT": Operator(positive=0, cts=RELAXED),
    "SQUARED_DIFFERENCE": Operator(T.BROADCASTS | T.INEXACT_REFERENCE),
    "SQUEEZE": Operator(T.MOVES | T.KEEPS_RANGE, cts=STRICT),
    "STRIDED_SLICE": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING, SHAPE, SETTING), cts=STRICT),
    "SUB": Operator(T.BROADCASTS | T.FUSES | T.MONOTONE, cts=MEDIUM),
    "SUM": Operator(T.SUMS | T.KEEPS_POSITIVE, roles=(DATA, SETTING), cts=RELAXED),
    "SVDF": Operator(T.RECURRENT),
    "TANH": Operator(T.MONOTONE | T.ABSOLUTE_ERROR, cts=RELAXED),
    "TILE": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, COUNT), cts=STRICT),
    "TOPK_V2": Operator(T.SELECTS | T.GIVES_INDICES | T.HIDES_RANGE, roles=(DATA, SHAPE), cts=STRICT),
    "TRANSPOSE": Operator(T.MOVES | T.KEEPS_RANGE, roles=(DATA, SETTING), cts=STRICT),
    "TRANSPOSE_CONV": Operator(T.CONVOLUTION_2D | T.WEIGHTED | T.SUMS | T.REORDERED, roles=(SHAPE, WEIGHTS), cts=CONV),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Operator(T.RECURRENT),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Operator(T.RECURRENT),
    "UNIQUE": Operator(T.STEPS),
    "UNPACK": Operator(T.MOVES | T.KEEPS_RANGE),
    "UNSORTED_SEGMENT_MAX": Operator(roles=(DATA, INDEX, SETTING)),
    "UNSORTED_SEGMENT_MIN": Operator(roles=(DATA, INDEX, SETTING)),
    "UNSORTED_SEGMENT_PROD": Operator(roles=(DATA, INDEX, SETTING)),
    "UNSORTED_SEGMENT_SUM": Operator(roles=(DATA, INDEX, SETTING)),
    "WHERE": Operator(T.STEPS | T.HIDES_RANGE),
    "ZEROS_LIKE": Operator(T.HIDES_RANGE),
    # ONNX's operators, and custom ones.
    **dict.fromkeys(_ONNX_BROADCASTING.split(), Operator(T.BROADCASTS)),
    "Add": Operator(T.BROADCASTS | T.FUSES),
    "Div": Operator(T.BROADCASTS | T.FUSES),
    "Erf": Operator(T.FUSES),
    "FlexErf": Operator(T.FUSES),
    "MatMul": Operator(T.MATRIX_PRODUCT),
    "Mul": Operator(T.BROADCASTS | T.FUSES),
    "Pow": Operator(T.BROADCASTS | T.FUSES),
    "Sub": Operator(T.BROADCASTS | T.FUSES),
    "TFLite_Detection_PostProcess": Operator(T.STEPS),
}

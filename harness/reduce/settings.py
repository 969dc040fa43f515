"""Tells the operands that configure a node (axes, paddings, sizes) from those that hold data."""

from harness.graph.model import DType, Graph, Tensor

_AFTER_THE_DATA = frozenset(
    """ARG_MAX ARG_MIN BATCH_TO_SPACE_ND BROADCAST_TO CUMSUM EXPAND_DIMS MEAN MIRROR_PAD PAD PADV2 REDUCE_ALL REDUCE_ANY
    REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND
    SPLIT_V STRIDED_SLICE SUM TILE TOPK_V2 TRANSPOSE""".split()
)
_BEFORE_THE_DATA = frozenset(("CONV_3D_TRANSPOSE", "FILL", "SPLIT", "TRANSPOSE_CONV"))


def settings(graph: Graph) -> set[Tensor]:
    found: list[Tensor] = []
    for node in graph.nodes:
        if node.op in _AFTER_THE_DATA:
            found += node.operands[1:]
        elif node.op in _BEFORE_THE_DATA:
            found += node.operands[:1]
    return {tensor for tensor in found if tensor.dtype in (DType.INT32, DType.INT64) and not tensor.quantization}

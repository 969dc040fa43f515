"""Rewrites that keep what a model computes."""

import numpy as np

from harness.graph.editing import Editor
from harness.graph.matching import Match, apply
from harness.graph.model import DType, Model, Node, Tensor
from harness.graph.patterns import parse_pattern

_PAIR = parse_pattern("first:TRANSPOSE|Transpose >(0,0) second:TRANSPOSE|Transpose")
_SINGLE = parse_pattern("only:TRANSPOSE|Transpose")
_HINT = "direction"


def fuse_transposes(model: Model) -> int:
    """Makes each chain of transposes one node, or none where they cancel. Returns how many rewrites it made.

    The model is changed in place. A tensor that is also read elsewhere, or is an output, survives.
    """
    # Matches come in graph order, so a pair's first node already stands for the whole chain before it.
    return apply(_PAIR, model, _compose) + apply(_SINGLE, model, _drop_identity)


def _permutation(node: Node) -> tuple[int, ...] | None:
    """None unless the node does nothing but move elements, in an order that is known before it runs."""
    if len(node.outputs) != 1 or not (source := node.input(0)) or source.variable:
        return None
    if (source.dtype, source.quantization) != (node.outputs[0].dtype, node.outputs[0].quantization):
        return None
    axes = node.options.get("perm")
    if len(node.operands) == 2 and node.operands[1].dtype is DType.INT32:
        values = node.operands[1].values
        axes = None if values is None else tuple(values.ravel().tolist())
    if not isinstance(axes, tuple):
        return None
    axes = tuple(axis + len(axes) if axis < 0 else axis for axis in axes)
    return axes if sorted(axes) == list(range(len(axes))) else None


def _compose(match: Match) -> bool:
    editor, first, second = match.editor, match["first"], match["second"]
    before, after = _permutation(first), _permutation(second)
    if before is None or after is None or len(before) != len(after):
        return False
    axes = tuple(before[axis] for axis in after)
    if first.options.get(_HINT) != second.options.get(_HINT):
        second.options.pop(_HINT, None)
    if "perm" in second.options:
        second.options["perm"] = axes
        editor.set_inputs(second, [first.inputs[0]])
    else:
        # A new constant, since other nodes may share the old one.
        constant = Tensor(f"{second.outputs[0].name}/perm", DType.INT32, (len(axes),), np.array(axes, "<i4").tobytes())
        editor.set_inputs(second, [first.inputs[0], constant])
    if not editor.is_used(first):
        editor.remove(first)
    return True


def _drop_identity(match: Match) -> bool:
    editor, node = match.editor, match["only"]
    axes = _permutation(node)
    if axes is None or axes != tuple(range(len(axes))):
        return False
    source, result = node.operands[0], node.outputs[0]
    if editor.is_output(result):
        return _write_output_directly(editor, node, source, result)
    editor.remove(node)
    editor.redirect(result, source)
    return True


def _write_output_directly(editor: Editor, copy: Node, source: Tensor, result: Tensor) -> bool:
    """An output keeps its name and its own buffer, so the copy stays if its source is an input or an output too."""
    writer = editor.writer(source)
    if writer is None or editor.is_output(source):
        return False
    editor.remove(copy)
    editor.set_outputs(writer, [result if tensor is source else tensor for tensor in writer.outputs])
    editor.redirect(source, result)
    return True

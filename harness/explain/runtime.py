"""Finds the nodes that are too new for the TFLite on the device, from its message."""

import re

from harness.explain.faults import Advice
from harness.graph.model import Node

_UNKNOWN_VERSION = re.compile(r"builtin opcode '(\w*)' version '(\d+)'")
_HYBRID_PER_CHANNEL = ("FULLY_CONNECTED", 12)
_NEWER = "Test with the TFLite that your app ships: --runtime FILE.aar."
_PER_TENSOR = (
    "To load it in this one, convert with "
    "converter._experimental_disable_per_channel_quantization_for_dense_layers = True."
)


def unloadable(message: str, runtime: str) -> Advice:
    """For a node that the host's TFLite runs, and the device's does not even without a delegate."""
    return Advice(f"TFLite {runtime} on the device cannot run it: {message.rstrip('.')}.", _NEWER)


def too_new(node: Node, message: str, runtime: str) -> Advice | None:
    """None unless the message is about this node's operator and version."""
    if (node.op, str(node.version)) not in _UNKNOWN_VERSION.findall(message):
        return None
    is_per_channel = (node.op, node.version) == _HYBRID_PER_CHANNEL
    return Advice(
        f"It is version {node.version} of {node.op}, which is too new for TFLite {runtime}.",
        f"{_NEWER} {_PER_TENSOR}" if is_per_channel else _NEWER,
    )

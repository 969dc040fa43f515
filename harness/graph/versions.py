"""The lowest operator version that fits a node."""

from harness.graph.model import Node


def lowest_version(node: Node) -> int:
    return 1

"""Lists the built-in suite and tabulates what it covers. `python -m harness.generate.coverage` refreshes both files."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from harness.files import write_atomically
from harness.generate import suite
from harness.generate.families.real_layers import LAYERS
from harness.generate.labels import parse_label
from harness.generate.registry import builtin_families
from harness.graph.model import DType, Node
from harness.graph.operators import operator

KINDS = ("float32", "uint8", "int8", "per-channel", "hybrid", "float16", "int32", "bool")

_PAGE = """\
<!-- Made by `python -m harness.generate.coverage`. -->
# Coverage

The built-in suite has {count:,} cases. `manifests/test_manifest.txt` lists every [label](families.md#labels).

## Operators

"Per-channel" is int8 with a scale for each channel of the weights. "Hybrid" is float data with int8 weights.

| Types | Operators |
| --- | --- |
{operators}

## Families

{own}

With the parameters of AOSP's zip tests:

{aosp}

## Real layers

The values of `name` in the family `real_layer`:

{layers}
"""


def manifest() -> str:
    return "".join(f"{label}\n" for label in suite.builtin_labels())


def operator_kinds() -> dict[str, set[str]]:
    """The kinds of data that each operator is tested on. It builds one label for each family and type."""
    labels: dict[tuple[object, ...], str] = {}
    for name, definitions in builtin_families().items():
        for definition in (each for each in definitions if each.grids and not each.aosp):
            for label in definition.labels:
                parameters = parse_label(label).parameters
                labels.setdefault((name, parameters.get("dtype"), parameters.get("weights")), label)
    kinds = defaultdict(set)
    for label in labels.values():
        for node in suite.build(label).graph.nodes:
            kinds[node.op].add(kind_of(node))
    return dict(sorted(kinds.items()))


def kind_of(node: Node) -> str:
    data = node.operands[operator(node.op).data]
    weights = [tensor.quantization for tensor in node.operands if tensor.dtype is DType.INT8 and tensor.quantization]
    if weights and data.dtype.is_float:
        return "hybrid"
    return "per-channel" if any(len(each.scales) > 1 for each in weights) else data.dtype.value


def page() -> str:
    by_kinds = defaultdict(list)
    for op, kinds in operator_kinds().items():
        by_kinds[", ".join(kind for kind in KINDS if kind in kinds)].append(op)
    own, aosp = Counter[str](), Counter[str]()
    for name, definitions in builtin_families().items():
        for definition in definitions:
            (aosp if definition.aosp else own)[name] += len(definition.labels)
    return _PAGE.format(
        count=own.total() + aosp.total(),
        operators="\n".join(f"| {kinds} | {', '.join(ops)} |" for kinds, ops in sorted(by_kinds.items())),
        own=_paragraph(f"`{name}`" for name, count in own.items() if count),
        aosp=_paragraph(f"`{name}`" for name, count in aosp.items() if count),
        layers=_paragraph(f"`{name}`" for name in LAYERS),
    )


def _paragraph(items: Iterable[str]) -> str:
    return textwrap.fill(", ".join(items) + ".", 120)


if __name__ == "__main__":
    checkout = Path(__file__).parents[2]
    write_atomically(checkout / "manifests" / "test_manifest.txt", manifest())
    write_atomically(checkout / "docs" / "coverage.md", page())

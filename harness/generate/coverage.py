"""Lists the built-in suite and tabulates what it covers. `python -m harness.generate.coverage` refreshes both files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.cases.case import Case
from harness.files import write_atomically
from harness.generate import suite
from harness.generate.registry import SHUFFLED, builtin_families
from harness.graph.model import DType, Node
from harness.graph.operators import operator

KINDS = ("float32", "uint8", "int8", "per-channel", "hybrid", "float16", "int32", "bool")

_INTRODUCTION = """\
# Coverage

What the {count:,} cases of the built-in suite hold. `python -m harness.generate.coverage` writes this page and
`manifests/test_manifest.txt`. [Families](families.md) explains labels and parameters.

## Operators

Cases with each TFLite operator, by the type of its data. Per-channel is int8 with a scale for each channel of the
weights; hybrid is float data with int8 weights.
"""


def manifest() -> str:
    return "".join(f"{label}\n" for label in suite.builtin_labels())


def count_operators(cases: Iterable[Case]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for op, kind in {(node.op, kind_of(node)) for node in case.graph.nodes}:
            counts[op][kind] += 1
    return dict(sorted(counts.items()))


def kind_of(node: Node) -> str:
    data = node.operands[operator(node.op).data]
    weights = [tensor.quantization for tensor in node.operands if tensor.dtype is DType.INT8 and tensor.quantization]
    if weights and data.dtype.is_float:
        return "hybrid"
    return "per-channel" if any(len(each.scales) > 1 for each in weights) else data.dtype.value


def page(cases: Sequence[Case]) -> str:
    operators = [[op, *(str(counts[kind] or "") for kind in KINDS)] for op, counts in count_operators(cases).items()]
    families = [
        [
            f"`{name}`" + " (AOSP)" * suite.is_aosp(definition.labels[0]),
            str(len(definition.labels)),
            ", ".join(sorted(definition.keys.keys() - {SHUFFLED})),
        ]
        for name, definitions in builtin_families().items()
        for definition in definitions
        if definition.labels
    ]
    parts = (
        _INTRODUCTION.format(count=len(cases)),
        _table(["Operator", *KINDS], operators),
        "## Families\n\nA family with two rows takes either set of parameters.\n",
        _table(["Family", "Cases", "Parameters"], families),
    )
    return "\n".join(parts)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


if __name__ == "__main__":
    checkout = Path(__file__).parents[2]
    write_atomically(checkout / "manifests" / "test_manifest.txt", manifest())
    write_atomically(checkout / "docs" / "coverage.md", page([suite.build(label) for label in suite.builtin_labels()]))

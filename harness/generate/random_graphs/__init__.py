"""Random graphs, each a pure function of its label. docs/random-graphs.md says what they hold.

Every draw, weight and limit in this package is part of what a version means. A change needs a new version.
"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from harness.errors import InputError
from harness.generate.builder import FLOAT_AND_QUANTIZED, Builder, require
from harness.generate.draws import Draws
from harness.generate.labels import MAX_NUMBER, Label
from harness.generate.random_graphs.generator import generate
from harness.generate.registry import SHUFFLED, family
from harness.graph.model import DType, Tensor

FAMILY = "random"
VERSION = 2
MIN_NODES, MAX_NODES = 2, 40
MAX_COUNT = 1_000_000

_TYPES = (DType.FLOAT32, DType.FLOAT32, DType.UINT8, DType.INT8)
# Most graphs are small: there the bounds on the whole are tight, and few chains share the blame for a failure.
_MOST_NODES = (6, 10, 16, 24, MAX_NODES, MAX_NODES)


def random_labels(count: int, seed: int, version: int = VERSION) -> list[str]:
    """Distinct labels. A larger count gives the same ones first."""
    if not 0 <= count <= MAX_COUNT:
        raise InputError(
            f"--random {count}: a run takes up to {MAX_COUNT:,} random graphs. Give a count in that range."
        )
    labels: dict[str, None] = {}
    drawn = _drawn_labels(seed, version)
    while len(labels) < count:
        labels[next(drawn)] = None
    return list(labels)


def _drawn_labels(seed: int, version: int) -> Iterator[str]:
    draws = Draws(f"random graphs {seed}")
    while True:
        nodes = MIN_NODES + draws.below(draws.choice(_MOST_NODES) - MIN_NODES + 1)
        dtype = draws.choice(_TYPES)
        if version > 1 and not draws.below(4):
            nodes, dtype = 1, draws.choice((*_TYPES, *FLOAT_AND_QUANTIZED, DType.INT32))
        parameters = {"dtype": dtype, "id": draws.below(MAX_NUMBER), "nodes": nodes, "version": version}
        yield str(Label(FAMILY, parameters | ({} if draws.below(6) else {SHUFFLED: True})))


def refuse_newer_version(label: Label) -> None:
    """Comes before other checks, since a newer generator may take other keys and values."""
    version = label.parameters.get("version")
    if label.family == FAMILY and isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{label}: this release builds random graphs up to version {VERSION}. Upgrade nnapi-harness to run it."
        )


@family(FAMILY)
def random_graph(
    g: Builder,
    dtype: DType,
    id: Annotated[int, Meta(ge=0)],
    nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)],
    version: Annotated[int, Meta(ge=1, le=VERSION)],
) -> list[Tensor]:
    """`id` does its work as a part of the label, which seeds the draws."""
    require(nodes >= MIN_NODES or version > 1, f"a graph of version 1 has at least {MIN_NODES} nodes. Give it more.")
    has_type = dtype in FLOAT_AND_QUANTIZED or (dtype is DType.INT32 and nodes == 1)
    require(has_type, "no random graph of this size has this type. Use tf.float32, tf.uint8 or tf.int8.")
    return generate(g, dtype, nodes, version)

"""What a run finds out about a user's model, passing or not, as the `details` file of its result stores it."""

import msgspec

APP_PARTITIONS = 3
"""TFLite's NNAPI delegate keeps only this many partitions, unless an app asks for more."""
EXACT_SNR = 200.0
"""The signal-to-noise ratio of an output with no error. JSON has no infinity."""


class NodeDetails(msgspec.Struct, kw_only=True):
    """One node of the model."""

    index: int
    op: str
    name: str
    """The layer's name, which is that of the node's first output."""
    delegated: bool
    reason: str = ""
    """Why it stayed on the CPU or was left out. For a node that makes the model fail, why it does."""
    wrong: bool = False
    """It gives wrong values when it runs alone, or it makes the model fail."""
    error: float | None = None
    """Its largest error alone, in the units of a result's `error`. None if it did not run alone."""
    remedy: str = ""
    """What to change, where there is a `reason`."""
    graph: int = 0
    inputs: tuple[int, ...] = ()
    """The indices of the nodes that feed it."""
    output: str = ""
    """The type and shape of its first output, such as `int8 [1, 7, 7, 64]`."""


class OutputDetails(msgspec.Struct, kw_only=True):
    """How close one output of the model is to the reference's, over all samples and in real values."""

    name: str
    max_error: float
    snr_db: float
    top1_agreement: float | None = None
    """The share of rows whose largest element is the same. None if the last axis has only one element."""


class Latency(msgspec.Struct, kw_only=True):
    """Milliseconds. Each is None if it could not be measured."""

    accelerator: float | None = None
    """The median invocation, after a warm-up."""
    cpu: float | None = None
    """The same on one thread of the device's CPU, with XNNPACK."""
    compile: float | None = None


class ModelDetails(msgspec.Struct, kw_only=True):
    """The `details` of a result."""

    samples: int
    partitions: int
    nodes: list[NodeDetails]
    """Every node in order: those of the graph that is invoked, then those of its loops and branches."""
    outputs: list[OutputDetails] = []
    latency_ms: Latency = msgspec.field(default_factory=Latency)
    checked_samples: tuple[int, ...] = ()
    """Of many samples: the worst ones, on which the nodes and windows ran."""

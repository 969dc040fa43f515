"""What happened to a case on a target, and how that compares with what was expected."""

from enum import StrEnum

import msgspec

from harness.cases.kind import CaseKind, family_of

UNBOUNDED = 1e9
"""The error of a NaN, an infinity or a shape that is wrong. JSON has no infinity."""


class Outcome(StrEnum):
    """What happened to a case. docs/judging.md defines each."""

    PASS = "pass"
    PARTIAL = "partial"
    UNSUPPORTED = "unsupported"
    MISMATCH = "mismatch"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INVALID = "invalid"

    @property
    def declined(self) -> bool:
        """Nothing went wrong, but not everything ran on the accelerator."""
        return self in (Outcome.PARTIAL, Outcome.UNSUPPORTED)

    @property
    def right(self) -> bool:
        """The accelerator ran some or all of it, and the values are right."""
        return self in (Outcome.PASS, Outcome.PARTIAL)

    @property
    def computed(self) -> bool:
        """The accelerator gave values, right or wrong."""
        return self.right or self is Outcome.MISMATCH

    @property
    def faulty(self) -> bool:
        """The device did something wrong."""
        return self in (Outcome.MISMATCH, Outcome.ERROR, Outcome.CRASH, Outcome.TIMEOUT)


class Verdict(StrEnum):
    """How what happened compares with what the lists expect."""

    EXPECTED = "expected"
    UNEXPECTED = "unexpected"
    FIXED = "fixed"
    FLAKY = "flaky"


class Worst(msgspec.Struct, frozen=True):
    """The element that is furthest out of bounds. Values are text, since they may be NaN, strings or shapes."""

    output: int
    invocation: int
    index: tuple[int, ...]
    expected: str
    actual: str
    allowed: float
    wrong: int
    """How many of that output's elements are out of bounds."""
    total: int


class NodeRef(msgspec.Struct, frozen=True):
    """Names one node of a case's model."""

    op: str
    index: int
    graph: int = 0

    def __str__(self) -> str:
        return f"{self.op} #{self.index}" + (f" of subgraph {self.graph}" if self.graph else "")


class WrongPart(msgspec.Struct, frozen=True):
    """A part of a model that gave wrong values: one node, a window of adjacent nodes, or with no nodes the whole."""

    nodes: tuple[NodeRef, ...]
    error: float

    @property
    def key(self) -> str:
        """Names the part within its model: `3`, `12+13` or `whole`."""
        return "+".join(str(node.index) for node in self.nodes) or "whole"

    def __str__(self) -> str:
        return " > ".join(map(str, self.nodes)) or "the whole model"


class Judgement(msgspec.Struct, kw_only=True):
    """One attempt at one case."""

    outcome: Outcome
    message: str = ""
    device_message: str = ""
    """For a user's model whose `message` also gives a node or a reason: the text without them."""
    nodes: int = 0
    delegated: int = 0
    cpu_nodes: tuple[NodeRef, ...] = ()
    dynamic: bool = False
    """The delegate refused the whole model without looking at its nodes, for a tensor of dynamic size."""
    dtype: str = ""
    """The type that the case computes in."""
    error: float | None = None
    """The largest difference from the reference: in steps for integers, else over the largest expected magnitude."""
    worst: Worst | None = None
    culprit: NodeRef | None = None
    """The first node that is wrong when run alone on the reference's tensors, or at which a user's model fails."""
    wrong_parts: tuple[WrongPart, ...] = ()
    """For a mismatch of several nodes: every part that is wrong, in the model's order. `error` is their largest."""
    within_cts: bool | None = None
    """For a mismatch: whether the limits of Android's CTS fuzzer would accept it."""
    bias: float = 0.0
    """The mean signed error, in steps, of the quantized elements that the accelerator had to round."""
    bias_elements: int = 0
    """How many elements `bias` was measured on."""
    unjudged: int = 0
    """Nodes that could not be run alone."""
    fits_fp16: bool = False
    """A mismatch that the fp16 bounds would accept."""
    weak: bool = False
    """Some output would also pass as zeros, half its value or another invocation's result, or a node was left out."""
    seeded: bool = False
    phase: str = ""
    signal: str = ""
    compile_ms: float | None = None
    invoke_ms: float | None = None
    in_company: bool = False
    """Other cases ran on the device at the same time, so the times are not latency."""
    incident: str = ""
    """Names a crash or hang of the driver during this case and others, which none of them repeated alone."""


class Result(Judgement, kw_only=True):
    """A line of results.jsonl: the first attempt that failed or else did not pass, set against the lists."""

    case: str
    target: str
    verdict: Verdict
    attempts: tuple[Outcome, ...]
    red: bool = False
    """This result fails the run: it is unexpected, or an unlisted flake."""
    reason: str = ""
    """Why the verdict is what it is, where the outcome alone does not say."""
    cause: str = ""
    """The graph pattern in the lists that excused this failure."""
    beyond_cause: bool = False
    """It holds a known cause, and running its parts showed that the cause does not account for this failure."""
    kind: CaseKind = CaseKind.GENERATED
    origin: str = ""
    """The INPUT that gives this case again, unless its label does."""
    after: str = ""
    """The case that must run before this one for it to fail."""
    only_in_company: bool = False
    """It failed beside other cases, and never alone."""
    named: bool = False
    """An INPUT or --only gave exactly this label, so a listed failure is shown too."""
    right_on: tuple[str, ...] = ()
    """For a model that fails: the accelerators and options on which it is right."""
    evidence: str = ""
    """The folder, relative to the run's, with the failing case as a zip test, the outputs and the log."""
    details: str = ""
    """For a user's model: the JSON file, relative to the run's folder, that holds its `ModelDetails`."""
    device: str = ""
    """In a lab: the id of the physical device that gave this result."""
    confirmed_by: str = ""
    """The identical device on which this new failure came too."""
    unconfirmed_by: str = ""
    """The identical device on which it did not come: then only this device is at fault."""

    @property
    def family(self) -> str:
        return family_of(self.case, self.kind)

"""The data files, and the page that is made from them."""

from pathlib import Path

import pytest

from harness.cases.execution import Ending
from harness.delegates import Delegate
from harness.devices.device import open_device
from harness.explain.faults import knowledge
from harness.explain.page import page
from harness.explain.rules import broken_rules
from harness.generate.suite import build, builtin_labels
from harness.graph import schema
from harness.graph.attributes import DERIVED
from harness.options import Backend
from tests.support import profile


def test_the_manual_is_what_the_data_gives():
    written = (Path(__file__).parents[2] / "docs/delegate-faults.md").read_text(encoding="utf-8")
    assert written == page(), "Run: python -m harness.explain.page > docs/delegate-faults.md"


@pytest.mark.parametrize("delegate", [Delegate.NNAPI, Delegate.GPU, Delegate.XNNPACK])
def test_patterns_name_only_attributes_that_exist(delegate):
    """A condition on an unknown attribute is false, so its entry would never be used."""
    faults = [fault for section in knowledge(delegate).section for fault in section.fault]
    for node in (node for fault in faults for pattern in fault.patterns for node in pattern.nodes):
        options = {name for op in node.ops if op != "*" for name in schema.option_names(op)}
        assert {condition.attribute for condition in node.conditions} <= {*DERIVED, *options}, str(node)


@pytest.fixture(scope="module")
def one_of_each_family():
    labels = {label.partition("/")[0]: label for label in reversed(builtin_labels())}
    return [case for case in map(build, labels.values()) if len(case.flatbuffer) < 10_000]


@pytest.mark.parametrize("level", [29, 31])
def test_the_rules_agree_with_the_real_delegate(tmp_path, one_of_each_family, level):
    """HARD_SWISH is left out: the delegate maps it at any level, and an older driver declines it."""
    cases = [case for case in one_of_each_family if all(node.op != "HARD_SWISH" for node in case.graph.nodes)]
    with open_device(profile(tmp_path, feature_level=level)) as device:
        executions = list(device.execute(cases, Backend(accelerator="virtual-npu")))
    compared = [
        (case.label, set(broken_rules(case.graph, Delegate.NNAPI, level)), set(ran.plans[0].cpu_nodes))
        for case, ran in zip(cases, executions, strict=True)
        if ran.ending is Ending.FINISHED
    ]
    assert [label for label, by_rules, seen in compared if by_rules != seen] == []
    assert sum(bool(seen) for *_, seen in compared) >= 3


def test_a_version_that_another_node_raised_is_explained():
    graph = build(next(label for label in builtin_labels() if label.startswith("tanh/"))).graph
    graph.nodes[0].version = 3
    reason = broken_rules(graph, Delegate.NNAPI, 31)[0].reason
    assert "version 3 of TANH, only up to 2" in reason and "highest of their versions" in reason

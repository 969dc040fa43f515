"""One pass over some cases, with no judging, that records which bugs each of them sets off."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.real_bugs import defects, models
from harness import api
from harness.cases.execution import Ending
from harness.devices.device import open_device
from harness.graph.model import Model

BATCH = 100
MAX_KEPT_BYTES = 4096
TFLITE_NAMES = {
    "ARGMAX": "ARG_MAX",
    "ARGMIN": "ARG_MIN",
    "PAD_V2": "PADV2",
    "REDUCE_SUM": "SUM",
    "RELU1": "RELU_N1_TO_1",
    "TRANSPOSE_CONV_2D": "TRANSPOSE_CONV",
}


@dataclass(frozen=True)
class Seen:
    """What the census saw of one case."""

    model: Model
    """Without the values of its large constants."""
    delegated: bool
    """Whether all of it ran on the accelerator."""
    fired: dict
    """For each bug that it sets off, the operations that do so, under TFLite's names."""

    @property
    def operators(self):
        return {node.op for graph in self.model.graphs for node in graph.nodes}

    def can_judge(self, bug):
        """Whether a pattern could be right about it. None can name an operation that only the delegate adds."""
        if bug.name in self.fired:
            return not self.fired[bug.name].isdisjoint(self.operators)
        return self.delegated


def write_profile(path, **functions):
    """Plants a function of defects.py at each of these stages, and returns what `--device` takes."""
    entry = "[[defect]]\npython = '{}:{}'\nstage = '{}'\n"
    path.write_text("".join(entry.format(defects.__file__, name, stage) for stage, name in functions.items()))
    return f"virtual:{path}"


def near_cases(bug):
    return [bug.builder(f"{bug.name} {arguments}", **arguments) for arguments in bug.near]


def take_census(cases, folder: Path):
    """A `Seen` for each of the cases, by label."""
    log = folder / "fired.txt"
    os.environ[defects.LOG] = str(log)
    marker = models.build("marker", "NEG", shape=defects.MARKER_SHAPE)
    del marker.invocations[1:]
    seen, cases = {}, iter(cases)
    with open_device(write_profile(folder / "census.toml", execute="record")) as device:
        while batch := list(islice(cases, BATCH)):
            log.write_text("")
            marked = [each for case in batch for each in (case, marker)]
            executions = device.execute(marked, api.Backend(accelerator="virtual-npu"))
            delegated = [_is_delegated(execution) for execution in executions][::2]
            for case, ran, line in zip(batch, delegated, log.read_text().splitlines(), strict=True):
                seen[case.label] = Seen(_lightened(case.model), ran, _parse(line))
    return seen


def _is_delegated(execution):
    plans = execution.plans.values()
    return execution.ending is Ending.FINISHED and bool(plans) and not any(plan.cpu_nodes for plan in plans)


def _parse(line):
    fired = {}
    for entry in line.split():
        bug, operation = entry.split(":")
        fired.setdefault(bug, set()).add(TFLITE_NAMES.get(operation, operation))
    return fired


def _lightened(model):
    for graph in model.graphs:
        for tensor in graph.tensors():
            if tensor.data is not None:
                tensor.data = bytes(tensor.data) if len(tensor.data) <= MAX_KEPT_BYTES else b""
    return model

"""The share of faults between two nodes that are caught, at every depth of real models and of a small transformer.

Each model runs once on a correct virtual device. Then, for one pair of nodes at a time, the outputs that the device
gave for that pair are changed as a fault would change them, and the model is judged again.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import api
from harness.cases.case import Case
from harness.devices.device import open_device
from harness.errors import InputError
from harness.execute.executor import Executor
from harness.graph.model import Array
from harness.judge.bounds import Bounds
from harness.judge.judgement import Attempt, judge
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria, Prepared
from tests.judge.models import transformer

STEPS = 6
SHARES = {False: 0.005, True: 0.03}
"""For floats, without and with fp16."""


def mutated(values: Array, bounds: Bounds, fp16: bool, sign: int) -> Array:
    if values.dtype.kind == "f":
        return values * values.dtype.type(1 + sign * SHARES[fp16])
    if bounds.zero_point is None or values.itemsize > 1:
        return values
    limits = np.iinfo(values.dtype)
    return np.clip(values.astype(int) + sign * STEPS, limits.min, limits.max).astype(values.dtype)


def changed_enough(before: Array, after: Array) -> bool:
    """A fault does not count where saturation or zeros hide it in every element."""
    return bool((np.abs(after.astype(float) - before) >= (2**-14 if before.dtype.kind == "f" else STEPS)).any())


def faults(prepared: Prepared, attempt: Attempt, fp16: bool) -> Iterator[tuple[str, str, bool]]:
    """For each pair and direction: the kind of fault, its place, and whether it is caught."""
    for number, ran in attempt.cuts.items():
        nodes, bounds = prepared.cuts.parts[number], prepared.cuts[number].bounds
        if len(nodes) != 2 or not ran.outputs:
            continue
        kind = "8-bit" if bounds[0][-1].zero_point is not None else "fp16" if fp16 else "float"
        place = " > ".join(f"{prepared.ops[prepared.graph][node]} #{node}" for node in nodes)
        for sign in (1, -1):
            rows = zip(ran.outputs, bounds, strict=True)
            outputs = [[*row[:-1], mutated(row[-1], limits[-1], fp16, sign)] for row, limits in rows]
            if any(changed_enough(old[-1], new[-1]) for old, new in zip(ran.outputs, outputs, strict=True)):
                cuts = {node: attempt.cuts[node] for node in nodes} | {number: replace(ran, outputs=outputs)}
                yield kind, place, judge(prepared, attempt.execution, cuts).judgement.outcome is api.Outcome.MISMATCH


def cases(folder: Path) -> Iterator[Case]:
    yield from (recipe.load() for recipe in api.select(api.Selection(inputs=(str(folder),))))
    yield replace(transformer(blocks=4), label="transformer")


def main(folder: Path) -> None:
    planted, caught = Counter[str](), Counter[str]()
    for fp16, spec in ((False, "virtual"), (True, "virtual:fp16")):
        with open_device(spec) as device:
            for case in cases(folder):
                try:
                    prepared = prepare(Criteria(fp16=fp16), case)
                except InputError:
                    continue
                attempt = Executor(device, 0).attempt(prepared, api.Backend(accelerator="virtual-npu", fp16=fp16))
                if attempt.judgement.outcome.faulty or (fp16 and prepared.dtype in ("int8", "uint8")):
                    continue
                for kind, place, is_caught in faults(prepared, attempt, fp16):
                    planted[kind] += 1
                    caught[kind] += is_caught
                    if not is_caught:
                        print(f"Survived: {kind}, {place} of {case.label}")
    for kind in planted:
        print(f"Between two nodes, {kind}: {caught[kind]} of {planted[kind]}")
    print(f"Between two nodes: {caught.total() / planted.total():.1%} (the goal is 98%)")

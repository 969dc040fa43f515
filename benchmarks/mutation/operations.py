"""The mutation score: the share of small defects, one for each NNAPI operation and type, that the suite catches.

Several mutants share a run to save its start-up, but no case in it reaches more than one of them.
"""

import socket
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness import api
from harness.devices import virtual
from harness.devices.device import Device
from harness.devices.local import LocalTransport
from harness.generate import suite
from harness.judge.prepare import compute_type
from harness.virtual.driver import Driver, Model, Placement
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.model import DTYPES, FLOATS, QUANTIZED, TENSORS, Operand, Type
from harness.virtual.profile import Accelerator, Profile
from harness.virtual.registry import LETTERS, Definition
from harness.virtual.service import serve_client

DEFECTS = {
    "0.1%": ("scale", 1.001),
    "10%": ("scale", 1.1),
    "3 steps": ("offset", 3),
    "1": ("offset", 1),
    "a flip": ("offset", 1),
}
TYPES = {letter: kind for kind, letter in LETTERS.items()}
MARKER_SHAPE = (1, 1, 1, 13)
MARKER = "neg/neg_dtype=tf.int32,shape=[1,1,1,13]"
"""Runs after each case of the census, to show where that case's operations end."""


class Mutant(NamedTuple):
    operation: str
    dtype: str
    """Of the first tensor input, which is what a profile can select by."""
    variant: str
    defect: str

    @property
    def site(self) -> tuple[str, str]:
        return self.operation, self.dtype

    def __str__(self) -> str:
        return " ".join(filter(None, (self.operation, self.dtype, self.variant, f"({self.defect})")))

    def toml(self) -> str:
        effect, amount = DEFECTS[self.defect]
        lines = f'ops = ["{self.operation}"]', f'effect = "{effect}"', f"amount = {amount}"
        return "\n".join(("[[defect]]", *lines, f'when = {{ dtype = "{self.dtype}" }}\n'))


class Use(NamedTuple):
    definition: Definition
    inputs: list[Operand]
    output: Operand

    @property
    def type(self) -> Type:
        """The first input may be a condition, a shape or a key."""
        return (self.output if self.definition.signature[0] in "IL" else self.inputs[0]).type

    def mutant(self, hybrid: bool) -> Mutant:
        dtype, result = (DTYPES[operand.type].name for operand in (self.inputs[0], self.output))
        per_channel = any(operand.type is Type.TENSOR_QUANT8_SYMM_PER_CHANNEL for operand in self.inputs)
        traits = {f"to {result}": result != dtype, "per-channel": per_channel, "hybrid": hybrid}
        if self.output.type in FLOATS:
            defect = "10%" if hybrid else "0.1%"
        elif self.output.type in QUANTIZED and self.definition.name != "CAST":
            defect = "3 steps"
        else:
            defect = "a flip" if result == "bool" else "1"
        variant = " ".join(name for name, holds in traits.items() if holds)
        return Mutant(self.definition.name, dtype, variant, defect)


class WatchedDriver(Driver):
    """Notes the operations that it compiles, in one list for each case.

    Those that it is only asked about do not count: the runner asks about an ADD to see that a driver is alive.
    """

    def __init__(self) -> None:
        super().__init__(Profile())
        self.cases: list[list[Use]] = [[]]

    def place(self, model: Model, allowed: Sequence[Accelerator], cached: bool) -> list[Placement]:
        operands = model.program.operands
        for step in model.program.steps:
            inputs = [operands[index] for index in step.inputs if operands[index].type in TENSORS]
            if step.definition.name == "NEG" and inputs[0].shape == MARKER_SHAPE:
                self.cases.append([])
            else:
                self.cases[-1].append(Use(step.definition, inputs, operands[step.outputs[0]]))
        return super().place(model, allowed, cached)


def census(labels: list[str], folder: Path) -> dict[str, list[Use]]:
    """The NNAPI operations that the delegate makes of each case."""
    driver, marker = WatchedDriver(), suite.build(MARKER)
    with socket.socket(socket.AF_UNIX) as listener, virtual.DriverService(Profile()) as service:
        listener.bind(address := str(folder / "driver"))
        listener.listen()
        threading.Thread(target=serve, args=(driver, listener), daemon=True).start()
        launcher = [str(virtual.LOADER), "--library-path", str(virtual.build_libraries())]
        environment = service.environment | {"NNAPI_VIRTUAL_DRIVER": address}
        transport = LocalTransport("virtual", "virtual", launcher, virtual.system_properties(Profile()), environment)
        with closing(Device(transport)) as device:
            batch = [case for label in labels for case in (suite.build(label), marker)]
            for _ in device.execute(batch, api.Backend(accelerator=Accelerator.NPU)):
                pass
    return dict(zip(labels, driver.cases[:-1], strict=True))


def serve(driver: Driver, listener: socket.socket) -> None:
    while True:
        serve_client(driver, listener.accept()[0])


def mutants_of(label: str, uses: list[Use]) -> set[Mutant]:
    hybrid = compute_type(suite.build(label).model) == "hybrid"
    return {use.mutant(hybrid) for use in uses}


def outcomes(labels: Iterable[str], mutants: Iterable[Mutant], folder: Path) -> dict[str, api.Outcome]:
    scratch = Path(tempfile.mkdtemp(dir=folder))
    (profile := scratch / "mutants.toml").write_text("".join(mutant.toml() for mutant in mutants))
    run = api.run(*labels, device=f"virtual:{profile}", out=scratch / "run", policy=api.Policy(lists=str(scratch)))
    return {result.case: result.outcome for result in run.results()}


def next_round(untried: dict[Mutant, list[str]], reach: dict[str, set[Mutant]], most: int) -> dict[str, Mutant]:
    """Up to `most` cases for each of as many mutants as can be planted together. It takes them from `untried`."""
    chosen: dict[str, Mutant] = {}
    planted: set[tuple[str, str]] = set()
    reached: set[tuple[str, str]] = set()
    for mutant, labels in untried.items():
        apart = (label for label in labels if planted.isdisjoint(each.site for each in reach[label]))
        if mutant.site not in reached and (picked := list(islice(apart, most))):
            chosen |= dict.fromkeys(picked, mutant)
            planted.add(mutant.site)
            reached.update(each.site for label in picked for each in reach[label])
            untried[mutant] = [label for label in labels if label not in picked]
    return chosen


def catches(reach: dict[str, set[Mutant]], folder: Path) -> Iterator[Mutant]:
    untried: dict[Mutant, list[str]] = defaultdict(list)
    for label in sorted(reach, key=lambda label: len(reach[label])):
        for mutant in sorted(reach[label]):
            if sum(each.site == mutant.site for each in reach[label]) == 1:
                untried[mutant].append(label)
    most = 1
    while chosen := next_round(untried, reach, most):
        mutated = outcomes(chosen, set(chosen.values()), folder)
        failing = [label for label in chosen if mutated[label] is api.Outcome.MISMATCH]
        clean = outcomes(failing, [], folder) if failing else {}
        for mutant in {chosen[label] for label in failing if clean[label] is api.Outcome.PASS}:
            del untried[mutant]
            yield mutant
        most += 1


def unreached(uses: Iterable[Use]) -> Iterator[str]:
    """The operations and types that the driver has and the suite never asks for."""
    seen = defaultdict(set)
    for use in uses:
        seen[use.definition.name].add(use.type)
    lacking: dict[str, list[str]] = defaultdict(list)
    for definition in DEFINITIONS.values():
        missing = {TYPES[letter] for letter in definition.types} - seen[definition.name]
        for name in [kind.name for kind in missing] if seen[definition.name] else ["any type"]:
            lacking[name].append(definition.name)
    for name, operations in sorted(lacking.items()):
        yield f"{name} in {len(operations)}: {', '.join(sorted(operations))}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        uses = census(suite.builtin_labels(), Path(name))
        reach = {label: mutants_of(label, uses[label]) for label in uses}
        mutants, caught = set().union(*reach.values()), set(catches(reach, Path(name)))
    operations = {mutant.operation for mutant in mutants}
    print(f"{len(reach):,} cases reach {len(mutants)} mutants in {len(operations)} of {len(DEFINITIONS)} operations.")
    print(f"Mutation score: {len(caught) / len(mutants):.1%} ({len(caught)} of {len(mutants)}; the goal is 98%)")
    for mutant in sorted(mutants - caught):
        labels = [label for label in reach if mutant in reach[label]]
        print(f"Survived: {mutant}, in {len(labels)} cases such as {labels[0]}")
    print("Not reached:", *unreached(use for each in uses.values() for use in each), sep="\n  ")

"""Plants defects in the virtual device, runs the suite on it, and checks that the analyzer names each one exactly.

python -m benchmarks.planted_causes [--seed S] [--random N] [--families-share 4]

The defects are drawn from the seed, among those that the cases can tell from every simpler one.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness import api
from harness.analysis.findings import analyze_results, analyze_run
from harness.graph.outline import OUTLINES, outline, outline_line
from harness.judge.outcome import Outcome, Verdict
from harness.report.publish import stored_findings
from harness.virtual.kernels import DEFINITIONS

MIN_CASES = 6
EFFECTS = [("scale", 1.5), ("compile_error", None), ("offset", 20), ("nan", None), ("unwritten", None)]
# The delegate also builds other operators out of these, so a defect in one is several causes in TFLite's terms.
BUILDING_BLOCKS = {"ADD", "SUB", "MUL", "RESHAPE", "CONCATENATION", "SLICE", "PRELU", "QUANTIZE", "DEQUANTIZE"}
BUILDING_BLOCKS |= {"SPLIT", "FULLY_CONNECTED", "TRANSPOSE", "EXPAND_DIMS"}
SAME_NAME = {definition.name for definition in DEFINITIONS.values()}


@dataclass(frozen=True)
class Defect:
    ops: tuple
    when: dict = field(default_factory=dict)
    effect: tuple = EFFECTS[0]

    def toml(self):
        when = ", ".join(f"{key} = {json.dumps(value)}" for key, value in self.when.items())
        effect, amount = self.effect
        text = f'[[defect]]\nops = {json.dumps(self.ops)}\nwhen = {{ {when} }}\neffect = "{effect}"\n'
        return text + (f"amount = {amount}\n" if amount else "")

    def is_named_by(self, finding):
        return (finding.ops, finding.when) == (self.ops, self.when)


def run_with(defects, inputs, folder):
    profile = folder / "profile.toml"
    profile.write_text("\n".join(defect.toml() for defect in defects))
    policy = api.Policy(lists=str(folder / "no-lists"))
    return api.run(*inputs, device=f"virtual:{profile}", out=folder / "run", policy=policy)


def holders(outlines):
    """The cases that hold each chain of up to four operators, and each operator with one or two conditions."""
    cases = defaultdict(set)
    for case, model in enumerate(outlines):
        kinds = [model.kinds[kind] for kind in model.node_kinds]
        chains = [{(op,)} for op, _, _ in kinds]
        for source, target in sorted(model.edges, key=lambda edge: edge[1]):
            chains[target] |= {(*chain, kinds[target][0]) for chain in chains[source] if len(chain) < 4}
        for chain in set().union(*chains):
            cases[chain, ()].add(case)
        for op, names, values in kinds:
            for when in _conditions(dict(zip(names, values, strict=True))):
                cases[(op,), when].add(case)
    return cases


def _conditions(attributes):
    dtype = [("dtype", str(attributes.get("dtype")))]
    strides = attributes.get("stride", ())
    others = [("stride", stride) for stride in ([strides] if isinstance(strides, int) else strides)]
    others += [(name, attributes[name]) for name in ("rank", "broadcast") if attributes.get(name)]
    return [tuple(dtype), *((other,) for other in others), *((*dtype, other) for other in others)]


def draw_defects(outlines, rng):
    """Six single operations, four with one condition, three with two, and chains of 2, 2, 2, 3, 3, 4 and 4."""
    cases, pools = holders(outlines), defaultdict(list)
    for (ops, when), holding in sorted(cases.items(), key=lambda item: repr(item[0])):
        simpler = [(ops[1:], ()), (ops[:-1], ())] if len(ops) > 1 else []
        simpler += [(ops, when[:index] + when[index + 1 :]) for index in range(len(when))]
        distinct = all(len(cases[other] - holding) >= MIN_CASES for other in simpler)
        plantable = SAME_NAME.issuperset(ops) and (len(ops) > 1 or ops[0] not in BUILDING_BLOCKS)
        if len(holding) >= MIN_CASES and distinct and plantable:
            pools[len(ops), len(when)].append((ops, dict(when)))
    counts = {(1, 0): 6, (1, 1): 4, (1, 2): 3, (2, 0): 3, (3, 0): 2, (4, 0): 2}
    if scarce := [shape for shape, count in counts.items() if len(pools[shape]) < count]:
        raise SystemExit(f"Too few chains of {scarce[0][0]} occur often enough. Give a larger --random.")
    drawn = [each for shape, count in counts.items() for each in rng.sample(pools[shape], count)]
    return [Defect(ops, when, EFFECTS[index % len(EFFECTS)]) for index, (ops, when) in enumerate(drawn)]


def shuffled_findings(run, saved, rng):
    """Deals a run's outcomes to its cases at random. What points into a case's own graph cannot follow."""
    results = [r for r in run.results() if r.outcome is Outcome.PASS or r.verdict is Verdict.UNEXPECTED]
    labels = rng.sample([result.case for result in results], len(results))
    dealt = [
        msgspec.structs.replace(result, case=label, culprit=None, cpu_nodes=())
        for result, label in zip(results, labels, strict=True)
    ]
    return analyze_results(dealt, list, saved).findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--random", type=int, default=2000)
    parser.add_argument("--families-share", type=int, default=1, help="take one in this many of the built-in cases")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    recipes = api.select(api.Selection())[:: arguments.families_share]
    recipes += api.select(api.Selection(random=arguments.random, seed=arguments.seed))
    models = {recipe.label: recipe.load().model for recipe in recipes}
    defects, exact = draw_defects(map(outline, models.values()), rng), 0
    print(f"{len(models):,} cases, {arguments.random:,} of them random graphs")

    with tempfile.TemporaryDirectory() as folder:
        together = [defects[0], defects[10], defects[13]]
        run = run_with(together, models, Path(folder))
        findings = analyze_run(run).findings
        named = sum(any(map(defect.is_named_by, findings)) for defect in together)
        print(f"Three together: {len(findings)} findings, {named} exact: {[each.pattern for each in findings]}")
        saved = Path(folder, OUTLINES)
        saved.write_bytes(b"".join(outline_line(*item) for item in models.items()))
        quiet = sum(not shuffled_findings(run, saved, rng) for _ in range(100))
        print(f"Shuffled labels: no finding in {quiet} of 100 tries", flush=True)

    for defect in defects:
        with tempfile.TemporaryDirectory() as folder:
            findings = stored_findings(run_with([defect], models, Path(folder)))
        right = bool(findings) and defect.is_named_by(findings[0])
        exact += right
        planted = f"{' > '.join(defect.ops)} {defect.when or ''} ({defect.effect[0]})"
        print(f"{'exact' if right else 'MISS '} {planted}: {' | '.join(map(str, findings)) or 'none'}", flush=True)
    print(f"The first finding is exactly the defect in {exact} of {len(defects)}")


if __name__ == "__main__":
    main()

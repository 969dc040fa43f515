"""Plants defects in the virtual device, runs the suite on it, and checks that mining alone names each one exactly.

python -m benchmarks.planted_causes [--seed S] [--families-share 4]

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
from harness.analysis.mining import Mining
from harness.analysis.stored import stored_findings
from harness.graph.outline import OUTLINES, outline, outline_line
from harness.judge.outcome import Outcome, Verdict
from harness.virtual.kernels import DEFINITIONS

DEFECTS = {(1, 0): 6, (1, 1): 4, (1, 2): 3, (2, 0): 3, (3, 0): 2, (4, 0): 2}
"""How many, by the number of operators and of conditions."""
RANDOM_GRAPHS = {1: 200, 2: 500, 3: 1000, 4: 2000}
"""Run beside the families, by the defect's length: a longer chain is rarer."""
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
    policy = api.Policy(lists=str(folder / "no-lists"), probe_seconds=0)
    return api.run(*inputs, device=f"virtual:{profile}", out=folder / "run", policy=policy)


def holders(outlines):
    """The cases that hold each chain of up to four operators, and each operator with one or two conditions."""
    cases = defaultdict(set)
    for case, model in enumerate(outlines):
        nodes = [model.descriptions[index] for index in model.node_descriptions]
        chains = [{(op,)} for op, _, _ in nodes]
        for source, target in sorted(model.edges, key=lambda edge: edge[1]):
            chains[target] |= {(*chain, nodes[target][0]) for chain in chains[source] if len(chain) < 4}
        for chain in set().union(*chains):
            cases[chain, ()].add(case)
        for op, names, values in nodes:
            for when in _conditions(dict(zip(names, values, strict=True))):
                cases[(op,), when].add(case)
    return dict(cases)


def _conditions(attributes):
    dtype = [("dtype", str(attributes.get("dtype")))]
    strides = attributes.get("stride", ())
    others = [("stride", stride) for stride in ([strides] if isinstance(strides, int) else strides)]
    others += [(name, attributes[name]) for name in ("rank", "broadcast") if attributes.get(name)]
    return [tuple(dtype), *((other,) for other in others), *((*dtype, other) for other in others)]


def draw_defects(cases, length, conditions, count, rng):
    """`cases` is what `holders` gives."""
    pool = []
    for (ops, when), holding in cases.items():
        simpler = [(ops[1:], ()), (ops[:-1], ())] if len(ops) > 1 else []
        simpler += [(ops, when[:index] + when[index + 1 :]) for index in range(len(when))]
        plantable = SAME_NAME.issuperset(ops) and (len(ops) > 1 or ops[0] not in BUILDING_BLOCKS)
        fits = plantable and (len(ops), len(when)) == (length, conditions) and len(holding) >= MIN_CASES
        if fits and all(len(cases[other] - holding) >= MIN_CASES for other in simpler):
            pool.append((ops, when))
    if len(pool) < count:
        raise SystemExit(f"Too few chains of {length} occur often enough. Try another --seed.")
    return [Defect(ops, dict(when), rng.choice(EFFECTS)) for ops, when in rng.sample(sorted(pool, key=repr), count)]


def shuffled_findings(run, saved, rng):
    """Deals a run's outcomes to its cases at random. What points into a case's own graph cannot follow."""
    results = [r for r in run.results() if r.outcome is Outcome.PASS or r.verdict is Verdict.UNEXPECTED]
    labels = rng.sample([result.case for result in results], len(results))
    dealt = [
        msgspec.structs.replace(result, case=label, culprit=None, wrong_parts=(), cpu_nodes=())
        for result, label in zip(results, labels, strict=True)
    ]
    return Mining(dealt, list, saved).analysis().findings


def check_together(defects, models, rng):
    with tempfile.TemporaryDirectory() as folder:
        run = run_with(defects, models, Path(folder))
        findings = stored_findings(run)
        named = sum(any(map(defect.is_named_by, findings)) for defect in defects)
        print(f"Three together: {len(findings)} findings, {named} exact: {[each.pattern for each in findings]}")
        saved = Path(folder, OUTLINES)
        saved.write_bytes(b"".join(outline_line(*item) for item in models.items()))
        quiet = sum(not shuffled_findings(run, saved, rng) for _ in range(100))
        print(f"Shuffled labels: no finding in {quiet} of 100 tries")


def check_alone(defect, models):
    with tempfile.TemporaryDirectory() as folder:
        findings = stored_findings(run_with([defect], models, Path(folder)))
    exact = bool(findings) and defect.is_named_by(findings[0])
    planted = f"{' > '.join(defect.ops)} {defect.when} ({defect.effect[0]}, {len(models):,} cases)"
    print(f"{'exact' if exact else 'MISS '} {planted}: {' | '.join(map(str, findings)) or 'none'}", flush=True)
    return exact


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--families-share", type=int, default=1, help="take one in this many of the built-in cases")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    families = api.select(api.Selection())[:: arguments.families_share]
    graphs = api.select(api.Selection(random=max(RANDOM_GRAPHS.values()), seed=arguments.seed))
    models = [(recipe.label, recipe.load().model) for recipe in (*families, *graphs)]
    suites = {length: dict(models[: len(families) + count]) for length, count in RANDOM_GRAPHS.items()}
    cases = {length: holders(map(outline, suite.values())) for length, suite in suites.items()}
    drawn = {shape: draw_defects(cases[shape[0]], *shape, count, rng) for shape, count in DEFECTS.items()}
    exact = [check_alone(defect, suites[len(defect.ops)]) for defects in drawn.values() for defect in defects]
    print(f"The first finding is exactly the defect in {sum(exact)} of {len(exact)}", flush=True)
    check_together([drawn[shape][0] for shape in ((1, 0), (1, 2), (2, 0))], suites[2], rng)


if __name__ == "__main__":
    main()

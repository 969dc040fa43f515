"""Plants each reported bug in the virtual device, and checks that the suite catches it and names its exact cause.

Each bug gets a run of the whole suite. To save time, a first pass records which cases set it off: only those run again,
and the others keep their results from a run with no bug.

A cause is exact if one finding's pattern matches just the cases that set the bug off, among all the suite's cases
and models built on both sides of the bug's boundary. For a bug of values, the finding must state their magnitude.
"""

import argparse
import inspect
import math
import os
import pickle
import re
import shutil
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import msgspec

from benchmarks.real_bugs import defects
from benchmarks.real_bugs.bug import BUGS
from benchmarks.real_bugs.census import near_cases, take_census, write_profile
from harness import api
from harness.analysis.stored import stored_findings
from harness.analysis.support import declines_of
from harness.execute.folder import RESULTS
from harness.graph.matching import find_matches
from harness.graph.patterns import parse_pattern

ANY_OPERATION = 10
"""A bug that strikes more operators than this is one of any operation."""


@dataclass(frozen=True)
class Score:
    """How the suite did on one bug."""

    caught: bool = False
    exact: bool = False
    remark: str = ""


def disagreements(pattern, bug, cases):
    """The cases that set the bug off and that the pattern misses, and those that it matches and that do not."""
    pattern, missed, extra = parse_pattern(pattern), [], []
    for label, seen in cases.items():
        if seen.can_judge(bug):
            matches, fires = any(find_matches(pattern, seen.model)), bug.name in seen.fired
            if matches != fires:
                (missed if fires else extra).append(label)
    if bug.magnitude:
        # A case that holds the pattern with smaller values is no contradiction. For a bug of any operation, that
        # includes operations which no case drives so far.
        struck = set().union(*(seen.fired.get(bug.name, ()) for seen in cases.values()))
        extra = [] if len(struck) > ANY_OPERATION else [e for e in extra if struck.isdisjoint(cases[e].operators)]
    return missed, extra


def states_magnitude(words, magnitude):
    """Whether a finding's words on values give this lower bound, to within 5%."""
    found = re.search(r"magnitude (\S+) or more", words or "")
    return bool(found) and math.isclose(float(found[1].replace(",", "")), magnitude, rel_tol=0.05)


def judge_findings(findings, bug, cases):
    if not any(finding.pattern for finding in findings):
        return Score(True, False, "no cause")
    judged = [(finding, *disagreements(finding.pattern, bug, cases)) for finding in findings if finding.pattern]
    best, missed, extra = min(judged, key=lambda each: len(each[1]) + len(each[2]))
    remarks = [best.pattern + (f" (the best of {len(findings)})" if len(findings) > 1 else "")]
    if bug.magnitude:
        remarks[0] += f", {best.values}" if best.values else ""
        if not states_magnitude(best.values, bug.magnitude):
            remarks.append(f"does not give the magnitude of {bug.magnitude:g}")
    if missed:
        remarks.append(f"misses {len(missed)}, such as {missed[-1]}")
    if extra:
        remarks.append(f"also matches {len(extra)}, such as {extra[-1]}")
    if bug.probability < 1 and "flak" not in str(best):
        remarks.append("is not called a flake")
    return Score(True, len(remarks) == 1, "\n        ".join(remarks))


def run_with(bug, suite, clean, folder):
    """Resumes a copy of the clean run, without its results for the cases that set the bug off."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(clean.path, folder)
    kept = [result for result in clean.results() if bug.name not in suite[result.case].fired]
    (folder / RESULTS).write_bytes(msgspec.json.Encoder().encode_lines(kept))
    os.environ[defects.PLANTED] = bug.name
    return api.resume(folder)


def try_bug(bug, suite, near, clean, folder):
    if not any(bug.name in seen.fired for seen in suite.values()):
        return Score(remark="no case sets it off")
    run = run_with(bug, suite, clean, folder)
    if not any(result.red and bug.name in suite[result.case].fired for result in run.results()):
        return Score(remark="it was set off, and no case failed")
    return judge_findings([*stored_findings(run), *declines_of(run)], bug, suite | near)


def first_passes(selection, folder):
    """The census, and the run with no bug. Those in the folder are used, unless the labels or the bugs have changed."""
    kept, clean, recipes = folder / "census.pickle", folder / "no-bug", api.select(selection)
    key = [recipe.label for recipe in recipes], [inspect.getsource(bug.trigger) for bug in BUGS.values()]
    stored_key, suite = pickle.loads(kept.read_bytes()) if kept.exists() else (None, None)
    if stored_key != key:
        shutil.rmtree(clean, ignore_errors=True)
        device = write_profile(folder / "planted.toml", compile="while_compiling", execute="while_executing")
        api.run(selection, device=device, out=clean, policy=api.Policy(lists=str(folder / "no-lists")))
        suite = take_census((recipe.load() for recipe in recipes), folder)
        kept.write_bytes(pickle.dumps((key, suite)))
    return suite, api.Run.open(clean)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_bugs", description=__doc__)
    parser.add_argument("bugs", nargs="*", help="names (* is a wildcard), kinds or modules of bugs. Default: all")
    parser.add_argument("--list", action="store_true", help="print the bugs and run nothing")
    parser.add_argument("--suite", action="append", default=[], metavar="INPUT", help="in place of the built-in suite")
    parser.add_argument("--reach", action="store_true", help="only count the cases that set each bug off")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the runs, and the first passes for later")
    arguments = parser.parse_args()
    for word in arguments.bugs:
        if not any(_is_named(bug, word) for bug in BUGS.values()):
            parser.error(f"no bug matches {word!r}. See --list.")
    return arguments


def _is_named(bug, word):
    return word in (bug.kind, bug.group) or fnmatch(bug.name, word)


def main():
    arguments = parse_arguments()
    bugs = [bug for bug in BUGS.values() if any(_is_named(bug, word) for word in arguments.bugs or ["*"])]
    if arguments.list:
        for bug in bugs:
            print(f"{bug.name:28} {bug.kind:10} {bug.source or 'model-written':16} {bug.trigger.__doc__}")
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.keep or temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        suite, clean = first_passes(api.Selection(inputs=tuple(arguments.suite)), folder)
        counts = {bug.name: sum(bug.name in seen.fired for seen in suite.values()) for bug in bugs}
        if arguments.reach:
            print(*(f"{count:5} {name}" for name, count in counts.items()), sep="\n")
            print(f"{len(suite):,} cases set off {sum(map(bool, counts.values()))} of {len(bugs)} bugs.")
            return
        near = take_census((case for bug in bugs for case in near_cases(bug)), folder)
        scores = {}
        for bug in bugs:
            score = scores[bug.name] = try_bug(bug, suite, near, clean, folder / bug.name)
            word = {(True, True): "exact", (True, False): "caught"}.get((score.caught, score.exact), "MISSED")
            print(f"{word:7} {bug.name} ({counts[bug.name]} cases): {score.remark}", flush=True)
    for group in dict.fromkeys(bug.group for bug in bugs):
        own = [scores[bug.name] for bug in bugs if bug.group == group]
        caught, exact = sum(score.caught for score in own), sum(score.exact for score in own)
        print(f"{group}: {caught} of {len(own)} bugs caught, {exact} of them with the exact cause")


if __name__ == "__main__":
    main()

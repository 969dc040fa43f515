"""junit.xml, as Jenkins and GitLab read it: a suite for each target, and a class for each family on it."""

import re
from collections import Counter, defaultdict
from enum import StrEnum
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.execute.folder import Run
from harness.files import write_atomically
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import Target
from harness.lists.parts import describe_parts

JUNIT = "junit.xml"
MAX_TEXT = 10_000

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Status(StrEnum):
    FAILURE = "failure"
    ERROR = "error"
    SKIPPED = "skipped"


def write_junit(run: Run, out: Path | None = None) -> None:
    """Writes junit.xml into the run's folder, unless `out` is another."""
    suites: dict[str, list[Element]] = defaultdict(list)
    for number, problem in enumerate(_problems(run), 1):
        case = Element("testcase", classname="nnapi-harness", name=f"problem {number}: {problem[:200]}")
        SubElement(case, _Status.ERROR, type="run", message=problem[:MAX_TEXT]).text = problem[:MAX_TEXT]
        suites["nnapi-harness"].append(case)
    for result in run.results():
        suites[result.target].append(_case(result))
    properties = {target.name: _properties(target) for target in run.info.targets}
    root = Element("testsuites", name="nnapi-harness")
    root.extend([_suite(name, cases, properties.get(name, {})) for name, cases in suites.items()])
    for key in ("tests", "failures", "errors"):
        root.set(key, str(sum(int(suite.attrib[key]) for suite in root)))
    indent(root, space="")
    # Characters that XML cannot hold in any form are spelled as escapes.
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(root, "unicode"))
    write_atomically((out or run.path) / JUNIT, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode())


def explain(result: Result) -> str:
    """All that a result says about why it is not a plain pass."""
    lines = [f"{result.outcome}: {result.message}" if result.message else result.outcome, result.reason]
    if worst := result.worst:
        lines.append(f"output {worst.output} at {list(worst.index)}: expected {worst.expected}, got {worst.actual}")
    facts = {
        "first wrong node" if result.outcome is Outcome.MISMATCH else "fails at": None
        if result.wrong_parts
        else result.culprit,
        "wrong parts": describe_parts(result.wrong_parts),
        "CTS's limits": {True: "within", False: "beyond", None: ""}[result.within_cts],
        "on the CPU": ", ".join(map(str, result.cpu_nodes)),
        "only after": result.after,
        "evidence": result.evidence,
    }
    lines += [f"{name}: {value}" for name, value in facts.items() if value]
    return "\n".join(line[:MAX_TEXT] for line in lines if line)


def _problems(run: Run) -> list[str]:
    unfinished = [] if run.complete else ["The run has not finished."]
    return [*run.info.problems, *(run.info.stopped or unfinished)]


def _case(result: Result) -> Element:
    # Jenkins splits a class name into package and class at its last dot.
    classname = ".".join(part.replace(".", "_") for part in (result.target, result.family))
    seconds = ((result.compile_ms or 0) + (result.invoke_ms or 0)) / 1000
    case = Element("testcase", classname=classname, name=result.case, time=f"{seconds:.3f}")
    text = explain(result)
    if status := _status(result):
        kind = result.outcome if result.verdict in (Verdict.EXPECTED, Verdict.UNEXPECTED) else result.verdict
        # GitLab shows the element's text and Jenkins its message.
        SubElement(case, status, type=kind, message=f"{result.verdict} {text.splitlines()[0]}").text = text
    elif result.verdict is not Verdict.EXPECTED:
        SubElement(case, "system-out").text = f"{result.verdict} {text}"
    return case


def _status(result: Result) -> _Status | None:
    if result.red:
        return _Status.ERROR if result.outcome is Outcome.INVALID else _Status.FAILURE
    return None if result.outcome is Outcome.PASS else _Status.SKIPPED


def _properties(target: Target) -> dict[str, str]:
    device = target.device
    properties = {"kind": device.kind, "model": device.model, "fingerprint": device.fingerprint}
    drivers = {f"driver {accelerator.name}": accelerator.version for accelerator in device.accelerators}
    return properties | {"runtime": device.runtime} | drivers


def _suite(name: str, cases: list[Element], properties: dict[str, str]) -> Element:
    counts = Counter(child.tag for case in cases for child in case)
    suite = Element("testsuite", name=name, tests=str(len(cases)))
    for key, status in (("failures", _Status.FAILURE), ("errors", _Status.ERROR), ("skipped", _Status.SKIPPED)):
        suite.set(key, str(counts[status]))
    suite.set("time", f"{sum(float(case.get('time', 0)) for case in cases):.3f}")
    if known := [Element("property", name=key, value=value) for key, value in properties.items() if value]:
        SubElement(suite, "properties").extend(known)
    suite.extend(cases)
    return suite

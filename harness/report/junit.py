"""junit.xml, as Jenkins and GitLab read it: a suite for each target, and a class for each family on it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.execute.folder import Run
from harness.files import writing_atomically
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.record import Target
from harness.scratch import ScratchSorter

JUNIT = "junit.xml"
MAX_TEXT = 10_000

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Status(StrEnum):
    FAILURE = "failure"
    ERROR = "error"
    SKIPPED = "skipped"


@dataclass
class _Suite:
    position: int
    properties: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    seconds: float = 0

    def add(self, case: Element) -> None:
        self.counts.update(("tests", *(child.tag for child in case)))
        self.seconds += float(case.get("time", 0))


def write_junit(run: Run, out: Path | None = None) -> None:
    """The cases wait on disk, since a suite's counts come first and the results of targets are interleaved."""
    properties = {target.name: _properties(target) for target in run.info.targets}
    suites: dict[str, _Suite] = {}
    lines = ScratchSorter[int, bytes]()
    for name, case in _cases(run):
        if name not in suites:
            suites[name] = _Suite(len(suites), properties.get(name, {}))
        suites[name].add(case)
        lines.add(suites[name].position, _serialize(case) + b"\n")
    with writing_atomically((out or run.path) / JUNIT) as file:
        totals = sum((suite.counts for suite in suites.values()), Counter[str]())
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(_opening(Element("testsuites", _counts("nnapi-harness", totals))))
        for (name, suite), (_, own) in zip(suites.items(), groupby(lines, itemgetter(0)), strict=True):
            _write_suite(file, name, suite, (line for _, line in own))
        file.write(b"</testsuites>\n")


def explain(result: Result) -> str:
    """All that a result says about why it is not a plain pass."""
    lines = [f"{result.outcome}: {result.message}" if result.message else result.outcome, result.reason]
    if worst := result.worst:
        lines.append(f"output {worst.output} at {list(worst.index)}: expected {worst.expected}, got {worst.actual}")
    facts = {
        "first wrong node": result.culprit,
        "on the CPU": ", ".join(map(str, result.cpu_nodes)),
        "only after": result.after,
        "evidence": result.evidence,
    }
    lines += [f"{name}: {value}" for name, value in facts.items() if value and name not in result.message]
    return "\n".join(line[:MAX_TEXT] for line in lines if line)


def _cases(run: Run) -> Iterator[tuple[str, Element]]:
    for number, problem in enumerate(_problems(run), 1):
        case = Element("testcase", classname="nnapi-harness", name=f"problem {number}: {problem[:200]}")
        SubElement(case, _Status.ERROR, type="run", message=problem[:MAX_TEXT]).text = problem[:MAX_TEXT]
        yield "nnapi-harness", case
    for result in run.results():
        yield result.target, _case(result)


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


def _write_suite(out: IO[bytes], name: str, suite: _Suite, cases: Iterable[bytes]) -> None:
    attributes = _counts(name, suite.counts)
    attributes |= {"skipped": str(suite.counts[_Status.SKIPPED]), "time": f"{suite.seconds:.3f}"}
    out.write(_opening(Element("testsuite", attributes)))
    properties = Element("properties")
    properties.extend([Element("property", name=key, value=value) for key, value in suite.properties.items() if value])
    if len(properties):
        out.write(_serialize(properties) + b"\n")
    out.writelines(cases)
    out.write(b"</testsuite>\n")


def _counts(name: str, counts: Counter[str]) -> dict[str, str]:
    numbers = {"tests": counts["tests"], "failures": counts[_Status.FAILURE], "errors": counts[_Status.ERROR]}
    return {"name": name} | {key: str(number) for key, number in numbers.items()}


def _opening(empty: Element) -> bytes:
    return _serialize(empty).removesuffix(b" />") + b">\n"


def _serialize(element: Element) -> bytes:
    """Characters that XML cannot hold in any form are spelled as escapes."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(element, "unicode")).encode()

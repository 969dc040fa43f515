"""A lab's folder, made without a device."""

from datetime import date, timedelta

from harness.analysis.results import Finding
from harness.graph.patterns import parse_pattern
from harness.judge.outcome import Verdict
from tests.lists.runs import result, save_run, target


def save_night(lab, day, outcomes, build="build/1", **fields):
    """`outcomes` gives each case's attempts. Day 1 is 2025-01-01."""
    name, on = str(date(2024, 12, 31) + timedelta(day)), target(fingerprint=build)
    results = [result(case, attempts, on) for case, attempts in outcomes.items()]
    return save_run(lab / name, results, [on], **{"started": f"{name}T02:00:00+00:00", "cases": len(results)} | fields)


def save_accepted(lab, day, outcomes, cause="", driver=None):
    """A night in which the lists accept every failure. Each night has a driver of its own, unless one is given."""
    on, listed = target(driver=driver or f"{day}.0"), {"red": False, "verdict": Verdict.EXPECTED}
    results = [result(case, text, on, cause=cause * (text != "pass"), **listed) for case, text in outcomes.items()]
    name = f"2025-01-{day:02}"
    return save_run(lab / name, results, [on], started=f"{name}T02:00:00+00:00", cases=len(results))


def finding(pattern, *cases, **fields):
    return Finding.of(parse_pattern(pattern), target="phone/npu", failing=len(cases), cases=cases, **fields)

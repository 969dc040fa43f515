"""A lab's folder, made without a device."""

from datetime import date, timedelta

from tests.lists.runs import result, save_run, target


def save_night(lab, day, outcomes, build="build/1", **fields):
    """`outcomes` gives each case's attempts. Day 1 is 2025-01-01."""
    name, on = str(date(2024, 12, 31) + timedelta(day)), target(fingerprint=build)
    results = [result(case, attempts, on) for case, attempts in outcomes.items()]
    return save_run(lab / name, results, [on], **{"started": f"{name}T02:00:00+00:00", "cases": len(results)} | fields)

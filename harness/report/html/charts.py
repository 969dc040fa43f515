"""Each target's figures over time, as small line charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness.report.digest import TargetStats
from harness.report.history import PastRun

WIDTH, HEIGHT = 1000, 100

_MEASURES: dict[str, tuple[Callable[[TargetStats], float | None], str]] = {
    "Unexpected": (lambda figures: figures.red, ""),
    "Fully delegated": (lambda figures: 100 * figures.accelerated / figures.cases, "%"),
    "Nodes delegated": (lambda figures: 100 * figures.delegated / figures.nodes if figures.nodes else None, "%"),
    "Accepted failures": (lambda figures: figures.accepted, ""),
    "Median run": (lambda figures: figures.invoke_ms, " ms"),
    "Median compile": (lambda figures: figures.compile_ms, " ms"),
}


@dataclass(frozen=True, slots=True)
class Chart:
    """One measure of one target over a series of runs."""

    title: str
    now: str
    span: str
    line: str
    last: str
    """SVG paths."""


@dataclass(frozen=True, slots=True)
class Trend:
    """All the charts of one target."""

    target: str
    kind: str
    charts: list[Chart]
    updates: str
    """An SVG path with a stroke at each new build or driver."""


def trends(nights: Sequence[PastRun]) -> list[Trend]:
    kinds = {target: figures.kind for night in nights for target, figures in night.targets.items()}
    xs = [round(WIDTH * index / max(1, len(nights) - 1)) for index in range(len(nights))]
    return [_trend(target, kind, nights, xs) for target, kind in sorted(kinds.items())]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    """It never rounds up to 100%."""
    return f"{min(round(100 * share, 1), 100 if share >= 1 else 99.9):g}%"


def _trend(target: str, kind: str, nights: Sequence[PastRun], xs: list[int]) -> Trend:
    """A target that did not finish leaves a gap: fewer failures in half the cases would look like good news."""
    series = [night.targets.get(target) for night in nights]
    whole = [figures if figures and figures.cases and figures.whole else None for figures in series]
    charts = [
        _chart(title, [measure(figures) if figures else None for figures in whole], unit, xs)
        for title, (measure, unit) in _MEASURES.items()
    ]
    builds = [(x, (figures.build, figures.driver)) for x, figures in zip(xs, series, strict=True) if figures]
    updates = (f"M{x} 0V{HEIGHT}" for (_, old), (x, new) in pairwise(builds) if old != new)
    return Trend(target, kind, charts, "".join(updates))


def _chart(title: str, values: list[float | None], unit: str, xs: list[int]) -> Chart:
    known = [value for value in values if value is not None]
    if not known:
        return Chart(title, "no data", "", "", "")
    top = 100 if unit == "%" else max(known) or 1
    path, last = [], ""
    for x, value in zip(xs, values, strict=True):
        point = "" if value is None else f"{x} {round(HEIGHT * (1 - value / top))}"
        if point:
            path.append(f"L{point}" if last else f"M{point}h0")
        last = point
    now = "no data" if values[-1] is None else number(values[-1]) + unit
    low, high = number(min(known)), number(max(known))
    span = f"always {low}" if low == high else f"{low} to {high}"
    return Chart(title, now, span + unit, "".join(path), last and f"M{last}h0")

"""What the page shows of a user's model: every node, the error along the model, and why nodes stayed on the CPU."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from harness.explain.reasons import FOLLOWERS, NEVER_PLACED
from harness.judge.details import ModelDetails, NodeDetails
from harness.judge.outcome import UNBOUNDED, Outcome, Result
from harness.report.html.graph import Drawing
from harness.report.overview import Overview

MAX_MODELS = 200
MAX_NODES = 30_000
"""Of all models together."""
_LOWEST_BAR = 8
"""Percent of the chart's height, so that the smallest error still differs from none."""


@dataclass(frozen=True, slots=True)
class ErrorChart:
    """A bar for each node, on a logarithmic scale."""

    heights: list[int]
    """Percent. Zero is no error, or a node that did not run alone."""
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class ModelView:
    """One model on one target."""

    result: Result
    details: ModelDetails
    drawing: Drawing | None
    """None if the page has no room for its nodes."""

    @property
    def wrong(self) -> list[NodeDetails]:
        return [node for node in self.details.nodes if node.wrong]

    @property
    def delegated(self) -> int:
        return sum(node.delegated for node in self.details.nodes)

    @property
    def on_cpu(self) -> int:
        return sum(map(self.drawing.on_cpu, self.details.nodes)) if self.drawing else 0

    @property
    def reasons(self) -> list[tuple[tuple[str, str], list[NodeDetails]]]:
        """Nodes by reason and remedy: wrong nodes first, then the commonest, and last what follows from others."""
        groups = defaultdict(list)
        for node in self.details.nodes:
            if node.reason:
                groups[node.reason, node.remedy].append(node)
        return sorted(
            groups.items(), key=lambda group: (not group[1][0].wrong, group[0][0] in FOLLOWERS, -len(group[1]))
        )

    @property
    def chart(self) -> ErrorChart | None:
        """None if no node has an error."""
        errors = [node.error or 0 for node in self.details.nodes]
        if not any(error > 0 for error in errors):
            return None
        bounded = [error for error in errors if 0 < error < UNBOUNDED] or [UNBOUNDED]
        low, high = min(bounded), max(bounded)

        def height(error: float) -> int:
            share = 1 if error >= high else (math.log(error) - math.log(low)) / (math.log(high) - math.log(low))
            return round(_LOWEST_BAR + (100 - _LOWEST_BAR) * share)

        return ErrorChart([height(error) if error > 0 else 0 for error in errors], low, high)


def collect_models(overview: Overview) -> dict[int, ModelView]:
    """By position in results.jsonl, the most urgent first."""
    found = [(position, result) for position, result in enumerate(overview.results) if result.details]
    found.sort(key=lambda entry: (not entry[1].outcome.faulty, not entry[1].red, entry[1].outcome is Outcome.PASS))
    views, nodes_left = {}, MAX_NODES
    for position, result in found[:MAX_MODELS]:
        if details := overview.run.details(result):
            for node in details.nodes:
                node.reason = "" if node.reason == NEVER_PLACED else node.reason
            drawing = Drawing(details.nodes, result) if len(details.nodes) <= nodes_left else None
            nodes_left -= len(details.nodes) if drawing else 0
            views[position] = ModelView(result, details, drawing)
    return views

"""What `inspect` finds in a model."""

from pathlib import Path

import msgspec

from harness.graph.elementwise import Stop, elementwise_stops
from harness.graph.loading import load_model
from harness.graph.matching import Occurrence, locate
from harness.graph.patterns import parse_pattern
from harness.graph.summary import ModelSummary, check_spelling, summarize


class Inspection(msgspec.Struct, omit_defaults=True):
    """The answers about one model. What was not asked for is None."""

    summary: ModelSummary | None = None
    matches: list[Occurrence] | None = None
    elementwise: list[Stop] | None = None


def inspect_model(path: Path, match: str | None, elementwise: bool, nodes: bool) -> Inspection:
    pattern = None if match is None else parse_pattern(match, "--match")
    model, found = load_model(path), Inspection()
    if nodes or not (pattern or elementwise):
        found.summary = summarize(model)
    if pattern:
        check_spelling(pattern, model, "--match")
        found.matches = locate(pattern, model)
    if elementwise:
        found.elementwise = elementwise_stops(model, path)
    return found

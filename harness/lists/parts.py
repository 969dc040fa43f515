"""Combines, sorts and describes the wrong parts of a model."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harness.judge.outcome import UNBOUNDED, Judgement, Outcome, WrongPart
from harness.text import first_few


def with_every_mismatch(shown: Judgement, attempts: Sequence[Judgement]) -> Judgement:
    """The attempt that a result shows, with the largest error and the wrong parts of all the attempts.

    The verdict looks at every attempt, so `update` and `compare` must see them all too.
    """
    mismatches = [attempt for attempt in attempts if attempt.outcome is Outcome.MISMATCH]
    if not mismatches or len(attempts) == 1:
        return shown
    return replace(
        shown,
        error=max((each.error for each in mismatches if each.error is not None), default=None),
        wrong_parts=worst_parts(mismatches),
        within_cts=False if any(each.within_cts is False for each in mismatches) else mismatches[0].within_cts,
    )


def worst_parts(attempts: Iterable[Judgement]) -> tuple[WrongPart, ...]:
    """Each part that is wrong in any attempt, with its largest error, in the model's order."""
    parts = sorted((part for attempt in attempts for part in attempt.wrong_parts), key=lambda part: part.error)
    worst = {part.key: part for part in parts}
    return tuple(worst[key] for key in sorted(worst, key=part_order))


def part_order(key: str) -> list[float]:
    """Sorts the keys of parts by their nodes, and the whole model last."""
    return [math.inf] if key == "whole" else [int(index) for index in key.split("+")]


def describe_parts(parts: Sequence[WrongPart], limit: int | None = None) -> str:
    """As in `ADD #3 (error 9), the whole model (error 40)`. A limit keeps those with the largest errors."""
    if limit and len(parts) > limit:
        parts = sorted(parts, key=lambda part: -part.error)
    return first_few([f"{part} (error {error_text(part.error)})" for part in parts], limit or len(parts))


def error_text(error: float) -> str:
    """An error's size, for a message."""
    if error >= UNBOUNDED:
        return "unbounded"
    return f"{error:.0f}" if error >= 100 else f"{error:.3g}"

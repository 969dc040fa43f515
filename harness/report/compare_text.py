"""A comparison for the terminal: a screenful, however many cases changed."""

from collections import Counter
from collections.abc import Iterator

from harness.grouping import grouped
from harness.lists.parts import error_text
from harness.report.compare import Comparison, Identity, TargetComparison
from harness.report.differences import RIGHT, Aspect, Change, Direction
from harness.text import at_most, counted

EXAMPLES = 3
FAMILIES = 6
CAUSES = 5
"""Of one kind of change. The others are shown together."""

_TITLES = {
    Aspect.DELEGATION: ("more nodes on the CPU", "fewer nodes on the CPU"),
    Aspect.PART: ("a wrong part has a larger error", "a wrong part has a smaller error"),
    Aspect.WEAK: ("now weak", "no longer weak"),
    Aspect.ERROR: ("larger error", "smaller error"),
    Aspect.INVOKE: ("slower to run (ms)", "quicker to run (ms)"),
    Aspect.COMPILE: ("slower to compile (ms)", "quicker to compile (ms)"),
}


def comparison_lines(comparison: Comparison, *, everything: bool = False) -> Iterator[str]:
    for number, target in enumerate(comparison.targets):
        if number:
            yield ""
        yield from _target(target, None if everything else EXAMPLES)
    for side, names in (("old", comparison.only_old), ("new", comparison.only_new)):
        if names:
            yield from ("", f"Only in the {side} run: {', '.join(names)}")
    for note in comparison.notes:
        yield from ("", note)


def _target(comparison: TargetComparison, limit: int | None) -> Iterator[str]:
    yield f"old: {_identity(comparison.old)}"
    yield f"new: {_identity(comparison.new)}"
    counts = (comparison.compared, len(comparison.only_old), len(comparison.only_new))
    yield "Cases: {} in both runs, {} only in the old, {} only in the new".format(*counts)
    for aspect, (old, new) in comparison.median_ms.items():
        yield f"Median time to {aspect.removesuffix('_ms')}: {_value(old)} -> {_value(new)} ms"
    yield ""
    groups = grouped(comparison.changes, _heading)
    for (direction, aspect, title), group in sorted(groups.items(), key=lambda entry: _urgency(*entry[0][:2])):
        if aspect is Aspect.BIAS:
            yield f"{direction.capitalize()}: {title}"
            continue
        for about, changes in _by_cause(group, None if limit is None else CAUSES):
            yield ": ".join(filter(None, (direction.capitalize(), title, about)))
            examples = [
                _example(change, with_outcomes=not title) for change in sorted(changes, key=_size, reverse=True)
            ]
            yield from at_most(examples, limit or len(examples), " (--all shows them)", "    ")
    if not groups:
        yield "No changes." if comparison.compared else "No case is in both runs."


def _heading(change: Change) -> tuple[Direction, Aspect, str]:
    return (change.support, Aspect.OUTCOME, "") if change.support else (change.direction, change.aspect, _title(change))


def _by_cause(changes: list[Change], limit: int | None) -> Iterator[tuple[str, list[Change]]]:
    """The largest causes, each with its heading, and then the other changes by family."""
    cases = Counter(cause for cause, _ in {(change.cause, change.case): None for change in changes} if cause)
    named = dict(cases.most_common(limit))
    for cause, count in named.items():
        yield f"{cause} ({counted(count, 'case')})", [change for change in changes if change.cause == cause]
    if rest := [change for change in changes if change.cause not in named]:
        yield ("others: " if named else "") + _tally(rest), rest


def _tally(changes: list[Change]) -> str:
    families = Counter[str]()
    for change in changes:
        families[change.family] += change.cases
    named = [f"{family} {count}" for family, count in families.most_common(FAMILIES)]
    if len(families) > FAMILIES:
        named.append(f"{len(families) - FAMILIES} more families")
    return f"{families.total()} ({', '.join(named)})"


def _identity(identity: Identity) -> str:
    facts = {
        "": ", ".join(filter(None, (identity.kind, identity.model))),
        "API ": identity.api,
        "build ": identity.fingerprint,
        "driver ": identity.driver,
        "TFLite ": identity.runtime,
    }
    return f"{identity.target} ({', '.join(f'{name}{value}' for name, value in facts.items() if value)})"


def _urgency(direction: Direction, aspect: Aspect) -> tuple[int, int]:
    return list(Direction).index(direction), list(Aspect).index(aspect)


def _size(change: Change) -> float:
    old, new = (0 if isinstance(value, str) else value for value in (change.old, change.new))
    return abs(new - old)


def _title(change: Change) -> str:
    if change.aspect is Aspect.OUTCOME:
        return f"{change.old} -> {change.new}"
    if change.aspect is Aspect.BIAS:
        where = f"{counted(change.cases, 'case')} ({change.case})"
        return f"the steady bias went from {change.old:+.2f} to {change.new:+.2f} step in {where}"
    if RIGHT in (change.old, change.new):
        return "a part is newly wrong" if change.old == RIGHT else "a part is no longer wrong"
    return _TITLES[change.aspect][change.direction is Direction.BETTER]


def _example(change: Change, with_outcomes: bool) -> str:
    if change.aspect in (Aspect.OUTCOME, Aspect.WEAK) and not with_outcomes:
        return change.case
    subject = f"{change.case}, median of {change.cases}" if change.cases > 1 else change.case
    if change.part:
        subject += f", {change.part}"
    unit = " on the CPU" if change.aspect is Aspect.DELEGATION and with_outcomes else ""
    return f"{subject}: {_value(change.old)} -> {_value(change.new)}{unit}"


def _value(value: str | float) -> str:
    return value if isinstance(value, str) else error_text(value)

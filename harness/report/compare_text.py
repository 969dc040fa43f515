"""A comparison for the terminal: a screenful, however many cases changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from harness.lists.parts import error_text
from harness.report.compare import Comparison, Identity, TargetComparison
from harness.report.differences import RIGHT, Aspect, Change, Direction
from harness.text import counted

EXAMPLES = 3
FAMILIES = 6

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
    groups: dict[tuple[Direction, Aspect, str], list[Change]] = defaultdict(list)
    for change in comparison.changes:
        groups[change.direction, change.aspect, _title(change)].append(change)
    for (direction, aspect, title), group in sorted(groups.items(), key=lambda entry: _urgency(*entry[0][:2])):
        if aspect is Aspect.BIAS:
            yield f"{direction.capitalize()}: {title}"
            continue
        yield f"{direction.capitalize()}: {title}: {_tally(group)}"
        yield from (f"    {_example(change)}" for change in sorted(group, key=_size, reverse=True)[:limit])
        if limit is not None and len(group) > limit:
            yield f"    and {len(group) - limit} more (--all shows them)"
    if not groups:
        yield "No changes." if comparison.compared else "No case is in both runs."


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


def _example(change: Change) -> str:
    if change.aspect in (Aspect.OUTCOME, Aspect.WEAK):
        return change.case
    subject = f"{change.case}, median of {change.cases}" if change.cases > 1 else change.case
    if change.part:
        subject += f", {change.part}"
    return f"{subject}: {_value(change.old)} -> {_value(change.new)}"


def _value(value: str | float) -> str:
    return value if isinstance(value, str) else error_text(value)

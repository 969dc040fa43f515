"""Learns few and general rules that cover the nodes that an accelerator declined, and none that it took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from harness.graph.outline import Description
from harness.graph.patterns import ANY_OP, Condition, PatternNode, Relation, Value
from harness.grouping import grouped
from harness.lists.case_graph import DYNAMIC, accepts

MAIN_TYPES = ("float32", "int8", "uint8")
MIN_NODES = 8
"""An operator that was not probed gets a rule only if this many different nodes of it were seen."""

_BROAD = 50
"""Evidence on this many operators says something about every operator."""
_MIN_OPS = 12
"""A rule for any operator rests on at least this many."""
_OF_ANY_OPERATOR = ("dtype", "output_dtype", "second_dtype", "hybrid", "per_channel")
_LIMITS = ("max_rank", "longest_axis", "longest_side")
_MIN_LIMITED = 3
"""A limit for any operator rests on this many that are taken below it."""
_OPS_FOR_AN_EXCEPTION = 10
_USUAL = (
    *("dtype", "stride", "dilation", "broadcast", "hybrid", "per_channel", "max_rank", "constant_weights"),
    *("constant_settings", "constant_bias", "groups", "output_dtype", "second_dtype", "rank", "min_rank"),
)
"""What drivers and delegates usually decide by, the likeliest first."""
_IGNORED = ("model_input", "model_output", "readers", "version")
_OTHER_CHOICE, _OTHER_NUMBER, _MORE = 0.8, 0.5, 0.8
"""A rule's worth is the nodes that it covers, times these for each unusual condition and for each further one."""
_MIN_FOR_UNUSUAL = 3
_MAX_CONDITIONS = 4
_BEAM = 6


@dataclass
class Placements:
    """The different nodes that one accelerator was asked about."""

    taken: set[Description] = field(default_factory=set)
    declined: set[Description] = field(default_factory=set)
    probed: set[str] = field(default_factory=set)
    """The operators whose doubtful points were tried on the device."""

    def update(self, other: Placements) -> None:
        self.taken |= other.taken
        self.declined |= other.declined
        self.probed |= other.probed

    @property
    def is_broad(self) -> bool:
        return len({node[0] for side in (self.taken, self.declined) for node in side}) >= _BROAD


def value_of(node: Description, attribute: str) -> Value | None:
    _, names, values = node
    return values[names.index(attribute)] if attribute in names else None


def by_operator(nodes: Iterable[Description]) -> defaultdict[str, list[Description]]:
    return grouped(nodes, lambda node: node[0])


def learn_rules(seen: Placements, wanted: Set[Description], *, min_nodes: int = MIN_NODES) -> list[PatternNode]:
    """Rules for the `wanted` nodes. A node is left out where the evidence is too thin, or contradicts itself."""
    left = {node for node in wanted if not value_of(node, DYNAMIC)}
    rules = [PatternNode("0", (ANY_OP,), (_is(DYNAMIC, True),))] if len(left) < len(wanted) else []
    for rule in _for_any_operator(seen) if left else ():
        if covered := {node for node in left if accepts(rule, node)}:
            rules.append(rule)
            left -= covered
    taken, declined = by_operator(seen.taken), by_operator(seen.declined)
    for op, nodes in sorted(by_operator(left).items()):
        if op in seen.probed or len(taken[op]) + len(declined[op]) >= min_nodes:
            rules += (PatternNode("0", (op,), each) for each in _for_operator(nodes, declined[op], taken[op]))
    return rules


def joined(rules: Iterable[PatternNode]) -> list[PatternNode]:
    """Joins the rules that differ only in their operators, or only in their type."""
    by_conditions: dict[tuple[Condition, ...], set[str]] = defaultdict(set)
    for rule in rules:
        for each in by_type(rule):
            by_conditions[each.conditions].update(each.ops)
    types: dict[tuple[tuple[str, ...], tuple[Condition, ...]], list[Value]] = defaultdict(list)
    for conditions, names in by_conditions.items():
        blank = tuple(_is("dtype") if _names_types(each) else each for each in conditions)
        ops = (ANY_OP,) if ANY_OP in names else tuple(sorted(names))
        types[ops, blank] += (each.values[0] for each in conditions if _names_types(each))
    return [
        PatternNode("0", ops, _with_types(blank, sorted(values, key=str))) for (ops, blank), values in types.items()
    ]


def by_type(rule: PatternNode) -> list[PatternNode]:
    """A rule for each of the types that this one names."""
    named = [each for each in rule.conditions if _names_types(each)]
    if len(named) != 1:
        return [rule]
    return [PatternNode("0", rule.ops, _with_types(rule.conditions, [value])) for value in named[0].values]


def _names_types(condition: Condition) -> bool:
    return condition.attribute == "dtype" and condition.relation is Relation.IS


def _with_types(conditions: tuple[Condition, ...], types: list[Value]) -> tuple[Condition, ...]:
    return tuple(_is("dtype", *types) if _names_types(each) else each for each in conditions)


def _is(attribute: str, *values: Value) -> Condition:
    return Condition(attribute, Relation.IS, values)


def _for_any_operator(seen: Placements) -> Iterator[PatternNode]:
    rules = [PatternNode("0", (ANY_OP,), (each,)) for each in (_never_taken(seen) if seen.is_broad else ())]
    of_types = [rule for rule in rules if rule.conditions[0].attribute == "dtype"]
    return iter(dict.fromkeys([*of_types, *_limits(seen), *rules]))


def _never_taken(seen: Placements) -> Iterator[Condition]:
    """Values with which nothing was taken, and many operators were declined."""
    for name in _OF_ANY_OPERATOR:
        taken = {value_of(node, name) for node in seen.taken}
        ops = defaultdict(set)
        for node in seen.declined:
            ops[value_of(node, name)].add(node[0])
        for value in sorted(filter(None, ops.keys() - taken), key=str):
            if len(ops[value]) >= _MIN_OPS or not seen.taken:
                yield _is(name, value)


def _limits(seen: Placements) -> Iterator[PatternNode]:
    """Bounds above which operators are declined that are otherwise taken. A limit on a size is often a power of two.

    The delegate rewrites some operators into others of another shape, so a few may be taken above the bound.
    """
    kinds = {(node[0], value_of(node, "dtype")) for node in seen.taken}
    usual = [node for node in seen.declined if (node[0], value_of(node, "dtype")) in kinds]
    for name in _LIMITS:
        taken, declined, choices = dict(_sorted_by(name, seen.taken)), _sorted_by(name, usual), []
        for exceptions, highest in enumerate(sorted(taken.values(), reverse=True)):
            above = [(op, value) for op, value in declined if value > highest >= taken.get(op, 0)]
            if len(dict(above)) >= max(_MIN_LIMITED, _OPS_FOR_AN_EXCEPTION * exceptions):
                choices.append((above, highest, sorted(dict(above)) if exceptions else [ANY_OP]))
        if choices:
            ((_, lowest), *_), highest, ops = max(choices, key=lambda choice: len(choice[0]))
            power = 1 << (lowest - 1).bit_length() - 1
            limit = Condition(name, Relation.AT_LEAST, (power + 1 if power >= highest else lowest,))
            yield from (PatternNode("0", (op,), (limit,)) for op in ops)


def _sorted_by(name: str, nodes: Iterable[Description]) -> list[tuple[str, int]]:
    """Each node's operator and its value of this attribute, the lowest first."""
    values = ((node[0], value) for node in nodes if isinstance(value := value_of(node, name), int))
    return sorted(values, key=lambda each: each[1])


def _for_operator(
    wanted: list[Description], declined: list[Description], taken: list[Description]
) -> Iterator[tuple[Condition, ...]]:
    """Declines in one type say nothing of a main type that was never tried."""
    wanted_types, taken_types = ({value_of(node, "dtype") for node in nodes} for nodes in (wanted, taken))
    if not taken and (None in wanted_types or {value_of(node, "dtype") for node in declined}.issuperset(MAIN_TYPES)):
        yield ()
        return
    yield from ((_is("dtype", each),) for each in sorted(filter(None, wanted_types - taken_types), key=str))
    if wanted := [node for node in wanted if value_of(node, "dtype") in taken_types]:
        yield from separate(wanted, taken, declined)


class _Choice(NamedTuple):
    """Conditions, a bit for each node that meets them all, and what their plainness is worth."""

    conditions: tuple[Condition, ...]
    nodes: int
    weight: float


def separate(
    wanted: Iterable[Description],
    others: Iterable[Description],
    also: Iterable[Description] = (),
    usual_only: bool = False,
) -> Iterator[tuple[Condition, ...]]:
    """Sets of conditions that `wanted` nodes meet and no `others` do. Of equal ones, that which more of `also` meet."""
    groups = [list(wanted), list(others), list(also)]
    left = (1 << len(groups[0])) - 1
    excluded = ((1 << len(groups[1])) - 1) << len(groups[0])
    singles = list(_single_conditions([node for group in groups for node in group], left))
    singles = [single for single in singles if single.weight > _OTHER_NUMBER or not usual_only]
    while left and (best := _best(singles, left, excluded)):
        yield best.conditions
        left &= ~best.nodes


def _single_conditions(nodes: list[Description], wanted: int) -> Iterator[_Choice]:
    """Those that some wanted node meets, the likeliest first."""
    holders: dict[str, dict[Value, int]] = defaultdict(lambda: defaultdict(int))
    for position, (_, names, values) in enumerate(nodes):
        bit = 1 << position
        for name, value in zip(names, values, strict=True):
            holders[name][value] |= bit
    for name in dict.fromkeys([*_USUAL, *sorted(holders.keys() - _IGNORED)]):
        own = {each for value, bits in holders[name].items() if bits & wanted for each in _members(value)}
        numbers = sorted(each for each in own if isinstance(each, int | float) and not isinstance(each, bool))
        numbers = numbers[:: len(numbers) // 32 + 1]
        weight = 1.0 if name in _USUAL else _OTHER_NUMBER if numbers and name != "axis" else _OTHER_CHOICE
        conditions = [
            Condition(name, each, (number,)) for each in (Relation.AT_LEAST, Relation.AT_MOST) for number in numbers
        ]
        if weight > _OTHER_NUMBER or len(own) == 1:
            conditions += (_is(name, value) for value in sorted(own, key=str))
        for condition in conditions:
            accepted = (bits for value, bits in holders[name].items() if condition.accepts(value))
            yield _Choice((condition,), reduce(or_, accepted, 0), weight)


def _members(value: Value) -> Iterable[Value]:
    return value if isinstance(value, frozenset) else (value,)


def _best(singles: list[_Choice], wanted: int, excluded: int) -> _Choice | None:
    """A beam search that adds one condition at a time."""

    def worth(choice: _Choice) -> tuple[float, int]:
        return (choice.nodes & wanted).bit_count() * choice.weight, choice.nodes.bit_count()

    def promise(choice: _Choice) -> float:
        right = (choice.nodes & wanted).bit_count()
        return choice.weight * right * right / (right + (choice.nodes & excluded).bit_count())

    found: list[_Choice] = []
    choices = singles = [single for single in singles if single.nodes & wanted]
    for _ in range(_MAX_CONDITIONS):
        pure = (choice for choice in choices if not choice.nodes & excluded)
        found += (
            each for each in pure if each.weight >= _MORE or (each.nodes & ~excluded).bit_count() >= _MIN_FOR_UNUSUAL
        )
        ranked = sorted((choice for choice in choices if choice.nodes & excluded), key=promise, reverse=True)
        beam = list({choice.nodes: choice for choice in reversed(ranked)}.values())[: -_BEAM - 1 : -1]
        choices = [
            _Choice(choice.conditions + single.conditions, nodes, choice.weight * single.weight * _MORE)
            for choice in beam
            for single in singles
            if (nodes := choice.nodes & single.nodes) & wanted and nodes & excluded != choice.nodes & excluded
        ]
    return max(found, key=worth, default=None)

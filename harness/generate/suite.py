"""Lists the built-in suite, and builds the cases that a family's name, a label or a pattern selects."""

import struct
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from harness.cases.case import Case, Recipe
from harness.cases.wildcard import matches
from harness.errors import InputError
from harness.generate.builder import Builder
from harness.generate.labels import MAX_LENGTH, Label, parse_label
from harness.generate.random_graphs import refuse_newer_version
from harness.generate.registry import (
    SHUFFLED,
    Definition,
    all_families,
    builtin_families,
    definition_of,
    definitions_of,
)
from harness.graph.model import Array, Tensor


def builtin_labels() -> list[str]:
    return _labels(builtin_families().values())


def build(label: str) -> Case:
    """The case, inputs included, is a pure function of the label."""
    return _build(label)[0]


def recipe(label: str) -> Recipe:
    """For a label that is known to be valid, in its one spelling."""
    return Recipe(label, partial(build, label), label)


def recipes(text: str) -> list[Recipe]:
    """The cases that a family's name, a label or a pattern with `*` stands for."""
    return [recipe(label) for label in _select(text.strip())]


def is_aosp(label: str) -> bool:
    """Whether the label has the parameters of one of AOSP's zip tests, so that TensorFlow can build it too."""
    return definition_of(parse_label(label)).aosp


def drawn_constants(label: str) -> dict[str, Array]:
    """What was drawn for an AOSP label's constants, by TensorFlow's names and in its layouts."""
    return _build(label)[1].named


def _build(text: str) -> tuple[Case, Builder]:
    label = parse_label(text)
    definition, arguments = _checked(label)
    shuffled = arguments.pop(SHUFFLED, False)
    g = Builder(str(label))
    try:
        outputs = definition.function(g, **arguments)
        return g.case([outputs] if isinstance(outputs, Tensor) else outputs, shuffled), g
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError, struct.error) as error:
        raise InputError(f"{label}: its parameters do not fit together ({error}). Check them.") from error


def _checked(label: Label) -> tuple[Definition, dict[str, Any]]:
    refuse_newer_version(label)
    definition = definition_of(label)
    return definition, definition.arguments(label)


def _select(text: str) -> Sequence[str]:
    if "*" in text and len(text) <= MAX_LENGTH:
        return _matching(text)
    if "/" in text or "=" in text:
        label = parse_label(text)
        _checked(label)
        return [str(label)]
    definitions = definitions_of(text)
    if labels := _labels([definitions]):
        return labels
    raise InputError(
        f"{text}: this family has no labels of its own. Give a label with {', '.join(definitions[0].keys)}."
    )


def _matching(pattern: str) -> list[str]:
    name, slash, _ = pattern.partition("/")
    one_family = slash and "*" not in name
    labels = _labels([definitions_of(name)] if one_family else all_families().values())
    if found := [label for label in labels if matches(pattern, label)]:
        return found
    example = f"Labels look like {labels[0]}" if labels else "Give a whole label."
    raise InputError(f"{pattern}: no label of the suite matches. A pattern covers the whole label. {example}")


def _labels(families: Iterable[list[Definition]]) -> list[str]:
    return [label for definitions in families for definition in definitions for label in definition.labels]

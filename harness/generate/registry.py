"""The `@family` decorator, and the families that it has recorded."""

import difflib
import importlib
import inspect
import itertools
import pkgutil
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

import msgspec

from harness.errors import InputError
from harness.generate import families
from harness.generate.labels import FAMILY_NAME, Label, join_label, spell, spell_value
from harness.generate.pairs import cover_pairs, with_new_pairs
from harness.graph.model import DType, Tensor

ENTRY_POINTS = "nnapi_harness.families"
SHUFFLED = "shuffled"
"""A parameter of every family: True gives the tensors their indices in a drawn order."""

Grid = dict[str, Sequence[Any]]
Row = dict[str, Any]
"""The parameters of one label."""
Function = TypeVar("Function", bound=Callable[..., Tensor | Sequence[Tensor]])


class Each(list[Any]):
    """Marks a list of values in `@family`: the pairs of the other parameters are repeated for each of these values."""


@dataclass
class Definition:
    """One function that builds a family's cases. A family may have several; a label's keys choose between them."""

    family: str
    function: Callable[..., Tensor | Sequence[Tensor]]
    grids: list[Grid] = field(default_factory=list)
    rows: Callable[[], Iterable[Row]] = tuple
    """Gives the parameters of further labels, which follow those of the grids."""

    @property
    def builtin(self) -> bool:
        return self.function.__module__.startswith("harness.")

    @property
    def aosp(self) -> bool:
        """Whether it takes the parameters of one of AOSP's zip tests."""
        return self.function.__module__.startswith("harness.generate.families.aosp_")

    @cached_property
    def keys(self) -> dict[str, bool]:
        """Each parameter, and whether a label must give it."""
        _, *parameters = inspect.signature(self.function).parameters.values()
        return {parameter.name: parameter.default is parameter.empty for parameter in parameters} | {SHUFFLED: False}

    @cached_property
    def labels(self) -> list[str]:
        spelled = [row for grid in self.grids for row in _spelled_rows(grid)]
        # AOSP's grids test little that the operators' own families do not, so one label for each pair is enough.
        from_grids = [join_label(self.family, row) for row in (with_new_pairs(spelled) if self.aosp else spelled)]
        return list(dict.fromkeys([*from_grids, *(str(Label(self.family, row)) for row in self.rows())]))

    def wrong_keys(self, keys: Iterable[str]) -> tuple[list[str], list[str]]:
        """The keys that are unknown, and those that are missing."""
        unknown = [key for key in keys if key not in self.keys]
        return unknown, [key for key, required in self.keys.items() if required and key not in keys]

    def arguments(self, label: Label) -> dict[str, Any]:
        """The label's values, checked against the function's annotations."""
        arguments = {}
        for key, value in label.parameters.items():
            hint = self._hints.get(key, Any)
            try:
                arguments[key] = msgspec.convert(value, hint)
                if hint is not DType or arguments[key] in (self._examples(key) or DType):
                    continue
                fact = "this family has no such type"
            except msgspec.ValidationError as error:
                fact = str(error).replace("`", "").replace("$", key)
            examples = ", ".join(map(spell_value, self._examples(key)[:6]))
            advice = f"Use a value such as {examples}." if examples else "Correct the value."
            raise InputError(f"{label}: {spell(key, value)} does not fit ({fact}). {advice}")
        return arguments

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True) | {SHUFFLED: bool}

    def _examples(self, key: str) -> list[Any]:
        values = [value for grid in self.grids for value in grid.get(key, ())]
        return [value for index, value in enumerate(values) if value not in values[:index]]


_families: dict[str, list[Definition]] = {}


def family(name: str = "", /, **grid: Sequence[Any]) -> Callable[[Function], Function]:
    """Makes a family of a function that takes a Builder and parameters, and returns the graph's outputs.

    The family's labels cover every pair of the values given here, for each `dtype`. Stack the decorator for values
    that do not go together. With no values, the family has no labels of its own, but builds any that it is given.
    """

    def record(function: Function) -> Function:
        definition = _registered(name or function.__name__, function)
        if grid:
            if not definition.builtin:
                _check_grid(definition, grid)
            definition.grids.insert(0, grid)
        return function

    return record


def listed_family(name: str, rows: Callable[[], Iterable[Row]]) -> Callable[[Function], Function]:
    """Like `family`, for labels that are listed one by one. `rows` is not called until they are needed."""

    def record(function: Function) -> Function:
        _registered(name, function).rows = rows
        return function

    return record


def _registered(name: str, function: Callable[..., Tensor | Sequence[Tensor]]) -> Definition:
    new = Definition(name, function)
    if not FAMILY_NAME.fullmatch(name):
        raise InputError(f"'{name}' cannot name a family. Use lower-case letters, digits and underscores.")
    if not new.builtin and name in builtin_families():
        raise InputError(f"{function.__module__}: '{name}' is a built-in family. Give yours another name.")
    definitions = _families.setdefault(name, [])
    for definition in definitions:
        if definition.function is function:
            return definition
        if not new.builtin and definition.keys == new.keys:
            raise InputError(
                f"{function.__module__}: {definition.function.__module__} has a family '{name}'. Rename one."
            )
    definitions.append(new)
    return new


def _check_grid(definition: Definition, grid: Grid) -> None:
    subject = f"{definition.function.__module__}: family '{definition.family}'"
    unknown, missing = definition.wrong_keys(grid)
    if unknown or missing:
        raise InputError(f"{subject} {_describe(unknown, missing)}. Give @family the function's own parameters.")
    for key, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"{subject} has no list of values for '{key}'. Write {key}=[VALUE, ...].")


def _spelled_rows(grid: Grid) -> Iterator[list[str]]:
    keys = sorted(grid)
    spelled = {key: ["" if key == SHUFFLED and not value else spell(key, value) for value in grid[key]] for key in keys}
    # A driver has a kernel for each type, so each type gets every pair.
    whole = [key for key in keys if key == "dtype" or isinstance(grid[key], Each)]
    for turn, fixed in enumerate(itertools.product(*(spelled[key] for key in whole))):
        columns = list((spelled | {key: [text] for key, text in zip(whole, fixed, strict=True)}).values())
        for row in cover_pairs([len(column) for column in columns], turn):
            yield [text for column, index in zip(columns, row, strict=True) if (text := column[index])]


@cache
def builtin_families() -> dict[str, list[Definition]]:
    for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)
    importlib.import_module("harness.generate.random_graphs")
    # Sorting keeps the suite's order the same whichever module was imported first.
    builtin = sorted(name for name, definitions in _families.items() if definitions[0].builtin)
    return {name: sorted(_families[name], key=lambda definition: definition.function.__module__) for name in builtin}


def all_families() -> dict[str, list[Definition]]:
    builtin = builtin_families()
    _load_plugins()
    return dict(sorted((_families | builtin).items()))


@cache
def _load_plugins() -> None:
    from importlib.metadata import entry_points  # Slow to import and to scan, and most runs need no plugin.

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{entry.value}: these families do not load ({error!r}). Fix or uninstall them."
            ) from error


def definitions_of(name: str) -> list[Definition]:
    definitions = builtin_families().get(name) or all_families().get(name)
    if not definitions:
        close = difflib.get_close_matches(name[:100].lower(), all_families(), 3)
        advice = f"Did you mean {' or '.join(close)}?" if close else "docs/coverage.md lists the families."
        raise InputError(f"there is no family '{name[:100]}'. {advice}")
    return definitions


def definition_of(label: Label) -> Definition:
    try:
        definitions = definitions_of(label.family)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    definition = min(definitions, key=lambda definition: sum(map(len, definition.wrong_keys(label.parameters))))
    unknown, missing = definition.wrong_keys(label.parameters)
    if unknown or missing:
        example = (
            f"A whole label is {definition.labels[0]}"
            if definition.labels
            else f"Its keys are {', '.join(definition.keys)}."
        )
        raise InputError(f"{label}: the label {_describe(unknown, missing)}. {example}")
    return definition


def _describe(unknown: list[str], missing: list[str]) -> str:
    facts = (("has the unknown key", unknown), ("lacks", missing))
    return " and ".join(f"{fact} {', '.join(map(repr, keys))}" for fact, keys in facts if keys)

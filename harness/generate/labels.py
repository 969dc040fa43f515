"""The label grammar: `<family>/<family>_key=value,...`, with sorted keys and Python's spellings without spaces."""

import ast
import itertools
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from harness.errors import InputError
from harness.graph.model import DType

MAX_LENGTH = 1000
MAX_NESTING = 4
MAX_NUMBER = 2**31

FAMILY_NAME = re.compile(r"[a-z][a-z0-9_]*")
_WORD = re.compile(r"[A-Za-z0-9_.+-]*")
_STRAY = re.compile(r"""[^A-Za-z0-9_.+\-=,'"\[\]() ]""")
_BEFORE_KEY = re.compile(r"(?<=[^,]),(?=\w+=)")
_FORM = "Write a label as FAMILY/FAMILY_key=value,key=value."
_VALUES = "Use a number below 2**31, True, False, None, 'TEXT', a type such as tf.float32, or a [list] of those."


@dataclass(frozen=True, slots=True)
class Label:
    """A parsed label. `str` gives its one spelling."""

    family: str
    parameters: Mapping[str, Any]
    """Lists are tuples, and types are DType."""

    def __str__(self) -> str:
        return join_label(self.family, [spell(key, self.parameters[key]) for key in sorted(self.parameters)])


def join_label(family: str, spelled: list[str]) -> str:
    return f"{family}/{family}_{','.join(spelled)}" if spelled else f"{family}/{family}"


def spell(key: str, value: object) -> str:
    text = spell_value(value)
    # TensorFlow's generator keeps these as tuples, and all other sequences as lists.
    return f"{key}=({text[1:-1]})" if key.endswith("_pair") and _is_pair(value) else f"{key}={text}"


def spell_value(value: object) -> str:
    if isinstance(value, DType):
        return f"tf.{value}"
    if isinstance(value, tuple | list):
        return f"[{','.join(map(spell_value, value))}]"
    return repr(value)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def parse_label(text: str) -> Label:
    """Also takes keys in any order, spaces, and text whose quotes a shell has eaten. `str` gives the one spelling."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{text[:60]}...: a label has at most {MAX_LENGTH} characters. Check that this is one.")
    family, _, name = text.strip().partition("/")
    if not FAMILY_NAME.fullmatch(family) or not (name == family or name.startswith(family + "_")):
        raise InputError(f"{text}: not a label. {_FORM}")
    try:
        return Label(family, _parameters(name[len(family) + 1 :]))
    except ValueError as error:
        raise InputError(f"{text}: {error}") from None


def _parameters(text: str) -> dict[str, Any]:
    if stray := _STRAY.search(text):
        raise ValueError(f"{stray[0]!r} cannot be part of a label. {_FORM}")
    parameters = {}
    for key, value in itertools.chain.from_iterable(map(_pairs, _BEFORE_KEY.split(text))):
        if key in parameters:
            raise ValueError(f"'{key}' is given twice. Remove one.")
        parameters[key] = value
    return parameters


@lru_cache(maxsize=4096)
def _pairs(text: str) -> list[tuple[str, Any]]:
    """The keys and values in a part of a label. Most labels share their parts."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of such text as `1or`, which is refused below.
            call = ast.parse(f"_({text})", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"its parameters cannot be read. {_FORM}") from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
        raise ValueError(f"each parameter needs a key and a value. {_FORM}")
    return [(str(keyword.arg), _value(keyword.value, str(keyword.arg), 0)) for keyword in call.keywords]


def _value(node: ast.expr, key: str, depth: int) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            if depth == MAX_NESTING:
                raise ValueError(f"'{key}' nests lists more than {MAX_NESTING} deep. Check its brackets.")
            return tuple(_value(item, key, depth + 1) for item in items)
        case ast.Constant(None | bool() as value):
            return value
        case ast.Constant(int() | float() as number) if number < MAX_NUMBER:
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)) if number < MAX_NUMBER:
            return -number
        case ast.Attribute(ast.Name("tf"), name) | ast.Name(name) if name in DType._value2member_map_:
            return DType(name)
        case ast.Constant(str() as word) | ast.Name(word) if _WORD.fullmatch(word):
            return word
    raise ValueError(f"the value of '{key}' cannot be read. {_VALUES}")

"""Checks what a Python caller passes, which no command line has parsed."""

import os
from typing import TypeVar

import msgspec

from harness.errors import InputError

T = TypeVar("T")


def checked(value: object, kind: type[T], name: str) -> T:
    """`value` as a `kind`. A path may stand for a string, a list for a tuple, and an enum's value for its member."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_plain), kind)
    except (msgspec.ValidationError, TypeError) as error:
        fact = str(error).replace("`$.", "`").replace("`array`", "`list`")
        raise InputError(f"{name}: {fact}. docs/python.md says what it takes.") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"it cannot hold a {type(value).__name__}")

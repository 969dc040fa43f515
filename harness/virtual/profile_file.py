"""Reading a profile that a person wrote."""

import difflib
import math
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from harness.errors import InputError
from harness.files import decode_text, read_bytes
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.profile import ANY_OPERATION, Defect, Effect, Profile

MAX_PROFILE_BYTES = 1 << 20
MAX_SECONDS = 86400

_SHIPPED = Path(__file__).parent / "profiles"
_AMOUNTS = {Effect.SCALE: "the factor", Effect.OFFSET: "what to add", Effect.DELAY: "in seconds"}
_MOST_CHOICES_TO_LIST = 12


def load_profile(source: str | Path | None) -> Profile:
    """A shipped profile by its name, or a TOML file. None is the device without defects."""
    if source is None:
        return Profile()
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = shipped.get(str(source), Path(source))
    if re.fullmatch(r"[\w-]*", str(source)) and not path.is_file():
        hint = _suggestion(str(source), shipped)
        raise InputError(f"virtual:{source}: no shipped profile has that name. {hint} Or give a TOML file's path.")
    return parse_profile(decode_text(read_bytes(path, MAX_PROFILE_BYTES), path), str(path))


def parse_profile(text: str, subject: str) -> Profile:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject}: not valid TOML: {error}. Correct the file.") from None
    _check_spelling(table, inspect.type_info(Profile), subject, "")
    try:
        profile = msgspec.convert(table, Profile)
    except msgspec.ValidationError as error:
        fact = re.sub(r"defect\[(\d+)\]", lambda found: f"defect {int(found[1]) + 1}", str(error).replace("$.", ""))
        raise InputError(f"{subject}: {fact}. See docs/virtual-device.md for the keys and their values.") from None
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", profile.name):
        raise InputError(f"{subject}: {profile.name!r} cannot name a device. Use up to 40 letters, digits, _, . or -.")
    for number, defect in enumerate(profile.defects, 1):
        _check_operations(defect, f"{subject}: defect {number}")
        _check_amount(defect, f"{subject}: defect {number}")
    return profile


def _suggestion(word: str, choices: Collection[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    listed = len(choices) <= _MOST_CHOICES_TO_LIST
    close = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=0.6 if listed else 0.4)
    rest = f"Use one of {', '.join(choices)}." if listed else "docs/virtual-device.md lists them."
    return f"Did you mean '{by_lower_case[close[0]]}'? {rest}" if close else rest


def _choose(word: object, choices: Collection[str], subject: str, what: str) -> None:
    if str(word) not in choices:
        raise InputError(f"{subject}: {word!r} is not {what}. {_suggestion(str(word), choices)}")


def _check_spelling(value: Any, expected: inspect.Type, subject: str, key: str) -> None:
    """Unknown keys and values, for which msgspec's own message would suggest nothing."""
    match expected, value:
        case inspect.StructType(fields=fields), dict():
            types = {field.encode_name: field.type for field in fields}
            for name, item in value.items():
                _choose(name, types, subject, f"a key of {key or 'a profile'}")
                _check_spelling(item, types[name], subject, name)
        case inspect.VarTupleType(item_type=item_type), list():
            for number, item in enumerate(value, 1):
                _check_spelling(item, item_type, f"{subject}: {key} {number}" if key == "defect" else subject, key)
        case inspect.VarTupleType(), dict() if key == "defect":
            raise InputError(f"{subject}: defect is not a list. Start each one with [[defect]], in double brackets.")
        case inspect.UnionType(types=(first, _)), _:
            _check_spelling(value, first, subject, key)
        case inspect.EnumType(cls=members), _:
            _choose(value, [member.value for member in members], subject, f"a value of {key}")
        case inspect.LiteralType(values=values), _:
            _choose(value, list(map(str, values)), subject, f"a value of {key}")


def _check_operations(defect: Defect, subject: str) -> None:
    definitions = {definition.name: definition for definition in DEFINITIONS.values()}
    for name in defect.ops:
        _choose(name, {*definitions, ANY_OPERATION}, subject, "an NNAPI operation")
    last = definitions.get(defect.ops[-1])
    if last and defect.when.stride is not None and not last.strides:
        raise InputError(f"{subject}: {last.name} has no stride, so the defect would never strike. Remove `stride`.")
    if last and defect.when.broadcast and not last.broadcasts:
        raise InputError(f"{subject}: {last.name} never broadcasts, so the defect would never strike. Remove that key.")
    if defect.effect is Effect.UNSUPPORTED and defect.when.cached is not None:
        raise InputError(f"{subject}: support is decided before the cache is read. Remove `cached`.")


def _check_amount(defect: Defect, subject: str) -> None:
    effect, amount = defect.effect, defect.amount
    if amount is None:
        if effect in _AMOUNTS:
            raise InputError(f"{subject}: {effect} needs an amount. Add `amount` ({_AMOUNTS[effect]}).")
    elif effect in (Effect.DELAY, Effect.DEAD_OBJECT):
        if not 0 <= amount <= MAX_SECONDS:
            raise InputError(f"{subject}: the amount is {amount}. Give from 0 to {MAX_SECONDS} seconds.")
    elif not math.isfinite(amount):
        raise InputError(f"{subject}: the amount is {amount}. Give a finite number, or use the effect nan.")

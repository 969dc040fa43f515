"""Reading a profile that a person wrote."""

import difflib
import math
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from harness.errors import InputError
from harness.files import decode_text, read_bytes
from harness.virtual.kernels import DEFINITIONS
from harness.virtual.profile import (
    AMOUNTS,
    ANY_OPERATION,
    COMPILE_EFFECTS,
    EFFECTS_OF_BOTH_STAGES,
    Accelerator,
    Defect,
    Effect,
    Profile,
    PythonFile,
    Stage,
)

MAX_PROFILE_BYTES = 1 << 20
MAX_PYTHON_BYTES = 16 << 20
MAX_SECONDS = 86400
MAX_IMPORT_SECONDS = 120

_SHIPPED = Path(__file__).parent / "profiles"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_LISTS_OF_TABLES = ("defect", "accelerator")
_MOST_CHOICES_TO_LIST = 12
_BY_NAME = {definition.name: definition for definition in DEFINITIONS.values()}


def load_profile(source: str | Path | None) -> Profile:
    """A shipped profile by its name, or a TOML file. None is the device without defects."""
    if source is None:
        return Profile()
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}
    path = shipped.get(str(source), Path(source))
    if re.fullmatch(r"[\w-]*", str(source)) and not path.is_file():
        hint = _suggestion(str(source), shipped)
        raise InputError(f"virtual:{source}: no shipped profile has that name. {hint} Or give a TOML file's path.")
    return parse_profile(decode_text(read_bytes(path, MAX_PROFILE_BYTES), path), str(path), path.parent)


def parse_profile(text: str, subject: str, folder: Path = Path()) -> Profile:
    """Reads a profile's text. The paths of Python defects are relative to `folder`."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject}: not valid TOML: {error}. Correct the file.") from None
    _check_spelling(table, inspect.type_info(Profile), subject, "")
    try:
        profile = msgspec.convert(table, Profile)
    except msgspec.ValidationError as error:
        fact = re.sub(r"\[(\d+)\]", lambda found: f" {int(found[1]) + 1}", str(error).replace("$.", ""))
        raise InputError(f"{subject}: {fact}. See docs/virtual-device.md for the keys and their values.") from None
    _check_name(profile.name, subject, "a device")
    _check_accelerators(profile, subject)
    defects = [
        _completed(defect, table["defect"][index], profile, f"{subject}: defect {index + 1}", folder)
        for index, defect in enumerate(profile.defects)
    ]
    profile = msgspec.structs.replace(profile, defects=tuple(defects))
    if any(defect.file for defect in defects):
        _check_imports(profile, subject)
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
            types = {field.encode_name: field.type for field in fields if field.name != "file"}
            for name, item in value.items():
                _choose(name, types, subject, f"a key of {key or 'a profile'}")
                _check_spelling(item, types[name], subject, name)
        case inspect.VarTupleType(item_type=item_type), list():
            for number, item in enumerate(value, 1):
                place = f"{subject}: {key} {number}" if key in _LISTS_OF_TABLES else subject
                _check_spelling(item, item_type, place, key)
        case inspect.VarTupleType(), dict() if key in _LISTS_OF_TABLES:
            raise InputError(f"{subject}: {key} is not a list. Start each one with [[{key}]], in double brackets.")
        case inspect.UnionType(types=(first, _)), _:
            _check_spelling(value, first, subject, key)
        case inspect.EnumType(cls=members), _:
            _choose(value, [member.value for member in members], subject, f"a value of {key}")
        case inspect.LiteralType(values=values), _:
            _choose(value, list(map(str, values)), subject, f"a value of {key}")


def _check_name(name: str, subject: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{subject}: {name!r} cannot name {what}. Use up to 40 letters, digits, _, . or -.")


def _check_accelerators(profile: Profile, subject: str) -> None:
    taken = {Accelerator.REFERENCE.value, "auto"}
    for number, accelerator in enumerate(profile.listed_accelerators or (), 1):
        place = f"{subject}: accelerator {number}"
        _check_name(accelerator.name, place, "an accelerator")
        if accelerator.name in taken:
            raise InputError(f"{place}: the name {accelerator.name!r} is taken. Choose another.")
        taken.add(accelerator.name)
        for support in accelerator.supports:
            _check_operation_names(support.ops, place)


def _completed(defect: Defect, keys: Collection[str], profile: Profile, subject: str, folder: Path) -> Defect:
    """Checks a defect, of which the file gave `keys`, and fills in its accelerators and its Python file."""
    _check_keys(defect, keys, subject)
    _check_operations(defect, subject)
    _check_amount(defect, subject)
    names = [accelerator.name for accelerator in profile.accelerators]
    if "accelerators" in keys:
        for name in defect.accelerators:
            _choose(name, names, subject, "one of the accelerators")
    elif len(names) > 1:
        defect = msgspec.structs.replace(defect, accelerators=tuple(names[:-1]))
    if defect.python is not None:
        defect = msgspec.structs.replace(defect, file=_read_python(defect, subject, folder))
    return defect


def _check_keys(defect: Defect, keys: Collection[str], subject: str) -> None:
    if defect.python is not None:
        for key in ("ops", "effect"):
            if key in keys:
                raise InputError(f"{subject}: `python` stands in place of `ops` and `effect`. Remove `{key}`.")
        return
    if defect.effect is None:
        raise InputError(f"{subject}: it has no effect. Add `ops` and `effect`, or `python`.")
    if "ops" not in keys and defect.effect is not Effect.COMPILE_DELAY:
        raise InputError(f'{subject}: it names no operation. Add `ops`; ["*"] is any operation.')
    own_stage = Stage.COMPILE if defect.effect in COMPILE_EFFECTS else Stage.EXECUTE
    if defect.stage not in (None, own_stage) and defect.effect not in EFFECTS_OF_BOTH_STAGES:
        raise InputError(f"{subject}: {defect.effect} always acts at the {own_stage} stage. Remove `stage`.")


def _read_python(defect: Defect, subject: str, folder: Path) -> PythonFile:
    name = (defect.python or "").rpartition(":")[0].strip()
    if not name or "\0" in name or not defect.function_name.isidentifier():
        raise InputError(f'{subject}: {defect.python!r} does not name a function. Write python = "FILE.py:FUNCTION".')
    path = (folder / os.path.expanduser(name)).absolute()  # noqa: PTH111
    try:
        source = decode_text(read_bytes(path, MAX_PYTHON_BYTES), path)
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    return PythonFile(str(path), source, str(Path.cwd()))


def _check_imports(profile: Profile, subject: str) -> None:
    """Imports the Python defects in a process of their own, so that their code never runs in the caller's."""
    try:
        check = subprocess.run(
            [sys.executable, "-m", "harness.virtual.python_defects"],
            input=msgspec.json.encode(profile),
            cwd=Path(__file__).parents[2],
            capture_output=True,
            timeout=MAX_IMPORT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        fact = f"its Python defects took over {MAX_IMPORT_SECONDS} s to import"
        raise InputError(f"{subject}: {fact}. Check the code outside their functions.") from None
    if check.returncode:
        last_line = check.stderr.decode(errors="replace").strip().rpartition("\n")[2].strip()
        ended = f"importing its Python defects ended the process with status {check.returncode}. Correct them."
        raise InputError(f"{subject}: {last_line or ended}")


def _check_operation_names(names: Collection[str], subject: str) -> None:
    for name in names:
        _choose(name, {*_BY_NAME, ANY_OPERATION}, subject, "an NNAPI operation")


def _check_operations(defect: Defect, subject: str) -> None:
    _check_operation_names(defect.ops, subject)
    last = _BY_NAME.get(defect.ops[-1])
    if last and defect.when.stride is not None and not last.strides:
        raise InputError(f"{subject}: {last.name} has no stride, so the defect would never happen. Remove `stride`.")
    if last and defect.when.broadcast and not last.broadcasts:
        raise InputError(f"{subject}: {last.name} never broadcasts, so the defect would never happen. Remove that key.")
    if defect.effect is Effect.UNSUPPORTED and defect.when.cached is not None:
        raise InputError(f"{subject}: support is decided before the cache is read. Remove `cached`.")


def _check_amount(defect: Defect, subject: str) -> None:
    effect, amount = defect.effect, defect.amount
    if amount is None:
        if effect in AMOUNTS:
            raise InputError(f"{subject}: {effect} needs an amount. Add `amount` ({AMOUNTS[effect]}).")
    elif effect in (Effect.DELAY, Effect.COMPILE_DELAY, Effect.DEAD_OBJECT):
        if not 0 <= amount <= MAX_SECONDS:
            raise InputError(f"{subject}: the amount is {amount}. Give from 0 to {MAX_SECONDS} seconds.")
    elif not math.isfinite(amount):
        raise InputError(f"{subject}: the amount is {amount}. Give a finite number, or use the effect nan.")

"""Commands for the user to copy."""

import shlex
from pathlib import PurePath

from harness.judge.outcome import Result
from harness.judge.record import Backend, Delegate, Policy, RunInfo, Target, Tolerance

PROGRAM = "nnapi-harness"


def target_options(target: Target, spec: str = "") -> list[str]:
    """`spec` picks one of the twins that are one target."""
    backend = target.backend
    is_nnapi = backend.delegate is Delegate.NNAPI
    choice = ["--accelerator", backend.accelerator] if is_nnapi else ["--delegate", backend.delegate]
    return ["--device", spec or target.device.spec, *choice, *backend_options(backend)]


def backend_options(backend: Backend) -> list[str]:
    """All but the choice of accelerator or delegate."""
    words = ["--fp16"] * backend.fp16 + ["--compilation-cache"] * backend.compilation_cache
    if backend.max_partitions:
        words += ["--max-partitions", str(backend.max_partitions)]
    if backend.preference:
        words += ["--preference", backend.preference]
    if backend.timeout != Backend().timeout:
        words += ["--timeout", f"{backend.timeout:g}"]
    return words


def repeat_command(info: RunInfo, result: Result) -> str:
    """Runs that one case again, from the run's working directory."""
    target = next(target for target in info.targets if target.name == result.target)
    devices = info.night.devices if info.night else []
    spec = next((device.spec for device in devices if device.id == result.device), "")
    return case_command(info, result, target_options(target, spec))


def case_command(info: RunInfo, result: Result, where: list[str]) -> str:
    """`where` holds the options that say what to run it on."""
    selection, labels = info.selection, list(filter(None, (result.after, result.case)))
    if result.origin:
        alone = not result.after and PurePath(result.origin).name == result.case
        words = [result.origin, *(word for label in labels if not alone for word in ("--only", label))]
        words += ["--include-disabled"] * selection.include_disabled
        words += ["--seed", str(selection.seed)] if selection.seed and result.seeded else []
        words += [
            w for name, sizes in selection.shapes.items() for w in ("--shape", f"{name}={','.join(map(str, sizes))}")
        ]
    else:
        words = labels
    words += where
    if info.policy.tolerance is not Tolerance.DEFAULT:
        words += ["--tolerance", info.policy.tolerance]
    if info.runtime:
        words += ["--runtime", info.runtime]
    if len(set(result.attempts)) > 1 and not result.after:
        words += ["--repeat", "20"]
    return f"{PROGRAM} run {' '.join(map(quote, words))}"


def folder_command(name: str, folder: object, info: RunInfo | None = None) -> str:
    """With `info`, the command also names the run's lists."""
    lists = ["--lists", info.policy.lists] if info and info.policy.lists != Policy().lists else []
    return f"{PROGRAM} {name} {' '.join(map(quote, [str(folder), *lists]))}"


def quote(word: str) -> str:
    """Labels are full of single quotes, which read better inside double ones."""
    if "'" in word and not any(character in word for character in '"$`\\!'):
        return f'"{word}"'
    return shlex.quote(word)

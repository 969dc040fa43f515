"""Commands for the user to copy."""

import shlex
import sys
from pathlib import PurePath

from harness.analysis.results import Finding
from harness.cases.kind import CaseKind
from harness.judge.outcome import Result
from harness.judge.record import RunInfo, Target
from harness.options import Backend, Policy, Selection, Tolerance

PROGRAM = "nnapi-harness"
FLAKE_REPEATS = 50
"""For a flake whose rate is not known."""


def target_options(target: Target, spec: str = "") -> list[str]:
    """`spec` picks one of the identical devices that are one target."""
    backend = target.backend
    if backend.delegate.traits.has_accelerators:
        choice = ["--accelerator", backend.accelerator]
    else:
        choice = ["--delegate", backend.delegate]
    for library in backend.delegate_libraries:
        choice += ["--delegate-library", library]
    for option in backend.delegate_options:
        choice += ["--delegate-option", option]
    return ["--device", spec or target.device.spec, *choice, *backend_options(backend)]


def backend_options(backend: Backend) -> list[str]:
    """All but the choice of accelerator or delegate."""
    words = ["--fp16"] if backend.fp16 else []
    if backend.compilation_cache:
        words.append("--compilation-cache")
    if backend.max_partitions:
        words += ["--max-partitions", str(backend.max_partitions)]
    if backend.preference:
        words += ["--preference", backend.preference]
    if backend.timeout != Backend().timeout:
        words += ["--timeout", f"{backend.timeout:g}"]
    return words


def repeat_command(info: RunInfo, result: Result, finding: Finding | None = None) -> str:
    """Runs that one case again, from the run's working directory. `finding` is the one that explains it."""
    target = next(target for target in info.targets if target.name == result.target)
    devices = info.night.devices if info.night else []
    spec = next((device.spec for device in devices if device.id == result.device), "")
    repeats = finding.flake.repeats if finding and finding.flake else None
    if result.only_in_company:
        return _company_command(info, target_options(target, spec))
    return case_command(info, result, target_options(target, spec), repeats)


def _company_command(info: RunInfo, where: list[str]) -> str:
    """A case that fails only beside others needs them all again."""
    selection = info.selection
    words = [*selection.inputs, *(["--smoke"] if selection.smoke else [])]
    if selection.random:
        words += ["--random", str(selection.random), "--seed", str(selection.seed)]
    words += [word for label in selection.only for word in ("--only", label)]
    return f"{PROGRAM} run {' '.join(map(quote, [*words, *where, '--jobs', str(info.policy.jobs or 4)]))}"


def case_command(info: RunInfo, result: Result, where: list[str], repeats: int | None = None) -> str:
    """`where` holds the options that say what to run it on."""
    words = [*_case_words(info.selection, result), *where]
    if info.policy.tolerance is not Tolerance.DEFAULT:
        words += ["--tolerance", info.policy.tolerance]
    if info.runtime:
        words += ["--runtime", info.runtime]
    if (repeats or len(set(result.attempts)) > 1) and not result.after:
        words += ["--repeat", str(repeats or FLAKE_REPEATS)]
    return f"{PROGRAM} run {' '.join(map(quote, words))}"


def _case_words(selection: Selection, result: Result) -> list[str]:
    labels = list(filter(None, (result.after, result.case)))
    # Older runs give no origin for a model in the working directory.
    origin = result.origin or (result.case if result.kind is CaseKind.MODEL else "")
    if not origin:
        return labels
    only = [word for label in labels for word in ("--only", label)]
    if selection.failed_from and not selection.inputs:  # That run's seed and shapes are in force.
        return ["--failed-from", selection.failed_from, *only]
    if selection.shapes:  # A shape may be for another of the inputs, and is refused without it.
        words = [*selection.inputs, *only]
    elif not result.after and PurePath(origin).name == result.case:
        words = [origin]
    else:
        words = [origin, *only]
    if selection.include_disabled:
        words.append("--include-disabled")
    if selection.seed and result.seeded:
        words += ["--seed", str(selection.seed)]
    for name, sizes in selection.shapes.items():
        words += ["--shape", f"{name}={','.join(map(str, sizes))}"]
    return words


def folder_command(name: str, folder: object, info: RunInfo | None = None) -> str:
    """With `info`, the command also names the run's lists."""
    lists = ["--lists", info.policy.lists] if info and info.policy.lists != Policy().lists else []
    return f"{PROGRAM} {name} {' '.join(map(quote, [str(folder), *lists]))}"


def quote(word: str) -> str:
    """Labels are full of single quotes, which read better inside double ones. cmd.exe knows no others."""
    if sys.platform == "win32":
        suits_double = shlex.quote(word) != word and not word.endswith("\\") and set(word).isdisjoint('"$`%!')
    else:
        suits_double = "'" in word and set(word).isdisjoint('"$`\\!')
    return f'"{word}"' if suits_double else shlex.quote(word)

"""`export`: from INPUTs and lists to a module's folder."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.arguments import checked
from harness.cases.case import Recipe
from harness.cases.output import open_folder
from harness.delegates import Delegate
from harness.devices.runtime import TFLITE
from harness.errors import InputError
from harness.execute.batches import prepare_case, prepare_cases
from harness.execute.preparing import preparing_workers
from harness.execute.selection import select
from harness.export import data, soong
from harness.export.allowances import allowance
from harness.export.causes import plan_excuses
from harness.export.names import by_suite, name_of
from harness.files import safe_name
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.prepared import Criteria, Prepared
from harness.judge.record import DeviceInfo, DeviceKind, RunInfo, Target
from harness.lists.entry import ListKind
from harness.lists.expectations import Expectations, vanished
from harness.options import AUTO, REFERENCE_ACCELERATOR, Backend, Policy, Selection
from harness.report.commands import backend_options, case_command
from harness.text import printable
from harness.workers.pool import Failure, Workers

MAX_ACCELERATORS = 32
RECEIPT = ".nnapi-harness-export"

_ANY = "-"
"""Stands for the device and the accelerator, which are not known until the module runs."""


class Exported(msgspec.Struct, kw_only=True):
    """What `export` wrote."""

    module: str
    out: str
    abis: list[str]
    tests: dict[str, str] = {}
    """Each test's label, by its name."""
    skipped: int = 0
    """Known failures on every accelerator."""
    invalid: dict[str, str] = {}
    """By label: why the host cannot judge a case that no list excuses. Its test fails."""
    data_bytes: int = 0
    lists_left_out: list[str] = []
    """The devices that have lists of their own, when none was chosen."""


def export(
    *inputs: str | Path | Selection,
    out: str | Path,
    module_name: str = soong.MODULE_NAME,
    accelerators: Sequence[str] = (),
    device_name: str = "",
    backend: Backend = Backend(),
    policy: Policy = Policy(),
    runtime: str | Path | None = None,
    advance: Callable[[int], object] = lambda total: None,
) -> Exported:
    """Writes the module, with the lists in `policy.lists` and those of `device_name` beneath it. No device is used.

    `advance` is called for each case, with the number of them all.
    """
    soong.check_module_name(module_name)
    accelerators = checked(accelerators, tuple[str, ...], "accelerators")
    backend, policy = checked(backend, Backend, "backend"), checked(policy, Policy, "policy")
    selection, lists, aar = Selection.of(inputs), Path(policy.lists), Path(runtime) if runtime else None
    device = DeviceInfo(spec=_ANY, kind=DeviceKind.PHONE, name=device_name)
    header = _header(module_name, lists, device, backend, accelerators)
    names = [*header.accelerators, *([] if header.only_named else [_ANY])]
    targets = tuple(Target(device, replace(backend, accelerator=name)) for name in names)
    info = RunInfo(started="", selection=selection, policy=policy, runtime=str(aar) if aar else None, targets=targets)
    recipes, libraries = by_suite(select(selection)), soong.libraries(aar)
    exported = Exported(module=module_name, out=str(out), abis=list(libraries))
    exported.lists_left_out = [] if device_name else _listed_devices(lists)
    readme = soong.render(
        "README.md",
        module_name,
        header=header,
        tests=f"{len(recipes):,}",
        tolerance=policy.tolerance,
        runtime=aar.name if aar else TFLITE,
    )
    copies = soong.sources() | {f"generated/{abi}/{path.name}": path for abi, path in libraries.items()}
    with preparing_workers(backend) as workers, open_folder(Path(out), RECEIPT) as folder:
        for name, text in {**soong.build_files(module_name, libraries), "README.md": readme}.items():
            folder.add(name, text.encode())
        for name, path in copies.items():
            shutil.copyfile(path, folder.path(name))
        index, cases = folder.path(data.INDEX), folder.path(data.CASES)
        folder.check()
        tests = _tests(recipes, header, info, workers)
        data.write_data(index, cases, header, _counted(tests, exported, partial(advance, len(recipes))))
        if exported.skipped == len(recipes):
            raise InputError("export: every case is a known failure, so the module would test nothing. Select more.")
        exported.data_bytes = cases.stat().st_size
    return exported


def _header(module_name: str, lists: Path, device: DeviceInfo, backend: Backend, given: Sequence[str]) -> data.Header:
    if backend.delegate is not Delegate.NNAPI or backend.compilation_cache:
        raise InputError("export: a module tests only NNAPI, with no compilation cache. Use run for the rest.")
    listed = _listed_devices(lists)
    if device.name and safe_name(device.name) not in listed:
        advice = f"Use one of: {', '.join(listed)}." if listed else "Check --lists, or drop --device-name."
        raise InputError(f"--device-name {device.name}: {lists} has no lists for it. {advice}")
    named = list(dict.fromkeys(given or ([] if backend.accelerator == AUTO else [backend.accelerator])))
    # A device that offers nothing has lost each accelerator that it has lists for. Those must be there, as in a run.
    required = named or [name for name in vanished(lists, device) if name != REFERENCE_ACCELERATOR]
    if len(required) > MAX_ACCELERATORS or not all(0 < len(name.encode(errors="replace")) < 256 for name in required):
        raise InputError(f"--accelerator: give at most {MAX_ACCELERATORS} names, each of 1 to 255 bytes.")
    for name in required if not backend.fp16 else ():
        home = lists / safe_name(device.name)
        if (home / safe_name(f"{name}+fp16")).exists() and not (home / safe_name(name)).exists():
            advice = f"If it needs fp16, export it separately, with --fp16 --accelerator {name}."
            logging.getLogger(__name__).warning("%s", printable(f"warning: {name} has only +fp16 lists. {advice}"))
    # A lab adds a suffix to the names of devices of one product that are not identical.
    product = device.name.partition("+")[0]
    return data.Header(backend, f"{soong.library_module(module_name)}.so", product, required, only_named=bool(named))


def _listed_devices(lists: Path) -> list[str]:
    return sorted({path.parents[1].name for kind in ListKind for path in lists.glob(f"*/*/{kind}")})


def _tests(
    recipes: Sequence[Recipe], header: data.Header, info: RunInfo, workers: Workers
) -> Iterator[data.ModuleTest]:
    criteria = Criteria(info.policy.tolerance, header.backend.fp16)
    expectations = [Expectations.load(Path(info.policy.lists), target) for target in info.targets]
    for recipe, result in prepare_cases(recipes, criteria, workers):
        if isinstance(result, Prepared) and result.whole.case.samples:
            # With no device to show which samples are the worst, it takes the first ones.
            first = prepare_case(result.whole.case, criteria, workers)
            result = first or Failure("TFLite's CPU cannot run its first samples")
        prepared = result if isinstance(result, Prepared) else None
        allowances = [allowance(recipe, prepared, each, header.backend.max_partitions) for each in expectations]
        excuses, cause_cuts = plan_excuses(prepared, [each.causes for each in allowances], criteria, workers)
        yield data.ModuleTest(
            name=name_of(recipe.label, recipe.kind),
            label=recipe.label,
            command=_command(recipe, prepared, info, header.accelerators if header.only_named else ()),
            problem=(result.message or "unknown") if isinstance(result, Failure) else "",
            prepared=None if all(each.skip for each in allowances) else prepared,
            allowances=allowances,
            excuses=excuses,
            cause_cuts=cause_cuts,
        )


def _counted(
    tests: Iterable[data.ModuleTest], exported: Exported, advance: Callable[[], object]
) -> Iterator[data.ModuleTest]:
    for test in tests:
        if other := exported.tests.get(test.name):
            raise InputError(f"{test.label}: its test would have the name of {other}'s. Rename one of them.")
        exported.tests[test.name] = test.label
        if all(each.skip for each in test.allowances):
            exported.skipped += 1
        elif test.problem:
            exported.invalid[test.label] = test.problem
        yield test
        advance()


def _command(recipe: Recipe, prepared: Prepared | None, info: RunInfo, accelerators: Sequence[str]) -> str:
    result = Result(
        case=recipe.label,
        target=info.targets[-1].name,
        origin="" if recipe.origin == recipe.label else recipe.origin,
        kind=recipe.kind,
        seeded=prepared is not None and prepared.whole.case.seeded,
        outcome=Outcome.MISMATCH,
        verdict=Verdict.UNEXPECTED,
        attempts=(),
    )
    choice = [word for name in accelerators for word in ("--accelerator", name)]
    return case_command(info, result, [*choice, *backend_options(info.targets[-1].backend)])

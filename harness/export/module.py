"""`export`: from INPUTs and lists to a module's folder."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.arguments import checked
from harness.cases.case import Recipe
from harness.devices.runtime import TFLITE
from harness.errors import InputError
from harness.execute.batches import Item, prepare_items, preparing_workers
from harness.execute.selection import select
from harness.export import data, soong
from harness.export.allowances import allowance
from harness.export.folder import open_folder
from harness.export.names import name_of, suite_of
from harness.files import safe_name
from harness.judge.outcome import Outcome, Result, Verdict
from harness.judge.prepared import Prepared, Rule
from harness.judge.record import (
    AUTO,
    REFERENCE_ACCELERATOR,
    Backend,
    Delegate,
    DeviceInfo,
    Policy,
    RunInfo,
    Selection,
    Target,
)
from harness.judge.workers import EVERY_CORE, Failure
from harness.lists.entry import Kind
from harness.lists.expectations import Expectations, vanished
from harness.report.commands import backend_options, case_command

MAX_DATA_BYTES = (1 << 31) - 1
"""A 32-bit runner can map no more."""
MAX_ACCELERATORS = 32

_ANY = "-"
"""Stands for the device and the accelerator, which are not known until the module runs."""


class Exported(msgspec.Struct, kw_only=True):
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
    device = DeviceInfo(spec=_ANY, kind="", name=device_name)
    header = _header(module_name, lists, device, backend, accelerators)
    targets = tuple(Target(device, replace(backend, accelerator=name)) for name in (*header.accelerators, _ANY))
    info = RunInfo(started="", selection=selection, policy=policy, runtime=str(aar) if aar else None, targets=targets)
    recipes, libraries = _by_suite(select(selection)), soong.libraries(aar)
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
    with preparing_workers(backend, EVERY_CORE) as workers, open_folder(Path(out)) as folder:
        for name, text in {**soong.build_files(module_name, libraries), "README.md": readme}.items():
            folder.path(name).write_bytes(text.encode())
        for name, path in copies.items():
            shutil.copyfile(path, folder.path(name))
        index, cases = folder.path(data.INDEX), folder.path(data.CASES)
        folder.check()
        items = prepare_items(recipes, Rule(policy.tolerance, backend.fp16), workers)
        entries = _write_cases(cases, items, header, info, exported, lambda: advance(len(recipes)))
        index.write_bytes(data.encode_index(header, entries))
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
    # A lab adds a suffix to the names of devices that are not twins.
    product = device.name.partition("+")[0]
    return data.Header(backend, f"{soong.library_module(module_name)}.so", product, required, only_named=bool(named))


def _listed_devices(lists: Path) -> list[str]:
    return sorted({path.parents[1].name for kind in Kind for path in lists.glob(f"*/*/{kind}")})


def _by_suite(recipes: list[Recipe]) -> list[Recipe]:
    """GoogleTest keeps a suite's tests together."""
    suites: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        suites.setdefault(suite_of(recipe.label), []).append(recipe)
    return [recipe for suite in suites.values() for recipe in suite]


def _write_cases(
    path: Path,
    items: Iterable[Item],
    header: data.Header,
    info: RunInfo,
    exported: Exported,
    advance: Callable[[], object],
) -> list[bytes]:
    """Counts them in `exported`, and returns their entries for the index."""
    expectations = [Expectations.load(Path(info.policy.lists), target) for target in info.targets]
    entries = []
    with path.open("wb") as file:
        for item in items:
            test = _describe(item, header, info, expectations)
            if (other := exported.tests.setdefault(test.name, item.label)) != item.label:
                raise InputError(f"{item.label}: its test would have the name of {other}'s. Rename one of them.")
            skipped = all(each.skip for each in test.allowances[: -1 if header.only_named else None])
            exported.skipped += skipped
            if test.problem and not skipped:
                exported.invalid[item.label] = test.problem
            entry, payload = data.encode_test(test, None if skipped else _prepared(item))
            entries.append(entry)
            exported.data_bytes += file.write(payload)
            if exported.data_bytes > MAX_DATA_BYTES:
                raise InputError("export: the cases are larger than the limit of 2 GiB. Split them among modules.")
            advance()
    if exported.skipped == len(entries):
        raise InputError("export: every case is a known failure, so the module would test nothing. Select more.")
    return entries


def _prepared(item: Item) -> Prepared | None:
    return item.prepared if isinstance(item.prepared, Prepared) else None


def _describe(item: Item, header: data.Header, info: RunInfo, expectations: list[Expectations]) -> data.Description:
    return data.Description(
        name=name_of(item.label),
        label=item.label,
        command=_command(item, info, header.accelerators if header.only_named else ()),
        problem=(item.prepared.message or "unknown") if isinstance(item.prepared, Failure) else "",
        allowances=[allowance(item.label, _prepared(item), each) for each in expectations],
    )


def _command(item: Item, info: RunInfo, accelerators: Sequence[str]) -> str:
    prepared = _prepared(item)
    result = Result(
        case=item.label,
        target=info.targets[-1].name,
        origin="" if item.origin == item.label else item.origin,
        seeded=bool(prepared and prepared.whole.case.seeded),
        outcome=Outcome.MISMATCH,
        verdict=Verdict.UNEXPECTED,
        attempts=(),
    )
    choice = [word for name in accelerators for word in ("--accelerator", name)]
    return case_command(info, result, [*choice, *backend_options(info.targets[-1].backend)])

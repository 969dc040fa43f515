"""What makes a device unfit for a run, each with its remedy."""

from collections.abc import Iterable, Mapping

from harness.devices.build import ABIS
from harness.devices.runner import Ready
from harness.devices.runtime import TFLITE
from harness.errors import InputError, LabError
from harness.judge.record import Accelerator
from harness.options import AUTO, REFERENCE_ACCELERATOR

FIRST_API_WITH_NNAPI = 27
FIRST_API_WITH_NAMES = 29
MIN_FREE_BYTES = 32 << 20
DEFAULT_PAGE_SIZE = 4096

HARMLESS_SETTINGS = {
    "debug.nn.cpuonly": ("", "0"),
    "debug.nn.enabled-devices": ("", ".*"),
    "debug.nn.partition": ("", "1", "2"),
}
"""Any other value moves work off the accelerator without a trace in the execution plan."""


def api_level(spec: str, properties: Mapping[str, str]) -> int:
    """0 where the device does not say."""
    text = properties.get("ro.build.version.sdk", "")
    api = int(text) if text.isdecimal() else 0
    if 0 < api < FIRST_API_WITH_NNAPI:
        raise LabError(f"{spec}: API {api} has no NNAPI. Use a device with Android 8.1 (API 27) or later.")
    return api


def abi(spec: str, properties: Mapping[str, str]) -> str:
    """Only the primary one: a translated ABI would not load the system's own NNAPI."""
    primary = properties.get("ro.product.cpu.abi", "")
    if primary not in ABIS:
        raise LabError(f"{spec}: the runner is not built for its ABI ({primary or 'none'}). Use {', '.join(ABIS)}.")
    return primary


def check_page_size(spec: str, page_size: int) -> None:
    """For the default runtime."""
    if page_size > DEFAULT_PAGE_SIZE:
        raise LabError(
            f"{spec}: it has {page_size >> 10} KB pages, and {TFLITE} loads only with 4 KB. "
            "Pass --runtime FILE with an AAR that is aligned to 16 KB, such as LiteRT 1.4.0's."
        )


def check_space(spec: str, free: int | None, needed: int = MIN_FREE_BYTES) -> None:
    if free is not None and free < needed:
        raise LabError(
            f"{spec}: /data is full, with {free >> 20} MiB free and {needed >> 20} MiB needed. "
            "Delete files or apps on the device."
        )


def nnapi_problem(api: int, properties: Mapping[str, str], ready: Ready, accelerator: str = AUTO) -> str:
    """Why NNAPI cannot be tested, or nothing. Other delegates still can."""
    if not ready.has_nnapi:
        return "it has no NNAPI (libneuralnetworks.so does not load). Try --delegate gpu, or another device."
    for name, harmless in HARMLESS_SETTINGS.items():
        if properties.get(name, "") not in harmless:
            return f"{name}={properties[name]} changes what NNAPI runs. Clear it: adb shell setprop {name} '\"\"'"
    only_reference = all(found.name == REFERENCE_ACCELERATOR for found in ready.accelerators)
    if only_reference and accelerator == AUTO and not 0 < api < FIRST_API_WITH_NAMES:
        return (
            f"it has no accelerator but {REFERENCE_ACCELERATOR}, Android's own CPU code. "
            "Many new phones have no NNAPI driver. Test its GPU with --delegate gpu, or a vendor's delegate with "
            f"--delegate external. To test that CPU code, give --accelerator {REFERENCE_ACCELERATOR}."
        )
    return ""


def check_accelerator(spec: str, api: int, accelerators: Iterable[Accelerator], accelerator: str) -> None:
    names = [found.name for found in accelerators]
    if accelerator == AUTO or accelerator in names:
        return
    if 0 < api < FIRST_API_WITH_NAMES:
        raise InputError(f"{spec}: on API {api} no accelerator can be named. Pass --accelerator {AUTO}.")
    raise InputError(f"{spec}: it has no accelerator '{accelerator}'. Use one of: {', '.join([*names, AUTO])}.")


def warnings(api: int, properties: Mapping[str, str], ready: Ready) -> tuple[str, ...]:
    found = [nnapi_problem(api, properties, ready)]
    if 0 < api < FIRST_API_WITH_NAMES:
        found.append(f"on API {api} no accelerator can be named, so a fallback to NNAPI's CPU cannot be ruled out.")
    found += [
        f"{name}={value} may change NNAPI's speed or behaviour. Clear it: adb shell setprop {name} '\"\"'"
        for name, value in properties.items()
        if name.startswith("debug.nn.") and name not in HARMLESS_SETTINGS and value
    ]
    return tuple(filter(None, found))

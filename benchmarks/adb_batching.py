"""A manifest's cases over adb in batches, beside one push and one process a case.

Both go through adbutils to the same adbd and the same running driver. It needs what tests/adbd.py needs.
Usage: python -m benchmarks.adb_batching [MANIFEST]
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness.cases.case import Case
from harness.cases.execution import Ending
from harness.devices.device import Device, open_device
from harness.execute.batches import MAX_CASES
from harness.execute.selection import select
from harness.judge.record import Backend, Selection
from tests.adbd import AdbHost, available

AOSP_MANIFEST = Path(__file__).parents[2] / "shared/data/aosp-2019/test_manifest.txt"


def timed(device: Device, cases: Sequence[Case], batch_size: int) -> tuple[float, list[Ending]]:
    backend = Backend(accelerator=device.info.accelerators[0].name)
    start = time.perf_counter()
    batches = (cases[first : first + batch_size] for first in range(0, len(cases), batch_size))
    endings = [execution.ending for batch in batches for execution in device.execute(batch, backend)]
    return time.perf_counter() - start, endings


def main() -> None:
    if not available():
        sys.exit("This needs root on x86-64 Linux, iproute2, adb, and adbd from Debian's bookworm-backports.")
    manifest = sys.argv[1] if len(sys.argv) > 1 else str(AOSP_MANIFEST)
    cases = [recipe.load() for recipe in select(Selection(inputs=(manifest,)))]
    with (
        tempfile.TemporaryDirectory() as folder,
        AdbHost(folder) as host,
        host.entered(),
        open_device(host.add_phone().serial) as device,
    ):
        timed(device, cases[:1], 1)
        batched, endings = timed(device, cases, MAX_CASES)
        singly, same_endings = timed(device, cases, 1)
    assert endings == same_endings
    print(f"{len(cases)} cases, {endings.count(Ending.FINISHED)} finished")
    print(f"in batches of {MAX_CASES}: {batched:.2f} s ({1000 * batched / len(cases):.1f} ms a case)")
    print(f"one push and one process a case: {singly:.2f} s ({1000 * singly / len(cases):.1f} ms a case)")
    print(f"batching is {singly / batched:.1f}x as fast")


if __name__ == "__main__":
    main()

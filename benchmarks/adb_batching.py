"""A manifest's cases over adb in batches, beside one push and one process a case.

All go through the adb server to the same adbd and the same running driver. A case at a time is timed twice: with
adbutils' own push, and with this package's. It needs what tests/adbd.py needs.
Usage: python -m benchmarks.adb_batching [MANIFEST]
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import adbutils

from harness.cases.case import Case
from harness.cases.execution import Ending
from harness.devices.adb import AdbTransport
from harness.devices.adb_server import ServerRoute
from harness.devices.device import Device, open_device
from harness.execute.batches import MAX_CASES
from harness.execute.selection import select
from harness.options import Backend, Selection
from tests.adbd import AdbHost, available

AOSP_MANIFEST = Path(__file__).parents[2] / "shared/data/aosp-2019/test_manifest.txt"


class PlainRoute(ServerRoute):
    def send(self, data: bytes, path: str) -> None:
        adbutils.AdbClient().device(self._serial).sync.push(data, path)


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
    with tempfile.TemporaryDirectory() as folder, AdbHost(folder) as host, host.entered():
        serial = host.add_phone().serial
        with open_device(serial) as device:
            timed(device, cases[:1], 1)
            batched, endings = timed(device, cases, MAX_CASES)
            own = timed(device, cases, 1)
        with Device(AdbTransport(serial, PlainRoute(serial))) as device:
            plain = timed(device, cases, 1)
    print(f"{len(cases)} cases, {endings.count(Ending.FINISHED)} finished")
    print(f"in batches of {MAX_CASES}: {batched:.2f} s ({1000 * batched / len(cases):.1f} ms a case)")
    for push, (singly, same_endings) in {"adbutils' push": plain, "our push": own}.items():
        assert endings == same_endings
        print(
            f"one process a case, with {push}: {singly:.2f} s ({1000 * singly / len(cases):.1f} ms a case); "
            f"batching is {singly / batched:.1f}x as fast"
        )


if __name__ == "__main__":
    main()

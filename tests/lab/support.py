import json
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness.devices import discovery
from harness.errors import DeviceLost
from harness.lab import candidates

GUIDE = Path(__file__).parents[2] / "docs/lab.md"


def guide_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.S | re.M)


def make_certificates(folder):
    """With the guide's own commands."""
    (script,) = guide_blocks("sh")
    folder.mkdir()
    subprocess.run(["sh", "-e", "-c", script], cwd=folder, check=True, capture_output=True)


def labels(count, op="abs"):
    """Distinct cases of one operation."""
    return [f"{op}/{op}_dtype=tf.float32,shape=[{size}]" for size in range(4, 4 + count)]


def write_config(folder, name="lab.toml", **settings):
    """A dict becomes a table. `devices` is required: without it a lab asks this machine's adb server."""
    assert "devices" in settings
    settings = {"out": "nights", "reduce_minutes": 0} | settings
    lines = [f"{key} = {json.dumps(v)}" for key, v in settings.items() if v is not None and not isinstance(v, dict)]
    for table, values in settings.items():
        if isinstance(values, dict):
            lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def assert_each_case_once(run, cases):
    counts = Counter((result.target, result.case) for result in run.results())
    assert counts == {(target.name, case): 1 for target in run.info.targets for case in cases}


def states(run):
    return {device.id: device.state for device in run.info.night.devices}


def stand_in(monkeypatch, **phones):
    """Makes each keyword a serial. Its value is a virtual device's spec, then functions that alter its transport."""

    def connect(spec):
        if spec.startswith("virtual"):
            return discovery.connect(spec)
        if spec not in phones:
            raise DeviceLost(f"{spec}: not attached.")
        virtual, *changes = phones[spec]
        transport = discovery.connect(virtual)
        transport.spec = spec
        for change in changes:
            change(transport)
        return transport

    monkeypatch.setattr(candidates, "connect", connect)


def lost_after(pushes):
    """The link is dead after that many pushes and the probe's, until a reboot."""

    def change(transport):
        push, left = transport.push, [pushes + 1]

        def reconnect():
            if left[0] < 0:
                raise DeviceLost(f"{transport.spec}: the link dropped.")

        def counted(*arguments):
            left[0] -= 1
            reconnect()
            return push(*arguments)

        transport.push, transport.reconnect = counted, reconnect
        transport.reboot = lambda: left.__setitem__(0, 1_000_000)

    return change


def posing_as(spec):
    """It reports another virtual device's driver version: the same kind of device, with a fault of its own."""

    def change(transport):
        from harness.virtual.profile_file import load_profile

        version = load_profile(spec.partition(":")[2] or None).driver_version
        transport._environment["NNAPI_VIRTUAL_VERSION"] = version

    return change


def reporting(*healths):
    """One after the other, and then the last for ever."""

    def change(transport):
        left = list(healths)
        transport.health = lambda: left.pop(0) if len(left) > 1 else left[0]

    return change

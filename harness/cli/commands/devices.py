"""`nnapi-harness devices`."""

import sys
from typing import Annotated

from typer import Exit, Option

from harness.cli import options
from harness.cli.output import print_json, print_lines
from harness.errors import LabError


def command(
    device: options.DeviceSpec = None,
    check: Annotated[bool, Option("--check", help="Also run tiny cases, to show what each accelerator takes.")] = False,
    runtime: options.Runtime = None,
    json: options.Json = False,
) -> None:
    """List devices with their accelerators, or say why one cannot be used."""
    from harness import api
    from harness.devices.discovery import no_device
    from harness.devices.survey import describe

    statuses = api.devices(device, check=check, runtime=runtime)
    if json:
        print_json({"devices": statuses})
    else:
        for status in statuses:
            print_lines(describe(status))
    if not statuses:
        if check:
            raise no_device()
        print(no_device(), file=sys.stderr)
    if (check or device is not None) and any(status.problem for status in statuses):
        raise Exit(LabError.exit_code)
    if not all(result.ok for status in statuses for result in status.checks):
        raise Exit(1)

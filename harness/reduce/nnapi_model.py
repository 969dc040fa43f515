"""The NNAPI model that the delegate builds for a case, as recorded on a virtual device like the target."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from harness.cases.case import Case
from harness.devices.device import Device
from harness.devices.virtual import VirtualTransport, open_virtual
from harness.errors import HarnessError
from harness.graph.model import Array
from harness.judge.record import Target
from harness.options import AUTO
from harness.virtual.profile import LATEST_FEATURE_LEVEL, Accelerator, FeatureLevel, Profile
from harness.virtual.protocol import RECORDING_FILE, Build, Compile, Execute, read_recording, unpack_outputs


class NoNnapiModel(Exception):
    """The case has no single NNAPI model. The text says why."""


@dataclass(frozen=True, slots=True)
class Call:
    """One execution of an NNAPI model."""

    inputs: list[bytes]
    output_sizes: list[int]
    """In bytes."""
    outputs: dict[int, int]
    """For each NNAPI output that is an output of the case: the position of that one. Others hold state."""


@dataclass(frozen=True, slots=True)
class NnapiModel:
    """What the delegate asks of NNAPI for a case."""

    build: Build
    calls: list[Call]
    """One for each invocation."""


def record_nnapi_model(case: Case, target: Target, runtime: Path | None = None) -> NnapiModel:
    """Raises NoNnapiModel. `runtime` is the user's own AAR."""
    backend = target.backend
    if not backend.delegate.traits.has_accelerators:
        raise NoNnapiModel("this delegate does not use NNAPI")
    named = backend.accelerator if backend.accelerator in (AUTO, Accelerator.REFERENCE) else Accelerator.NPU
    backend = msgspec.structs.replace(backend, accelerator=named, compilation_cache=False)
    try:
        open_virtual("virtual").close()  # It refuses a host that cannot run one.
        transport = VirtualTransport("virtual", _profile_like(target))
        with Device(transport, runtime) as device:
            (recording := transport.service.folder / RECORDING_FILE).touch()
            (execution,) = device.execute([case], backend)
            exchanges = read_recording(recording)
    except HarnessError as error:
        raise NoNnapiModel(f"it is recorded on the virtual device, which does not run here ({error})") from None
    compiled = [request.model for request, _ in exchanges if isinstance(request, Compile)]
    if not compiled:
        raise NoNnapiModel("the delegate or NNAPI refuses the model before any driver sees it")
    if len(compiled) > 1 or any(plan.cpu_nodes for plan in execution.plans.values()):
        raise NoNnapiModel("the case is not one NNAPI model, as some of its nodes run on the CPU")
    build = next(request for request, _ in exchanges if isinstance(request, Build) and request.id == compiled[0])
    executed = [(request, answer) for request, answer in exchanges if isinstance(request, Execute)]
    returned = [*execution.outputs, *[[]] * len(executed)]
    calls = [
        Call([each.data for each in request.inputs], request.output_lengths, _match(unpack_outputs(answer), outputs))
        for (request, answer), outputs in zip(executed, returned, strict=False)
    ]
    return NnapiModel(build, calls)


def _profile_like(target: Target) -> Profile:
    """The delegate builds another model for another version of Android or feature level."""
    device = target.device
    offered = (found.feature_level for found in device.accelerators if found.name == target.backend.accelerator)
    level = next(offered, LATEST_FEATURE_LEVEL)
    known: list[FeatureLevel] = [each for each in get_args(FeatureLevel) if each <= level]
    return Profile(api_level=max(device.api, 27), feature_level=max(known, default=27))


def _match(buffers: list[bytes], outputs: list[Array]) -> dict[int, int]:
    """Tells the outputs apart by their contents. Below feature level 30, NNAPI gets int8 as uint8."""
    found: dict[int, int] = {}
    for position, array in enumerate(outputs):
        forms = [array.tobytes(), *([(array.view(np.uint8) ^ 0x80).tobytes()] if array.dtype == np.int8 else [])]
        same = [index for index, data in enumerate(buffers) if data in forms and index not in found]
        if same:
            found[same[0]] = position
    return found

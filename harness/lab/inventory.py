"""Opens the night's devices, and sorts them into groups of identical ones."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from harness.devices.device import Device
from harness.errors import HarnessError, LabError
from harness.execute.folder import Run
from harness.execute.targets import choose_targets
from harness.judge.record import DeviceState, LabDevice, Target
from harness.lab.candidates import DeviceCandidate
from harness.lab.config import Config
from harness.lab.naming import GroupIdentity, choose_names, identity_key
from harness.lab.nights import night_of
from harness.lab.threads import ThreadGroup
from harness.options import AUTO

_CLOSING_SECONDS = 5.0


@dataclass(eq=False)
class OpenDevice:
    """A device that is connected and can be tested."""

    record: LabDevice
    device: Device
    targets: list[Target]
    in_use: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        with self.in_use:
            self.device.close()


@dataclass(frozen=True, eq=False)
class DeviceGroup:
    """Identical devices, and the targets whose cases they share."""

    members: list[OpenDevice]
    targets: list[Target]


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"


@contextmanager
def opened(candidates: Sequence[DeviceCandidate], config: Config) -> Iterator[list[OpenDevice]]:
    """Opens them all at once, in the candidates' order. One that cannot be used is marked as missing in its record."""
    members: dict[int, OpenDevice] = {}

    def admit(position: int) -> None:
        candidate = candidates[position]
        try:
            members[position] = _open(candidate, config)
        except Exception as error:
            candidate.record.state, candidate.record.reason = DeviceState.MISSING, describe(error)

    try:
        ThreadGroup(
            partial(admit, position) for position, candidate in enumerate(candidates) if candidate.connect
        ).wait()
        yield [members[position] for position in sorted(members)]
    finally:
        ThreadGroup(member.close for member in list(members.values())).wait(_CLOSING_SECONDS)


def _open(candidate: DeviceCandidate, config: Config) -> OpenDevice:
    assert candidate.connect
    device = Device(candidate.connect(), config.runtime)
    try:
        wanted, offered = config.settings.accelerators, [each.name for each in device.info.accelerators]
        shared = [name for name in wanted if name in (AUTO, *offered)]
        if wanted and not shared:
            raise LabError(f"It has only {', '.join(offered) or 'auto'}. Add one of those to `accelerators`.")
        return OpenDevice(candidate.record, device, choose_targets(device, config.backend, shared))
    except BaseException:
        device.close()
        raise


def expected_devices(
    candidates: Sequence[DeviceCandidate], earlier: Sequence[Run], resumed: Run | None
) -> list[LabDevice]:
    """Every device that the night expects, once the candidates have been opened."""
    records = {candidate.record.id: candidate.record for candidate in candidates}
    if resumed:
        before = night_of(resumed).devices
    else:
        last = night_of(earlier[-1]).devices if earlier else []
        hosts = {record.host for record in records.values() if record.discovered}
        before = [
            LabDevice(id=each.id, spec=each.spec, host=each.host, discovered=True, state=DeviceState.MISSING)
            for each in last
            if each.discovered and each.host in hosts and each.state is not DeviceState.MISSING
        ]
    for old in before:
        if old.id not in records and (old.discovered or old.name):
            reason = "It was attached before, and is not now. Plug it in, unless it has left the lab."
            records[old.id] = replace(old, state=DeviceState.MISSING, reason=reason)
        if new := records.get(old.id):
            new.name, new.events = old.name, old.events
            if new.name and new.state is DeviceState.MISSING:
                new.state = DeviceState.SET_ASIDE
    return list(records.values())


def latest_names(devices: Sequence[LabDevice], earlier: Sequence[Run]) -> dict[str, str]:
    """By id. A device that has left the lab frees its name for its successor."""
    ids = {device.id for device in devices}
    known = (device for run in earlier for device in night_of(run).devices if device.name)
    return {device.id: device.name for device in known if device.id in ids or device.host in ids}


def form_groups(
    members: Sequence[OpenDevice], remembered: Mapping[str, str], begun: Sequence[Target]
) -> list[DeviceGroup]:
    """`begun` are the targets of a night that is resumed. They go on only with the build that they began with."""
    members_by_key: dict[Hashable, list[OpenDevice]] = {}
    for member in members:
        record, key = member.record, identity_key(member.targets[0])
        if any(target.device.name == record.name and identity_key(target) != key for target in begun):
            record.state, record.reason = DeviceState.SET_ASIDE, "Its build or driver changed during the night."
        else:
            members_by_key.setdefault(key, []).append(member)

    targets = {key: [target for target in begun if identity_key(target) == key] for key in members_by_key}
    new = {
        key: GroupIdentity(same[0].device.info.name, tuple(member.record.id for member in same))
        for key, same in members_by_key.items()
        if not targets[key]
    }
    names = choose_names(list(new.values()), remembered, {target.device.name for target in begun})
    for key, identity in new.items():
        first = members_by_key[key][0]
        targets[key] = [replace(each, device=replace(each.device, name=names[identity])) for each in first.targets]
    for key, same in members_by_key.items():
        for member in same:
            member.record.name = targets[key][0].device.name
    return [DeviceGroup(members_by_key[key], targets[key]) for key in members_by_key]

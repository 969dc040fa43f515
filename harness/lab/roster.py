"""Opens the night's devices, and sorts them into sets of twins."""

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
from harness.lab.config import Config
from harness.lab.crew import Crew
from harness.lab.naming import Twins, choose_names, twin_key
from harness.lab.nights import night_of
from harness.lab.offers import Offer
from harness.options import AUTO

_CLOSING_SECONDS = 5.0


@dataclass(eq=False)
class Member:
    record: LabDevice
    device: Device
    targets: list[Target]
    in_use: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        with self.in_use:
            self.device.close()


@dataclass(frozen=True, eq=False)
class Team:
    """Twins, and the targets that they stand for."""

    members: list[Member]
    targets: list[Target]


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"


@contextmanager
def opened(offers: Sequence[Offer], config: Config) -> Iterator[list[Member]]:
    """All at once, in the offers' order. One that cannot be used is marked as missing in its record."""
    members: dict[int, Member] = {}

    def admit(position: int) -> None:
        offer = offers[position]
        try:
            members[position] = _open(offer, config)
        except Exception as error:
            offer.record.state, offer.record.reason = DeviceState.MISSING, describe(error)

    try:
        Crew(partial(admit, position) for position, offer in enumerate(offers) if offer.connect).wait()
        yield [members[position] for position in sorted(members)]
    finally:
        Crew(member.close for member in list(members.values())).wait(_CLOSING_SECONDS)


def _open(offer: Offer, config: Config) -> Member:
    assert offer.connect
    device = Device(offer.connect(), config.runtime)
    try:
        wanted, offered = config.settings.accelerators, [each.name for each in device.info.accelerators]
        shared = [name for name in wanted if name in (AUTO, *offered)]
        if wanted and not shared:
            raise LabError(f"It has only {', '.join(offered) or 'auto'}. Add one of those to `accelerators`.")
        return Member(offer.record, device, choose_targets(device, config.backend, shared))
    except BaseException:
        device.close()
        raise


def roll_call(offers: Sequence[Offer], earlier: Sequence[Run], resumed: Run | None) -> list[LabDevice]:
    """Every device that the night expects, once the offers have been opened."""
    records = {offer.record.id: offer.record for offer in offers}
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


def form_teams(members: Sequence[Member], remembered: Mapping[str, str], begun: Sequence[Target]) -> list[Team]:
    """`begun` are the targets of a night that is resumed. They go on only with the build that they began with."""
    sets: dict[Hashable, list[Member]] = {}
    for member in members:
        record, key = member.record, twin_key(member.targets[0])
        if any(target.device.name == record.name and twin_key(target) != key for target in begun):
            record.state, record.reason = DeviceState.SET_ASIDE, "Its build or driver changed during the night."
        else:
            sets.setdefault(key, []).append(member)

    targets = {key: [target for target in begun if twin_key(target) == key] for key in sets}
    new = {
        key: Twins(twins[0].device.info.name, tuple(member.record.id for member in twins))
        for key, twins in sets.items()
        if not targets[key]
    }
    names = choose_names(list(new.values()), remembered, {target.device.name for target in begun})
    for key, twins in new.items():
        first = sets[key][0]
        targets[key] = [replace(each, device=replace(each.device, name=names[twins])) for each in first.targets]
    for key, team in sets.items():
        for member in team:
            member.record.name = targets[key][0].device.name
    return [Team(sets[key], targets[key]) for key in sets]

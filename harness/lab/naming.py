"""Which devices are twins, and what each set of twins is called.

The name keys a target's history and lists, so it follows the physical devices, and not their build.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from harness.files import safe_name
from harness.judge.record import Target

_SEPARATOR = "+"


def twin_key(target: Target) -> Hashable:
    """Equal for the targets of identical devices."""
    info = target.device
    return product_of(info.name), info.fingerprint, info.accelerators, info.abi, info.runtime, target.driver


def product_of(name: str) -> str:
    """ro.product.device, without the lab's suffix."""
    return name.partition(_SEPARATOR)[0]


@dataclass(frozen=True, slots=True)
class Twins:
    product: str
    ids: tuple[str, ...]


def choose_names(sets: Sequence[Twins], earlier: Mapping[str, str], taken: Collection[str] = ()) -> dict[Twins, str]:
    """`earlier` has each device's latest name, by its id. `taken` are names that no set may have."""
    names: dict[Twins, str] = {}
    claims = [
        (name, count, twins)
        for twins in sets
        for name, count in Counter(earlier.get(each, "") for each in twins.ids).items()
        if (name + _SEPARATOR).startswith(twins.product + _SEPARATOR)
    ]
    for name, _, twins in sorted(claims, key=lambda claim: (claim[0] != claim[2].product, -claim[1], claim[2].ids)):
        if twins not in names and name not in taken and name not in names.values():
            names[twins] = name
    for twins in sets:
        if twins not in names:
            used = {*taken, *names.values(), *earlier.values()}
            names[twins] = next(name for name in _candidates(twins, sets) if name not in used)
    return names


def _candidates(twins: Twins, sets: Sequence[Twins]) -> Iterator[str]:
    rivals = [other for other in sets if other is not twins and other.product == twins.product]
    if all(len(twins.ids) > len(other.ids) for other in rivals):
        yield twins.product
    first = min(twins.ids)
    kind, colon, rest = first.rpartition(":")
    short = PurePath(rest).stem if colon and kind.endswith(("virtual", "qemu")) else first
    name = twins.product + _SEPARATOR + safe_name(short.replace("/", ".").replace(":", "."))
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))

"""Decides which devices are identical, and names each group of them.

A target's history and lists are found by that name, so it stays with the physical devices when their build changes.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from harness.files import safe_name
from harness.judge.record import Target

_SEPARATOR = "+"


def identity_key(target: Target) -> Hashable:
    """Equal for the targets of identical devices."""
    info = target.device
    return product_of(info.name), info.fingerprint, info.accelerators, info.abi, info.runtime, target.driver


def product_of(name: str) -> str:
    """ro.product.device, without the lab's suffix."""
    return name.partition(_SEPARATOR)[0]


@dataclass(frozen=True, slots=True)
class GroupIdentity:
    """What a group's name is chosen from: its ro.product.device and its devices' ids."""

    product: str
    ids: tuple[str, ...]


def choose_names(
    groups: Sequence[GroupIdentity], earlier: Mapping[str, str], taken: Collection[str] = ()
) -> dict[GroupIdentity, str]:
    """`earlier` has each device's latest name, by its id. `taken` are names that no set may have."""
    names: dict[GroupIdentity, str] = {}
    claims = [
        (name, count, group)
        for group in groups
        for name, count in Counter(earlier.get(each, "") for each in group.ids).items()
        if (name + _SEPARATOR).startswith(group.product + _SEPARATOR)
    ]
    for name, _, group in sorted(claims, key=lambda claim: (claim[0] != claim[2].product, -claim[1], claim[2].ids)):
        if group not in names and name not in taken and name not in names.values():
            names[group] = name
    for group in groups:
        if group not in names:
            used = {*taken, *names.values(), *earlier.values()}
            names[group] = next(name for name in _possible_names(group, groups) if name not in used)
    return names


def _possible_names(group: GroupIdentity, groups: Sequence[GroupIdentity]) -> Iterator[str]:
    rivals = [other for other in groups if other is not group and other.product == group.product]
    if all(len(group.ids) > len(other.ids) for other in rivals):
        yield group.product
    first = min(group.ids)
    kind, colon, rest = first.rpartition(":")
    short = PurePath(rest).stem if colon and kind.endswith(("virtual", "qemu")) else first
    name = group.product + _SEPARATOR + safe_name(short.replace("/", ".").replace(":", "."))
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))

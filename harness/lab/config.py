"""The lab's TOML file."""

from __future__ import annotations

import difflib
import ipaddress
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field, inspect

from harness.delegates import CHOICES, Delegate, check_settings
from harness.errors import InputError
from harness.files import decode_text, read_bytes
from harness.options import AUTO, Backend, Jobs, Policy, Preference, Selection, Tolerance

MAX_CONFIG_BYTES = 1 << 20
MAX_DEVICES = 256
MAX_RANDOM = 1_000_000

S = TypeVar("S", bound=Struct)

Text = Annotated[str, Meta(min_length=1, max_length=4096)]
Minutes = Annotated[float, Meta(ge=0, le=7 * 24 * 60)]
Seconds = Annotated[float, Meta(ge=0, le=86400)]
Port = Annotated[int, Meta(ge=0, le=65535)]


class Options(Struct, frozen=True):
    """The config's [options], which are those of `run`."""

    delegate: Literal[CHOICES] = "nnapi"  # type: ignore[valid-type]
    delegate_libraries: tuple[Text, ...] = ()
    delegate_options: tuple[Text, ...] = ()
    fp16: bool = False
    max_partitions: Annotated[int, Meta(ge=0, le=1 << 30)] = 0
    preference: Preference | None = None
    compilation_cache: bool = False
    timeout: Annotated[float, Meta(ge=0.01, le=86400)] = Backend().timeout
    tolerance: Tolerance = Tolerance.DEFAULT
    strict: bool = False
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    probe_seconds: Seconds = Policy().probe_seconds
    jobs: Jobs | None = None
    runtime: Text | None = None
    only: tuple[Text, ...] = ()
    dtypes: tuple[Text, ...] = ()
    smoke: bool = False
    include_disabled: bool = False
    shapes: dict[str, tuple[Annotated[int, Meta(ge=0)], ...]] = {}

    def fill(self, kind: type[S], **given: object) -> S:
        """A `kind` with the fields that are given, and these options for its other fields of the same names."""
        common = {name: getattr(self, name) for name in kind.__struct_fields__ if name in self.__struct_fields__}
        return kind(**common | given)


class HealthRules(Struct, frozen=True):
    """The config's [health]: when a device must wait, and whether it may be rebooted."""

    min_battery: Annotated[int, Meta(ge=0, le=100)] = 20
    max_temperature: Annotated[float, Meta(gt=0, le=100)] = 42.0
    wait_minutes: Minutes = 30.0
    reconnect_seconds: Seconds = Policy().reconnect
    reboot: bool = False


class ClusterSettings(Struct, frozen=True):
    """The config's [cluster]: how the hosts reach and trust one another."""

    address: Text
    """Where the coordinator listens."""
    workers: tuple[Text, ...] = ()
    wait_seconds: Seconds = 60.0
    worker_port: Port = 0
    ca: Text | None = None
    certificate: Text | None = None
    key: Text | None = None

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def url(self) -> str:
        return f"{'tls' if self.ca else 'tcp'}://{self.address}"


class Settings(Struct, frozen=True):
    """The config's content, as it was written."""

    devices: Annotated[tuple[Text, ...], Meta(max_length=MAX_DEVICES)] | None = None
    """None is all that are attached."""
    inputs: tuple[Text, ...] | None = None
    """None is the built-in suite."""
    out: Text | None = None
    accelerators: tuple[Text, ...] = ()
    lists: Text = Policy().lists
    random: Annotated[int, Meta(ge=0, le=MAX_RANDOM)] = 0
    seed: Annotated[int, Meta(ge=0)] | None = None
    budget_minutes: Annotated[float, Meta(gt=0, le=7 * 24 * 60)] | None = None
    reduce_minutes: Minutes = 30.0
    keep_nights: Annotated[int, Meta(ge=1)] | None = None
    options: Options = field(default_factory=Options)
    health: HealthRules = HealthRules()
    cluster: ClusterSettings | None = None


class Config(Struct, frozen=True):
    """A lab's config file. It resolves the paths in it, and gives the options of a run."""

    path: Path
    settings: Settings

    @classmethod
    def load(cls, path: Path | str) -> Config:
        path = Path(path)
        config = cls(path, parse_settings(decode_text(read_bytes(path, MAX_CONFIG_BYTES), path), str(path)))
        backend = config.backend
        try:
            check_settings(backend.delegate, backend.delegate_libraries, backend.delegate_options)
        except InputError as error:
            raise InputError(f"{path}: [options], which are those of `run`: {error}") from None
        if cluster := config.settings.cluster:
            for name in filter(None, (cluster.ca, cluster.certificate, cluster.key)):
                if not os.path.isfile(config.locate(name)):  # noqa: PTH113
                    raise InputError(f"{path}: [cluster] names {config.locate(name)}, which is no file. Check it.")
        return config

    @property
    def folder(self) -> Path:
        return self.path.parent.resolve()

    def locate(self, name: str) -> Path:
        """Cron starts a job anywhere, so a path is relative to the config."""
        return self.folder / os.path.expanduser(name)  # noqa: PTH111

    def locate_device(self, spec: str) -> str:
        kind, colon, rest = spec.partition(":")
        is_path = kind == "qemu" or (kind == "virtual" and not re.fullmatch(r"[\w-]*", rest))
        return f"{kind}:{self.locate(rest)}" if colon and is_path else spec

    @property
    def out(self) -> Path:
        if self.settings.out is None:
            raise InputError(f'{self.path}: it has no `out`. Add the folder for the nights, as in out = "nights".')
        return self.locate(self.settings.out)

    @property
    def runtime(self) -> Path | None:
        return self.locate(name) if (name := self.settings.options.runtime) else None

    @property
    def backend(self) -> Backend:
        options = self.settings.options
        libraries = tuple(str(self.locate(name)) for name in options.delegate_libraries)
        return options.fill(Backend, delegate=Delegate(options.delegate), delegate_libraries=libraries)

    @property
    def policy(self) -> Policy:
        lists = str(self.locate(self.settings.lists))
        return self.settings.options.fill(Policy, lists=lists, reconnect=self.settings.health.reconnect_seconds)

    def selection(self, nightly_seed: int) -> Selection:
        settings = self.settings
        suite, seed = (("*",), nightly_seed) if settings.random else ((), 0)
        return settings.options.fill(
            Selection,
            inputs=tuple(map(os.path.expanduser, suite if settings.inputs is None else settings.inputs)),
            random=settings.random,
            seed=seed if settings.seed is None else settings.seed,
        )


def parse_settings(text: str, subject: str) -> Settings:
    try:
        table = _tidied(tomllib.loads(text), subject)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject}: not valid TOML: {error}. Correct the file.") from None
    _check_spelling(table, subject)
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        fact = str(error).replace("$.", "").replace(" | null", "")
        raise InputError(f"{subject}: {fact}. See docs/lab.md for the keys and their values.") from None
    _check_meaning(settings, subject)
    if settings.cluster:
        _check_cluster(settings.cluster, subject)
    return settings


def _tidied(value: Any, subject: str) -> Any:
    if isinstance(value, dict):
        return {key: _tidied(item, subject) for key, item in value.items()}
    if isinstance(value, list):
        return [_tidied(item, subject) for item in value]
    if isinstance(value, str) and not (value := value.strip()).isprintable():
        raise InputError(f"{subject}: {value[:80]!r} holds a control character. Put a path with \\ in single quotes.")
    return value


def _fields(kind: type[Struct]) -> dict[str, inspect.Type]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return {f.name: f.type.types[0] if isinstance(f.type, inspect.UnionType) else f.type for f in info.fields}


def _check_spelling(table: dict[str, Any], subject: str) -> None:
    """Unknown keys and values, for which msgspec's own message would suggest nothing."""
    top = _fields(Settings)
    sections = {"": top} | {name: _fields(t.cls) for name, t in top.items() if isinstance(t, inspect.StructType)}
    for section, types in sections.items():
        given = table.get(section) if section else table
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in types:
                where = f"[{section}]" if section else "a lab's config"
                raise InputError(f"{subject}: {key[:80]!r} is not a key of {where}. {_advice(key, section, sections)}")
            if (choices := _choices(types[key])) and value not in choices:
                raise InputError(f"{subject}: {value!r} is not a value of {key}. Use one of {', '.join(choices)}.")


def _choices(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.EnumType):
        return [member.value for member in kind.cls]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []


def _advice(key: str, section: str, sections: dict[str, dict[str, inspect.Type]]) -> str:
    homes = {name: home for home, types in sections.items() for name in types}
    word = key[:80].lower().replace("-", "_")
    close = [name for name in homes if word in (name, name.partition("_")[0])] or difflib.get_close_matches(word, homes)
    if not close:
        return f"Use one of {', '.join(sections[section])}."
    home = homes[close[0]]
    place = f" under [{home}]" if home else " at the top, before any [table]"
    return f"Did you mean '{close[0]}'{place if home != section else ''}?"


def _check_meaning(settings: Settings, subject: str) -> None:
    if settings.devices == () and not (settings.cluster and settings.cluster.workers):
        raise InputError(f"{subject}: `devices` is empty. List some, or leave the key out to take all attached.")
    if settings.inputs == () and not settings.random:
        raise InputError(f"{subject}: `inputs` is empty. List some, or leave the key out to run the built-in suite.")
    if settings.accelerators not in ((), (AUTO,)) and settings.options.delegate != "nnapi":
        raise InputError(f"{subject}: only NNAPI has accelerators. Drop `accelerators` or `delegate`.")
    phones = [spec for spec in settings.devices or () if spec.partition(":")[0] not in ("virtual", "qemu")]
    if twice := [spec for spec in phones if phones.count(spec) > 1]:
        raise InputError(f"{subject}: `devices` has {twice[0]} twice. List each phone once.")


def _check_cluster(cluster: ClusterSettings, subject: str) -> None:
    found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", cluster.address, re.ASCII)
    if not found or not 0 < int(found[1]) < 65536:
        raise InputError(f"{subject}: {cluster.address!r} is not an address. Write HOST:PORT, as in 10.0.0.1:8786.")
    given = [cluster.ca, cluster.certificate, cluster.key]
    if not all(given) and (any(given) or not _is_loopback(cluster.host)):
        raise InputError(
            f"{subject}: whoever reaches {cluster.address} could run code on every host, so it needs mutual TLS. "
            "Give ca, certificate and key under [cluster]: docs/lab.md shows how to make them."
        )
    for name in cluster.workers:
        if not is_worker_name(name) or cluster.workers.count(name) > 1:
            raise InputError(f"{subject}: {name!r} cannot name a worker. Use letters, digits, _, . or -, once each.")


def is_worker_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name))


def _is_loopback(host: str) -> bool:
    """A name does not count: it can resolve to anything."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False

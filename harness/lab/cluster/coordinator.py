"""Runs Dask's scheduler for one night, and gathers the workers' devices."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from distributed import Client, Scheduler, SpecCluster
from msgspec.structs import replace

from harness.errors import DeviceLost, InputError, LabError
from harness.judge.record import DeviceState, LabDevice
from harness.lab.candidates import DeviceCandidate
from harness.lab.cluster.nodes import RELEASE, QuietScheduler, cluster_of, dask_settings, root_cause, security
from harness.lab.cluster.remote import RemoteCaller, RemoteTransport
from harness.lab.config import Config
from harness.lab.result_writer import Notify


@dataclass(frozen=True, slots=True)
class _Versions:
    """A worker's. They come with its registration, which works between versions that can exchange no task."""

    release: str
    dask: str


@contextmanager
def remote_candidates(config: Config, notify: Notify) -> Iterator[list[DeviceCandidate]]:
    settings = cluster_of(config)
    if not settings.workers:
        raise InputError(f"{config.path}: [cluster] lists no `workers`. Name those to expect, or pass --worker NAME.")
    with dask_settings(), _start(config) as cluster, Client(cluster, set_as_default=False) as client:
        notify(f"Waiting at {settings.url} for {', '.join(settings.workers)}.")
        deadline = time.monotonic() + settings.wait_seconds
        while set(settings.workers) - set(_joined(client)) and time.monotonic() < deadline:
            time.sleep(0.1)
        joined = _joined(client)
        yield [candidate for name in settings.workers for candidate in _candidates_of(client, name, joined.get(name))]


def _start(config: Config) -> SpecCluster:
    url, guard = cluster_of(config).url, security(config)
    # Among Dask's extensions are work stealing, and spans, which keep a record of calls for as long as it runs.
    options = {"host": url, "dashboard": False, "security": guard, "extensions": {}}
    scheduler = {"cls": QuietScheduler, "options": options}
    try:
        return SpecCluster(scheduler=scheduler, security=guard, silence_logs=logging.CRITICAL)
    except RuntimeError as error:
        if isinstance(why := root_cause(error), ssl.SSLError):
            raise InputError(
                f"{config.path}: the `ca` of [cluster] refuses its `certificate` ({why}). Sign a new one with that CA."
            ) from None
        raise LabError(f"{url}: cannot listen there ({why}). Give an address of this host, and a free port.") from None


def _joined(client: Client) -> dict[str, _Versions]:
    """By name. A worker that has registered takes no call until it is running."""

    def versions(dask_scheduler: Scheduler) -> dict[str, _Versions]:
        return {
            str(each.name): _Versions(each.extra.get("release", ""), each.versions["packages"]["distributed"])
            for each in dask_scheduler.running
        }

    return client.run_on_scheduler(versions)


def _records_of(client: Client, worker: str, versions: _Versions | None) -> list[LabDevice]:
    command = f"`lab --worker {worker}`"
    if versions is None:
        raise LabError(f"This worker did not connect. Check {command} on its host, its release and its certificate.")
    if versions.release != RELEASE:
        raise LabError(f"This worker runs another release of nnapi-harness. Update it, and restart {command}.")
    try:
        return RemoteCaller(client, worker)("records")
    except DeviceLost as error:
        if versions.dask == (own := version("distributed")):
            raise
        raise LabError(f"{error} It has Dask {versions.dask} and this host {own}: install the same on both.") from None


def _candidates_of(client: Client, worker: str, versions: _Versions | None) -> list[DeviceCandidate]:
    try:
        records = _records_of(client, worker, versions)
    except LabError as error:
        return [DeviceCandidate.missing(worker, str(error), worker)]
    candidates = []
    for record in records:
        connect = partial(RemoteTransport, record.spec, RemoteCaller(client, worker, record.id))
        renamed = replace(record, id=f"{worker}/{record.id}", host=worker)
        candidates.append(DeviceCandidate(renamed, connect if record.state is DeviceState.PRESENT else None))
    return candidates

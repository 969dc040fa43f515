"""Runs Dask's scheduler for one night, and gathers the workers' devices."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from distributed import Client, SpecCluster
from msgspec.structs import replace

from harness.errors import InputError, LabError
from harness.judge.record import DeviceState
from harness.lab.cluster.nodes import QuietScheduler, cluster_of, dask_settings, root_cause, security
from harness.lab.cluster.remote import Line, RemoteTransport
from harness.lab.config import Config
from harness.lab.ledger import Notify
from harness.lab.offers import Offer


@contextmanager
def remote_offers(config: Config, notify: Notify) -> Iterator[list[Offer]]:
    settings = cluster_of(config)
    if not settings.workers:
        raise InputError(f"{config.path}: [cluster] lists no `workers`. Name those to expect, or pass --worker NAME.")
    with dask_settings(), _start(config) as cluster, Client(cluster, set_as_default=False) as client:
        notify(f"Waiting at {settings.url} for {', '.join(settings.workers)}.")
        deadline = time.monotonic() + settings.wait_seconds
        while set(settings.workers) - _names(client) and time.monotonic() < deadline:
            time.sleep(0.1)
        joined = _names(client)
        yield [offer for name in settings.workers for offer in _offers_of(client, name, name in joined)]


def _start(config: Config) -> SpecCluster:
    url, guard = cluster_of(config).url, security(config)
    scheduler = {"cls": QuietScheduler, "options": {"host": url, "dashboard": False, "security": guard}}
    try:
        return SpecCluster(scheduler=scheduler, security=guard, silence_logs=logging.CRITICAL)
    except RuntimeError as error:
        why = root_cause(error)
        raise LabError(f"{url}: cannot listen there ({why}). Give an address of this host, and a free port.") from None


def _names(client: Client) -> set[str]:
    return set(client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.aliases)))


def _offers_of(client: Client, worker: str, joined: bool) -> list[Offer]:
    if not joined:
        reason = f"This worker did not connect. Check `lab --worker {worker}` on its host, and its certificate."
        return [Offer.missing(worker, reason, worker)]
    try:
        records = Line(client, worker)("records")
    except LabError as error:
        return [Offer.missing(worker, str(error), worker)]
    return [
        Offer(
            replace(record, id=f"{worker}/{record.id}", host=worker),
            partial(RemoteTransport, record.spec, Line(client, worker, record.id))
            if record.state is DeviceState.PRESENT
            else None,
        )
        for record in records
    ]

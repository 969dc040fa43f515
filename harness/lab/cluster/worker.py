"""`lab CONFIG --worker NAME`: lends this host's devices to the coordinator, night after night."""

import asyncio
import logging
import tempfile

from distributed import Security
from distributed.comm.addressing import get_address_host
from distributed.comm.core import connect

from harness.errors import InputError
from harness.lab.candidates import local_candidates
from harness.lab.cluster.nodes import RELEASE, QuietWorker, cluster_of, dask_settings, resource, root_cause, security
from harness.lab.cluster.remote_host import EXTENSION, RemoteHost
from harness.lab.config import Config, is_worker_name
from harness.lab.result_writer import Notify
from harness.options import MAX_JOBS

_RETRY_SECONDS = 1.0
_CONNECT_SECONDS = 5.0

_CALLS_AT_ONCE = 8 * MAX_JOBS
"""For one device. Each runner process has a call that waits for its output."""


def serve(config: Config, name: str, notify: Notify = lambda line: None) -> None:
    """Returns only by an exception, such as KeyboardInterrupt."""
    if not is_worker_name(name):
        raise InputError(f"--worker {name}: that cannot name a worker. Use letters, digits, _, . or -.")
    guard = security(config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask_settings():
        asyncio.run(_serve(config, name, guard, notify))


async def _serve(config: Config, name: str, guard: Security, notify: Notify) -> None:
    url = cluster_of(config).url
    told: set[str] = set()
    while True:
        try:
            # The devices are listed only once the coordinator is there, which may be a day from now.
            probe = await connect(url, _CONNECT_SECONDS, **guard.get_connection_args("worker"))
            host = get_address_host(probe.local_address)
            await probe.close()
            await _serve_night(config, name, host, guard, notify)
            told.clear()
        except (OSError, RuntimeError) as error:
            if (problem := _explain(url, root_cause(error))) not in told:
                told.add(problem)
                notify(problem)
        await asyncio.sleep(_RETRY_SECONDS)


def _explain(url: str, error: BaseException) -> str:
    if isinstance(error, ConnectionRefusedError | TimeoutError | asyncio.CancelledError):
        return f"Waiting for the coordinator at {url}."
    return f"Cannot join {url}: {error}. Check the network, this worker's name, and that one CA signed both hosts."


async def _serve_night(config: Config, name: str, host: str, guard: Security, notify: Notify) -> None:
    """It listens only at `host`, the address from which the coordinator is reached."""
    settings, remote_host = cluster_of(config), RemoteHost(local_candidates(config))
    resources = {resource(name, device): float(_CALLS_AT_ONCE) for device in ("", *remote_host.devices)}
    with tempfile.TemporaryDirectory(prefix="nnapi-harness-") as scratch:
        worker = QuietWorker(
            settings.url,
            name=name,
            host=f"[{host}]" if ":" in host else host,
            port=settings.worker_port,
            security=guard,
            resources=resources,
            nthreads=_CALLS_AT_ONCE * len(resources),
            memory_limit=0,  # With a limit, Dask would pause the calls and write their replies to disk.
            local_directory=scratch,
            death_timeout=30,
            extensions={},
            startup_information={"release": lambda _: RELEASE},
        )
        worker.extensions[EXTENSION] = remote_host
        try:
            async with worker:
                notify(f"Offering {', '.join(remote_host.devices) or 'no device'} as {name}.")
                await worker.finished()
        finally:
            remote_host.release()

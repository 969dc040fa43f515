"""Dask's scheduler and worker, with no port but the one that TLS guards."""

import ssl
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any

import dask.config
from distributed import Scheduler, Security, Worker

from harness.errors import InputError
from harness.lab.config import ClusterSettings, Config

_PROTOCOL = 3
"""Raise it when a call in remote_host.py or its data changes. Clones of different commits have the same version."""
RELEASE = f"{version('nnapi-harness')}/{_PROTOCOL}"
"""Taken at import, since a worker goes on running while its clone is updated."""

_SETTINGS = {
    # A call must fail with its worker, and not wait for another one.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.no-workers-timeout": "1s",
    # Dask checks it once in each such period, so a silent worker lasts up to twice as long.
    "distributed.scheduler.worker-ttl": "30s",
    # Each connection would keep its last thousand messages of up to 1 MB, and those are batches.
    "distributed.admin.low-level-log-length": 0,
    "distributed.worker.profile.enabled": False,
}


class QuietScheduler(Scheduler):
    """Dask's scheduler without its HTTP server."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask serves HTTP to anyone, even with its dashboard off."""


class QuietWorker(Worker):
    """Dask's worker without its HTTP server."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """As for the scheduler."""


def dask_settings() -> AbstractContextManager[object]:
    return dask.config.set(_SETTINGS)


def cluster_of(config: Config) -> ClusterSettings:
    if config.settings.cluster is None:
        raise InputError(f"{config.path}: it has no [cluster]. A worker needs the coordinator's address there.")
    return config.settings.cluster


def security(config: Config) -> Security:
    cluster = cluster_of(config)
    if not (cluster.ca and cluster.certificate and cluster.key):
        return Security(require_encryption=False)
    ca, certificate, key = (str(config.locate(name)) for name in (cluster.ca, cluster.certificate, cluster.key))
    try:
        ssl.create_default_context(cafile=ca).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"{config.path}: cannot use the ca, certificate and key of [cluster] ({error}). "
            "Give PEM files, and the certificate's own key with no passphrase."
        ) from None
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": path for role in roles for part, path in (("cert", certificate), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=ca, **files)


def resource(worker: str, device: str = "") -> str:
    return f"device:{worker}/{device}" if device else f"host:{worker}"


def root_cause(error: BaseException) -> BaseException:
    """Dask wraps a refused certificate or a port in use in errors that say only that something failed."""
    return root_cause(error.__cause__) if error.__cause__ else error

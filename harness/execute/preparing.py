"""Starts the worker processes that prepare cases. It is quick to import, so they can start before all else."""

from harness.options import Backend
from harness.workers.pool import Workers


def preparing_workers(backend: Backend) -> Workers:
    return Workers(preload=["harness.judge.prepare", "harness.generate.suite"], loop_timeout=backend.timeout)

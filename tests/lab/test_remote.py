"""A coordinator and a worker in this one process, on loopback."""

import asyncio
import random
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.lab.cluster import coordinator, remote, worker
from harness.lab.cluster.nodes import security
from harness.lab.config import Config
from tests.lab.support import make_certificates, write_config


def load_config(folder, ca="tls/ca.pem"):
    make_certificates(folder / "tls")
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = {"address": f"127.0.0.1:{free.getsockname()[1]}", "workers": ["rack1"]}
    cluster |= {"ca": ca, "certificate": "tls/rack1.pem", "key": "tls/rack1.key"}
    return Config.load(write_config(folder, devices=["virtual"], cluster=cluster))


@contextmanager
def offer_of_a_worker(folder):
    config = load_config(folder)
    night = worker._serve_night(config, "rack1", "127.0.0.1", security(config), lambda line: None)
    with (
        ThreadPoolExecutor(1) as thread,
        coordinator.remote_candidates(config, lambda waiting: thread.submit(asyncio.run, night)) as (candidate,),
    ):
        yield candidate


def test_batches_arrive_whole_and_dask_neither_keeps_nor_multiplies_them(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PIECE_BYTES", 200_000)
    batch = random.Random(0).randbytes(8_000_001)
    with offer_of_a_worker(tmp_path) as candidate, closing(candidate.connect()) as transport:
        tracemalloc.start()
        try:
            path = transport.push(batch)
            kept, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert Path(path).read_bytes() == batch
        assert Path(transport.push(b"next")).read_bytes() == b"next"
    assert kept < len(batch) / 2 and peak < 2 * len(batch)


def test_a_worker_of_another_release_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "RELEASE", "0.0.1/1")
    with offer_of_a_worker(tmp_path) as candidate:
        assert candidate.record.state == "missing" and "another release" in candidate.record.reason


def test_a_worker_whose_port_is_closed_to_the_coordinator_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_FETCH_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(worker, "QuietWorker", partial(worker.QuietWorker, contact_address=address))
        with offer_of_a_worker(tmp_path) as candidate:
            assert candidate.record.state == "missing" and "worker_port" in candidate.record.reason


def test_a_coordinator_whose_certificate_is_another_cas_is_told_so(tmp_path):
    make_certificates(tmp_path / "other")
    config = load_config(tmp_path, ca="other/ca.pem")
    with pytest.raises(InputError, match="refuses its `certificate`"), coordinator.remote_candidates(config, print):
        pass

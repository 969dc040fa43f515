import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from harness.execute.folder import Run
from harness.virtual.profile import Defect, Effect, Profile
from tests.adbd import AdbHost, wait_until
from tests.lab.support import assert_each_case_once, labels, make_certificates, states, write_config

ADDRESS = "10.87.0.1:8786"


def link(hub, spoke, number):
    """The namespaces reach one another, and nothing else."""
    with hub.entered():
        command = f"ip link add name to{number} type veth peer name hub netns {spoke.pid}"
        subprocess.run(command.split(), check=True)
    hub.shell(f"ip addr add 10.87.{number}.1/24 dev to{number}; ip link set dev to{number} up")
    spoke.shell(f"ip addr add 10.87.{number}.2/24 dev hub; ip link set dev hub up")
    spoke.shell(f"ip route add 10.87.0.0/16 via 10.87.{number}.1")


def ports_of(host, process):
    with host.entered():
        listing = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout
    return [line.split()[4] for line in listing.splitlines() if f"pid={process.pid}," in line]


# It trusts the coordinator and has no certificate, so only the coordinator can refuse it.
INTRUDER = f"""
import asyncio, ssl
from distributed.comm import connect

context = ssl.create_default_context(cafile="tls/ca.pem")
context.check_hostname = False
context.verify_flags &= ~ssl.VERIFY_X509_STRICT

async def main():
    for scheme, arguments in ("tls", {{"ssl_context": context}}), ("tcp", {{}}):
        try:
            comm = await asyncio.wait_for(connect(scheme + "://{ADDRESS}", 1, **arguments), 5)
            await comm.write({{"op": "identity"}})
            print("admitted", await comm.read())
        except OSError:
            print("refused")

asyncio.run(main())
"""


def test_two_workers_finish_a_night_although_one_is_killed_and_strangers_are_refused(tmp_path):
    make_certificates(tmp_path / "tls")
    make_certificates(tmp_path / "other")
    defects = Defect(("*",), Effect.DELAY, 0.02), Defect(("NEG",), Effect.SCALE, 1.5)
    cases = [*labels(90), *labels(3, "neg")]

    def config(name, files, **settings):
        cluster = {"address": ADDRESS, "ca": "tls/ca.pem", "certificate": f"{files}.pem", "key": f"{files}.key"}
        return write_config(tmp_path, f"{name}.toml", cluster=cluster | settings.pop("cluster", {}), **settings)

    with ExitStack() as stack:

        def start(host, name, *words):
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            with host.entered():
                process = subprocess.Popen([sys.executable, *words], cwd=tmp_path, stdout=subprocess.PIPE, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def log(name):
            return (tmp_path / f"{name}.log").read_text()

        def has_result_from(worker):
            return any(f'"device":"{worker}/' in p.read_text() for p in tmp_path.glob("nights/*/results.jsonl"))

        def lab(host, name, *words):
            return start(host, name, "-m", "harness", "lab", *words)

        hub, *racks = (stack.enter_context(AdbHost(tmp_path / name)) for name in ("hub", "rack1", "rack2"))
        hub.shell("ip addr add 10.87.0.1/32 dev lo")
        for number, rack in enumerate(racks, 1):
            link(hub, rack, number)
        serial, _ = (rack.add_phone(Profile(defects=defects)).serial for rack in racks)

        settings = {"inputs": cases, "health": {"reconnect_seconds": 0}, "reduce_minutes": 1, "options": {"jobs": 2}}
        cluster = {"workers": ["rack1", "rack2"], "wait_seconds": 200}
        coordinator = lab(
            hub, "lab", config("lab", "tls/coordinator", devices=[], cluster=cluster, **settings), "--json"
        )
        kept = lab(racks[0], "rack1", config("rack1", "tls/rack1", devices=None), "--worker", "rack1")
        wait_until(lambda: "Offering" in log("rack1"), 90)
        assert ports_of(hub, coordinator) == [ADDRESS]
        assert [port.partition(":")[0] for port in ports_of(racks[0], kept)] == ["10.87.1.2"]

        forged = lab(racks[1], "forged", config("forged", "other/rack2", devices=[serial]), "--worker", "rack2")
        assert start(racks[1], "intruder", "-c", INTRUDER).communicate(timeout=90)[0].split() == [b"refused"] * 2
        wait_until(lambda: "Cannot join" in log("forged"), 90)
        assert "Offering" not in log("forged")
        forged.kill()

        doomed = lab(racks[1], "rack2", config("rack2", "tls/rack2", devices=[serial]), "--worker", "rack2")
        wait_until(lambda: coordinator.poll() is not None or has_result_from("rack2"), 90)
        doomed.kill()
        summary = json.loads(coordinator.communicate(timeout=120)[0])
        wait_until(lambda: not ports_of(racks[0], kept))
        assert kept.poll() is None

    run = Run.open(summary["run"])
    assert (coordinator.returncode, run.info.stopped) == (1, ())
    assert_each_case_once(run, cases)
    assert {result.case for result in run.results() if result.outcome != "pass"} == set(labels(3, "neg"))
    assert states(run) == {f"rack1/{serial}": "present", f"rack2/{serial}": "set-aside"}
    assert len(Counter(result.device for result in run.results())) == 2
    assert [(each["ops"], each["blame"]) for each in summary["reductions"]] == [(["NEG"], "driver")]
    assert "Traceback" not in log("lab") + log("rack1")


@pytest.mark.parametrize(("cluster", "refused"), [(None, False), ({"address": "127.0.0.1:8786"}, True)])
def test_only_a_cluster_needs_dask(tmp_path, cluster, refused):
    config = write_config(tmp_path, devices=["virtual:gone.toml"], inputs=labels(1), cluster=cluster)
    script = "import sys; sys.modules.update(dask=None, distributed=None); from harness.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "lab", config], capture_output=True, text=True)
    assert (done.returncode, "needs Dask" in done.stderr) == ((2, True) if refused else (3, False))

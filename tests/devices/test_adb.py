"""Both routes to the real adbd, with the Android binary that an emulator would get."""

import gc
import os
import socket
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace

from harness.cases.execution import Ending
from harness.delegates import Delegate
from harness.devices import adb_tcp, runner
from harness.devices.adb import CACHED_FILES, HOME
from harness.devices.device import open_device
from harness.devices.lock import DeviceBusy
from harness.devices.transport import Health
from harness.errors import DeviceLost, LabError
from harness.execute.executor import Executor
from harness.judge.prepare import prepare
from harness.judge.prepared import Criteria
from harness.options import Backend
from harness.virtual.profile import Defect, Effect, Profile
from tests.adbd import wait_until
from tests.devices.models import NPU, chain, endings, flawed, values

CPU = Backend(delegate=Delegate.CPU)
HOLD_A_DEVICE = """
import sys
from harness.devices.device import open_device
from tests.devices.models import NPU, chain
for execution in open_device(sys.argv[1]).execute([chain("ADD"), chain("TANH")], NPU):
    print(execution.ending, flush=True)
"""


def works(device):
    return [values(execution) for execution in device.execute([chain("ADD")], NPU)] == [[[2, -4, 6]]]


def test_megabytes_go_both_ways_unchanged_and_only_the_cache_is_left(host, route, monkeypatch):
    phone = host.add_phone()
    # What a socket with a timeout may do whenever its buffer is nearly full.
    monkeypatch.setattr(socket.socket, "send", lambda self, data: socket.SocketType.send(self, data[:2048]))
    array = np.random.default_rng(0).standard_normal(2 << 20).astype(np.float32)
    with open_device(getattr(phone, route)) as device:
        (execution,) = device.execute([chain("NEG", inputs=[array])], replace(NPU, compilation_cache=True))
        assert (device.info.kind, device.info.abi, device.info.api) == ("phone", "x86_64", 34)
    assert np.array_equal(execution.outputs[0][0], -array) and np.array_equal(execution.cached.outputs[0][0], -array)
    assert phone.shell(f"ls {HOME}") == "cache"


def test_finished_cases_and_batches_leave_nothing_in_memory(host, route):
    cases = [chain("ADD")] * 20

    def held_after(batches):
        for _ in range(batches):
            assert endings(device.execute(cases, CPU)) == ["finished"] * len(cases)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with open_device(getattr(host.add_phone(), route)) as device:
        tracemalloc.start()
        try:
            early, late = held_after(3), held_after(20)
        finally:
            tracemalloc.stop()
    assert late - early < 10_000


def test_whole_files_are_not_pushed_again_but_damaged_ones_are_and_old_ones_go(host):
    phone = host.add_phone()
    phone.shell(f"mkdir -p {HOME}/cache {HOME}/scratch/killed; cd {HOME}/cache; touch -d 2020-01-01 $(seq 20)")
    inodes = f"stat -c %i {HOME}/cache/*-runner {HOME}/cache/*.so"
    open_device(phone.tcp).close()
    program, library = phone.shell(inodes).split()
    assert len(phone.shell(f"ls {HOME}/cache").split()) == CACHED_FILES and phone.shell(f"ls {HOME}") == "cache"

    phone.shell(f"truncate -s 100000 {HOME}/cache/*.so")
    with open_device(phone.serial) as device:
        assert works(device)
    assert program in phone.shell(inodes).split() and library not in phone.shell(inodes).split()


def test_a_crash_keeps_its_own_part_of_the_crash_log(host, route):
    phone = host.add_phone(flawed("TANH", "crash"))
    phone.add_program("logcat", 'echo "   1000.000 F old crash"; echo "$(date +%s.%N) F DEBUG: #00 libvendor.so"')
    with open_device(getattr(phone, route)) as device:
        crashed, after = device.execute([chain("TANH"), chain("ADD")], NPU)
    assert (crashed.signal, after.ending) == ("SIGSEGV", Ending.FINISHED)
    assert "libvendor.so" in crashed.log and "old crash" not in crashed.log + after.log


def test_a_timeout_keeps_the_crash_log_of_a_driver_that_died_under_it(host):
    phone = host.add_phone(flawed("TANH", "hang"))
    phone.add_program("logcat", 'echo "$(date +%s.%N) F DEBUG: #00 libvendor.so"')
    with open_device(phone.tcp) as device:
        (execution,) = device.execute([chain("TANH")], replace(NPU, timeout=0.3))
    assert execution.ending is Ending.TIMED_OUT and "libvendor.so" in execution.log


@pytest.mark.parametrize(("effect", "outcome"), [("dead_object", "crash"), ("hang", "timeout")])
def test_with_several_jobs_a_fault_costs_only_its_own_case(host, route, effect, outcome):
    slow = Defect(effect=Effect.COMPILE_DELAY, amount=0.05)
    phone = host.add_phone(Profile(defects=(slow, Defect(("TANH",), Effect(effect)))))
    batch = [prepare(Criteria(), chain(op)) for op in ("ADD", "NEG", "TANH", "ABS", "ADD")]
    with open_device(getattr(phone, route)) as device:
        found = [each.judgement for _, each in Executor(device, 5, 3).attempts(batch, replace(NPU, timeout=1))]
        assert device.capacity.cores == os.cpu_count()
    assert [each.outcome for each in found] == ["pass", "pass", outcome, "pass", "pass"]
    assert any(each.in_company for each in found) and not any(each.incident for each in found)


def test_abandoning_several_jobs_stops_all_their_runners(host, route):
    phone = host.add_phone(flawed("TANH", "hang"))
    batch = [prepare(Criteria(), chain(op)) for op in ("ADD", "TANH", "TANH")]
    with open_device(getattr(phone, route)) as device:
        attempts = Executor(device, 5, 3).attempts(batch, NPU)
        next(attempts)
        wait_until(lambda: len(phone.runners()) == 4)
        attempts.close()
        wait_until(lambda: not phone.runners())
        assert works(device)


def test_a_dropped_link_is_no_cases_ending_and_the_device_can_be_reconnected(host, route):
    phone = host.add_phone(flawed("TANH", "hang"))
    with open_device(getattr(phone, route)) as device:
        executions = device.execute([chain("ADD"), chain("TANH")], NPU)
        next(executions)
        phone.kill_adbd()
        with pytest.raises(DeviceLost):
            next(executions)
        wait_until(lambda: not phone.runners())
        with pytest.raises(DeviceLost, match=r"Waited 0\.1 s"):
            device.reconnect(0.1)
        phone.start_adbd()
        device.reconnect(10)
        assert works(device)


def test_a_silent_link_is_a_lost_device_and_not_a_timeout(host, route, monkeypatch):
    phone = host.add_phone(flawed("TANH", "hang"))
    monkeypatch.setattr(runner, "GRACE_SECONDS", 0.1)
    with open_device(getattr(phone, route)) as device:
        executions = device.execute([chain("NEG"), chain("TANH")], replace(NPU, timeout=1))
        next(executions)
        phone.signal_adbd("STOP")
        with pytest.raises(DeviceLost):
            next(executions)
        phone.signal_adbd("CONT")


def test_closing_the_generator_stops_the_runner_and_the_device_goes_on(host, route):
    phone = host.add_phone(flawed("TANH", "hang"))
    with open_device(getattr(phone, route)) as device:
        executions = device.execute([chain("ADD"), chain("TANH")], NPU)
        next(executions)
        assert device.health() == Health() and len(phone.runners()) == 2
        executions.close()
        wait_until(lambda: not phone.runners())
        assert works(device)


def test_the_lock_and_the_runner_die_with_the_host_process(host, route, pytestconfig):
    phone = host.add_phone(flawed("TANH", "hang"))
    command = [sys.executable, "-c", HOLD_A_DEVICE, getattr(phone, route)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as holder:
        try:
            assert holder.stdout.readline() == b"finished\n"
            with pytest.raises(DeviceBusy, match="another run"):
                open_device(phone.tcp)
            assert phone.runners() and phone.shell(f"ls {HOME}/scratch/*") == "batch"
        finally:
            holder.kill()
    wait_until(lambda: not phone.runners())
    with open_device(phone.serial) as device:
        assert works(device)


def test_a_device_that_comes_back_as_another_build_is_not_taken_for_the_same(host):
    phone = host.add_phone()
    with open_device(phone.tcp) as device:
        phone.set_properties({"ro.build.fingerprint": "updated"})
        with pytest.raises(DeviceLost, match="another build"):
            device.reconnect(1)


def test_reboot_returns_once_the_device_is_down_and_reconnect_once_it_has_booted(host, route):
    phone = host.add_phone()
    phone.set_properties({"sys.boot_completed": "1"})
    with open_device(getattr(phone, route)) as device:
        device.reboot()
        with pytest.raises(DeviceLost):
            device.health()
        phone.set_properties({"sys.boot_completed": None})
        phone.start_adbd()
        with pytest.raises(DeviceLost, match="still booting"):
            device.reconnect(0.3)
        phone.set_properties({"sys.boot_completed": "1"})
        device.reconnect(10)
        assert works(device)


def test_health_is_read_from_dumpsys(host):
    phone = host.add_phone()
    battery = "  Max charging voltage: 5000000\n  present: true\n  level: 85\n  scale: 100\n  temperature: 291"
    with open_device(phone.tcp) as device:
        phone.add_program("dumpsys", f'[ $1 = battery ] && echo "{battery}" || echo "Thermal Status: 2"')
        assert device.health() == Health(85, 29.1, 2)
        phone.add_program("dumpsys", 'echo "  present: false\n  level: 0"')
        assert device.health() == Health()


def test_a_disk_that_is_or_gets_full_is_named_as_the_cause(host, route, monkeypatch):
    phone = host.add_phone(disk="40m")
    with open_device(getattr(phone, route)) as device:
        # adb-shell may miss adbd's refusal, and then waits for its timeout.
        monkeypatch.setattr(adb_tcp, "COMMAND_SECONDS", 2)
        phone.shell("fallocate -l 35M /data/photos")
        with pytest.raises(LabError, match="/data is full"):
            list(device.execute([chain("NEG", inputs=[np.zeros(1 << 20, np.float32)])], CPU))
    with pytest.raises(LabError, match="/data is full"):
        open_device(getattr(phone, route))


def test_a_folder_that_cannot_be_written_is_named_and_is_no_lost_link(host, route, monkeypatch):
    phone = host.add_phone()
    phone.shell("mount -o remount,ro /data")
    monkeypatch.setattr(adb_tcp, "COMMAND_SECONDS", 1)
    with pytest.raises(LabError, match=rf"Read-only.*remove {HOME} as root"):
        open_device(getattr(phone, route))


def test_boards_with_a_stock_serial_number_do_not_lock_each_other_out(host):
    phones = host.add_phone(), host.add_phone()
    for phone in phones:
        phone.set_properties({"ro.serialno": "0123456789ABCDEF"})
    with open_device(phones[0].tcp) as first, open_device(phones[1].tcp) as second:
        assert works(first) and works(second)


def test_an_old_release_an_unknown_abi_and_16_kb_pages_are_refused_with_a_remedy(host):
    phone = host.add_phone()
    phone.add_program("getconf", "echo 16384")
    for change, said in [
        ({}, "16 KB pages.*--runtime FILE"),
        ({"ro.product.cpu.abi": "riscv64"}, "riscv64.*arm64-v8a"),
        ({"ro.build.version.sdk": "26"}, "API 26.*Android 8.1"),
    ]:
        phone.set_properties(change)
        with pytest.raises(LabError, match=said):
            open_device(phone.tcp)


def test_a_setting_that_moves_work_to_the_cpu_stops_nnapi_and_others_only_warn(host):
    phone = host.add_phone()
    phone.set_properties({"debug.nn.cpuonly": "1"})
    with open_device(phone.tcp) as device, pytest.raises(LabError, match=r"setprop debug\.nn\.cpuonly"):
        works(device)
    phone.set_properties({"debug.nn.cpuonly": "0", "debug.nn.vlog": "1"})
    with open_device(phone.tcp) as device:
        assert works(device) and [warning.split()[0] for warning in device.info.warnings] == ["debug.nn.vlog=1"]


def test_without_nnapi_the_other_delegates_still_run(host):
    phone = host.add_phone()
    phone.shell("rm /system/lib64/libneuralnetworks.so")
    with open_device(phone.tcp) as device:
        with pytest.raises(LabError, match=r"no NNAPI.*--delegate"):
            device.require(Backend())
        assert endings(device.execute([chain("ADD")], Backend(delegate=Delegate.XNNPACK))) == ["finished"]


def test_the_tests_adbd_cannot_listen_on_vsock(host):
    assert "not supported" in host.add_phone().shell("perl -e 'socket(S, 40, 1, 0) or print $!'")

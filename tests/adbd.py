"""The real adbd and adb server, in namespaces of their own, with the virtual device as the phone's system.

    with AdbHost(tmp_path) as host:
        phone = host.add_phone()
        with host.entered():
            cli("run", "add", "--device", phone.serial)     # or phone.tcp

adbd gives a root shell to anyone who reaches it, so nothing here ever runs in the machine's own network namespace.
Each namespace's first process reads commands from this one, and takes everything in it along when this one dies.
"""

import ctypes
import platform
import secrets
import shlex
import shutil
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.devices.lock import lock_path
from harness.devices.virtual import LOADER, DriverService, build_libraries, system_properties
from harness.virtual.profile import Profile
from tests.support import require

ADBD = "/usr/sbin/adbd"
FIRST_PORT = 6555
"""Outside the range in which the server looks for emulators."""

_CLONE_NEWNET = 0x40000000
_DONE = "command-done"

_BUILD_ROOT = """
mount -t tmpfs tmpfs root && cd root
for entry in /bin /dev /etc /lib /lib64 /sbin /usr {driver}; do
    if [ -L "$entry" ]; then cp -P "$entry" .; else mkdir -p ".$entry"; mount --rbind "$entry" ".$entry"; fi
done
mkdir system data proc && mount --bind ../system system && mount -t proc proc proc
mount -t tmpfs -o size={disk} tmpfs data && mkdir -p data/local/tmp
"""


def available():
    tools = all(map(shutil.which, (ADBD, "adb", "ip", "unshare")))
    if not (tools and platform.machine() == "x86_64"):
        return False
    return subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode == 0


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def _libc(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")


def _forbid_vsock():
    """For this thread and its children. adbd also listens on vsock, which no network namespace confines."""
    load, equals, answer, socket_call, no_such_family, allow = 0x20, 0x15, 0x06, 41, 0x50000 | 97, 0x7FFF0000
    program = [
        (load, 0, 0, 0),
        (equals, 0, 3, socket_call),
        (load, 0, 0, 16),
        (equals, 0, 1, socket.AF_VSOCK),
        (answer, 0, 0, no_such_family),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    set_seccomp, filter_mode = 22, ctypes.c_ulong(2)
    _libc("prctl", set_seccomp, filter_mode, struct.pack("HP", len(program), ctypes.addressof(code)))


class _Namespace:
    """A shell that is the first process of new mount and PID namespaces."""

    def __init__(self, folder, environment, *options):
        def start():
            _forbid_vsock()
            return subprocess.Popen(
                ["unshare", "--mount", "--pid", "--fork", "--kill-child", *options, "sh"],
                cwd=folder,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(folder), **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )

        with ThreadPoolExecutor(1) as thread:
            self._shell = thread.submit(start).result()
        self.pid = self._shell.pid
        self.run("true")

    def run(self, script):
        self._shell.stdin.write(f"{script}\necho; echo {_DONE} $?\n")
        self._shell.stdin.flush()
        output = ""
        while not (line := self._shell.stdout.readline()).startswith(_DONE):
            assert line, f"the namespace died: {output}"
            output += line
        return output.strip()

    def close(self):
        self._shell.communicate()


class AdbHost:
    """A computer: a network namespace with only loopback, and an adb server in it."""

    def __init__(self, folder):
        require(available(), "needs root on x86-64 Linux, iproute2, adb, and adbd from Debian's bookworm-backports")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.phones = []
        self._namespace = _Namespace(self.folder, {}, "--net")
        self.pid = self._namespace.pid
        """For `ip link set VETH netns PID` and `nsenter --net --target PID`."""
        assert Path(f"/proc/{self.pid}/ns/net").readlink() != Path("/proc/thread-self/ns/net").readlink()
        self.shell("ip link set lo up; [ ! -d /dev/bus/usb ] || mount -t tmpfs tmpfs /dev/bus/usb")
        self.shell("TMPDIR=$HOME adb start-server")

    def shell(self, script):
        return self._namespace.run(script)

    @contextmanager
    def entered(self):
        """Moves this thread into the host's network. Threads and processes that it starts meanwhile stay there."""
        with Path("/proc/thread-self/ns/net").open() as outside, Path(f"/proc/{self.pid}/ns/net").open() as inside:
            _libc("setns", inside.fileno(), _CLONE_NEWNET)
            try:
                yield self
            finally:
                _libc("setns", outside.fileno(), _CLONE_NEWNET)

    def add_phone(self, profile=None, *, attach=True, disk="1g"):
        """`attach` makes it known to the adb server."""
        phone = Phone(self, FIRST_PORT + len(self.phones), profile or Profile(), disk)
        self.phones.append(phone)
        if attach:
            self.shell(f"adb connect {phone.serial}; adb -s {phone.serial} wait-for-device")
        return phone

    def close(self):
        for phone in self.phones:
            phone.close()
        self._namespace.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Phone:
    """adbd in a root folder that adds /system and /data to this machine's programs."""

    def __init__(self, host, port, profile, disk):
        self._host, self._port = host, port
        self.serial, self.tcp = f"127.0.0.1:{port}", f"tcp:127.0.0.1:{port}"
        self._folder = host.folder / f"phone-{port}"
        self._system = self._folder / "system"
        (self._system / "bin").mkdir(parents=True)
        (self._folder / "root").mkdir()
        (self._system / "bin" / "linker64").symlink_to(LOADER)
        shutil.copytree(build_libraries(), self._system / "lib64", symlinks=True)
        self._properties, self._identity = {}, secrets.token_hex(8)
        self.set_properties(system_properties(profile) | {"ro.serialno": self._identity})
        self.add_program("getprop", "cat /system/properties")
        self.add_program("logcat", "true")
        self.add_program("dumpsys", "true")
        self.add_program("reboot", "kill -9 $(cat /data/adbd.pid)")

        self._resources = ExitStack()
        self.driver = self._resources.enter_context(DriverService(profile))
        environment = {"ADBD_PORT": str(port), "LD_LIBRARY_PATH": "/system/lib64", **self.driver.environment}
        with host.entered():
            self._namespace = _Namespace(self._folder, environment)
        self._resources.callback(self._namespace.close)
        self._namespace.run(_BUILD_ROOT.format(driver=shlex.quote(str(self.driver.folder)), disk=disk))
        self.start_adbd()

    def set_properties(self, properties):
        """Changes what getprop says. None deletes one."""
        self._properties |= properties
        lines = (f"[{name}]: [{value}]\n" for name, value in self._properties.items() if value is not None)
        (self._system / "properties").write_text("".join(lines))

    def add_program(self, name, script):
        """Stands in for one of Android's own, such as dumpsys."""
        path = self._system / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def shell(self, script):
        """Runs in the phone's root folder, with no need for adbd."""
        return self._namespace.run(f"chroot . sh -c {shlex.quote(script)} </dev/null")

    def start_adbd(self):
        start = f"PATH=/system/bin:$PATH chroot . {ADBD} </dev/null >../adbd.log 2>&1"
        self._namespace.run(f"{start} &\necho $! > data/adbd.pid")
        wait_until(lambda: self._host.shell(f"ss -Hltn sport = :{self._port} 2>/dev/null"))

    def signal_adbd(self, name):
        """STOP makes the link silent, and CONT brings it back."""
        self._namespace.run(f"kill -{name} $(cat data/adbd.pid)")

    def kill_adbd(self):
        self._namespace.run("kill -9 $(cat data/adbd.pid); wait $(cat data/adbd.pid)")

    def restart_adbd(self):
        self.kill_adbd()
        self.start_adbd()

    def runners(self):
        """The PIDs, as this process sees them, of the runner's watchdog and worker on this phone."""
        ours, found = Path(f"/proc/{self._namespace.pid}/ns/mnt").readlink(), []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "ns/mnt").readlink() == ours and (process / "exe").readlink().match("*-runner"):
                    found.append(int(process.name))
        return sorted(found)

    def close(self):
        self._resources.close()
        lock_path(self._identity).unlink(missing_ok=True)

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest
from adb_shell.auth.keygen import keygen
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, utils

from harness.devices.adb_tcp import TcpRoute
from harness.devices.device import open_device
from harness.devices.discovery import attached
from harness.errors import DeviceLost, InputError, LabError


@contextmanager
def serving(answer):
    """A stand-in on a port of its own, for states that Debian's adbd cannot be put in."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, connection.makefile("rwb", 0) as stream:
                    answer(stream)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_with_no_spec_it_is_android_serial_or_the_only_device_and_never_the_virtual_one(host, monkeypatch):
    with pytest.raises(LabError, match=r"No device is attached.*--device virtual"):
        open_device(None)
    first = host.add_phone()
    with open_device(None) as device:
        assert device.info.spec == first.serial
    second = host.add_phone()
    with pytest.raises(InputError, match=f"Several.*{first.serial}, {second.serial}"):
        open_device(None)
    monkeypatch.setenv("ANDROID_SERIAL", second.serial)
    with open_device(None) as device:
        assert device.info.spec == second.serial
    monkeypatch.setenv("ANDROID_SERIAL", "virtual")
    with pytest.raises(DeviceLost, match="virtual: not attached"):
        open_device(None)


def test_each_state_of_a_device_has_its_remedy(host, monkeypatch):
    remedies = {
        "unauthorized": "allow USB debugging",
        "authorizing": "Allow USB debugging",
        "connecting": "in a moment",
        "offline": "adb reconnect",
        "no permissions (user in plugdev group; are your udev rules wrong?)": "udev rules",
        "recovery": "adb reboot",
    }
    serials = [f"adb-R5C-x ({number})._adb-tls-connect._tcp" for number in range(len(remedies))]
    listing = "".join(map("{}\t{}\n".format, serials, remedies)).encode()

    def answer(stream):
        stream.read(1024)
        stream.write(b"OKAY%04x%s" % (len(listing), listing))

    with serving(answer) as port:
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(port))
        assert [device.serial for device in attached()] == serials
        for serial, remedy in zip(serials, remedies.values(), strict=True):
            with pytest.raises(DeviceLost, match=f"{re.escape(serial)}: .*{remedy}"):
                open_device(serial)


def test_the_server_is_looked_for_where_adb_itself_would_look(host, monkeypatch):
    with serving(lambda stream: (stream.read(1024), stream.write(b"OKAY000afar\tdevice"))) as port:
        for address in (f"tcp:127.0.0.1:{port}", f"tcp:{port}"):
            monkeypatch.setenv("ADB_SERVER_SOCKET", address)
            assert [device.serial for device in attached()] == ["far"]
    monkeypatch.setenv("ADB_SERVER_SOCKET", "localfilesystem:adb")
    with pytest.raises(LabError, match=r"ADB_SERVER_SOCKET.*tcp:HOST:PORT"):
        attached()


def test_tcp_signs_with_the_users_adb_key_and_says_when_it_is_not_accepted(host, tmp_path, monkeypatch):
    token, signatures = bytes(range(20)), []

    def answer(stream):
        for _ in range(2):
            command, _, _, size, _, _ = struct.unpack("<4s5I", stream.read(24) or bytes(24))
            data = b""
            while len(data) < size:
                data += stream.read(size - len(data))
            signatures.extend([data] * (command == b"AUTH"))
            stream.write(struct.pack("<4s5I", b"AUTH", 1, 0, len(token), sum(token), 0) + token)
        stream.read(24)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ANDROID_USER_HOME", str(tmp_path / "which adb ignores"))
    (tmp_path / ".android").mkdir()
    with serving(answer) as port:
        with pytest.raises(LabError, match="adb keygen"):
            open_device(f"tcp:127.0.0.1:{port}")
        keygen(str(tmp_path / ".android/adbkey"))
        with pytest.raises(DeviceLost, match="unauthorized"):
            open_device(f"tcp:127.0.0.1:{port}")
    key = serialization.load_pem_private_key((tmp_path / ".android/adbkey").read_bytes(), None).public_key()
    (signature,) = signatures
    key.verify(signature, token, padding.PKCS1v15(), utils.Prehashed(hashes.SHA1()))


def test_a_port_that_is_closed_or_is_not_adbd_cannot_be_connected_to(host):
    web_server = serving(lambda stream: stream.write(b"HTTP/1.1 400 Bad Request\r\n" * 3))
    with web_server as port, pytest.raises(DeviceLost, match="cannot connect"):
        open_device(f"tcp:127.0.0.1:{port}")
    with pytest.raises(DeviceLost, match="cannot connect"):
        open_device(f"tcp:127.0.0.1:{port}")
    with pytest.raises(DeviceLost, match=r"refused.*adb pair"):
        open_device(f"127.0.0.1:{port}")


@pytest.mark.parametrize("spec", ["tcp:", "tcp:phone", "tcp::5555", "tcp:phone:0", "tcp:phone:99999", "tcp:phone:x"])
def test_a_malformed_address_shows_the_right_form(spec):
    with pytest.raises(InputError, match="tcp:HOST:PORT"):
        TcpRoute(spec)

"""The driver as a process: `python -m harness.virtual.service LISTENING_FD FOLDER`.

It reads its profile as one line of JSON on stdin. When stdin closes, which no death of its parent can prevent, it
removes FOLDER and exits.
"""

import os
import select
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial

import msgspec

from harness.virtual.driver import Driver, Session
from harness.virtual.model import NnapiError, Status
from harness.virtual.profile import Profile
from harness.virtual.protocol import REPLY_HEAD, REQUEST_HEAD, Release, Request

_DECODER = msgspec.msgpack.Decoder(Request)


def serve_client(driver: Driver, connection: socket.socket) -> None:
    session = Session(driver, partial(_pause, connection))
    with connection, connection.makefile("rb") as requests, suppress(ConnectionError):
        while len(head := requests.read(REQUEST_HEAD.size)) == REQUEST_HEAD.size:
            (size,) = REQUEST_HEAD.unpack(head)
            if reply := _reply(session, requests.read(size)):
                connection.sendall(reply)


def _reply(session: Session, message: bytes) -> bytes | None:
    try:
        request = _DECODER.decode(message)
        status, body = Status.OK, session.handle(request)
        if isinstance(request, Release):
            return None
    except NnapiError as error:
        status, body = error.status, str(error).encode()
    except ConnectionError:
        raise
    except Exception as error:
        # The client is waiting: whatever went wrong, it must get an answer.
        status, body = Status.OP_FAILED, repr(error).encode()
    return REPLY_HEAD.pack(status, len(body)) + body


def _pause(connection: socket.socket, seconds: float | None) -> None:
    """A client that awaits a reply sends nothing, so its connection turns readable only by closing."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    if poll.poll(None if seconds is None else seconds * 1000):
        raise ConnectionError


def _accept(driver: Driver, listener: socket.socket) -> None:
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=serve_client, args=(driver, connection), daemon=True).start()


def main(listening_fd: str, folder: str) -> None:
    # When a whole job is terminated, dying before the host would pass for a driver's crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        driver = Driver(msgspec.json.decode(sys.stdin.buffer.readline(), type=Profile))
        threading.Thread(target=_accept, args=(driver, socket.socket(fileno=int(listening_fd))), daemon=True).start()
        sys.stdin.buffer.read()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # without waiting for a kernel that is still computing


if __name__ == "__main__":
    main(*sys.argv[1:])

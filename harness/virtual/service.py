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
from harness.virtual.protocol import REPLY_HEAD, REQUEST_HEAD, Request, is_awaited

_DECODER = msgspec.msgpack.Decoder(Request)


def serve_client(driver: Driver, connection: socket.socket) -> None:
    session = Session(driver, partial(_pause, connection))
    with connection, connection.makefile("rb") as requests, suppress(ConnectionError):
        while len(head := requests.read(REQUEST_HEAD.size)) == REQUEST_HEAD.size:
            (size,) = REQUEST_HEAD.unpack(head)
            if len(message := requests.read(size)) < size:
                return
            request = _DECODER.decode(message)
            status, body = _reply(session, request)
            if is_awaited(request):
                connection.sendall(REPLY_HEAD.pack(status, len(body)) + body)


def _reply(session: Session, request: Request) -> tuple[Status, bytes]:
    try:
        return Status.OK, session.handle(request)
    except NnapiError as error:
        return error.status, str(error).encode()
    except ConnectionError:
        raise
    except Exception as error:
        # The client is waiting: whatever went wrong, it must get an answer.
        return Status.OP_FAILED, repr(error).encode()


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

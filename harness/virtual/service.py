"""The driver as a process: `python -m harness.virtual.service LISTENING_FD FOLDER`.

It reads its profile as one line of JSON on stdin. When stdin closes, which no death of its parent can prevent, it
removes FOLDER and exits. It reports a mistake in a Python defect by a file in FOLDER.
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
from pathlib import Path

import msgspec

from harness.files import write_atomically
from harness.garbage import collect_rarely
from harness.virtual.driver import Driver
from harness.virtual.model import NnapiError, Status
from harness.virtual.profile import Profile
from harness.virtual.protocol import (
    BROKEN_DEFECT_FILE,
    RECORDING_FILE,
    REPLY_HEAD,
    REQUEST_HEAD,
    Request,
    is_awaited,
    record,
)
from harness.virtual.python_defects import BrokenDefect
from harness.virtual.session import Session

_DECODER = msgspec.msgpack.Decoder(Request)


def serve_client(driver: Driver, connection: socket.socket, report: Path | None = None) -> None:
    """Answers one client until it goes away. A mistake in a Python defect is written to `report`."""
    session = Session(driver, partial(_pause, connection))
    recording = report.with_name(RECORDING_FILE) if report else None
    is_recorded = recording is not None and recording.exists()
    with connection, connection.makefile("rb") as requests, suppress(ConnectionError):
        while len(head := requests.read(REQUEST_HEAD.size)) == REQUEST_HEAD.size:
            (size,) = REQUEST_HEAD.unpack(head)
            if len(message := requests.read(size)) < size:
                return
            request = _DECODER.decode(message)
            status, body = _reply(session, request, report)
            if recording and is_recorded:
                record(recording, request, body if status is Status.OK else b"")
            if is_awaited(request):
                connection.sendall(REPLY_HEAD.pack(status, len(body)) + body)


def _reply(session: Session, request: Request, report: Path | None) -> tuple[Status, bytes]:
    try:
        return Status.OK, session.handle(request)
    except NnapiError as error:
        return error.status, str(error).encode()
    except BrokenDefect as mistake:
        if report:
            write_atomically(report, str(mistake))
        return Status.OP_FAILED, str(mistake).encode()
    except ConnectionError:
        raise
    except Exception as error:
        # The client is waiting: whatever went wrong, it must get an answer.
        return Status.OP_FAILED, repr(error).encode()


def _pause(connection: socket.socket, seconds: float) -> None:
    """Waits, unless the client goes away. One that awaits a reply sends nothing, so readable means closed."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    if poll.poll(seconds * 1000):
        raise ConnectionError


def _accept(driver: Driver, listener: socket.socket, report: Path) -> None:
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=serve_client, args=(driver, connection, report), daemon=True).start()


def main(listening_fd: str, folder: str) -> None:
    # When a whole job is terminated, dying before the host would pass for a driver's crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    collect_rarely()
    try:
        profile = msgspec.json.decode(sys.stdin.buffer.readline(), type=Profile)
        listener, report = socket.socket(fileno=int(listening_fd)), Path(folder, BROKEN_DEFECT_FILE)
        try:
            threading.Thread(target=_accept, args=(Driver(profile), listener, report), daemon=True).start()
        except BrokenDefect as mistake:
            write_atomically(report, str(mistake))
            listener.close()
        sys.stdin.buffer.read()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # without waiting for a kernel that is still computing


if __name__ == "__main__":
    main(*sys.argv[1:])

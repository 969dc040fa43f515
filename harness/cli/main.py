"""The `nnapi-harness` command. It imports next to nothing before it can meet Ctrl-C."""

import gc
import os
import signal
import sys

from harness.errors import interrupted
from harness.garbage import collect_rarely


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI job that is cancelled ends as with Ctrl-C.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle BLAS threads spin, and the workers need the cores.
    collect_rarely()
    try:
        from harness.cli.app import app
        from harness.cli.output import sturdy

        sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
        app()
    except KeyboardInterrupt:
        print(f"nnapi-harness: {interrupted()}", file=sys.stderr)
        sys.exit(interrupted().exit_code)
    finally:
        gc.freeze()  # Or Python looks through every object for cycles as it exits.

import os
import subprocess
import sys

import pytest


def cli(*args, **options):
    """Runs the command as a user would."""
    command = [sys.executable, "-m", "harness", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def require(present, reason):
    """Skips on a user's machine, and fails in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

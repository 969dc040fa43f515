import json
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


def profile(folder, *defects, **settings):
    """A `--device` value for a virtual device with these defects, each a dict."""

    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(each)}" for key, each in item.items()) + "}"
        return json.dumps(item)

    lines = [f"{key} = {value(item)}" for key, item in settings.items()]
    for defect in defects:
        lines += ["[[defect]]", *(f"{key} = {value(item)}" for key, item in defect.items())]
    path = folder / f"profile{len(list(folder.glob('profile*.toml')))}.toml"
    path.write_text("\n".join(lines))
    return f"virtual:{path}"

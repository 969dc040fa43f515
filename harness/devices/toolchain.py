"""The C compiler and linker that the `ziglang` package carries."""

import os
import subprocess
import sys
from pathlib import Path

import ziglang

from harness.devices.cache import cache_root
from harness.errors import LabError

COMPILER_HEADERS = Path(ziglang.__file__).parent / "lib" / "include"
"""stddef.h and its like, which `zig clang` does not find by itself."""


def zig(*arguments: str | Path, cwd: Path) -> None:
    """Runs `zig cc`, `zig clang` or `zig ld.lld`."""
    own_cache = str(cache_root() / "zig")
    result = subprocess.run(
        [sys.executable, "-m", "ziglang", *arguments],
        cwd=cwd,
        env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": own_cache, "ZIG_LOCAL_CACHE_DIR": own_cache},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise LabError(f"zig {arguments[0]} failed. Reinstall nnapi-harness, or report this:\n{result.stderr.strip()}")

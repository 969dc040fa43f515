"""The host's OpenCL, on which the virtual device runs TFLite's GPU delegate."""

import subprocess
import sys
from pathlib import Path

from harness.errors import LabError

_SECONDS = 60
_INSTALL = "Install your GPU's OpenCL driver, or PoCL to use the CPU (Debian: apt install pocl-opencl-icd)."
_DESCRIBE = """
import ctypes, sys
describe = ctypes.CDLL(sys.argv[1]).describe_device
describe.restype = ctypes.c_char_p
sys.stdout.buffer.write(b"\\n" + (describe() or sys.exit(1)))
"""


def describe_opencl(spec: str, libraries: Path) -> str:
    """Names the device that our libOpenCL.so picks. A child process asks, since a driver may crash."""
    command = [sys.executable, "-I", "-S", "-c", _DESCRIBE, str(libraries / "libOpenCL.so")]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise LabError(f"{spec}: this host's OpenCL gave no answer in {_SECONDS} s. Check it with clinfo.") from None
    if answer.returncode:
        raise LabError(f"{spec}: the GPU delegate needs OpenCL, and this host has no OpenCL device. {_INSTALL}")
    # The driver may have printed lines of its own first.
    return " ".join(answer.stdout.decode(errors="replace").splitlines()[-1].split())

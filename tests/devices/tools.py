import shutil
import subprocess

from tests.support import require


def tool(name, *arguments):
    """Runs gcc or readelf, and returns what it printed."""
    require(shutil.which(name), f"needs {name}")
    return subprocess.check_output([name, *arguments], text=True)

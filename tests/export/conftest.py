import itertools

import pytest

from harness.export.module import export
from tests.export.tradefed import compile_module, install


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Exports, builds and installs a module. Returns what `export` does, and the installed program."""
    root, numbers = tmp_path_factory.mktemp("modules"), itertools.count()
    program = root / "program"

    def build(*inputs, **options):
        folder = root / str(next(numbers))
        exported = export(*inputs, out=folder / "module", **options)
        if not program.exists():
            compile_module(folder / "module", program, "-O1", "-D_FORTIFY_SOURCE=2")
        return exported, install(folder / "module", program, folder / "device")

    return build

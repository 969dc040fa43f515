from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import require

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The public test files that lie beside the checkout."""
    require(DATA.is_dir(), "the public test data is not beside the checkout")
    return DATA

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.devices.cache import CACHE_VARIABLE, cached
from harness.errors import LabError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


def test_racing_first_runs_build_once_and_all_see_the_whole_result():
    builds = []

    def fill(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda _: (cached("thing", ["key"], fill) / "file").read_text(), range(4)))
    assert seen == ["whole"] * 4 and len(builds) == 1


def test_a_changed_source_is_built_again(tmp_path):
    source, folders = tmp_path / "source.c", []
    for text in ("one", "two", "one"):
        source.write_text(text)
        folders.append(cached("thing", [source], lambda folder: None))
    assert folders[0] == folders[2] != folders[1]


def test_an_interrupted_build_is_not_kept():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", [], interrupted)
    assert not any(cached("thing", [], lambda folder: None).iterdir())


def test_a_cache_that_cannot_be_written_says_how_to_move_it(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(LabError, match=CACHE_VARIABLE):
        cached("thing", [], lambda folder: None)

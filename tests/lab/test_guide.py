import os
import subprocess
import sys
from pathlib import Path

from harness.devices.cache import CACHE_VARIABLE, cache_root
from harness.lab.config import parse_settings
from tests.lab.support import guide_blocks, labels, write_config


def test_its_configs_are_valid():
    assert [bool(parse_settings(block, "").cluster) for block in guide_blocks("toml")] == [False, True, True]


def test_its_cron_line_is_silent_on_a_green_night_and_says_why_the_next_cannot_start(tmp_path):
    (crontab,) = guide_blocks("crontab")
    command = crontab.splitlines()[-1].split(maxsplit=5)[-1].replace("/srv/lab", str(tmp_path))
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", CACHE_VARIABLE: str(cache_root())}

    def mail(**settings):
        write_config(tmp_path, devices=["virtual"], inputs=labels(1), **settings)
        return subprocess.run(["sh", "-c", command], env=environment, capture_output=True, text=True).stdout

    assert mail() == "" and (tmp_path / "nights/summary.md").exists()
    assert "Did you mean 'budget_minutes'?" in mail(budget=60)

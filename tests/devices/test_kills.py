"""Whole runs over the real adbd: left alone, and with adbd, the runner and the host process killed under them."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

from harness import api
from harness.virtual.profile import Condition, Defect, Effect, Profile
from tests.adbd import wait_until

SUITE = ["add", "relu", "tanh", "l2norm"]
DEFECTS = (
    Defect(("L2_NORMALIZATION",), Effect.UNSUPPORTED),
    Defect(("TANH",), Effect.OFFSET, amount=9, when=Condition(dtype="uint8")),
    Defect(("TANH",), Effect.CRASH, when=Condition(dtype="int8", rank=4)),
)
SLOWLY = Defect(("*",), Effect.DELAY, amount=0.006)
KILLS = ["adbd", "runner", "runner", "host", "runner", "adbd"]
"""For each of the two routes. A run starts with three jobs, and is resumed with one."""


def outcomes(run):
    """Sorted, with a case twice if it has two results. The message is there to explain a difference."""
    return sorted((result.case, result.outcome, result.message) for result in run.results())


class Victim:
    """A `run` command that is started again with --resume after each death."""

    def __init__(self, folder, spec):
        self.folder = folder
        self._start(
            *SUITE, "--device", spec, "--out", folder, "--lists", folder.parent, "--jobs", 3, "--probe-seconds", 0
        )

    def _start(self, *arguments):
        command = [sys.executable, "-m", "harness", "run", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def kill_and_resume(self, how):
        self.process.send_signal(how)
        self.process.wait(60)
        self._start("--resume", self.folder, "--jobs", 1)

    def _results(self):
        path = self.folder / "results.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def is_well_again(self, phone):
        """False once the run is over. A case that is hit twice in a row is rightly blamed, so kills keep apart.

        A host that lags still writes results from before the kill. It has caught up once it starts another runner.
        """

        def over():
            return self.process.poll() is not None

        dying = set(phone.runners())
        wait_until(lambda: over() or set(phone.runners()) - dying, 60)
        enough = self._results() + 3
        wait_until(lambda: over() or self._results() >= enough, 60)
        return not over()


def strike(target, victim, phone, chance):
    """False if there was nothing to hit."""
    time.sleep(chance.uniform(0, 0.03))
    if target == "runner":
        runners = phone.runners()
        with suppress(IndexError, ProcessLookupError):
            os.kill(chance.choice(runners), signal.SIGKILL)
            return True
        return False
    if target == "adbd":
        phone.restart_adbd()
    else:
        victim.kill_and_resume(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
    return True


def test_runs_that_are_killed_at_random_end_like_an_undisturbed_one(host, route, tmp_path):
    policy = api.Policy(lists=str(tmp_path), probe_seconds=0)
    calm = getattr(host.add_phone(Profile(defects=DEFECTS)), route)
    expected = outcomes(api.run(*SUITE, device=calm, out=tmp_path / "undisturbed", policy=policy))
    assert {outcome for _, outcome, _ in expected} >= {"pass", "unsupported", "mismatch", "crash"}

    phone, chance = host.add_phone(Profile(defects=(*DEFECTS, SLOWLY))), random.Random(route)
    kills, numbers = KILLS[::-1], count()
    while kills:
        victim = Victim(tmp_path / f"run-{next(numbers)}", getattr(phone, route))
        try:
            while kills and victim.is_well_again(phone):
                if strike(kills[-1], victim, phone, chance):
                    kills.pop()
            assert victim.process.wait(120) == 1
        finally:
            victim.process.kill()
        assert outcomes(api.Run.open(victim.folder)) == expected

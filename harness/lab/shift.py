"""Runs the remaining cases on all the devices at once."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

from harness.cases.case import Recipe
from harness.errors import LabError
from harness.execute.batches import Item, prepare_items
from harness.execute.progress import Progress
from harness.execute.recorder import Recorder
from harness.execute.session import unfinished
from harness.execute.target_runner import Finished
from harness.judge.prepared import Criteria
from harness.lab.backlog import Backlog
from harness.lab.config import Config
from harness.lab.crew import Crew
from harness.lab.ledger import Ledger, Notify
from harness.lab.roster import Team, describe
from harness.lab.spool import Spool
from harness.lab.station import Floor, Station
from harness.lists.expectations import Expectations
from harness.workers.pool import Workers

INTERRUPTED = "The night was interrupted."
_SYNC_SECONDS = 0.5
_GRACE_SECONDS = 3.0


class Shift:
    def __init__(self, config: Config, recorder: Recorder, progress: Progress, notify: Notify) -> None:
        self._config, self._run, self._progress = config, recorder.run, progress
        self._ledger = Ledger(recorder, progress, notify)

    def work(
        self,
        teams: Sequence[Team],
        recipes: Sequence[Recipe],
        expectations: Mapping[str, Expectations],
        workers: Workers,
        deadline: float,
    ) -> str:
        """Returns why it was halted, if it was. `deadline` is by `time.monotonic`."""
        ledger, policy = self._ledger, self._run.info.policy
        done = [ledger.done[target.name] for team in teams for target in team.targets]
        remaining = unfinished(recipes, done)
        self._progress.started(self._run, sum(len(recipes) - len(labels) for labels in done))
        backlogs = {team: self._backlog(team, remaining) for team in teams}
        items = prepare_items(remaining, Criteria(policy.tolerance, self._config.backend.fp16), workers)
        with closing(Spool[Item](self._run.path)) as cases, closing(Spool[Finished](self._run.path)) as doubted:
            floor = Floor(ledger, cases, doubted, expectations, workers, policy, self._config.settings.health)
            stations = [Station(each, team.targets, backlogs[team], floor) for team in teams for each in team.members]
            Crew([lambda: self._prepare(items, cases)])
            crew = Crew(station.run for station in stations)
            try:
                self._watch(crew, deadline)
            except KeyboardInterrupt:
                ledger.halt(INTERRUPTED)
            finally:
                self._wind_down(crew, floor, list(backlogs.values()))
        return ledger.reason

    def _backlog(self, team: Team, remaining: Sequence[Recipe]) -> Backlog:
        cases = {target.name: _numbers(remaining, self._ledger.done[target.name]) for target in team.targets}
        return Backlog(cases, (member.record.id for member in team.members))

    def _prepare(self, items: Iterator[Item], cases: Spool[Item]) -> None:
        try:
            for item in items:
                cases.put(item)
        except Exception as error:
            self._ledger.halt(describe(error))

    def _watch(self, crew: Crew, deadline: float) -> None:
        while not self._ledger.halted.is_set() and not crew.wait(_SYNC_SECONDS):
            self._ledger.sync()
            if time.monotonic() >= deadline:
                self._ledger.halt(f"The budget of {self._config.settings.budget_minutes:g} minutes ran out.")

    def _wind_down(self, crew: Crew, floor: Floor, backlogs: Sequence[Backlog]) -> None:
        """A failure that still waits for its twin is recorded as it is."""
        self._ledger.halt("")
        floor.cases.close()
        for backlog in backlogs:
            backlog.close()
        with suppress(KeyboardInterrupt, LabError):
            crew.wait(_GRACE_SECONDS)
        for backlog in backlogs:
            floor.record_orphans(backlog)
        self._ledger.close()


def _numbers(remaining: Sequence[Recipe], done: set[str]) -> Iterable[int]:
    """The places of the cases that one target still has to run."""
    return (number for number, recipe in enumerate(remaining) if recipe.label not in done)

"""When a target's failures are no longer worth the time that they cost."""

from collections import Counter

from harness.cases.kind import family_of
from harness.judge.outcome import Judgement

TRUSTED_AFTER = 100
TRUSTED_IN_FAMILY_AFTER = 3
SAMPLE_EVERY = 10

HANGS_BEFORE_PROBE = 10
MAX_SECONDS_HANGING = 15 * 60


class RetrySampler:
    """Decides which failures are retried.

    Once a hundred alike failures have each failed again alone, only some of the rest are retried.
    """

    def __init__(self) -> None:
        self._confirmed: Counter[tuple[str, ...]] = Counter()
        self._not_repeated: set[tuple[str, ...]] = set()
        self._passed_over = 0

    def wants(self, label: str, judgement: Judgement) -> bool:
        kind = _kind(judgement)
        in_family = self._confirmed[*kind, family_of(label)]
        if kind in self._not_repeated or self._confirmed[kind] < TRUSTED_AFTER or in_family < TRUSTED_IN_FAMILY_AFTER:
            return True
        self._passed_over += 1
        return self._passed_over % SAMPLE_EVERY == 0

    def note(self, label: str, first: Judgement, retry: Judgement) -> None:
        kind = _kind(first)
        if retry.outcome is first.outcome:
            self._confirmed.update([kind, (*kind, family_of(label))])
        else:
            self._not_repeated.add(kind)


def _kind(judgement: Judgement) -> tuple[str, ...]:
    return judgement.outcome, judgement.phase, judgement.signal

"""The exact lines of very long lists, kept on disk."""

from harness.lists.entry import Entry, ListFile, Terms
from harness.scratch import ScratchDict


class Overflow:
    """It takes one line for each label. Files and terms, which are few and slow to pickle, stay in memory."""

    def __init__(self) -> None:
        self._forms: list[tuple[ListFile, Terms]] = []
        self._numbers: dict[tuple[ListFile, Terms], int] = {}
        self._lines: ScratchDict[tuple[int, str, int]] = ScratchDict()

    def add_new(self, entry: Entry) -> bool:
        """False, and no change, if it has a line for that label already."""
        form = entry.file, entry.terms
        number = self._numbers.setdefault(form, len(self._forms))
        if number == len(self._forms):
            self._forms.append(form)
        return self._lines.add_new(entry.label, (number, entry.reason, entry.line))

    def get(self, label: str) -> Entry | None:
        if not self._forms or not (stored := self._lines.get(label)):
            return None
        number, reason, line = stored
        file, terms = self._forms[number]
        return Entry(label, terms, reason, file, line)

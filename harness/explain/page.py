"""Makes docs/delegate-faults.md from the data files: `python -m harness.explain.page > docs/delegate-faults.md`."""

import sys
from collections.abc import Iterator

from harness.delegates import Delegate
from harness.explain.faults import Fault, Section, knowledge

_HEAD = (
    "<!-- Made from harness/explain/*.toml by `python -m harness.explain.page`. Edit those. -->\n"
    "# The delegates' own faults"
)
_COLUMNS = ("Nodes", "What happens", "Cause", "Remedy", "Example")


def page() -> str:
    blocks = [_HEAD]
    for known in map(knowledge, (Delegate.NNAPI, Delegate.GPU, Delegate.XNNPACK)):
        blocks += [known.intro, *(block for section in known.section for block in _blocks(section))]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def _blocks(section: Section) -> Iterator[str]:
    yield from (f"## {section.title}", section.intro)
    if rows := [_cells(fault) for fault in section.fault if fault.documented]:
        used = [column for column in range(len(_COLUMNS)) if any(row[column] for row in rows)]
        head, *lines = (f"| {' | '.join(row[column] for column in used)} |" for row in (_COLUMNS, *rows))
        yield "\n".join([head, "|---" * len(used) + "|", *lines])
    yield section.closing


def _cells(fault: Fault) -> tuple[str, ...]:
    subject = fault.subject or ", ".join(f"`{pattern}`" for pattern in fault.patterns)
    happens = fault.happens or (fault.message and f"`{fault.message}`")
    return tuple(text.replace("|", "\\|") for text in (subject, happens, fault.cause, fault.remedy, fault.example))


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())

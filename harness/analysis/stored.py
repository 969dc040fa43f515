"""analysis.json: the analysis that a run folder keeps. All but its blame and its probing can be derived again."""

import logging
import threading
from collections.abc import Collection
from contextlib import suppress

import msgspec

from harness.analysis.results import Analysis, Finding
from harness.errors import InputError
from harness.execute.folder import Run
from harness.files import write_atomically
from harness.graph.patterns import parse_pattern
from harness.text import printable

ANALYSIS = "analysis.json"
DAMAGED = "analysis.json.damaged"

_UPDATING = threading.Lock()


def store_analysis(run: Run, analysis: Analysis) -> None:
    write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))


def update_analysis(run: Run, analysis: Analysis, targets: Collection[str]) -> None:
    """Stores what the analysis says of these targets, and keeps the rest. Threads may call it side by side."""
    with _UPDATING:
        old = stored_analysis(run)
        findings = [each for each in old.findings if each.target not in targets]
        findings += [each for each in analysis.findings if each.target in targets]
        unexplained = [each for each in old.unexplained if each.target not in targets]
        unexplained += [each for each in analysis.unexplained if each.target in targets]
        findings.sort(key=lambda finding: finding.rank)
        store_analysis(run, msgspec.structs.replace(analysis, findings=findings, unexplained=unexplained))


def stored_findings(run: Run) -> list[Finding]:
    return stored_analysis(run).findings


def stored_analysis(run: Run) -> Analysis:
    """A damaged file is set aside with a warning, and derived again."""
    path = run.path / ANALYSIS
    try:
        analysis = msgspec.json.decode(path.read_bytes(), type=Analysis)
        for finding in analysis.findings:
            parse_pattern(finding.pattern)
    except FileNotFoundError:
        return Analysis()
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
        return _derive_again(run)
    return analysis


def _derive_again(run: Run) -> Analysis:
    from harness.analysis.mining import Mining  # It loads the miner, which a report does not need.

    path = run.path / ANALYSIS
    try:
        analysis = Mining.of(run).analysis()
        fate = "Its findings were derived again, but not their blame or their probing, which need the device."
    except InputError as error:
        analysis, fate = Analysis(), f"The findings are left out, as they cannot be derived again: {error}"
    else:
        with suppress(OSError):  # The folder may be read-only.
            path.replace(run.path / DAMAGED)
            store_analysis(run, analysis)
            fate += f" The old file is kept as {DAMAGED}."
    logging.getLogger(__name__).warning("%s", printable(f"warning: {path} cannot be read. {fate}"))
    return analysis

"""analysis.json: the analysis that a run folder keeps. All but its blame and its probing can be derived again."""

import logging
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


class _Findings(msgspec.Struct):
    findings: list[Finding]


def store_analysis(run: Run, analysis: Analysis) -> None:
    write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))


def stored_findings(run: Run) -> list[Finding]:
    """A damaged file is set aside with a warning, and derived again."""
    path = run.path / ANALYSIS
    try:
        findings = msgspec.json.decode(path.read_bytes(), type=_Findings).findings
        for finding in findings:
            parse_pattern(finding.pattern)
    except FileNotFoundError:
        return []
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
        return _derive_again(run)
    return findings


def _derive_again(run: Run) -> list[Finding]:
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
    return analysis.findings

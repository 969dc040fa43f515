"""analysis.json: the analysis that a run folder keeps."""

import msgspec

from harness.analysis.results import Analysis, Finding
from harness.errors import InputError
from harness.execute.folder import Run
from harness.files import write_atomically

ANALYSIS = "analysis.json"


def store_analysis(run: Run, analysis: Analysis) -> None:
    write_atomically(run.path / ANALYSIS, msgspec.json.encode(analysis))


def stored_findings(run: Run) -> list[Finding]:
    path = run.path / ANALYSIS
    try:
        return msgspec.json.decode(path.read_bytes(), type=Analysis).findings if path.exists() else []
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}. Delete it: it is derived from the results.") from None


def restore_blame(run: Run, findings: list[Finding]) -> None:
    """Blame needs the device, so a later analysis takes it from the stored one, if that can be read."""
    try:
        stored = {(each.target, each.outcome, each.pattern): each.blame for each in stored_findings(run)}
    except InputError:
        return
    for finding in findings:
        finding.blame = stored.get((finding.target, finding.outcome, finding.pattern))

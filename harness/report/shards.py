"""Puts the shards of a run together into one run folder."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, pairwise
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from harness.analysis.results import Analysis
from harness.analysis.stored import ANALYSIS, store_analysis, stored_findings
from harness.analysis.support import SUPPORT
from harness.errors import InputError
from harness.execute.folder import CASES, RESULTS, Run
from harness.graph.outline import OUTLINES
from harness.judge.record import RunInfo, Target
from harness.lists.placements import PROBES
from harness.report.drivers import driver_of
from harness.report.overview import MERGED


def merge_shards(shards: Sequence[Run], out: Path) -> Run:
    """`out` is new, empty, or an earlier merge. While a shard is missing or unfinished, so is the merged run."""
    numbered = _numbered(shards)
    _check_alike(shards)
    _check_cases(numbered)
    _check_out(out, shards)
    merged = Run(out, _merged_info(numbered))
    out.mkdir(parents=True, exist_ok=True)
    (out / MERGED).touch()
    Run(out, replace(merged.info, finished=None)).save()
    for name in (ANALYSIS, SUPPORT, CASES):
        (out / name).unlink(missing_ok=True)
    for name in ("failures", "details"):
        shutil.rmtree(out / name, ignore_errors=True)
    encoder = msgspec.json.Encoder()
    with (out / RESULTS).open("wb") as lines:
        for shard in numbered.values():
            for result in shard.results():
                if source := shard.evidence_folder(result.evidence):
                    shutil.copytree(source, out / result.evidence, dirs_exist_ok=True, ignore=_links)
                if shard.details(result):
                    (out / result.details).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(shard.path / result.details, out / result.details)
                lines.write(encoder.encode(result) + b"\n")
    for name in (OUTLINES, PROBES):
        with (out / name).open("wb") as whole:
            for shard in shards:
                with suppress(FileNotFoundError), (shard.path / name).open("rb") as part:
                    shutil.copyfileobj(part, whole)
    digests = [shard.case_digests() for shard in numbered.values()]
    if None not in digests:
        merged.save_case_digests(dict(pair for each in digests if each for pair in each.items()))
    merged.save()
    _analyze(merged, shards)
    return merged


def _links(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]


def _numbered(shards: Sequence[Run]) -> dict[int, Run]:
    numbered: dict[int, Run] = {}
    for run in shards:
        if not (shard := run.info.selection.shard):
            raise InputError(f"{run.path}: not a shard, as the others are. Give shards alone, or whole runs alone.")
        if (other := numbered.setdefault(shard[0], run)) is not run:
            raise InputError(f"{other.path} and {run.path}: both are shard {shard[0]}. Give each shard once.")
    return dict(sorted(numbered.items()))


def _total(run: Run) -> int:
    return (run.info.selection.shard or (1, 1))[1]


def _check_alike(shards: Sequence[Run]) -> None:
    def traits(run: Run) -> dict[str, object]:
        return {
            "number of shards": _total(run),
            "cases": replace(run.info.selection, shard=None),
            "version of random graphs": run.info.random_version,
            "targets": {target.name for target in run.info.targets},
            "tolerance": run.info.policy.tolerance,
        }

    first = traits(shards[0])
    for run in shards[1:]:
        if differing := [name for name, value in traits(run).items() if value != first[name]]:
            raise InputError(
                f"{shards[0].path} and {run.path}: not shards of one run, as they differ in their {differing[0]}. "
                "Report them separately."
            )


def _check_cases(shards: dict[int, Run]) -> None:
    """Refuses shards whose inputs changed between them: together they could miss a case, and still look complete."""

    def refuse(one: Run, other: Run, fact: str) -> NoReturn:
        raise InputError(
            f"{one.path} and {other.path}: not shards of one run, as {fact}. Run all the shards on the same inputs."
        )

    for one, other in pairwise(run for run in shards.values() if run.info.selection_digest):
        if one.info.selection_digest != other.info.selection_digest:
            refuse(one, other, "their inputs gave different cases, or a case's files changed")
    # Format 1 has no digest, so its results and sizes are all that can show a change.
    owners: dict[str, Run] = {}
    for run in shards.values():
        for result in run.results():
            if (owner := owners.setdefault(result.case, run)) is not run:
                refuse(owner, run, f"both ran {result.case}")
    for one, later in combinations((run for run in shards.values() if run.complete), 2):
        if one.info.cases - later.info.cases not in (0, 1):
            refuse(one, later, f"they hold {one.info.cases:,} and {later.info.cases:,} cases")


def _check_out(out: Path, shards: Sequence[Run]) -> None:
    holds_a_shard = any(run.path.resolve().is_relative_to(out.resolve()) for run in shards)
    if holds_a_shard or (out.exists() and not (out / MERGED).exists() and (not out.is_dir() or any(out.iterdir()))):
        raise InputError(f"{out}: it is neither empty nor an earlier merge. Give another --out.")


def _merged_info(shards: dict[int, Run]) -> RunInfo:
    runs = list(shards.values())
    infos, total = [run.info for run in runs], _total(runs[0])
    stopped = list(_gaps(shards, total))
    return replace(
        infos[0],
        format=min(info.format for info in infos),
        started=min(info.started for info in infos),
        finished=None if stopped else max(info.finished or "" for info in infos),
        selection=replace(infos[0].selection, shard=None),
        targets=tuple(_with_builds(target, infos) for target in infos[0].targets),
        cases=sum(info.cases for info in infos),
        problems=tuple(f"Shard {number}: {text}" for number, run in shards.items() for text in run.info.problems),
        stopped=tuple(stopped),
    )


def missing_shards(shards: Sequence[Run]) -> list[int]:
    return sorted(set(range(1, _total(shards[0]) + 1)) - _numbered(shards).keys())


def _gaps(shards: dict[int, Run], total: int) -> Iterator[str]:
    for number in missing_shards(list(shards.values())):
        yield f"Shard {number}/{total} is missing."
    for number, run in shards.items():
        if not run.info.finished:
            yield " ".join([f"Shard {number}/{total} has not finished.", *run.info.stopped])
        elif (lost := run.info.cases * len(run.info.targets) - run.counts().total()) > 0:
            yield f"Shard {number}/{total} has lost {lost:,} of its results."


def _with_builds(target: Target, infos: Sequence[RunInfo]) -> Target:
    same = [each for info in infos for each in info.targets if each.name == target.name]
    builds = dict.fromkeys(f"{each.device.fingerprint} with driver {driver_of(each)}" for each in same)
    if len(builds) == 1:
        return target
    warnings = (*target.device.warnings, f"The shards ran on different builds: {'; '.join(builds)}.")
    return replace(target, device=replace(target.device, warnings=warnings))


def _analyze(merged: Run, shards: Sequence[Run]) -> None:
    """All the cases together show causes that no shard could. Blame needs a device, so it comes from the shards."""
    from harness.analysis.findings import analyze_run

    stored = [finding for shard in shards for finding in stored_findings(shard)]
    try:
        analysis = analyze_run(merged, earlier=stored)
    except InputError as error:
        analysis = Analysis(findings=stored, notes=[f"These are the shards' own findings: {error}"])
    store_analysis(merged, analysis)

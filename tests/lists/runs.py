"""Targets, results and run folders, made without a device."""

import msgspec

from harness.execute.folder import RESULTS, Run
from harness.judge.outcome import Judgement, NodeRef, Outcome, Result, Verdict, WrongPart
from harness.judge.record import Accelerator, DeviceInfo, DeviceKind, RunInfo, Target
from harness.lists.parts import with_every_mismatch
from harness.options import Backend


def target(device="phone", accelerator="npu", fingerprint="build/1", driver="1.0", **backend):
    accelerators = (Accelerator(accelerator, driver),)
    info = DeviceInfo(
        spec="serial", kind=DeviceKind.PHONE, name=device, fingerprint=fingerprint, accelerators=accelerators
    )
    return Target(info, Backend(accelerator=accelerator, **backend))


PHONE = target()


def attempt(text):
    """From `OUTCOME [error=E] [cpu=N] [wrong=PART:ERROR;...]`, for a model of four nodes."""
    outcome, *words = text.split()
    given = dict(word.split("=") for word in words)
    cpu = int(given.get("cpu", {"unsupported": 4, "partial": 1}.get(outcome, 0)))
    parts = tuple(wrong_part(*item.split(":")) for item in given.get("wrong", "").split(";") if item)
    error = float(given["error"]) if "error" in given else max((part.error for part in parts), default=None)
    return Judgement(outcome=Outcome(outcome), nodes=4, delegated=4 - cpu, error=error, wrong_parts=parts)


def wrong_part(key, error):
    nodes = () if key == "whole" else tuple(NodeRef("ADD", int(index)) for index in key.split("+"))
    return WrongPart(nodes, float(error))


def result(case, attempts="pass", on=PHONE, **fields):
    """`attempts` are separated by commas."""
    tried = [attempt(text) for text in attempts.split(",")]
    shown = next((each for each in tried if each.outcome is not Outcome.PASS), tried[-1])
    red = shown.outcome is not Outcome.PASS
    defaults = {"verdict": Verdict.UNEXPECTED if red else Verdict.EXPECTED, "red": red}
    values = msgspec.structs.asdict(with_every_mismatch(shown, tried)) | defaults | fields
    return Result(case=case, target=on.name, attempts=tuple(each.outcome for each in tried), **values)


def save_run(path, results, targets=(PHONE,), **fields):
    times = {"started": "2025-01-01T00:00:00Z", "finished": "2025-01-01T00:01:00Z"}
    run = Run(path, RunInfo(targets=tuple(targets), **times | fields))
    run.save()
    (path / RESULTS).write_bytes(msgspec.json.Encoder().encode_lines(results))
    return run


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def snapshot(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}

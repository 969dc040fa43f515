"""A run's cases are identified by content: a changed input never completes or continues an earlier run."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import api
from harness.execute.folder import CASES, INFO, RESULTS
from harness.execute.plan import new_plan, resumed_plan
from harness.generate import suite
from harness.options import Policy, Selection

ABS, NEG = ([recipe.label for recipe in suite.recipes(f"{name}/*float32*")] for name in ("abs", "neg"))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()


def save_model(name, label):
    Path("models", name).write_bytes(suite.build(label).flatbuffer)


def stored(out, *inputs, red=(), **selection):
    """A complete run of these inputs, made without a device."""
    from harness.judge.record import DeviceInfo, DeviceKind, Target

    plan = new_plan(Selection(inputs=inputs, **selection), Policy(), Path(), None, ())
    target = Target(DeviceInfo(spec="virtual", kind=DeviceKind.VIRTUAL, name="virtual"), api.Backend())
    plan.info.targets, plan.info.finished = (target,), plan.info.started
    run = api.Run(Path(out), plan.info)
    run.save()
    run.save_case_digests(plan.digests)
    common = {"target": target.name, "outcome": "pass", "verdict": "expected", "attempts": ["pass"]}
    lines = (json.dumps({"case": label, "red": label in red, **common}) + "\n" for label in plan.digests)
    (run.path / RESULTS).write_text("".join(lines))
    return run


def as_format_1(run):
    (run.path / CASES).unlink()
    info = json.loads((run.path / INFO).read_text())
    del info["selection_digest"], info["random_version"]
    (run.path / INFO).write_text(json.dumps({**info, "format": 1}))


def lose_last_result(run):
    path = run.path / RESULTS
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))


@pytest.mark.parametrize("is_old", [False, True])
def test_shards_from_before_and_after_a_manifest_gains_a_line_do_not_merge(is_old):
    Path("m.txt").write_text("\n".join(ABS[:3]))
    shards = [stored("one", "m.txt", shard=(1, 2))]
    Path("m.txt").write_text("\n".join([NEG[0], *ABS[:3]]))
    shards.append(stored("two", "m.txt", shard=(2, 2)))
    for shard in shards if is_old else ():
        as_format_1(shard)
    with pytest.raises(api.InputError, match="not shards of one run"):
        api.report(*shards, out="merged")
    assert not Path("merged").exists()


def test_shards_merge_only_while_their_models_are_the_same():
    save_model("a.tflite", ABS[0])
    save_model("b.tflite", ABS[0])
    first = stored("one", "models", shard=(1, 2))
    api.report(first, stored("two", "models", shard=(2, 2)), out="merged")
    assert api.resume("merged").exit_code == 0
    save_model("a.tflite", NEG[0])
    with pytest.raises(api.InputError, match="files changed"):
        api.report(first, stored("again", "models", shard=(2, 2)), out="other")


def test_a_case_that_is_there_twice_does_not_stand_for_a_missing_one():
    run = stored("run", *ABS[:2])
    (run.path / RESULTS).write_text((run.path / RESULTS).read_text().splitlines(True)[0] * 2)
    assert (run.complete, run.exit_code) == (False, 3)


@pytest.mark.parametrize("is_complete", [False, True])
@pytest.mark.parametrize(
    "change", [lambda: save_model("a.tflite", NEG[0]), lambda: np.savez("models/a.npz", x=[1])], ids=["model", "npz"]
)
def test_resume_refuses_a_model_or_inputs_that_changed(change, is_complete):
    save_model("a.tflite", ABS[0])
    save_model("b.tflite", ABS[0])
    run = stored("run", "models")
    if not is_complete:
        lose_last_result(run)
    save_model("a.tflite", ABS[0])
    assert resumed_plan(run).digests == run.case_digests()
    change()
    with pytest.raises(api.InputError, match=r"a\.tflite has changed"):
        api.resume("run")


def test_resume_refuses_a_zip_test_that_changed():
    api.generate(ABS[0], out="tests")
    run = stored("run", "tests")
    (script,) = Path("tests").rglob("*_tests.txt")
    script.write_text(script.read_text().replace("1", "2"))
    with pytest.raises(api.InputError, match="has changed"):
        resumed_plan(run)


def test_failed_from_runs_the_very_cases_that_failed_or_says_why_not():
    for name in ("b.tflite", "c.tflite"):
        save_model(name, ABS[0])
    stored("run", "models", shard=(1, 2), red=["b.tflite"])
    again = Selection(failed_from="run")
    save_model("a.tflite", ABS[0])
    assert [recipe.label for recipe in api.select(again)] == ["b.tflite"]
    save_model("b.tflite", NEG[0])
    with pytest.raises(api.InputError, match=r"b\.tflite has changed"):
        api.select(again)
    assert len(api.select(Selection(inputs=("models",), failed_from="run"))) == 1
    Path("models/b.tflite").unlink()
    with pytest.raises(api.InputError, match=r"no longer give b\.tflite"):
        api.select(again)


def test_resuming_format_1_runs_its_models_again():
    save_model("a.tflite", ABS[0])
    run = api.run("models", *ABS[:2], device="virtual", out="run")
    lines = (run.path / RESULTS).read_text().splitlines(True)
    (run.path / RESULTS).write_text("".join(line for line in lines if ABS[1] not in line))
    as_format_1(run)
    Path("models/a.tflite").write_bytes(b"no longer a model")
    resumed = api.resume("run")
    results = sorted((each.case, each.red) for each in resumed.results())
    assert results == sorted([(ABS[0], False), ("a.tflite", True), (ABS[1], False)])
    assert resumed.exit_code == 1

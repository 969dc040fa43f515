"""The exported module's verdicts, set against those of `run`."""

import json
import shlex

import pytest

from harness import api
from harness.errors import InputError
from harness.export.module import export
from harness.export.names import name_of
from tests.devices.models import chain
from tests.export.tradefed import DELEGATION, parse, start
from tests.support import cli, profile

CHAINS = "RELU TANH FLOOR LOGISTIC ABS NEG ADD SIN MUL+RELU6 RELU+CEIL RELU6+CEIL EXP+RELU".split()
QUICK = api.Backend(timeout=2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in CHAINS:
        ops = name.split("+")
        (folder / f"{name}.tflite").write_bytes(chain(*ops).flatbuffer)
    return folder


def defect(op, effect, **more):
    return {"ops": op.split(), "effect": effect, **more}


def with_lists(folder, **files):
    for name, text in files.items():
        path = folder / "lists" / f"{name.replace('__', '/').replace('npu', 'virtual-npu')}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return api.Policy(lists=str(folder / "lists"))


def by_model(exported, results):
    return {
        label.removesuffix(".tflite"): (results.status[name], results.output[name])
        for name, label in exported.tests.items()
    }


def test_each_kind_of_fault_fails_its_own_case_and_the_same_cases_as_run(build, models, tmp_path):
    device = profile(
        tmp_path,
        defect("ABS", "crash"),
        defect("ADD", "dead_object"),
        defect("FLOOR", "hang"),
        defect("LOGISTIC", "nan"),
        defect("MUL", "scale", amount=1.01),
        defect("NEG", "compile_error"),
        defect("SIN", "unsupported"),
        defect("TANH", "unwritten"),
    )
    _, program = build(models, backend=QUICK)
    results = parse(start(program, device=device))
    policy = api.Policy(probe_seconds=0)
    run = list(api.run(models, device=device, out=tmp_path / "run", backend=QUICK, policy=policy).results())

    assert {result.outcome for result in run} == set(api.Outcome) - {api.Outcome.INVALID}
    assert set(results.named("passed")) == {DELEGATION, *(name_of(result.case) for result in run if not result.red)}
    for result in (result for result in run if result.red):
        output = results.output[name_of(result.case)]
        assert results.status[name_of(result.case)] == "failed"
        assert f"virtual-npu: {result.outcome}: " in output and f"case: {result.case}\n" in output
        if result.worst:
            assert f"at {list(result.worst.index)} " in output
            assert f"({result.worst.wrong} of {result.worst.total} wrong)" in output
    assert "MUL #0 alone" in results.output[name_of("MUL+RELU6.tflite")]


def test_the_command_in_a_failure_runs_that_case_again(build, models, tmp_path):
    device = profile(tmp_path, defect("TANH", "scale", amount=2))
    exported, program = build(models, accelerators=["virtual-npu"], backend=api.Backend(fp16=True))
    _, output = by_model(exported, parse(start(program, device=device)))["TANH"]
    _, *words = shlex.split(output.partition("repeat: ")[2])
    again = cli(*words, "--device", device, "--out", tmp_path / "run")
    (result,) = api.Run.open(tmp_path / "run").results()
    assert (again.returncode, result.case, result.target) == (1, "TANH.tflite", "virtual/virtual-npu+fp16")


def test_known_failures_are_skipped_and_listed_declines_are_still_checked(build, models, tmp_path):
    policy = with_lists(
        tmp_path,
        known_failures="ABS.tflite crash  # It [       OK ] dies.\nL* mismatch\nLOGISTIC.tflite pass\nEXP mismatch\n",
        not_supported="SIN.tflite\nNEG.tflite\nTANH.tflite\nADD.tflite\nRELU6+CEIL.tflite partial\n",
        virtual__npu__not_supported="RELU+CEIL.tflite partial cpu=1\nMUL+RELU6.tflite partial cpu=0\n",
    )
    device = profile(
        tmp_path,
        defect("ABS", "crash"),
        defect("SIN", "unsupported"),
        defect("MUL", "unsupported"),
        defect("NEG", "compile_error"),
        *(defect(op, "offset", amount=1) for op in ("TANH", "LOGISTIC", "RELU6", "EXP")),
    )
    exported, program = build(models, policy=policy, device_name="virtual")
    results = by_model(exported, parse(start(program, device=device)))
    run = api.run(models, device=device, out=tmp_path / "run", policy=policy).results()

    failed = {name for name, (status, _) in results.items() if status == "failed"}
    assert failed == {"TANH", "LOGISTIC", "RELU6+CEIL", "MUL+RELU6"}
    assert failed == {result.case.removesuffix(".tflite") for result in run if result.red}
    skipped = {name for name, (status, _) in results.items() if status == "skipped"}
    assert skipped == {"ABS", "SIN", "NEG", "RELU+CEIL", "EXP+RELU"} and exported.skipped == 1
    assert "known failure: listed as crash at known_failures.txt:1 (It" in results["ABS"][1]
    assert "a known cause" in results["EXP+RELU"][1]

    other = parse(start(program, device=profile(tmp_path, name="other")))
    assert len(other.named("failed")) == len(CHAINS) + 1
    assert "has the lists of virtual, and this is other" in other.output[name_of("RELU.tflite")]


def test_an_accelerator_that_has_lists_must_be_there(build, models, tmp_path):
    policy = with_lists(tmp_path, virtual__dsp__known_failures="RELU.tflite\n")
    results = parse(start(build(models / "RELU.tflite", policy=policy, device_name="virtual")[1]))
    assert results.status == {name_of("RELU.tflite"): "failed", DELEGATION: "failed"}
    assert "no accelerator dsp" in results.output[name_of("RELU.tflite")]


def test_a_target_that_takes_no_case_fails_even_if_the_lists_allow_each(build, models, tmp_path):
    _, program = build(models / "RELU.tflite", policy=with_lists(tmp_path, not_supported="*\n"))
    device, test = profile(tmp_path, defect("*", "unsupported")), name_of("RELU.tflite")
    assert parse(start(program, device=device)).status == {test: "skipped", DELEGATION: "failed"}

    # Tradefed retries by excluding what did not fail, or by naming what did.
    assert parse(start(program, f"--gtest_filter=-{test}", device=device)).status == {DELEGATION: "failed"}
    assert parse(start(program, f"--gtest_filter={DELEGATION}")).status == {DELEGATION: "passed"}


def test_auto_runs_where_no_accelerator_can_be_named(build, models, tmp_path):
    _, program = build(models / "RELU.tflite", accelerators=["auto"])
    results = parse(start(program, device=profile(tmp_path, api_level=28)))
    assert results.named("passed") == [name_of("RELU.tflite"), DELEGATION]


def test_a_case_that_the_host_cannot_judge_is_a_test_that_fails(build, models, tmp_path):
    model = (models / "RELU.tflite").read_bytes()
    (tmp_path / "broken.tflite").write_bytes(model[:60])
    (tmp_path / "whole.tflite").write_bytes(model)
    exported, program = build(tmp_path)
    assert list(exported.invalid) == ["broken.tflite"]
    assert list(parse(start(program)).status.values()) == ["failed", "passed", "passed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module_name": 'a"b'}, "not a module's name"),
        ({"device_name": "oriol"}, "Use one of: oriole"),
        ({"accelerators": [""]}, "1 to 255 bytes"),
        ({"runtime": __file__}, "not a readable AAR"),
        ({"device_name": "oriole", "accelerators": ["dsp"]}, "every case is a known failure"),
    ],
)
def test_bad_options_write_nothing(models, tmp_path, options, message):
    policy = with_lists(tmp_path, oriole__dsp__known_failures="*\n")
    with pytest.raises(InputError, match=message):
        export(models / "RELU.tflite", out=tmp_path / "out", policy=policy, **options)
    assert not list((tmp_path / "out").glob("*"))


def test_the_command_exports_the_same_bytes_again_under_another_name(models, tmp_path):
    export(models, out=tmp_path / "first", module_name="Mine")
    result = cli("export", models, "--out", tmp_path / "second", "--module-name", "Mine", "--json")
    assert (result.returncode, len(json.loads(result.stdout)["tests"])) == (0, len(CHAINS))
    first, second = ((tmp_path / name / ".nnapi-harness-export").read_text() for name in ("first", "second"))
    assert first == second and "generated/armeabi-v7a/libtensorflowlite_jni.so" in first
    assert "TfliteGenerated" not in "".join(path.read_text() for path in (tmp_path / "second").glob("Android*"))

"""Whole runs through the real delegate, on the virtual device."""

import json
import os
from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from harness import api
from harness.api import Backend, Outcome, Policy, Selection
from harness.devices.device import Device
from harness.graph.model import DType, Graph, Model, Node, Tensor
from harness.graph.tflite_writer import write_tflite
from harness.report.summary import summarize
from tests.reduce.planted import save
from tests.support import profile

FLOAT_CONVOLUTIONS = "conv/*data_format='NHWC'*"
REAL_FAULTS = {
    "mean_int8_rescaled": "mismatch",
    "fc_int8_per_channel": "error",
    "conv_int16x8_int64_bias": "error",
    "scalar_input_abs": "error",
    "reverse_negative_axis": "error",
    "densify_f2_is_output": "crash",
    "dynamic_tensor_refused": "unsupported",
    "lrn_reference_is_wrong": "pass",
    "topk_tie_order": "pass",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quick_run(*inputs, policy=None, **options):
    """Confirming causes takes longer than these runs, and has tests of its own."""
    return api.run(*inputs, policy=msgspec.structs.replace(policy or Policy(), probe_seconds=0), **options)


def outcomes(run):
    return {result.case: result.outcome for result in run.results()}


def by_family(run):
    found = {}
    for label, outcome in outcomes(run).items():
        found.setdefault(label.partition("/")[0], Counter())[outcome] += 1
    return found


def test_a_sample_of_the_built_in_suite_is_green_on_a_correct_driver():
    run = quick_run(Selection(shard=(1, 13)), device="virtual")
    counts = Counter(outcomes(run).values())
    assert run.exit_code == 0
    assert counts.total() == run.info.cases > 700
    assert counts[Outcome.PASS] > 0.95 * run.info.cases
    assert run.info.targets[0].device.kind == "virtual"


def test_every_enabled_aosp_case_is_judged(data):
    manifest = data / "aosp-2019/test_manifest.txt"
    run = quick_run(manifest, device="virtual")
    found = outcomes(run)
    assert (len(found), run.exit_code) == (1484, 0)
    assert manifest.read_text().split()[-1] in found
    assert not {Outcome.INVALID, Outcome.MISMATCH} & set(found.values())


@pytest.mark.parametrize("device", ["virtual", "qemu"])
def test_real_faults_get_their_outcomes(data, device):
    if device == "qemu":
        if not (root := os.environ.get("NNAPI_HARNESS_ANDROID_ROOT")):
            pytest.skip("NNAPI_HARNESS_ANDROID_ROOT is not set")
        device = f"qemu:{root}"
    run = quick_run(data / "real-faults", device=device)
    assert outcomes(run) == {f"{name}.tflite": outcome for name, outcome in REAL_FAULTS.items()}


@pytest.mark.parametrize(("factor", "fp16"), [(1.001, False), (1.02, True)])
def test_a_small_error_fails_the_convolutions_and_nothing_else(tmp_path, factor, fp16):
    settings = {"arithmetic": "fp16"} if fp16 else {}
    device = profile(tmp_path, {"ops": ["CONV_2D"], "effect": "scale", "amount": factor}, **settings)
    found = by_family(
        quick_run(FLOAT_CONVOLUTIONS, "fully_connected", "softmax", device=device, backend=Backend(fp16=fp16))
    )
    assert set(found.pop("conv")) == {Outcome.MISMATCH}
    assert all(Outcome.MISMATCH not in counts for counts in found.values())


@pytest.mark.parametrize(
    ("effect", "selection"),
    [
        ("nan", Selection(inputs=("add", "reshape", "fused"), dtypes=("float32",), shard=(1, 3))),
        ("unwritten", Selection(inputs=("add", "equal", "reshape", "fused", "arg_min_max"), shard=(1, 5))),
    ],
)
def test_a_nan_or_unwritten_output_never_passes(tmp_path, effect, selection):
    run = quick_run(selection, device=profile(tmp_path, {"ops": ["*"], "effect": effect}))
    assert {result.outcome for result in run.results() if not result.weak} == {Outcome.MISMATCH}


@pytest.mark.parametrize(("effect", "outcome"), [("crash", "crash"), ("hang", "timeout"), ("dead_object", "crash")])
def test_a_fault_costs_exactly_the_cases_that_meet_it(tmp_path, effect, outcome):
    tanh, floor = ([recipe.label for recipe in api.select(Selection(inputs=(name,)))] for name in ("tanh", "floor"))
    labels = [floor[1], tanh[0], floor[2], tanh[1], floor[3]]
    device = profile(tmp_path, {"ops": ["TANH"], "effect": effect})
    run = quick_run(*labels, device=device, backend=Backend(timeout=1.5 if effect == "hang" else 30))
    assert outcomes(run) == {label: outcome if label in tanh else "pass" for label in labels}


def test_a_small_error_in_an_inner_node_of_mobilenet_is_named(tmp_path, data):
    defect = {"ops": ["DEPTHWISE_CONV_2D"], "effect": "offset", "amount": 3, "when": {"stride": 2}}
    run = quick_run(data / "models/coral/mobilenet_v1_0.25_128_quant.tflite", device=profile(tmp_path, defect))
    (result,) = run.results()
    assert (result.outcome, str(result.culprit)) == (Outcome.MISMATCH, "DEPTHWISE_CONV_2D #3")
    assert "--accelerator nnapi-reference" in result.right_on


def test_an_error_that_needs_two_quantized_nodes_together_is_caught(tmp_path):
    device = profile(tmp_path, {"ops": ["CONV_2D", "TANH"], "effect": "offset", "amount": 4})
    run = quick_run(Selection(inputs=("fused/*first='conv'*then='tanh'*",), dtypes=("int8", "uint8")), device=device)
    assert {(result.outcome, result.culprit) for result in run.results()} == {(Outcome.MISMATCH, None)}


def test_a_failing_case_is_kept_and_fails_again_from_there(tmp_path):
    device = profile(tmp_path, {"ops": ["FLOOR"], "effect": "offset", "amount": 1})
    run = quick_run(Selection(inputs=("floor",), smoke=True), device=device)
    result = next(run.results())
    evidence = run.path / result.evidence
    assert sorted(path.name for path in evidence.iterdir()) == ["case.zip", "log.txt", "outputs.npz"]
    assert outcomes(quick_run(evidence / "case.zip", device=device)) == {result.case: Outcome.MISMATCH}
    assert outcomes(quick_run(Selection(failed_from=str(run.path)), device="virtual")) == dict.fromkeys(
        outcomes(run), "pass"
    )


def test_a_driver_that_computes_in_fp16_is_told_from_one_that_is_wrong(tmp_path):
    selection = Selection(inputs=("softmax", "tanh"), dtypes=("float32",))
    assert summarize(quick_run(selection, device="virtual:fp16")).targets[0].computes_in_fp16
    wrong = profile(tmp_path, {"ops": ["TANH"], "effect": "scale", "amount": 1.1}, arithmetic="fp16")
    (target,) = summarize(quick_run(selection, device=wrong)).targets
    assert 0 < target.fit_fp16 < target.float_mismatches


def test_an_8_bit_accelerator_declines_the_rest():
    run = quick_run("add", device="virtual:quantized")
    assert {(result.dtype, result.outcome) for result in run.results()} == {
        ("uint8", "pass"),
        ("int8", "pass"),
        ("float32", "unsupported"),
        ("int32", "unsupported"),
    }
    assert run.exit_code == 1


def test_a_run_in_which_nothing_ran_is_red_although_all_is_listed(tmp_path):
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/not_supported.txt").write_text("*\n")
    run = quick_run("floor", device="virtual:quantized")
    assert not any(result.red for result in run.results())
    assert run.exit_code == 1
    assert "ran nothing" in run.info.problems[0]


def test_a_phone_of_several_accelerators_is_green_after_update_with_floats_tested_in_fp16():
    selection, policy = Selection(inputs=("relu",), shard=(1, 2)), Policy(jobs=2)
    first = quick_run(selection, device="virtual:mixed", policy=policy, progress=Interrupt(5))
    first = api.resume(first.path)
    assert [(target.backend.name, target.relaxed) for target in first.info.targets if target.backend.fp16] == [
        ("virtual-npu+fp16", True)
    ]
    assert {result.outcome for result in first.results() if result.target.endswith("+fp16")} >= {"pass"}
    assert not any(result.red and result.outcome.faulty for result in first.results())
    assert (first.exit_code, first.info.problems) == (1, ())
    api.update(first)
    assert quick_run(selection, device="virtual:mixed", policy=policy).exit_code == 0


@pytest.mark.parametrize("was_declined", [True, False])
def test_lists_from_before_a_target_became_fp16_hold_unless_they_expect_real_float32(tmp_path, was_declined):
    (tmp_path / "manifests/virtual/virtual-npu").mkdir(parents=True)
    labels = [recipe.label for recipe in api.select(Selection(inputs=("floor",)))] if was_declined else []
    (tmp_path / "manifests/virtual/virtual-npu/not_supported.txt").write_text("\n".join(["sin/*", *labels]))
    device = profile(tmp_path, {"ops": ["SIN"], "effect": "unsupported"}, arithmetic="relaxed", name="virtual")
    run = quick_run("floor", "sin", device=device)
    assert not any(result.red for result in run.results())
    assert ["only with fp16" in problem for problem in run.info.problems] == ([] if was_declined else [True])


def test_a_result_says_whether_its_label_was_given_exactly():
    label = api.select(Selection(inputs=("floor",)))[0].label
    assert [result.case for result in quick_run(label, "sin", device="virtual").results() if result.named] == [label]


def test_an_accelerator_that_has_lists_and_is_gone_is_red(tmp_path):
    (tmp_path / "manifests/virtual/dsp").mkdir(parents=True)
    (tmp_path / "manifests/virtual/dsp/known_failures.txt").write_text("add/*\n")
    run = quick_run("floor", device="virtual")
    assert run.exit_code == 1
    assert "virtual/dsp" in run.info.problems[0]


def test_a_run_never_overwrites_another(tmp_path):
    before = (quick_run("floor", device="virtual", out="first").path / "results.jsonl").read_bytes()
    with pytest.raises(api.InputError, match="holds a run already"):
        quick_run("add", device="virtual", out="first")
    assert (tmp_path / "first/results.jsonl").read_bytes() == before


class Interrupt(api.Progress):
    def __init__(self, after):
        self.left = after

    def recorded(self, result):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


def test_resume_does_only_the_rest_even_after_a_line_was_cut_short(tmp_path, monkeypatch):
    accelerators = ["virtual-npu", "nnapi-reference"]
    run = quick_run("add", device="virtual", out="run", accelerators=accelerators, progress=Interrupt(40))
    results = tmp_path / "run/results.jsonl"
    kept = results.read_bytes()
    assert (run.exit_code, kept.count(b"\n")) == (3, 40)
    results.write_bytes(kept + b'{"outcome":"pa')
    monkeypatch.chdir(tmp_path / "run")
    resumed = api.resume(".")
    pairs = [(line["case"], line["target"]) for line in map(json.loads, results.read_bytes().splitlines())]
    assert results.read_bytes().startswith(kept)
    assert (resumed.exit_code, len(pairs), len(set(pairs))) == (0, 2 * run.info.cases, 2 * run.info.cases)


def test_resume_refuses_a_device_whose_driver_has_changed(tmp_path):
    quick_run("add", device="virtual", out="run", progress=Interrupt(5))
    with pytest.raises(api.InputError, match="began with another"):
        api.resume("run", device=profile(tmp_path, {"ops": ["MUL"], "effect": "nan"}))


def test_a_stop_at_max_failures_is_red_not_unfinished(tmp_path):
    run = quick_run("add", device=profile(tmp_path, {"ops": ["ADD"], "effect": "crash"}), policy=Policy(max_failures=2))
    assert (run.exit_code, len(outcomes(run)), run.info.finished) == (1, 2, None)


def test_an_endless_loop_on_the_host_costs_only_itself(tmp_path):
    def flag():
        return Tensor("flag", DType.BOOL, (1,))

    def always_true():
        given, true, result = flag(), replace(flag(), data=b"\1"), flag()
        return Graph([Node("LOGICAL_OR", [given, true], [result])], [given], [result])

    start, end = flag(), flag()
    loop = Node("WHILE", [start], [end], {"cond_subgraph_index": 1, "body_subgraph_index": 2})
    model = Model([Graph([loop], [start], [end]), always_true(), always_true()])
    (tmp_path / "endless.tflite").write_bytes(write_tflite(model))
    endless, *others = quick_run("endless.tflite", "floor", device="virtual", backend=Backend(timeout=2)).results()
    assert (endless.outcome, {result.outcome for result in others}) == (Outcome.INVALID, {Outcome.PASS})
    assert "loop" in endless.message


def test_a_model_that_cannot_be_read_costs_only_itself(data, tmp_path):
    (tmp_path / "models").mkdir()
    good = (data / "models/litert/add.bin").read_bytes()
    (tmp_path / "models/good.tflite").write_bytes(good)
    (tmp_path / "models/short.tflite").write_bytes(good[:100])
    assert outcomes(quick_run("models", device="virtual")) == {"good.tflite": "pass", "short.tflite": "invalid"}


def test_a_finished_run_that_has_lost_a_result_is_not_green_until_it_is_resumed():
    run = quick_run("floor", device="virtual")
    results = run.path / "results.jsonl"
    lines = results.read_bytes().splitlines(keepends=True)
    results.write_bytes(b"\xef\xbb\xbf" + b"".join(lines[1:]))
    assert api.Run.open(run.path).exit_code == 3
    assert "Run the rest" in summarize(run).next_steps
    resumed = api.resume(run.path)
    assert (resumed.exit_code, len(outcomes(resumed))) == (0, len(lines))


def test_a_plain_string_stands_for_the_enum_of_that_value():
    run = quick_run("floor", device="virtual", backend=Backend(delegate="nnapi"), policy=Policy(tolerance="cts"))
    assert [target.name for target in run.info.targets] == ["virtual/virtual-npu"]
    assert run.info.policy.tolerance is api.Tolerance.CTS


@pytest.mark.parametrize(
    ("selection", "options"),
    [
        (Selection(only="floor/*"), {}),
        (Selection(seed=-1), {}),
        ("floor", {"accelerators": "virtual-npu"}),
        ("floor", {"policy": Policy(tolerance="zz")}),
        ("floor", {"policy": Policy(repeat=0)}),
        ("floor", {"policy": Policy(jobs=0)}),
        ("floor", {"progress": print}),
        ("floor", {"backend": Backend(timeout=float("nan"))}),
    ],
)
def test_an_argument_of_the_wrong_type_or_range_is_refused(selection, options):
    with pytest.raises(api.InputError, match=r"docs/python\.md"):
        api.run(selection, device="virtual", **options)


def test_a_failing_accelerator_is_not_named_as_right_under_the_compilation_cache(tmp_path):
    model, device = save(tmp_path / "m.tflite", "a=TANH(x)"), profile(tmp_path, {"ops": ["TANH"], "effect": "nan"})
    (result,) = quick_run(model, device=device, backend=Backend(compilation_cache=True)).results()
    assert result.right_on == ("--accelerator nnapi-reference", "--delegate xnnpack")


def test_a_model_is_not_compiled_again_under_options_that_leave_its_culprit_wrong(tmp_path, monkeypatch):
    model = save(tmp_path / "m.tflite", "a=ABS(x) b=TANH(a) c=NEG(b)")
    device, sent, execute = profile(tmp_path, {"ops": ["TANH"], "effect": "nan"}), [], Device.execute

    def spy(self, cases, backend):
        sent.extend([node.op for node in case.graph.nodes] for case in cases if backend.fp16)
        return execute(self, cases, backend)

    monkeypatch.setattr(Device, "execute", spy)
    (result,) = quick_run(model, device=device).results()
    assert (sent, result.fits_fp16) == ([["TANH"]], False)
    assert result.right_on == ("--accelerator nnapi-reference", "--delegate xnnpack")

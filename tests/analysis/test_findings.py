import json
import random
from functools import partial

import pytest

from harness.analysis.findings import analyze_folders, analyze_models
from harness.analysis.mining import Mining
from harness.analysis.results import Blame
from harness.cases.case import Case, Recipe
from harness.errors import InputError
from harness.graph.model import DType
from harness.graph.patterns import parse_pattern
from harness.graph.tflite_writer import write_tflite
from harness.judge.outcome import NodeRef, Outcome, Result, Verdict, WrongPart
from harness.report.findings import analysis_lines
from tests.graphs import chain, occurs, random_graph
from tests.support import cli

OPS = ["CONV_2D", "ADD", "MUL", "TANH", "RELU", "MEAN", "PAD", "ABS"]


@pytest.fixture(scope="module")
def models():
    """Single operations beside random graphs, as in a real suite."""
    rng, made = random.Random(0), {}
    for index in range(900):
        model = made[f"case{index}"] = random_graph(rng, OPS, 1 if index % 3 else rng.randint(2, 30))
        dtype, shape = rng.choice([DType.FLOAT32, DType.UINT8, DType.INT8]), (2,) * rng.randint(1, 4)
        for tensor in model.main.tensors():
            tensor.dtype, tensor.shape = dtype, shape
        for node in model.nodes():
            if node.op == "CONV_2D":
                activation = rng.choice(["NONE", "RELU", "RELU6"])
                node.options = {"stride_w": rng.randint(1, 3), "fused_activation_function": activation}
            elif node.op in ("ADD", "MUL"):
                node.options = {"fused_activation_function": ("NONE", "RELU", "RELU6")[index // 3 % 3]}
    return made


def analyze(models, fails):
    failing = {label: model for label, model in models.items() if fails(model)}
    passing = {label: model for label, model in models.items() if label not in failing}
    return analyze_models(failing, passing, max_length=3)


def planted(models, texts, chance=1.0):
    patterns, rng = [parse_pattern(text) for text in texts], random.Random(1)
    return analyze(models, lambda model: any(occurs(each, model) for each in patterns) and rng.random() < chance)


@pytest.mark.parametrize("chance", [1.0, 0.75])
@pytest.mark.parametrize(
    "texts",
    [
        ["TANH"],
        ["CONV_2D[dtype=uint8,stride=2]"],
        ["CONV_2D[activation!=NONE]"],
        ["MEAN[rank>=3]"],
        ["ADD > MUL[dtype=int8]"],
        ["PAD > CONV_2D > RELU"],
        ["*[dtype=uint8]"],
        ["CONV_2D[dtype=uint8]", "CONV_2D[stride=2]"],
        ["ADD[dtype=uint8]", "MUL[dtype=uint8]", "TANH > ABS"],
        ["ADD > RELU", "MUL > RELU", "PAD"],
    ],
    ids=" and ".join,
)
def test_each_cause_gets_exactly_one_finding(models, texts, chance):
    assert sorted(finding.pattern for finding in planted(models, texts, chance).findings) == sorted(texts)


def test_a_rare_flake_is_found(models):
    assert [finding.pattern for finding in planted(models, ["MEAN"], 0.3).findings] == ["MEAN"]


def test_a_finding_counts_its_cases_and_reads_as_one_line(models):
    text = "CONV_2D[dtype=uint8,stride=2]"
    (finding,) = planted(models, [text]).findings
    count = sum(occurs(parse_pattern(text), model) for model in models.values())
    assert (finding.ops, finding.when) == (("CONV_2D",), {"dtype": "uint8", "stride": 2})
    assert (
        str(finding) == f"CONV_2D, uint8, stride 2: all {count} such cases fail, and none of the other {900 - count}."
    )
    finding.blame = Blame.DRIVER
    assert str(finding).endswith(". Blame: the driver.")
    assert len(models[finding.examples[0]].main.nodes) == 1


def test_shuffled_labels_give_no_finding(models):
    rng, some = random.Random(2), dict(list(models.items())[:200])
    assert not any(
        analyze(some, lambda _, share=share: rng.random() < share).findings for share in [0.03, 0.2, 0.5] * 4
    )


def test_failing_for_being_large_is_not_blamed_on_an_operator(models):
    rng = random.Random(3)
    assert not analyze(models, lambda model: rng.random() < len(model.main.nodes) / 60 - 0.02).findings


def run(*groups, known=False, **options):
    """Each group is a count, a model, an outcome and the result's other fields."""
    results, recipes = [], []
    for number, (count, model, outcome, fields) in enumerate(groups):
        for label in (f"{number}-{index}" for index in range(count)):
            fields = {"target": "phone/npu", "delegated": 1, "verdict": Verdict.UNEXPECTED, **fields}
            results.append(Result(case=label, outcome=outcome, **{"attempts": (), **fields}))
            recipes.append(Recipe(label, partial(Case.of, label, model, []), label))
    return Mining(results, lambda: recipes, known=known).analysis(**options)


PASSING = (40, chain("ABS"), Outcome.PASS, {})


@pytest.mark.parametrize("fields", [{"culprit": NodeRef("TANH", 1)}, {"cpu_nodes": (NodeRef("RELU", 0),)}])
def test_only_the_culprit_or_a_delegated_node_is_blamed(fields):
    analysis = run(PASSING, (9, chain("RELU", "TANH"), Outcome.MISMATCH, fields))
    assert [finding.pattern for finding in analysis.findings] == ["TANH"]


def test_declined_and_invalid_cases_count_for_nothing():
    ignored = [(9, chain("TANH"), outcome, {}) for outcome in (Outcome.UNSUPPORTED, Outcome.PARTIAL, Outcome.INVALID)]
    (finding,) = run(PASSING, (9, chain("TANH"), Outcome.MISMATCH, {}), *ignored).findings
    assert str(finding) == "TANH: all 9 such cases fail, and none of the other 40."


def test_failures_that_the_lists_expected_are_taken_only_on_request():
    groups = PASSING, (9, chain("TANH"), Outcome.MISMATCH, {"verdict": Verdict.EXPECTED})
    assert (run(*groups).findings, run(*groups).known) == ([], 9)
    assert [finding.pattern for finding in run(*groups, known=True).findings] == ["TANH"]


def test_targets_and_outcomes_are_analyzed_apart():
    analysis = run(
        PASSING,
        (9, chain("TANH"), Outcome.MISMATCH, {}),
        (8, chain("TANH", dtype=DType.INT8), Outcome.CRASH, {}),
        (30, chain("TANH"), Outcome.PASS, {"target": "phone/gpu"}),
        table_length=8,
    )
    found = [(finding.target, finding.outcome, finding.failing, finding.passing) for finding in analysis.findings]
    assert found == [("phone/npu", Outcome.MISMATCH, 9, 0), ("phone/npu", Outcome.CRASH, 8, 0)]
    assert [table.outcome for table in analysis.tables] == [Outcome.MISMATCH, Outcome.CRASH]


def test_a_lone_failure_and_one_that_needs_another_case_stay_unexplained():
    analysis = run(PASSING, (1, chain("NEG"), Outcome.ERROR, {}), (9, chain("TANH"), Outcome.ERROR, {"after": "x"}))
    assert (analysis.findings, len(analysis.unexplained)) == ([], 10)
    assert "  1-0 (error on phone/npu)" in analysis_lines(analysis)


def test_failures_with_no_passing_case_are_explained_as_such():
    assert "no case passes" in run((9, chain("TANH"), Outcome.ERROR, {})).notes[0]


@pytest.fixture
def folders(tmp_path):
    for side, chains in (("failing", ["ABS TANH NEG"]), ("passing", ["ABS TANH", "TANH NEG"])):
        (tmp_path / side / "nested").mkdir(parents=True)
        for index, ops in enumerate(chains * 10):
            (tmp_path / side / "nested" / f"{index}.tflite").write_bytes(write_tflite(chain(*ops.split())))
    return tmp_path / "failing", tmp_path / "passing"


def test_the_command_finds_a_chain_and_locates_it_in_a_model(folders, tmp_path):
    (tmp_path / "mine.tflite").write_bytes(write_tflite(chain("RELU", "ABS", "TANH", "NEG")))
    arguments = ["--failing", folders[0], "--passing", folders[1], "--model", tmp_path / "mine.tflite", "--json"]
    (finding,) = json.loads(cli("analyze", *arguments).stdout)["findings"]
    assert finding.items() >= {"ops": ["ABS", "TANH", "NEG"], "when": {}, "failing": 10, "passing": 0}.items()
    assert [node["index"] for node in finding["occurrences"][0]["nodes"]] == [1, 2, 3]


def test_an_unreadable_model_is_named_and_left_out(folders):
    (folders[0] / "cut.tflite").write_bytes(write_tflite(chain("ABS"))[:40])
    (folders[0] / "notes.txt").write_text("not a model")
    analysis = analyze_folders(*folders)
    assert (analysis.failing, len(analysis.findings)) == (10, 1)
    assert ["cut.tflite" in note for note in analysis.notes] == [True]


def test_folders_that_cannot_be_compared_are_refused(folders, tmp_path):
    failing, _ = folders
    other = tmp_path / "other"
    with pytest.raises(InputError, match="not a folder"):
        analyze_folders(failing, other)
    with pytest.raises(InputError, match="one folder holds the other"):
        analyze_folders(failing, tmp_path)
    other.mkdir()
    for name, fact in (("a.txt", "holds no"), ("a.tflite", "not a TFLite model"), ("a.onnx", "mix TFLite and ONNX")):
        (other / name).touch()
        with pytest.raises(InputError, match=fact):
            analyze_folders(failing, other)


def test_failures_beyond_the_limits_of_cts_come_first_and_are_the_examples():
    mild, grave = {"within_cts": True}, {"within_cts": False}
    groups = [(20, "ADD", mild), (6, "TANH", mild), (3, "TANH", grave)]
    first, second = run(PASSING, *((n, chain(op), Outcome.MISMATCH, fields) for n, op, fields in groups)).findings
    assert (first.pattern, first.within_cts, first.examples) == ("TANH", False, ("3-0", "3-1", "3-2"))
    assert str(second).endswith("Within CTS's limits.")


def test_every_wrong_part_of_a_model_can_be_the_cause():
    parts = (WrongPart((NodeRef("RELU", 0), NodeRef("TANH", 1)), 1.0),)
    passing = [(20, chain(op), Outcome.PASS, {}) for op in ("RELU", "TANH")]
    analysis = run(*passing, (9, chain("RELU", "TANH", "NEG"), Outcome.MISMATCH, {"wrong_parts": parts}))
    assert [finding.pattern for finding in analysis.findings] == ["RELU > TANH"]


@pytest.mark.parametrize(("attempts", "words"), [("mismatch", "This is a lead"), ("pass", "It is a flake: 24%")])
def test_a_finding_whose_cases_mostly_pass_is_a_lead_or_a_flake(attempts, words):
    failing = (9, chain("TANH"), Outcome.MISMATCH, {"attempts": (Outcome.MISMATCH, Outcome(attempts))})
    (finding,) = run((200, *PASSING[1:]), (20, chain("TANH"), Outcome.PASS, {}), failing).findings
    assert finding.lead and "only 9 of 29 such cases fail" in str(finding) and words in str(finding)

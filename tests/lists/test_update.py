import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness import api
from harness.cases.kind import CaseKind, as_label
from harness.cli.app import app
from harness.errors import InputError
from harness.files import shipped
from harness.judge.outcome import Verdict
from harness.lists.document import HEADERS
from harness.lists.expectations import Expectations
from harness.lists.update import plan_update
from harness.lists.verdict import decide_verdict
from tests.lists.runs import PHONE, attempt, result, save_run, snapshot, target, write

KNOWN, DECLINED = "phone/npu/known_failures.txt", "phone/npu/not_supported.txt"
TABLET = target("tablet")


class Desk:
    """A folder of lists, and runs given as {label: attempts}."""

    def __init__(self, path):
        self.path, self.lists, self.numbers = path, path / "home" / "lists", itertools.count()
        self.lists.parent.mkdir()

    def run(self, cases, on=PHONE, **fields):
        results = [result(label, attempts, on) for label, attempts in cases.items()]
        return save_run(self.path / f"run{next(self.numbers)}", results, [on], **fields)

    def update(self, *runs, **options):
        runs = [self.run(run) if isinstance(run, dict) else run for run in runs]
        update = plan_update(runs, self.lists, **options)
        update.apply()
        return update

    def lines(self, name=KNOWN):
        path = self.lists / name
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.split(" # [seen")[0] for line in lines if line not in HEADERS]

    def is_red(self, label, attempts):
        entry = Expectations.load(self.lists, PHONE).lookup(label)
        return decide_verdict([attempt(text) for text in attempts.split(",")], entry, strict=True).red


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_new_failures_are_listed_with_their_outcome_and_size(desk):
    desk.update({"e": "pass", "d": "mismatch error=0.0123", "c": "crash,pass", "b": "partial cpu=2", "a b": "invalid"})
    assert desk.lines() == ['"a b" invalid', "c crash flaky", "d mismatch error=0.013 cpu=0"]
    assert desk.lines(DECLINED) == ["b partial cpu=2"]


def test_the_note_is_rewritten_and_what_a_person_added_moves_with_the_line(desk):
    desk.update(save_run(desk.path / "first", [result("a", "error", message="BAD_DATA\nat [0]")]))
    path = desk.lists / KNOWN
    assert path.read_text().endswith("a error # [seen: BAD_DATA at (0)]\n")
    path.write_text(path.read_text().rstrip() + " bug 12\n")
    desk.update({"a": "unsupported"})
    assert (desk.lists / DECLINED).read_text().endswith("a unsupported # [seen: unsupported] bug 12\n")


def test_only_the_fixed_cases_that_ran_are_removed(desk):
    write(desk.lists, {KNOWN: "# bug 1\nz  crash\n\nb crash # gone\nb\nabsent crash\nMEAN mismatch\n"})
    update = desk.update({"z": "crash", "b": "pass"})
    assert desk.lines() == ["# bug 1", "z  crash", "", "absent crash", "MEAN mismatch"]
    assert [(entry.label, entry.line) for entry in update.unmatched] == [("absent", 4)]


def test_a_new_line_never_parts_a_comment_from_its_line(desk):
    write(desk.lists, {KNOWN: "# about m\nm\nx\n"})
    desk.update({"a": "crash", "z": "crash"})
    assert desk.lines() == ["# about m", "m", "a crash", "x", "z crash"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"README": ""},
        {KNOWN: ""},
        {KNOWN: "# no newline"},
        {KNOWN: "\ufeff# mine\r\n\r\n  z crash  # why\r\nb/* mismatch"},
        {KNOWN: "y\nx\r\n\n", "known_failures.txt": "a crash"},
    ],
    ids=repr,
)
def test_a_defect_that_comes_and_goes_leaves_every_byte_and_folder_as_it_was(desk, files):
    write(desk.lists, files)
    before = snapshot(desk.lists.parent)
    desk.update({"a": "mismatch error=1", "zz": "unsupported"})
    assert snapshot(desk.lists.parent) != before
    desk.update({"a": "pass", "zz": "unsupported"})
    desk.update({"zz": "pass"})
    assert snapshot(desk.lists.parent) == before


@pytest.mark.parametrize(
    ("line", "usual"),
    [
        ("  a\tcrash      # bug 12", "crash"),
        ('"a" timeout#why', "timeout"),
        ("a error ", "error"),
        ("a mismatch error=0.5 cpu=0   # bug 12", "mismatch error=0.5"),
    ],
)
def test_a_handwritten_line_whose_outcome_changes_and_changes_back_is_as_it_was(desk, line, usual):
    write(desk.lists, {KNOWN: f"{line}\r\n"})
    desk.update({"a": "invalid"})
    assert (desk.is_red("a", "invalid"), desk.is_red("a", usual)) == (False, True)
    desk.update({"a": usual})
    assert (desk.lists / KNOWN).read_bytes().decode() == f"{line}\r\n"


@pytest.mark.parametrize(("line", "reworded"), [("a", "a invalid"), ("a   # why", "a invalid   # why")])
def test_a_bare_line_gains_its_outcome_before_its_reason(desk, line, reworded):
    write(desk.lists, {KNOWN: line})
    desk.update({"a": "invalid"})
    assert desk.lines() == [reworded]


def test_an_empty_folder_that_the_user_made_stays(desk):
    desk.lists.mkdir()
    desk.update({"a": "crash"})
    desk.update({"a": "pass"})
    assert snapshot(desk.lists.parent) == {"lists": False}


STEADY = st.sampled_from(
    ["pass", "partial", "partial cpu=2", "unsupported", "error", "crash", "invalid"]
    + [f"mismatch wrong=1:{error}" for error in (0.01, 0.021, 0.5, 1e9)]
    + ["mismatch wrong=1:0.01;2+3:0.5"]
)
ATTEMPTS = st.lists(STEADY, min_size=1, max_size=2, unique_by=lambda text: text.split()[0]).map(",".join)
LABELS = ["f/a", "f/b", "f/c", "g/a"]
TERMS = ["", "pass", "mismatch error=0.01", "crash", "crash flaky", "flaky", "partial cpu=1", "unsupported"]
LIST = st.lists(st.tuples(st.sampled_from([*LABELS, "*", "f/*", "*a"]), st.sampled_from(TERMS)), max_size=3)


@settings(max_examples=60)
@given(st.fixed_dictionaries(dict.fromkeys(LABELS, STEADY)), st.dictionaries(st.sampled_from(LABELS), STEADY))
def test_updated_lists_return_to_the_same_bytes_after_any_defect(tmp_path_factory, healthy, defect):
    # A `partial` line outlasts a fault that tells nothing about delegation, whichever of the two came first.
    silent = ("error", "crash", "invalid")
    defect = {label: now for label, now in defect.items() if not (healthy[label] in silent and "partial" in now)}
    desk = Desk(tmp_path_factory.mktemp("desk"))
    desk.update(healthy)
    before = snapshot(desk.lists.parent)
    desk.update(healthy | defect)
    desk.update(healthy)
    assert snapshot(desk.lists.parent) == before


@given(LIST, LIST, LIST, st.dictionaries(st.sampled_from(LABELS), ATTEMPTS))
def test_after_an_update_the_same_run_is_green_and_changes_nothing(tmp_path_factory, known, declined, wide, cases):
    desk = Desk(tmp_path_factory.mktemp("desk"))
    lists = {KNOWN: known, DECLINED: declined, "known_failures.txt": wide}
    write(desk.lists, {name: "\n".join(map(" ".join, lines)) for name, lines in lists.items()})
    absent = list(itertools.product(set(LABELS) - cases.keys(), ["pass", "crash", "unsupported"]))
    before = [desk.is_red(*each) for each in absent]
    desk.update(cases, suite=LABELS)
    shown = {label: attempts for label, attempts in cases.items() if "," not in attempts}
    assert not any(desk.is_red(*each) for each in shown.items())
    assert not desk.update(cases, suite=LABELS).changes
    assert [desk.is_red(*each) for each in absent] == before


def test_limits_follow_a_case_both_ways_but_not_its_jitter(desk):
    for error, recorded in [(0.1, 0.1), (0.15, 0.1), (0.07, 0.1), (0.3, 0.3), (0.01, 0.01)]:
        desk.update({"a": f"mismatch error={error}"})
        assert desk.lines() == [f"a mismatch error={recorded} cpu=0"]


def test_wrong_parts_are_recorded_raised_lowered_and_dropped(desk):
    for seen, line in [
        ("1:9;2+3:4", "error=9 cpu=0 wrong=1:9,2+3:4"),
        ("1:11;2+3:3", "error=9 cpu=0 wrong=1:9,2+3:4"),
        ("1:9;2+3:9", "error=9 cpu=0 wrong=1:9,2+3:9"),
        ("whole:1e9;1:9;2+3:9", "error=inf cpu=0 wrong=1:9,2+3:9,whole:inf"),
        ("1:9;2+3:2", "error=9 cpu=0 wrong=1:9,2+3:2"),
        ("1:9", "error=9 cpu=0 wrong=1:9"),
    ]:
        desk.update({"a": f"mismatch wrong={seen}"})
        assert desk.lines() == [f"a mismatch {line}"]
    assert not desk.update({"a": "mismatch error=9"}).changes


@pytest.mark.parametrize("flaky", ["", " flaky"])
def test_a_line_from_an_older_update_gains_its_parts_and_a_persons_line_does_not(desk, flaky):
    write(desk.lists, {KNOWN: f"a mismatch{flaky} error=3 # [seen: x] bug 1\nb mismatch error=3\n* mismatch\n"})
    desk.update(dict.fromkeys("ab", "mismatch wrong=1:3"))
    assert desk.lines() == [f"a mismatch{flaky} error=3 cpu=0 wrong=1:3", "b mismatch error=3", "* mismatch"]
    assert "] bug 1" in (desk.lists / KNOWN).read_text()


def test_the_parts_of_every_attempt_and_run_are_recorded_and_a_flake_keeps_its_old_ones(desk):
    desk.update({"a": "crash,mismatch wrong=2:3,mismatch wrong=1:4"}, {"a": "mismatch wrong=2:8,pass"})
    assert desk.lines() == ["a mismatch crash flaky error=8 cpu=0 wrong=1:4,2:8"]
    desk.update({"a": "mismatch wrong=0:2;2:3"})
    assert desk.lines() == ["a mismatch crash flaky error=8 cpu=0 wrong=0:2,1:4,2:8"]


def test_a_model_with_more_wrong_parts_than_a_line_holds_can_be_listed(desk):
    attempts = "mismatch wrong=" + ";".join(f"{node}+{node + 1}:0.0012" for node in range(5_000))
    desk.update({"a": attempts})
    assert not desk.is_red("a", attempts)


def test_shared_lists_do_not_take_a_model_whose_wrong_parts_differ(desk):
    phone = desk.run({"a": "mismatch wrong=1:3", "b": "mismatch wrong=1:3"})
    tablet = desk.run({"a": "mismatch wrong=1:4", "b": "mismatch wrong=1:3;2:3"}, TABLET)
    assert desk.update(phone, tablet, shared=True).disputed == ["b"]
    assert desk.lines("known_failures.txt") == ["a mismatch error=4 wrong=1:4"]


@pytest.mark.parametrize("name", ['"my models/50%.tflite"', "my%20models/50%25.tflite", '"my models/*"', "*/50%.*"])
def test_a_line_names_a_model_by_its_path_or_its_label(desk, name):
    label = as_label("my models/50%.tflite")
    write(desk.lists, {KNOWN: f"{name} crash\n"})
    update = desk.update({label: "crash"})
    assert (desk.is_red(label, "crash"), update.changes, update.unmatched) == (False, [], [])


@pytest.mark.parametrize(
    ("line", "label", "origin", "matches"),
    [
        ('"my models/v2.tflite"', "v2.tflite", "my models/v2.tflite", True),
        ('"my models/v2.tflite"', "v2.tflite", "/home/me/my models/v2.tflite", True),
        ('"my models/v2.tflite"', "v2.tflite", "other/v2.tflite", False),
        ('"my models/a b/v2.tflite"', "a%20b/v2.tflite", "./my models", True),
        ("my%20models/v2.tflite@*", "v2.tflite@serve", "my models/v2.tflite", True),
        ("*int8*", "v2.tflite", "int8/v2.tflite", False),
    ],
)
def test_a_line_may_name_the_folders_that_the_label_leaves_out(desk, line, label, origin, matches):
    write(desk.lists, {KNOWN: f"{line} crash\n"})
    assert bool(Expectations.load(desk.lists, PHONE).lookup(label, CaseKind.MODEL, origin)) == matches
    update = desk.update(save_run(desk.path / "run", [result(label, "crash", kind=CaseKind.MODEL, origin=origin)]))
    assert (not update.changes, not update.unmatched) == (matches, matches)


def test_a_line_that_gives_a_path_is_rewritten_in_place_and_removed(desk):
    write(desk.lists, {KNOWN: '"a b.tflite" crash # why\n'})
    desk.update({"a%20b.tflite": "error"})
    assert desk.lines() == ['"a b.tflite" error # why']
    desk.update({"a%20b.tflite": "pass"})
    assert desk.lines() == []


def test_a_flake_outlives_lucky_passes_but_not_twenty(desk):
    desk.update({"a": "crash"}, {"a": "pass"})
    desk.update({"a": ",".join(["pass"] * 19)})
    assert desk.lines() == ["a crash flaky"]
    desk.update({"a": "timeout"})
    assert desk.lines() == ["a crash timeout flaky"]
    desk.update({"a": ",".join(["pass"] * 19)}, {"a": "pass"})
    assert desk.lines() == []


def test_a_newer_build_supersedes_an_older_one(desk):
    newer = desk.run({"a": "pass"}, target(driver="2.0"), started="2026-01-01T00:00:00Z")
    desk.update(newer, {"a": "crash", "b": "crash"})
    assert desk.lines() == ["b crash"]


CONVS = [f"conv/conv_dtype={dtype},shape=[1,{size}]" for dtype in ("int8", "uint8", "float") for size in range(4)]


def test_a_wildcard_whose_cases_all_ran_is_narrowed_and_at_last_removed(desk):
    write(desk.lists, {KNOWN: "conv/* crash # bug 7\nother crash\n"})
    failing = [label for label in CONVS if "=int8" in label] + CONVS[-1:]
    desk.update({label: "crash" if label in failing else "pass" for label in CONVS}, suite=CONVS)
    assert desk.lines() == ["conv/*dtype=int8* crash # bug 7", f"{CONVS[-1]} crash # bug 7", "other crash"]
    desk.update(dict.fromkeys(CONVS, "pass"), suite=CONVS)
    assert desk.lines() == ["other crash"]


@pytest.mark.parametrize("suite", [CONVS, []], ids=["one shard", "not of the suite"])
def test_a_wildcard_that_may_cover_other_cases_gets_an_exception(desk, suite):
    write(desk.lists, {KNOWN: "conv/* crash\n"})
    desk.update({CONVS[0]: "pass", CONVS[1]: "crash"}, suite=suite)
    assert desk.lines() == ["conv/* crash", f"{CONVS[0]} pass"]


def test_what_a_wider_line_or_a_known_cause_covers_is_not_listed_again(desk):
    write(desk.lists, {"known_failures.txt": "a crash\nb crash"})
    excused = result("c", "crash", verdict=Verdict.EXPECTED, red=False, cause="ADD")
    assert not desk.update(save_run(desk.path / "run", [result("a", "crash"), result("b"), excused])).changes


def test_a_model_gets_its_own_line_although_one_of_the_package_matches(desk):
    label = "reverse_v2/axis=-1.tflite"
    assert not desk.update({label: "error"}).changes
    desk.update(save_run(desk.path / "model", [result(label, "error", kind=CaseKind.MODEL)]))
    assert desk.lines() == [f"{label} error"]


def test_shared_lists_take_only_what_every_target_agrees_on(desk):
    write(desk.lists, {"known_failures.txt": "fixed crash\nsplit crash\n"})
    both = {"fixed": "pass", "declined": "partial"}
    shards = [desk.run(both), desk.run({"a": "mismatch error=1", "split": "pass", "alone": "crash"})]
    tablet = desk.run(both | {"a": "mismatch error=3", "split": "crash"}, TABLET)
    update = desk.update(*shards, tablet, shared=True)
    assert desk.lines("known_failures.txt") == ["a mismatch error=3", "split crash"]
    assert desk.lines("not_supported.txt") == ["declined partial"]
    assert update.disputed == ["alone", "split"]
    assert not (desk.lists / "phone").exists()


def test_a_target_that_ran_nothing_has_agreed_to_nothing(desk):
    update = desk.update(save_run(desk.path / "night", [result("a", "crash")], [PHONE, TABLET]), shared=True)
    assert (update.changes, update.disputed) == ([], ["a"])


def test_a_list_that_was_edited_meanwhile_is_not_overwritten(desk):
    update = plan_update([desk.run({"a": "crash"})], desk.lists)
    write(desk.lists, {KNOWN: "mine\n"})
    with pytest.raises(InputError, match="changed during the update"):
        update.apply()
    assert desk.lines() == ["mine"]


def test_check_and_dry_run_show_the_diff_and_write_nothing(desk):
    command = ["update", str(desk.run({"a": "crash"}).path), "--lists", str(desk.lists)]
    for option, code in [("--check", 1), ("--dry-run", 0)]:
        done = CliRunner().invoke(app, [*command, option])
        assert (done.exit_code, "\n+a crash" in done.stdout, desk.lists.exists()) == (code, True, False)
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["written"]
    assert CliRunner().invoke(app, [*command, "--check"]).exit_code == 0


def test_a_label_cannot_steer_the_terminal(desk):
    runs = [str(desk.run({"\x1b[2J": outcome}).path) for outcome in ("pass", "crash")]
    done = CliRunner().invoke(app, ["update", *runs, "--shared", "--lists", str(desk.lists)])
    assert "  \\x1b[2J\n" in done.stdout


def test_in_a_clone_the_packages_own_lines_are_not_called_unmatched(tmp_path):
    run = api.run("abs/abs_dtype=tf.float32,shape=[2,3]", device="virtual", out=tmp_path)
    assert api.update(run, lists=shipped("manifests"), dry_run=True).unmatched == []

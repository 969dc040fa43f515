"""What `update` does to rules and known causes, from run folders that are made without a device."""

import json

import pytest

from harness.graph.outline import OUTLINES, outline_line
from harness.judge.outcome import NodeRef
from harness.lists.placements import PROBES, probe_label
from tests.graphs import wire
from tests.lists.runs import PHONE, result, save_run, target, write
from tests.lists.test_update import DECLINED, KNOWN, TABLET, desk  # noqa: F401


@pytest.fixture
def run(desk):  # noqa: F811
    def run(cases, on=PHONE, cause=None, within_cts=None, **fields):
        """`cases` gives the outcome by `OP/RANK`. Each is a model of one node, and declined ones count as probed."""
        results, outlines, probes = [], b"", b""
        for label, attempts in cases.items():
            op, rank = label.split("/")
            model, cpu = wire(f"a={op}(x)", shape=(2,) * int(rank)), attempts == "unsupported"
            placed = {"nodes": 1, "delegated": 1 - cpu, "cpu_nodes": (NodeRef(op, 0),) * cpu}
            results.append(result(label.lower(), attempts, on, within_cts=within_cts, **placed))
            outlines += outline_line(label.lower(), model)
            probes += outline_line(probe_label(on.name, False), model) * cpu
        saved = save_run(desk.path / f"run{next(desk.numbers)}", results, [on], **fields)
        (saved.path / OUTLINES).write_bytes(outlines)
        (saved.path / PROBES).write_bytes(probes)
        finding = {"pattern": cause, "target": on.name, "outcome": "mismatch", "confirmed": True}
        (saved.path / "analysis.json").write_text(json.dumps({"findings": [finding] if cause else []}))
        return saved

    return run


def test_shared_rules_cover_no_node_that_any_target_took(desk, run):  # noqa: F811
    both = {"SIN/3": "unsupported", "SIN/4": "unsupported"}
    desk.update(run(both | {"SIN/2": "unsupported"}), run(both | {"SIN/2": "pass"}, TABLET), shared=True)
    assert desk.lines("not_supported.txt") == ["SIN[max_rank>=3]"]


def test_only_the_newest_build_speaks_for_the_rules(desk, run):  # noqa: F811
    old = run({"SIN/2": "pass"}, target(fingerprint="build/0"), started="2024-01-01T00:00:00Z")
    desk.update(old, run({"SIN/2": "unsupported"}))
    assert desk.lines(DECLINED) == ["SIN[dtype=float32]"]


def test_a_run_of_format_1_gets_exact_lines_and_changes_no_rule(desk, run):  # noqa: F811
    write(desk.lists, {DECLINED: "COS\n"})
    desk.update(run({"SIN/2": "unsupported", "COS/2": "pass"}, format=1))
    assert desk.lines(DECLINED) == ["COS", "sin/2 unsupported"]


def test_a_rule_of_the_users_is_narrowed_with_its_remark_and_their_exact_lines_stay(desk, run):  # noqa: F811
    write(desk.lists, {DECLINED: "COS|SIN # ticket 7\ncos/2 unsupported # mine\n"})
    desk.update(run({"SIN/2": "pass", "SIN/3": "unsupported", "COS/2": "unsupported"}))
    assert sorted((desk.lists / DECLINED).read_text().splitlines()) == [
        "COS # ticket 7",
        "SIN[max_rank>=3] # [seen: declined] ticket 7",
        "cos/2 unsupported # mine",
    ]


def test_a_small_run_keeps_what_a_rule_for_any_operator_says_of_the_others(desk, run):  # noqa: F811
    write(desk.lists, {DECLINED: "*[dtype=float32]\n"})
    desk.update(run({"SIN/2": "pass"}))
    ops = {op for line in desk.lines(DECLINED) for op in line.removesuffix("[dtype=float32]").split("|")}
    assert "SIN" not in ops and {"COS", "CONV_2D", "ADD"} <= ops


def test_a_cause_is_raised_and_narrowed_but_the_users_is_only_named(desk, run):  # noqa: F811
    write(desk.lists, {KNOWN: "EXP mismatch\n"})
    desk.update(run({"SIN/2": "mismatch error=1", "SIN/3": "mismatch error=2"}, cause="SIN"))
    assert desk.lines() == ["EXP mismatch", "SIN mismatch error=2"]
    update = desk.update(run({"SIN/2": "pass", "SIN/3": "mismatch error=9", "EXP/2": "pass"}))
    assert desk.lines() == ["EXP mismatch", "SIN[max_rank>=3] mismatch error=9"]
    assert [note for note in update.notes if "EXP pass. Delete it" in note]


@pytest.mark.parametrize("within_cts", [True, False])
def test_a_bound_that_may_be_chance_goes_only_for_a_small_error(desk, run, within_cts):  # noqa: F811
    wrong = {"SIN/2": "mismatch error=2", "SIN/3": "mismatch error=2"}
    desk.update(run(wrong, cause="SIN[size>=8]", within_cts=within_cts))
    kept = ["SIN[size>=8] mismatch error=2", "sin/2 mismatch error=2"]
    assert desk.lines() == (["SIN mismatch sometimes error=2"] if within_cts else kept)
